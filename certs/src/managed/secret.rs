//! The keyring's home in a Secret.

use evictwise_client::ApiServer;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::rotation::Keyring;
use super::{FIELD_MANAGER, failed, patch_params};
use crate::Error;

const KEY: &str = "keyring.json";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

pub(super) struct SecretStore {
    api: Api<Secret>,
    name: String,
    namespace: String,
    server: ApiServer,
}

pub(super) struct Stored {
    /// `None` while the Secret is new, or if it is damaged.
    pub keyring: Option<Keyring>,
    resource_version: Option<String>,
}

impl SecretStore {
    pub fn new(server: ApiServer, namespace: &str, name: &str) -> Self {
        let api = Api::namespaced(server.client().clone(), namespace);
        Self { api, name: name.into(), namespace: namespace.into(), server }
    }

    pub async fn read(&self) -> Result<Option<Stored>, Error> {
        let secret =
            self.api.get_opt(&self.name).await.map_err(failed("get Secret", &self.name))?;
        secret.as_ref().map(decode).transpose()
    }

    /// Makes an empty Secret, or returns the one that another replica just made. Unlike a POST, a
    /// server-side apply names its object, so RBAC can limit `create` to this one Secret.
    pub async fn create(&self) -> Result<Stored, Error> {
        let owner = self.server.owner_in(&self.namespace).await?;
        let empty = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": { "name": self.name, "ownerReferences": owner.as_slice() },
        });
        let (params, patch) = (PatchParams::apply(FIELD_MANAGER), Patch::Apply(empty));
        let secret = self.api.patch(&self.name, &params, &patch).await;
        decode(&secret.map_err(failed("create Secret", &self.name))?)
    }

    /// Fails with a conflict if the Secret has changed since `seen`.
    pub async fn replace(&self, seen: &Stored, keyring: &Keyring) -> Result<(), Error> {
        let patch = Patch::Merge(json!({
            "metadata": { "resourceVersion": seen.resource_version },
            "data": { KEY: encode(keyring) },
        }));
        let written = self.api.patch(&self.name, &patch_params(), &patch).await;
        written.map(drop).map_err(failed("patch Secret", &self.name))
    }
}

fn encode(keyring: &Keyring) -> ByteString {
    ByteString(json!(Versioned { version: VERSION, content: keyring }).to_string().into())
}

fn decode(secret: &Secret) -> Result<Stored, Error> {
    let stored = |keyring| Ok(Stored { keyring, resource_version: secret.resource_version() });
    let Some(ByteString(bytes)) = secret.data.as_ref().and_then(|data| data.get(KEY)) else {
        return stored(None);
    };
    if let Ok(Versioned { version, content: () }) = serde_json::from_slice(bytes)
        && version > VERSION
    {
        return Err(Error::NewerFormat { secret: secret.name_any(), version });
    }
    // The parser's error is dropped, because it may quote the key.
    let keyring = serde_json::from_slice::<Versioned<Keyring>>(bytes).ok().map(|v| v.content);
    let keyring = keyring.filter(|keyring| keyring.generations().all(|g| g.identity().is_ok()));
    if keyring.is_none() {
        tracing::warn!(secret = secret.name_any(), "the stored credentials are damaged");
    }
    stored(keyring)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::issue::issue;
    use crate::managed::rotation::Phase;

    fn open(text: &str) -> Result<Option<Keyring>, Error> {
        let data = Some([(KEY.to_owned(), ByteString(text.into()))].into());
        decode(&Secret { data, ..Secret::default() }).map(|stored| stored.keyring)
    }

    /// The PEM text is filled in, so that the repository holds no private key.
    fn version_1() -> String {
        let pem = issue(&[], jiff::Timestamp::UNIX_EPOCH, std::time::Duration::ZERO).unwrap();
        r#"{"version": 1,
            "current": {"issued": "2027-01-01T00:00:00Z", "expires": "2027-01-31T00:00:00Z",
                "hosts": ["guard.evictwise.svc"], "token": "old", PEM},
            "change": {"phase": "introducing", "registeredSince": "2027-01-16T00:00:01Z",
                "other": {"issued": "2027-01-16T00:00:00Z", "expires": "2027-02-15T00:00:00Z",
                    "hosts": ["guard.evictwise.svc"], "token": "new", PEM}}}"#
            .replace(
                "PEM",
                &format!(
                    r#""authority": {:?}, "certificate": {:?}, "key": {:?}"#,
                    pem.authority, pem.certificate, pem.key
                ),
            )
    }

    #[test]
    fn version_1_is_read_and_written_unchanged() {
        let sample = version_1();
        let keyring = open(&sample).unwrap().unwrap();
        assert_eq!(keyring.generations().map(|g| &g.token).collect::<Vec<_>>(), ["old", "new"]);
        assert_eq!(keyring.change.as_ref().unwrap().phase, Phase::Introducing);
        let value = |bytes| serde_json::from_slice::<serde_json::Value>(bytes).unwrap();
        assert_eq!(value(&encode(&keyring).0), value(sample.as_bytes()));
    }

    #[test]
    fn a_newer_format_is_not_overwritten() {
        let opened = open(r#"{"version": 2, "generations": []}"#);
        assert!(matches!(opened, Err(Error::NewerFormat { version: 2, .. })));
    }

    #[test]
    fn damage_counts_as_an_empty_secret() {
        for text in ["", "{", r#"{"version": 1}"#, &version_1().replace("PRIVATE KEY", "KEY")] {
            assert!(open(text).unwrap().is_none());
        }
    }
}
