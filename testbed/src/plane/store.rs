//! Emptying a cluster by way of etcd.
//!
//! Through the API server that would take a request for each kind and namespace, and wait on
//! finalizers, grace periods and webhooks. Watchers see the same deletions either way.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::api::{Http, each};

/// What the API server keeps up by itself.
const SELF_KEPT: [&str; 4] = [
    "/registry/flowschemas/",
    "/registry/leases/kube-system/apiserver-",
    "/registry/prioritylevelconfigurations/",
    "/registry/ranges/",
];

/// Deleted after their owners, which would otherwise make new ones.
const OWNED: [&str; 3] = ["/registry/pods/", "/registry/namespaces/", "/registry/serviceaccounts/"];

/// Keeps a batch of pods under etcd's limit on the size of a request.
const PUTS_AT_ONCE: usize = 150;

pub(super) struct Store {
    etcd: Http,
    /// The objects of the empty cluster, by key.
    baseline: BTreeMap<String, Stored>,
}

struct Stored {
    revision: Value,
    content: Value,
}

impl Store {
    pub(super) fn new(port: u16) -> Self {
        Self {
            etcd: Http::new(&format!("http://127.0.0.1:{port}"), None),
            baseline: BTreeMap::new(),
        }
    }

    pub(super) fn is_up(&self) -> bool {
        self.etcd.post("/v3/kv/range", &json!({"key": encode("/")})).is_success()
    }

    pub(super) fn take_baseline(&mut self) {
        self.baseline = self.read(true);
        self.baseline.retain(|key, _| !is_self_kept(key));
    }

    /// Brings the cluster back to the baseline. Returns whether it was there already.
    pub(super) fn restore(&mut self) -> bool {
        let stored = self.read(false);
        let owners =
            self.deletions(&stored, |key| !OWNED.iter().any(|prefix| key.starts_with(prefix)));
        self.commit(&owners);
        let mut rest = self.deletions(&stored, |_| true);
        let is_changed = |key: &String, original: &Stored| {
            stored.get(key).is_none_or(|now| now.revision != original.revision)
        };
        let changed: Vec<_> =
            self.baseline.iter().filter(|(key, original)| is_changed(key, original)).collect();
        rest.extend(
            changed
                .iter()
                .map(|(key, it)| json!({"request_put": {"key": encode(key), "value": it.content}})),
        );
        let revision = self.commit(&rest);
        for (key, original) in &mut self.baseline {
            if is_changed(key, original) {
                original.revision = revision.clone();
            }
        }
        rest.is_empty()
    }

    /// Writes whole objects as JSON, which the API server reads as well as its own encoding.
    pub(super) fn put(&self, objects: impl IntoIterator<Item = Value>) {
        let mut puts = objects.into_iter().map(|object| {
            json!({"request_put": {"key": encode(&key_of(&object)), "value": encode(&object.to_string())}})
        });
        loop {
            let batch: Vec<_> = puts.by_ref().take(PUTS_AT_ONCE).collect();
            if batch.is_empty() {
                return;
            }
            self.commit(&batch);
        }
    }

    /// One range for each run of chosen keys that the baseline lacks.
    fn deletions(
        &self,
        stored: &BTreeMap<String, Stored>,
        chosen: impl Fn(&str) -> bool,
    ) -> Vec<Value> {
        // A baseline key that is missing from `stored` may lie inside a range, and a transaction
        // cannot both delete and put it, so runs also end where the next baseline key changes.
        let gap = |key: &String| {
            let is_extra = !self.baseline.contains_key(key) && !is_self_kept(key) && chosen(key);
            is_extra.then(|| self.baseline.range::<String, _>(key..).next().map(|(next, _)| next))
        };
        let keys: Vec<_> = stored.keys().map(|key| (key, gap(key))).collect();
        let runs = keys.chunk_by(|a, b| a.1 == b.1).filter(|run| run[0].1.is_some());
        runs.map(|run| {
            let end = format!("{}\0", run[run.len() - 1].0);
            json!({"request_delete_range": {"key": encode(run[0].0), "range_end": encode(&end)}})
        })
        .collect()
    }

    fn commit(&self, operations: &[Value]) -> Value {
        self.etcd.post("/v3/kv/txn", &json!({"success": operations})).success()["header"]["revision"].take()
    }

    fn read(&self, with_content: bool) -> BTreeMap<String, Stored> {
        let range = json!({"key": encode("/registry/"), "range_end": encode("/registry0"), "keys_only": !with_content});
        let found = self.etcd.post("/v3/kv/range", &range).success();
        let entries = each(&found["kvs"]).map(|entry| {
            let key =
                BASE64_STANDARD.decode(entry["key"].as_str().expect("a key")).expect("base64");
            let stored =
                Stored { revision: entry["mod_revision"].clone(), content: entry["value"].clone() };
            (String::from_utf8_lossy(&key).into_owned(), stored)
        });
        entries.collect()
    }
}

fn key_of(object: &Value) -> String {
    let folder = match object["kind"].as_str().expect("a kind") {
        "Node" => "minions".to_owned(),
        "StorageClass" => "storageclasses".to_owned(),
        regular => regular.to_lowercase() + "s",
    };
    let path =
        ["namespace", "name"].into_iter().filter_map(|part| object["metadata"][part].as_str());
    path.fold(format!("/registry/{folder}"), |key, part| key + "/" + part)
}

fn is_self_kept(key: &str) -> bool {
    SELF_KEPT.iter().any(|prefix| key.starts_with(prefix))
}

fn encode(key: &str) -> String {
    BASE64_STANDARD.encode(key)
}
