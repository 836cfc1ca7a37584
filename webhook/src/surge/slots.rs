//! The one Lease through which all replicas keep to the limits on surges.

use std::sync::Arc;

use evictwise_cluster::{ApiServer, Error, Record, Store};
use evictwise_rules::surge::Slots;
use serde::{Deserialize, Serialize};

const LEASE: &str = "evictwise-guard-surges";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
struct StoredSlots(Slots);

impl Record for StoredSlots {
    const KIND: &'static str = "surges";
    const VERSION: u32 = 1;
}

pub struct SharedSlots {
    /// Locked so that a drain's requests take turns instead of conflicting with each other.
    store: tokio::sync::Mutex<Store<StoredSlots>>,
    last_seen: parking_lot::Mutex<Arc<Slots>>,
}

impl SharedSlots {
    pub fn new(server: &ApiServer, namespace: &str) -> Self {
        Self { store: Store::new(server, namespace).into(), last_seen: Default::default() }
    }

    /// It can justify a refusal, but never a surge.
    pub fn last_seen(&self) -> Arc<Slots> {
        Arc::clone(&self.last_seen.lock())
    }

    /// Reads live, and writes if `change` changes anything.
    pub async fn update<R>(&self, mut change: impl FnMut(&mut Slots) -> R) -> Result<R, Error> {
        let store = self.store.lock().await;
        let (StoredSlots(slots), result) =
            store.update(LEASE, |stored| change(&mut stored.0)).await?;
        *self.last_seen.lock() = Arc::new(slots);
        Ok(result)
    }
}
