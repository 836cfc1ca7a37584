//! Reading the `AdmissionReview` that the API server sends.
//!
//! kube's `AdmissionRequest` is not used for this. It decodes the object before it is known to be an
//! Eviction, and a review of any other object must be allowed, whatever that holds.

use evictwise_model::{Name, Pod};
use evictwise_rules::{Caller, surge};
use kube::core::admission::{META_API_VERSION_V1 as API_VERSION, META_KIND as KIND};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

/// The API server takes an eviction of at most 3 MiB, and a review adds little to it.
pub const MAX_REVIEW_BYTES: usize = 4 << 20;

/// The longest name of a pod. Longer names, which no pod has, would otherwise reach logs and Events.
const MAX_NAME_BYTES: usize = 253;

#[derive(Debug, PartialEq)]
pub struct Review {
    pub uid: String,
    pub subject: Subject,
}

#[derive(Debug, PartialEq)]
pub enum Subject {
    Eviction(Box<EvictionRequest>),
    /// Something that the guard should not have been registered for, such as `UPDATE configmaps`.
    Unrelated(String),
}

/// Somebody's request to evict a pod.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct EvictionRequest {
    pub namespace: String,
    pub pod: String,
    /// The pod that the caller means, if it said so in a precondition.
    pub pod_uid: Option<String>,
    /// The eviction applies only to one version of the pod, so a patch would make it fail.
    pub pins_version: bool,
    pub delete_options: surge::DeleteOptions,
    pub user: String,
    pub groups: Vec<String>,
    /// The Eviction's `requested-by` annotation.
    pub requested_by: Option<String>,
    /// The Eviction's `reason` annotation.
    pub reason: Option<String>,
    /// The Eviction's `evictwise.io/same-node` annotation.
    pub same_node: Option<String>,
    /// The Eviction says that there is an intent for the pod.
    pub is_steered: bool,
    pub dry_run: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum ReviewError {
    #[error("the body is not an AdmissionReview: {0}")]
    Malformed(serde_json::Error),
    #[error("expected apiVersion {API_VERSION} and kind {KIND}")]
    WrongType,
    #[error("request.object is not an Eviction: {0}")]
    NotAnEviction(serde_json::Error),
    #[error("request.{0} is missing")]
    Missing(&'static str),
    #[error("request.{0} is longer than {MAX_NAME_BYTES} bytes")]
    TooLong(&'static str),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a> {
    api_version: String,
    kind: String,
    #[serde(borrow)]
    request: Request<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request<'a> {
    uid: String,
    operation: String,
    resource: Resource,
    sub_resource: Option<String>,
    namespace: Option<String>,
    name: Option<String>,
    user_info: Option<UserInfo>,
    #[serde(borrow)]
    object: Option<&'a RawValue>,
    dry_run: Option<bool>,
}

#[derive(Deserialize)]
struct Resource {
    group: Option<String>,
    resource: String,
}

#[derive(Default, Deserialize)]
struct UserInfo {
    username: Option<String>,
    groups: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Eviction {
    metadata: Option<Metadata>,
    delete_options: Option<DeleteOptions>,
}

#[derive(Deserialize)]
struct Metadata {
    annotations: Option<Hints>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Hints {
    requested_by: Option<String>,
    reason: Option<String>,
    #[serde(rename = "evictwise.io/same-node")]
    same_node: Option<String>,
    #[serde(rename = "evictwise.io/steered")]
    steered: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct DeleteOptions {
    dry_run: Option<Vec<IgnoredAny>>,
    preconditions: Option<Preconditions>,
    grace_period_seconds: Option<i64>,
    propagation_policy: Option<Name>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Preconditions {
    uid: Option<String>,
    resource_version: Option<IgnoredAny>,
}

impl Review {
    pub fn parse(body: &[u8]) -> Result<Self, ReviewError> {
        let envelope: Envelope = serde_json::from_slice(body).map_err(ReviewError::Malformed)?;
        if envelope.api_version != API_VERSION || envelope.kind != KIND {
            return Err(ReviewError::WrongType);
        }
        let mut request = envelope.request;
        let uid = name("uid", Some(std::mem::take(&mut request.uid)))?;
        let subject = if request.is_eviction() {
            Subject::Eviction(Box::new(request.into_eviction()?))
        } else {
            Subject::Unrelated(request.describe())
        };
        Ok(Self { uid, subject })
    }
}

impl Request<'_> {
    fn is_eviction(&self) -> bool {
        self.operation == "CREATE"
            && self.resource.group.as_deref().unwrap_or_default().is_empty()
            && self.resource.resource == "pods"
            && self.sub_resource.as_deref() == Some("eviction")
    }

    fn describe(&self) -> String {
        let (operation, resource) = (&self.operation, &self.resource.resource);
        match self.sub_resource.as_deref() {
            None | Some("") => format!("{operation:.16} {resource:.64}"),
            Some(sub_resource) => format!("{operation:.16} {resource:.64}/{sub_resource:.32}"),
        }
    }

    fn into_eviction(self) -> Result<EvictionRequest, ReviewError> {
        let object = self.object.ok_or(ReviewError::Missing("object"))?;
        let eviction: Eviction =
            serde_json::from_str(object.get()).map_err(ReviewError::NotAnEviction)?;
        let hints = eviction.metadata.and_then(|meta| meta.annotations).unwrap_or_default();
        let options = eviction.delete_options.unwrap_or_default();
        let user = self.user_info.unwrap_or_default();
        let preconditions = options.preconditions.unwrap_or_default();
        // The API server checks these only after admission, and they are stored on the pod.
        let delete_options = surge::DeleteOptions {
            grace_period_seconds: options.grace_period_seconds,
            propagation_policy: (options.propagation_policy)
                .filter(|policy| ["Orphan", "Background", "Foreground"].contains(&policy.as_str())),
        };
        Ok(EvictionRequest {
            namespace: name("namespace", self.namespace)?,
            pod: name("name", self.name)?,
            pod_uid: preconditions.uid,
            pins_version: preconditions.resource_version.is_some(),
            delete_options,
            user: user.username.unwrap_or_default(),
            groups: user.groups.unwrap_or_default(),
            requested_by: hints.requested_by,
            reason: hints.reason,
            same_node: hints.same_node,
            is_steered: hints.steered.is_some(),
            // `kubectl drain --dry-run=server` sets only the option, and a query only the flag.
            dry_run: self.dry_run == Some(true) || options.dry_run.is_some_and(|on| !on.is_empty()),
        })
    }
}

fn name(field: &'static str, value: Option<String>) -> Result<String, ReviewError> {
    match value {
        Some(value) if value.len() > MAX_NAME_BYTES => Err(ReviewError::TooLong(field)),
        Some(value) if !value.is_empty() => Ok(value),
        _ => Err(ReviewError::Missing(field)),
    }
}

impl EvictionRequest {
    pub fn caller(&self) -> Caller<'_> {
        Caller {
            user: &self.user,
            groups: &self.groups,
            requested_by: self.requested_by.as_deref(),
            reason: self.reason.as_deref(),
            same_node: self.same_node.as_deref(),
        }
    }

    /// False for a pod that has only the name of the one meant: the API server then answers 409.
    pub fn means(&self, pod: &Pod) -> bool {
        self.pod_uid.as_ref().is_none_or(|uid| *uid == pod.meta.uid.to_string())
    }
}

#[cfg(test)]
mod tests;
