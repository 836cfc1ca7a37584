//! The guard's two webhooks, each with a secret path of its own.

use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use kube::api::ApiResource;
use ring::digest::{SHA256, digest};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Validate,
    Mutate,
}

impl Route {
    /// The secret path is this, a slash and a token.
    pub fn path(self) -> &'static str {
        match self {
            Self::Validate => "/validate",
            Self::Mutate => "/mutate",
        }
    }

    /// A descheduler may read the mutating configuration, and must not learn the other path from it.
    pub(super) fn token(self, stored: &str) -> String {
        match self {
            Self::Validate => stored.to_owned(),
            Self::Mutate => {
                let hash = digest(&SHA256, stored.as_bytes());
                hash.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
            }
        }
    }

    pub(super) fn configuration(self) -> ApiResource {
        match self {
            Self::Validate => ApiResource::erase::<ValidatingWebhookConfiguration>(&()),
            Self::Mutate => ApiResource::erase::<MutatingWebhookConfiguration>(&()),
        }
    }
}
