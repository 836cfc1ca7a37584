//! Checks callers by their client certificate.

use std::path::Path;
use std::sync::Arc;

use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;

use crate::Error;
use crate::files::{self, Reloaded};
use crate::identity::{certificates, provider};

/// Which client certificates a listener accepts.
#[derive(Clone)]
pub struct ClientCheck {
    verifier: Reloaded<Arc<dyn ClientCertVerifier>>,
    names: Vec<String>,
}

impl ClientCheck {
    /// Accepts certificates signed by an authority in the PEM file, which is followed for changes.
    /// Unless `names` is empty, the common name must be one of them: a cluster's own authority
    /// also signs for every kubelet.
    pub async fn from_file(authorities: &Path, names: Vec<String>) -> Result<Self, Error> {
        Ok(Self { verifier: files::follow([authorities], |[pem]| verifier(pem)).await?, names })
    }

    pub fn verifier(&self) -> Option<Arc<dyn ClientCertVerifier>> {
        self.verifier.read().clone()
    }

    pub fn accepts_name(&self, verified: &CertificateDer<'_>) -> bool {
        self.names.is_empty()
            || x509_parser::parse_x509_certificate(verified).is_ok_and(|(_, certificate)| {
                let mut names = certificate.subject().iter_common_name();
                names.any(|name| {
                    name.as_str().is_ok_and(|name| self.names.iter().any(|n| n == name))
                })
            })
    }
}

fn verifier(pem: &[u8]) -> Result<Arc<dyn ClientCertVerifier>, Error> {
    let mut roots = RootCertStore::empty();
    for authority in certificates(pem)? {
        roots.add(authority)?;
    }
    WebPkiClientVerifier::builder_with_provider(Arc::new(roots), provider())
        .build()
        .map_err(|_| Error::NoCertificate)
}
