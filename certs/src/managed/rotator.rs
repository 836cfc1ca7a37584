//! The loop that keeps the Secret, this replica and the webhook configuration in step.
//!
//! Every replica runs it. All writes are conditional, so they need no leader.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use evictwise_client::ApiServer;
use futures::{Stream, StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ApiResource, DynamicObject, Patch};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client};
use tokio::time::timeout;

use super::registration::Registration;
use super::rotation::{Keyring, Observed};
use super::secret::SecretStore;
use super::{Credentials, Lifetime, Route, Settings, failed, patch_params};
use crate::Error;

/// Watches make repairs prompt; this pass moves rotation on, and covers for a dead watch.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const RETRY_PAUSE: Duration = Duration::from_secs(2);
/// Keeps a fight with another controller over the same fields from becoming a busy loop.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const PASS_TIMEOUT: Duration = Duration::from_secs(15);

pub(super) struct Rotator {
    client: Client,
    namespace: String,
    name: String,
    steering_name: Option<String>,
    lifetime: Lifetime,
    secret: SecretStore,
    credentials: Credentials,
}

impl Rotator {
    pub fn new(server: ApiServer, settings: Settings, credentials: Credentials) -> Self {
        let Settings {
            namespace,
            webhook_configuration: name,
            steering_configuration: steering_name,
            lifetime,
            ..
        } = settings;
        let client = server.client().clone();
        let secret = SecretStore::new(server, &namespace, &secret_name(&name));
        Self { client, namespace, name, steering_name, lifetime, secret, credentials }
    }

    pub async fn run(self) -> Infallible {
        let mut changes = pin!(self.changes().ready_chunks(64));
        let interval = (self.lifetime.overlap() / 8).min(LONGEST_PAUSE);
        let mut reported = None;
        loop {
            let problem = match timeout(PASS_TIMEOUT, self.pass()).await {
                Ok(Ok(())) => None,
                Ok(Err(error)) if is_lost_race(&error) => None,
                Ok(Err(error)) => Some(error.to_string()),
                Err(_) => Some("the API server did not answer in time".to_owned()),
            };
            if let Some(error) = problem.as_ref().filter(|_| problem != reported) {
                tracing::warn!(error, "cannot maintain the webhook's credentials");
            }
            let is_settled = problem.is_none() && self.credentials.is_ready();
            reported = problem;
            tokio::time::sleep(SHORTEST_PAUSE).await;
            let pause = if is_settled { interval } else { interval.min(RETRY_PAUSE) };
            let _ = timeout(pause, changes.next()).await;
        }
    }

    fn changes(&self) -> impl Stream<Item = ()> + use<> {
        let watch = |api: Api<DynamicObject>, name: &str| {
            let config = watcher::Config::default().fields(&format!("metadata.name={name}"));
            // A pass reports the same faults, with more context.
            watcher(api, config).default_backoff().map(drop)
        };
        let secrets = ApiResource::erase::<Secret>(&());
        let secrets = Api::namespaced_with(self.client.clone(), &self.namespace, &secrets);
        let steering = self.steering_name.iter().map(|name| watch(self.api(Route::Mutate), name));
        let others = [
            watch(self.api(Route::Validate), &self.name),
            watch(secrets, &secret_name(&self.name)),
        ];
        stream::select_all(steering.chain(others).map(Box::pin).collect::<Vec<_>>())
    }

    fn api(&self, route: Route) -> Api<DynamicObject> {
        Api::all_with(self.client.clone(), &route.configuration())
    }

    async fn read(&self, route: Route, name: &str) -> Result<Option<Registration>, Error> {
        let action = format!("get {}", route.configuration().kind);
        let read = self.api(route).get_opt(name).await.and_then(|object| {
            let parse = |object| serde_json::to_value(object).and_then(serde_json::from_value);
            object.map(parse).transpose().map_err(kube::Error::SerdeError)
        });
        let writes_bundle = self.credentials.issues_certificate;
        Ok(read.map_err(failed(&action, name))?.map(|object| Registration {
            object,
            route,
            writes_bundle,
        }))
    }

    async fn repair(&self, registration: &Registration, keyring: &Keyring) -> Result<(), Error> {
        let Some(patch) = registration.repair(keyring) else { return Ok(()) };
        let name = registration.object.metadata.name.as_deref().unwrap_or_default();
        let (api, kind) = (self.api(registration.route), registration.route.configuration().kind);
        let patched = api.patch(name, &patch_params(), &Patch::Strategic(patch)).await;
        patched.map_err(failed(&format!("patch {kind}"), name))?;
        tracing::info!(kind, name, "wrote the credentials into the webhook configuration");
        Ok(())
    }

    /// The configuration is read before the Secret and patched on the version that was read, so a
    /// slow replica can never undo what a faster one wrote from a newer keyring.
    async fn pass(&self) -> Result<(), Error> {
        let registration = self.read(Route::Validate, &self.name).await?;
        // Trouble with steering must not keep the guard from getting ready, nor from rotating.
        let steering = match &self.steering_name {
            Some(name) => self.read(Route::Mutate, name).await,
            None => Ok(None),
        };
        let stored = self.secret.read().await?;
        if let Some(keyring) = stored.as_ref().and_then(|stored| stored.keyring.as_ref()) {
            self.credentials.adopt(keyring)?;
            if registration.is_none() {
                // After a break-glass removal, the guard still has surges to finish.
                self.credentials.set_ready();
            }
        }
        let registration = registration.ok_or_else(|| Error::Unregistered(self.name.clone()))?;
        let hosts = registration.hosts();
        if hosts.is_empty() {
            return Err(Error::NoEndpoint(self.name.clone()));
        }

        let stored = match stored {
            Some(stored) => stored,
            None => self.secret.create().await?,
        };
        let now = Timestamp::now();
        let keyring = match &stored.keyring {
            Some(keyring) => {
                let matches_keyring = registration.repair(keyring).is_none();
                let observed = Observed { hosts: &hosts, matches_keyring };
                keyring.advance(&observed, now, self.lifetime)?.unwrap_or_else(|| keyring.clone())
            }
            None => Keyring::new(&hosts, now, self.lifetime)?,
        };
        if stored.keyring.as_ref() != Some(&keyring) {
            self.secret.replace(&stored, &keyring).await?;
            let phase = keyring.change.as_ref().map(|change| tracing::field::debug(change.phase));
            tracing::info!(phase, expires = %keyring.current.expires, "stored the webhook's credentials");
        }
        self.credentials.adopt(&keyring)?;

        self.repair(&registration, &keyring).await?;
        self.credentials.set_ready();
        match steering? {
            Some(steering) => self.repair(&steering, &keyring).await,
            None => Ok(()),
        }
    }
}

fn secret_name(webhook_configuration: &str) -> String {
    format!("{webhook_configuration}-credentials")
}

/// The winner's write arrives through a watch, and starts the next pass.
fn is_lost_race(error: &Error) -> bool {
    matches!(error, Error::Api { cause, .. } if matches!(&**cause, kube::Error::Api(s) if s.code == 409))
}
