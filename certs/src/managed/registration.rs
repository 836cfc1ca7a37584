//! The two fields of a webhook configuration that the guard writes: the path and the `caBundle`.

use http::Uri;
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::WebhookClientConfig;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Route;
use super::rotation::Keyring;

/// What validating and mutating webhook configurations have in common.
#[derive(Deserialize)]
pub(super) struct Configuration {
    pub metadata: ObjectMeta,
    webhooks: Option<Vec<Webhook>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Webhook {
    name: String,
    client_config: WebhookClientConfig,
}

pub(super) struct Registration {
    pub object: Configuration,
    pub route: Route,
    /// False when someone else issues the certificate, and so owns the bundle.
    pub writes_bundle: bool,
}

impl Registration {
    fn webhooks(&self) -> impl Iterator<Item = &Webhook> {
        self.object.webhooks.iter().flatten()
    }

    /// The names that the API server will look for in the certificate.
    pub fn hosts(&self) -> Vec<String> {
        let mut hosts: Vec<_> =
            self.webhooks().filter_map(|hook| host(&hook.client_config)).collect();
        hosts.sort();
        hosts.dedup();
        hosts
    }

    /// A conditional strategic merge patch that brings the object in line with the keyring.
    pub fn repair(&self, keyring: &Keyring) -> Option<Value> {
        let path = format!("{}/{}", self.route.path(), self.route.token(&keyring.current.token));
        let bundle: String = keyring.generations().map(|g| g.authority.as_str()).collect();
        let repaired = |webhook: &Webhook| {
            let mut wanted = webhook.client_config.clone();
            if let Some(service) = &mut wanted.service {
                service.path = Some(path.clone());
            } else if let Some(authority) = url(&wanted).as_ref().and_then(Uri::authority) {
                wanted.url = Some(format!("https://{authority}{path}"));
            }
            if self.writes_bundle {
                wanted.ca_bundle = Some(ByteString(bundle.clone().into()));
            }
            (wanted != webhook.client_config)
                .then(|| json!({ "name": webhook.name, "clientConfig": wanted }))
        };
        let webhooks: Vec<_> = self.webhooks().filter_map(repaired).collect();
        let metadata = json!({ "resourceVersion": self.object.metadata.resource_version });
        (!webhooks.is_empty()).then(|| json!({ "metadata": metadata, "webhooks": webhooks }))
    }
}

fn url(config: &WebhookClientConfig) -> Option<Uri> {
    config.url.as_ref()?.parse().ok()
}

fn host(config: &WebhookClientConfig) -> Option<String> {
    match &config.service {
        Some(service) => Some(format!("{}.{}.svc", service.name, service.namespace)),
        None => Some(url(config)?.host()?.trim_matches(['[', ']']).into()),
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn registration(configs: &[Value], writes_bundle: bool) -> Registration {
        let webhook = |config| {
            json!({ "name": "a.evictwise.io", "clientConfig": config, "sideEffects": "None",
                    "admissionReviewVersions": ["v1"] })
        };
        let webhooks: Vec<_> = configs.iter().map(webhook).collect();
        let object = json!({ "metadata": { "resourceVersion": "7" }, "webhooks": webhooks });
        let object = serde_json::from_value(object).unwrap();
        Registration { object, route: Route::Validate, writes_bundle }
    }

    fn keyring() -> Keyring {
        let lifetime = Duration::from_hours(1).try_into().unwrap();
        let mut keyring = Keyring::new(&[], jiff::Timestamp::UNIX_EPOCH, lifetime).unwrap();
        (keyring.current.token, keyring.current.authority) = ("t".into(), "ca".into());
        keyring
    }

    #[test]
    fn hosts_come_from_services_and_urls() {
        let configs = [
            json!({ "service": { "name": "guard", "namespace": "ops" } }),
            json!({ "url": "https://[::1]:8443/validate" }),
            json!({ "url": "https://localhost:1" }),
            json!({ "url": "https://localhost:2" }),
        ];
        assert_eq!(registration(&configs, true).hosts(), ["::1", "guard.ops.svc", "localhost"]);
    }

    #[test]
    fn a_repair_is_conditional_and_leaves_nothing_to_repair() {
        let broken = json!({ "url": "https://localhost:8443/validate/stale", "caBundle": "eA==" });
        let patch = registration(&[broken], true).repair(&keyring()).unwrap();
        let repaired = json!({ "url": "https://localhost:8443/validate/t", "caBundle": "Y2E=" });
        assert_eq!(patch["metadata"]["resourceVersion"], "7");
        assert_eq!(patch["webhooks"][0]["clientConfig"], repaired);
        assert_eq!(registration(&[repaired], true).repair(&keyring()), None);
    }

    #[test]
    fn someone_elses_bundle_is_kept() {
        let config = json!({ "service": { "name": "g", "namespace": "n" }, "caBundle": "eA==" });
        let patch = registration(&[config], false).repair(&keyring()).unwrap();
        assert_eq!(patch["webhooks"][0]["clientConfig"]["caBundle"], "eA==");
        assert_eq!(patch["webhooks"][0]["clientConfig"]["service"]["path"], "/validate/t");
    }
}
