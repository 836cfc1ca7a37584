//! Makes an authority and the one certificate that it ever signs.

use std::time::Duration;

use jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose,
};
use time::OffsetDateTime;

use crate::Error;

/// A certificate is backdated, for verifiers whose clock is behind ours.
const BACKDATE: Duration = Duration::from_hours(1);

/// PEM text. The authority's key is not kept, so nobody can sign anything more with it.
pub struct Issued {
    pub authority: String,
    pub certificate: String,
    pub key: String,
}

pub fn issue(hosts: &[String], now: Timestamp, lifetime: Duration) -> Result<Issued, Error> {
    let moment = |time: Result<Timestamp, jiff::Error>| {
        time.ok()
            .and_then(|time| OffsetDateTime::from_unix_timestamp(time.as_second()).ok())
            .ok_or(rcgen::Error::Time)
    };
    let params = |name: String, hosts: &[String]| -> Result<_, rcgen::Error> {
        let mut params = CertificateParams::new(hosts)?;
        params.distinguished_name = DistinguishedName::new();
        params.distinguished_name.push(DnType::CommonName, name);
        params.not_before = moment(now.checked_sub(BACKDATE))?;
        params.not_after = moment(now.checked_add(lifetime))?;
        Ok(params)
    };

    let mut authority = params(format!("evictwise authority {}", now.as_millisecond()), &[])?;
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let authority = CertifiedIssuer::self_signed(authority, new_key()?)?;

    let mut leaf = params("evictwise".into(), hosts)?;
    leaf.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    leaf.use_authority_key_identifier_extension = true;
    let key = new_key()?;
    let certificate = leaf.signed_by(&key, &authority)?.pem();

    Ok(Issued { authority: authority.pem(), certificate, key: key.serialize_pem() })
}

/// Not rcgen's default of P-384: a burst of evictions opens hundreds of connections, whose
/// handshakes count against the webhook's timeout.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_is_of_the_curve_that_is_quick_to_use() {
        let issued = issue(&["localhost".into()], Timestamp::UNIX_EPOCH, BACKDATE).unwrap();
        let key = KeyPair::from_pem(&issued.key).unwrap();
        assert_eq!(key.algorithm(), &rcgen::PKCS_ECDSA_P256_SHA256);
    }
}
