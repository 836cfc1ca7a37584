//! The flags that say how the guard proves who it is, and who may call it.

use std::net::SocketAddr;
use std::path::PathBuf;

use evictwise_certs::listener::TlsListener;
use evictwise_certs::{ClientCheck, Credentials, Lifetime, ServingCertificate, Settings};
use evictwise_client::ApiServer;
use evictwise_config::GoDuration;
use prometheus_client::registry::Registry;

const DEFAULT_WEBHOOK_CONFIGURATION: &str = "evictwise-guard";

#[derive(clap::Args)]
#[command(next_help_heading = "Certificates and callers")]
pub struct TlsArgs {
    /// The serving certificate with its chain, in PEM; reloaded when it changes. Without it, the
    /// guard issues its own
    #[arg(long, value_name = "FILE", requires = "tls_private_key_file")]
    tls_cert_file: Option<PathBuf>,

    /// The serving certificate's key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert_file")]
    tls_private_key_file: Option<PathBuf>,

    /// The ValidatingWebhookConfiguration into which the guard writes a secret path, the only one
    /// that it then answers, and the caBundle of its own certificate [default: evictwise-guard, or
    /// none with --tls-cert-file]
    #[arg(long, value_name = "NAME")]
    webhook_configuration: Option<String>,

    /// The MutatingWebhookConfiguration for steering, which gets the same treatment
    #[arg(long, value_name = "NAME", requires = "webhook_configuration")]
    steering_webhook_configuration: Option<String>,

    /// Of the guard's own certificate and secret path, which are replaced halfway through
    #[arg(long, value_name = "DURATION", default_value = "720h", value_parser = lifetime)]
    certificate_lifetime: Lifetime,

    /// Require a client certificate signed by one of these PEM authorities; reloaded when it changes
    #[arg(long, value_name = "FILE")]
    client_ca_file: Option<PathBuf>,

    /// Accept only client certificates with this common name; may be repeated
    #[arg(long, value_name = "NAME", requires = "client_ca_file")]
    client_name: Vec<String>,
}

impl TlsArgs {
    /// The name of the ValidatingWebhookConfiguration that the guard maintains, if there is one.
    pub fn webhook_configuration(&self) -> Option<String> {
        let default =
            self.tls_cert_file.is_none().then(|| DEFAULT_WEBHOOK_CONFIGURATION.to_owned());
        self.webhook_configuration.clone().or(default)
    }

    /// Binds the webhook's port, and starts maintaining the credentials if they are the guard's own.
    pub async fn listen(
        self,
        address: SocketAddr,
        server: &ApiServer,
        namespace: &str,
        registry: &mut Registry,
    ) -> anyhow::Result<(TlsListener, Option<Credentials>)> {
        let webhook_configuration = self.webhook_configuration();
        let clients = match &self.client_ca_file {
            Some(file) => Some(ClientCheck::from_file(file, self.client_name).await?),
            None => None,
        };
        let from_files = match self.tls_cert_file.zip(self.tls_private_key_file) {
            Some((chain, key)) => Some(ServingCertificate::from_files(&chain, &key).await?),
            None => None,
        };
        let (certificate, credentials) = match (from_files, webhook_configuration) {
            (Some(certificate), None) => (certificate, None),
            (None, None) => anyhow::bail!("--tls-cert-file needs --tls-private-key-file"),
            (certificate, Some(webhook_configuration)) => {
                let settings = Settings {
                    namespace: namespace.to_owned(),
                    webhook_configuration,
                    steering_configuration: self.steering_webhook_configuration,
                    lifetime: self.certificate_lifetime,
                    certificate,
                };
                let credentials = Credentials::maintain(server.clone(), settings);
                (credentials.certificate(), Some(credentials))
            }
        };
        if credentials.is_none() && clients.is_none() {
            tracing::warn!(
                "anyone who reaches the webhook's port can send it reviews; \
                 set --webhook-configuration or --client-ca-file"
            );
        }
        let help = "When the serving certificate runs out";
        registry.register(
            "evictwise_guard_certificate_expiry_timestamp_seconds",
            help,
            certificate.expiry_gauge(),
        );

        let mut listener = TlsListener::bind(address, certificate)?;
        if let Some(clients) = clients {
            listener = listener.check_clients(clients);
        }
        Ok((listener, credentials))
    }
}

fn lifetime(text: &str) -> Result<Lifetime, String> {
    let duration: GoDuration = text.parse().map_err(|error| format!("{error}"))?;
    Ok(duration.0.try_into()?)
}
