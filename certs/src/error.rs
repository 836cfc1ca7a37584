use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

/// No variant holds key material or the secret path, so every one is safe to log.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("{files}: {cause}")]
    InFiles { files: String, cause: Box<Error> },
    #[error("no PEM certificate found")]
    NoCertificate,
    #[error("no unencrypted PEM private key found")]
    NoKey,
    #[error("the certificate is not valid X.509")]
    MalformedCertificate,
    #[error("the private key does not belong to the certificate")]
    KeyMismatch,
    #[error("unusable certificate or key: {0}")]
    Tls(#[from] rustls::Error),
    #[error("cannot issue a certificate: {0}")]
    Issue(#[from] rcgen::Error),
}
