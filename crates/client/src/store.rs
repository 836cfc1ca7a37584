//! Small versioned records in Leases, written by compare-and-swap.
//!
//! A record is JSON in the annotation `evictwise.io/state`, beside its format's version in
//! `evictwise.io/version`. The label `evictwise.io/record` says what kind of record it is.

use std::{collections::BTreeMap, marker::PhantomData};

use futures::{Stream, StreamExt};
use k8s_openapi::api::coordination::v1 as coordination;
use kube::api::{Api, Preconditions};
use kube::runtime::watcher;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{ApiServer, Error, Request, Resource, Verb};

const KIND_LABEL: &str = "evictwise.io/record";
const STATE: &str = "evictwise.io/state";
const VERSION: &str = "evictwise.io/version";
const UPDATE_ATTEMPTS: u32 = 10;

/// Its JSON must stay below 256 KiB, the limit on an object's annotations.
pub trait Record: Default + Serialize + DeserializeOwned {
    /// A label value, such as `ledger`.
    const KIND: &'static str;
    /// A record of any other version is neither read nor overwritten.
    const VERSION: u32;

    /// Adds what a [`Cache`](crate::Cache) must not forget of another version of the record, even
    /// if its Lease is deleted. True if there was any.
    fn keep_from(&mut self, _other: &Self) -> bool {
        false
    }
}

/// A record as it was read. Change `value`, then [`Store::put`] it.
#[derive(Clone, Debug)]
pub struct Stored<T> {
    pub name: String,
    pub value: T,
    /// None while the Lease does not exist.
    metadata: Option<Metadata>,
}

impl<T: Default> Stored<T> {
    /// A record believed not to exist. If it does, writing it is a conflict.
    pub fn absent(name: &str) -> Self {
        Stored { name: name.to_owned(), value: T::default(), metadata: None }
    }

    #[cfg(test)]
    pub(crate) fn at_version(name: &str, value: T, version: u64) -> Self {
        let metadata =
            Metadata { resource_version: Some(version.to_string()), ..Metadata::default() };
        Stored { name: name.to_owned(), value, metadata: Some(metadata) }
    }

    pub fn exists(&self) -> bool {
        self.metadata.is_some()
    }

    /// Of two versions of any Leases, the later has the higher number.
    pub fn resource_version(&self) -> Option<u64> {
        self.metadata.as_ref()?.resource_version.as_ref()?.parse().ok()
    }
}

#[must_use]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Written {
    Done,
    /// Someone else changed, made or deleted it since it was read. Nothing was written.
    Conflict,
}

#[derive(Deserialize)]
struct Lease {
    metadata: Metadata,
}

/// What others have added is written back as it was.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    uid: Option<String>,
    resource_version: Option<String>,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
    owner_references: Vec<Value>,
    finalizers: Vec<String>,
}

/// The records of one kind in one namespace. New ones belong to [`ApiServer::owner_in`].
pub struct Store<T> {
    server: ApiServer,
    namespace: String,
    record: PhantomData<fn() -> T>,
}

impl<T> Clone for Store<T> {
    fn clone(&self) -> Self {
        Store::new(&self.server, &self.namespace)
    }
}

impl<T> Store<T> {
    pub fn new(server: &ApiServer, namespace: &str) -> Self {
        Store { server: server.clone(), namespace: namespace.to_owned(), record: PhantomData }
    }

    fn request(&self, verb: Verb) -> Request {
        let leases = Resource::new("coordination.k8s.io", "v1", "leases");
        Request::new(verb, leases).within(&self.namespace)
    }

    fn unusable(&self, name: &str, problem: String) -> Error {
        Error::Record { lease: format!("{}/{name}", self.namespace), problem }
    }
}

impl<T: Record> Store<T> {
    /// Reads live. A record that does not exist has its default value.
    pub async fn get(&self, name: &str) -> Result<Stored<T>, Error> {
        match self.server.json(&self.request(Verb::Get).named(name)).await {
            Ok(lease) => self.open(lease),
            Err(error) if error.is_not_found() => Ok(Stored::absent(name)),
            Err(error) => Err(error),
        }
    }

    /// Every record of this kind and version.
    pub async fn list(&self) -> Result<Vec<Stored<T>>, Error> {
        #[derive(Deserialize)]
        struct List {
            items: Vec<Lease>,
        }
        let request = self.request(Verb::List).labelled(&Self::selector());
        let leases = self.server.json::<List>(&request).await?.items.into_iter();
        let skip = |error: &Error| tracing::warn!(%error, "skipping a record");
        Ok(leases.flat_map(|lease| self.open(lease).inspect_err(skip)).collect())
    }

