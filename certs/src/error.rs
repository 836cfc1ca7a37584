use std::io;
use std::path::PathBuf;

/// No variant holds key material or the secret path, so every one is safe to log.
#[derive(Debug, thiserror::Error)]
pub enum Error {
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
    #[error("the system has no random numbers to make a secret path from")]
    Random,
    #[error(transparent)]
    Cluster(#[from] evictwise_client::Error),
    #[error("cannot {action}: {}", describe(cause))]
    Api { action: String, cause: Box<kube::Error> },
    #[error("ValidatingWebhookConfiguration {0} does not exist, so no eviction is guarded")]
    Unregistered(String),
    #[error("ValidatingWebhookConfiguration {0} has no webhook with a Service or a URL")]
    NoEndpoint(String),
    #[error(
        "Secret {secret} has format {version}, which this version cannot read: upgrade, or delete it"
    )]
    NewerFormat { secret: String, version: u32 },
}

fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => format!(
            "{} (HTTP {})",
            evictwise_client::without_secret_path(&status.message),
            status.code
        ),
        other => other.to_string(),
    }
}
