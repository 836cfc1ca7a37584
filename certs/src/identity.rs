//! The certificate that a listener presents, replaceable while it runs.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use prometheus_client::encoding::{EncodeMetric, MetricEncoder};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Metric;
use rustls::crypto::{CryptoProvider, ring::kx_group};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use crate::files::{self, Reloaded};
use crate::{Error, issue};

/// A self-signed certificate lives only as long as its process, and nobody can verify it.
const SELF_SIGNED_LIFETIME: Duration = Duration::from_hours(10 * 365 * 24);

/// A client starts with the first key exchange, and P-384 is by far the slowest.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but it is our only backend")]
pub fn provider() -> Arc<CryptoProvider> {
    let kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    Arc::new(CryptoProvider { kx_groups, ..rustls::crypto::ring::default_provider() })
}

pub(crate) fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, Error> {
    match CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>() {
        Ok(found) if !found.is_empty() => Ok(found),
        _ => Err(Error::NoCertificate),
    }
}

/// A certificate chain with the key that belongs to it.
pub(crate) struct Identity {
    key: Arc<CertifiedKey>,
    expires: Timestamp,
}

impl Identity {
    pub(crate) fn from_pem(chain: &[u8], key: &[u8]) -> Result<Self, Error> {
        let chain = certificates(chain)?;
        let expires = chain
            .first()
            .and_then(|leaf| x509_parser::parse_x509_certificate(leaf).ok())
            .and_then(|(_, leaf)| {
                Timestamp::from_second(leaf.validity().not_after.timestamp()).ok()
            })
            .ok_or(Error::MalformedCertificate)?;
        // The parser's own error may quote a line of the key.
        let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| Error::NoKey)?;
        let key = CertifiedKey::from_der(chain, key, &provider()).map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => Error::KeyMismatch,
            other => Error::Tls(other),
        })?;
        Ok(Self { key: Arc::new(key), expires })
    }
}

/// The certificate for new connections. Clones share it, and open connections outlive a swap.
#[derive(Clone, Default)]
pub struct ServingCertificate(Reloaded<Identity>);

impl ServingCertificate {
    /// Reads a PEM chain and key, and follows the files for as long as the certificate is in use.
    /// A broken or half-written pair leaves the last good one in force.
    pub async fn from_files(chain: &Path, key: &Path) -> Result<Self, Error> {
        files::follow([chain, key], |[chain, key]| Identity::from_pem(chain, key)).await.map(Self)
    }

    /// Makes a certificate for `localhost` that exists only in memory.
    pub fn self_signed() -> Result<Self, Error> {
        let issued = issue::issue(&["localhost".into()], Timestamp::now(), SELF_SIGNED_LIFETIME)?;
        let certificate = Self::default();
        certificate.set(Identity::from_pem(issued.certificate.as_bytes(), issued.key.as_bytes())?);
        Ok(certificate)
    }

    /// When the certificate runs out, or `None` until there is one.
    pub fn expires(&self) -> Option<Timestamp> {
        self.0.read().as_ref().map(|identity| identity.expires)
    }

    /// [`Self::expires`] as a Prometheus gauge, in seconds since 1970, or 0.
    pub fn expiry_gauge(&self) -> impl Metric + use<> {
        ExpiryGauge(self.clone())
    }

    pub(crate) fn set(&self, identity: Identity) {
        *self.0.write() = Some(identity);
    }
}

#[derive(Debug)]
struct ExpiryGauge(ServingCertificate);

impl EncodeMetric for ExpiryGauge {
    fn encode(&self, mut encoder: MetricEncoder<'_>) -> std::fmt::Result {
        encoder.encode_gauge(&self.0.expires().map_or(0, Timestamp::as_second))
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Gauge
    }
}

impl ResolvesServerCert for ServingCertificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.read().as_ref().map(|identity| identity.key.clone())
    }
}

impl std::fmt::Debug for ServingCertificate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ServingCertificate").field("expires", &self.expires()).finish()
    }
}