    /// Every version of every record from now on, a deleted one's last included. None comes before
    /// and after each fresh list. After an error, start another.
    pub fn watch(&self) -> impl Stream<Item = Result<Option<Stored<T>>, watcher::Error>> {
        let leases =
            Api::<coordination::Lease>::namespaced(self.server.client().clone(), &self.namespace);
        let config = watcher::Config::default().labels(&Self::selector());
        watcher(leases, config).map(|event| {
            use watcher::Event::{Apply, Delete, Init, InitApply, InitDone};
            let lease = match event? {
                Apply(lease) | InitApply(lease) | Delete(lease) => lease,
                Init | InitDone => return Ok(None),
            };
            Ok(Lease::deserialize(json!(lease)).ok().and_then(|lease| self.open(lease).ok()))
        })
    }

    /// Writes the record unless it changed since it was read. Once done, it can be written again.
    pub async fn put(&self, record: &mut Stored<T>) -> Result<Written, Error> {
        let (request, mut metadata) = match record.metadata.clone() {
            Some(metadata) => (self.request(Verb::Update).named(&record.name), metadata),
            None => {
                let owner = self.server.owner_in(&self.namespace).await?;
                let metadata = Metadata {
                    name: record.name.clone(),
                    owner_references: owner.iter().map(|owner| json!(owner)).collect(),
                    ..Metadata::default()
                };
                (self.request(Verb::Create), metadata)
            }
        };
        let state = serde_json::to_string(&record.value)
            .map_err(|cause| self.unusable(&record.name, cause.to_string()))?;
        metadata.labels.insert(KIND_LABEL.to_owned(), T::KIND.to_owned());
        metadata.annotations.insert(VERSION.to_owned(), T::VERSION.to_string());
        metadata.annotations.insert(STATE.to_owned(), state);
        // An update can create a Lease. The UID keeps it from reviving one that was deleted.
        let lease =
            json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata});
        match self.server.json::<Lease>(&request.body(lease)).await {
            Ok(written) => {
                record.metadata = Some(written.metadata);
                Ok(Written::Done)
            }
            Err(error) if error.is_conflict() => Ok(Written::Conflict),
            Err(error) if error.is_not_found() && record.exists() => Ok(Written::Conflict),
            Err(error) => Err(error),
        }
    }

    /// Deletes the record unless it changed since it was read.
    pub async fn delete(&self, record: &Stored<T>) -> Result<Written, Error> {
        let Some(Metadata { uid, resource_version, .. }) = &record.metadata else {
            return Ok(Written::Done);
        };
        let mut request = self.request(Verb::Delete).named(&record.name);
        request.delete.preconditions =
            Some(Preconditions { uid: uid.clone(), resource_version: resource_version.clone() });
        match self.server.send(&request).await {
            Err(error) if error.is_conflict() => Ok(Written::Conflict),
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(Written::Done),
        }
    }

    /// Reads, changes and writes, anew after each conflict. It writes only a real change, and
    /// returns the record as it now stands with the last result of `change`.
    pub async fn update<R>(
        &self,
        name: &str,
        mut change: impl FnMut(&mut T) -> R,
    ) -> Result<(Stored<T>, R), Error>
    where
        T: Clone + PartialEq,
    {
        for _ in 0..UPDATE_ATTEMPTS {
            let mut record = self.get(name).await?;
            let before = record.value.clone();
            let result = change(&mut record.value);
            if record.value == before || self.put(&mut record).await? == Written::Done {
                return Ok((record, result));
            }
        }
        Err(self.unusable(name, format!("others wrote it first {UPDATE_ATTEMPTS} times in a row")))
    }

    fn selector() -> String {
        format!("{KIND_LABEL}={}", T::KIND)
    }

    fn open(&self, Lease { mut metadata }: Lease) -> Result<Stored<T>, Error> {
        let name = metadata.name.clone();
        let (Some(version), Some(state)) =
            (metadata.annotations.remove(VERSION), metadata.annotations.remove(STATE))
        else {
            return Err(self.unusable(&name, "it holds no evictwise record; delete it".to_owned()));
        };
        if version != T::VERSION.to_string() {
            let problem = format!(
                "its format has version {version}, and this program reads version {}",
                T::VERSION
            );
            return Err(self.unusable(&name, problem));
        }
        match serde_json::from_str(&state) {
            Ok(value) => Ok(Stored { name, value, metadata: Some(metadata) }),
            Err(cause) => Err(self.unusable(&name, format!("it is damaged ({cause}); delete it"))),
        }
    }
}
