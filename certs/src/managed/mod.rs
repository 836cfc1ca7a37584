//! Credentials that the guard makes and rotates by itself: a certificate that tells the API server
//! who the guard is, and a secret path that tells the guard who is calling.

mod gate;
mod generation;
mod keeper;
mod registration;
mod rotation;
mod secret;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use evictwise_client::ApiServer;
use kube::api::PatchParams;
use prometheus_client::metrics::counter::Counter;

use self::gate::Gate;
use self::keeper::Keeper;
use self::rotation::Keyring;
pub use self::rotation::Lifetime;
use crate::{Error, ServingCertificate};

const FIELD_MANAGER: &str = "evictwise";

pub struct Settings {
    /// Where the Secret lives. It is named after the webhook configuration.
    pub namespace: String,
    pub webhook_configuration: String,
    pub lifetime: Lifetime,
    /// A certificate from elsewhere. With one, only the path is managed, and not the `caBundle`.
    pub certificate: Option<ServingCertificate>,
}

/// This replica's view of the shared credentials.
#[derive(Clone)]
pub struct Credentials {
    certificate: ServingCertificate,
    issues_certificate: bool,
    gate: Gate,
    ready: Arc<AtomicBool>,
}

impl Credentials {
    /// Starts maintaining the credentials in a background task. Nobody is let in until they exist.
    pub fn maintain(server: ApiServer, settings: Settings) -> Self {
        let credentials = Self {
            certificate: settings.certificate.clone().unwrap_or_default(),
            issues_certificate: settings.certificate.is_none(),
            gate: Gate::default(),
            ready: Arc::default(),
        };
        tokio::spawn(Keeper::new(server, settings, credentials.clone()).run());
        credentials
    }

    pub fn certificate(&self) -> ServingCertificate {
        self.certificate.clone()
    }

    /// Puts the secret path in front of a router that serves `/validate`.
    pub fn protect(&self, router: Router) -> Router {
        self.gate.clone().protect(router)
    }

    /// Counts the requests that did not have the secret path.
    pub fn rejected_callers(&self) -> Counter {
        self.gate.rejected.clone()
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
        self.gate.accept_only(keyring.generations().map(|g| g.token.clone()).collect());
        Ok(())
    }
}

fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() }
}

fn failed(action: &str, name: &str) -> impl FnOnce(kube::Error) -> Error {
    move |cause| Error::Api { action: format!("{action} {name}"), cause: Box::new(cause) }
}
