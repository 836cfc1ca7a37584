//! Credentials that the guard makes and rotates by itself: a certificate that tells the API server
//! who the guard is, and a secret path that tells the guard who is calling.

mod generation;
mod registration;
mod rotation;
mod rotator;
mod route;
mod secret;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use evictwise_client::ApiServer;
use kube::api::PatchParams;
use parking_lot::RwLock;
use subtle::ConstantTimeEq;

use self::rotation::Keyring;
pub use self::rotation::Lifetime;
use self::rotator::Rotator;
pub use self::route::Route;
use crate::{Error, ServingCertificate};

const FIELD_MANAGER: &str = "evictwise";

pub struct Settings {
    /// Where the Secret lives. It is named after the webhook configuration.
    pub namespace: String,
    pub webhook_configuration: String,
    /// The MutatingWebhookConfiguration, if steering is on.
    pub steering_configuration: Option<String>,
    pub lifetime: Lifetime,
    /// A certificate from elsewhere. With one, only the path is managed, and not the `caBundle`.
    pub certificate: Option<ServingCertificate>,
}

/// This replica's view of the shared credentials.
#[derive(Clone)]
pub struct Credentials {
    certificate: ServingCertificate,
    issues_certificate: bool,
    tokens: Arc<RwLock<Vec<(Route, String)>>>,
    ready: Arc<AtomicBool>,
}

impl Credentials {
    /// Starts maintaining the credentials in a background task. Nobody is let in until they exist.
    pub fn maintain(server: ApiServer, settings: Settings) -> Self {
        let credentials = Self {
            certificate: settings.certificate.clone().unwrap_or_default(),
            issues_certificate: settings.certificate.is_none(),
            tokens: Arc::default(),
            ready: Arc::default(),
        };
        tokio::spawn(Rotator::new(server, settings, credentials.clone()).run());
        credentials
    }

    pub fn certificate(&self) -> ServingCertificate {
        self.certificate.clone()
    }

    /// Whether it is the token of a secret path in force. The comparison takes constant time.
    pub fn accepts_token(&self, route: Route, offered: &str) -> bool {
        self.tokens
            .read()
            .iter()
            .any(|(of, token)| *of == route && token.as_bytes().ct_eq(offered.as_bytes()).into())
    }

    /// Whether this replica has held credentials that the API server was told about.
    pub fn is_ready(&self) -> bool {
        self.ready.load(Ordering::Relaxed)
    }

    fn set_ready(&self) {
        self.ready.store(true, Ordering::Relaxed);
    }

    fn adopt(&self, keyring: &Keyring) -> Result<(), Error> {
        if self.issues_certificate {
            self.certificate.set(keyring.current.identity()?);
        }
        *self.tokens.write() = keyring
            .generations()
            .flat_map(|g| {
                [Route::Validate, Route::Mutate].map(|route| (route, route.token(&g.token)))
            })
            .collect();
        Ok(())
    }
}

fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() }
}

fn failed(action: &str, name: &str) -> impl FnOnce(kube::Error) -> Error {
    move |cause| Error::Api { action: format!("{action} {name}"), cause: Box::new(cause) }
}
