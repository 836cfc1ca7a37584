//! One replica's copy of the stored intents.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;

use evictwise_client::{ApiServer, Error, INTENTS_LEASE, Store, Stored, Written};
use evictwise_rules::steering::Intents;
use futures::StreamExt;
use parking_lot::Mutex;

use crate::context::Context;

pub struct SharedIntents {
    store: Store<Intents>,
    /// The guard's own.
    pub namespace: String,
    /// With its resource version, since a read and the watch can overtake each other.
    last_seen: Mutex<(Option<u64>, Arc<Intents>)>,
}

impl SharedIntents {
    pub fn new(server: &ApiServer, namespace: &str) -> Self {
        let store = Store::new(server, namespace);
        Self { store, namespace: namespace.to_owned(), last_seen: Mutex::default() }
    }

    pub fn last_seen(&self) -> Arc<Intents> {
        Arc::clone(&self.last_seen.lock().1)
    }

    pub async fn read(&self) -> Result<Stored<Intents>, Error> {
        self.store.get(INTENTS_LEASE).await.inspect(|stored| self.remember(stored))
    }

    pub async fn write(&self, stored: &mut Stored<Intents>) -> Result<Written, Error> {
        self.store.put(stored).await
    }

    fn remember(&self, stored: &Stored<Intents>) {
        let mut last_seen = self.last_seen.lock();
        if stored.name == INTENTS_LEASE && stored.resource_version() > last_seen.0 {
            *last_seen = (stored.resource_version(), Arc::new(stored.value.clone()));
        }
    }
}

/// The ledger's watch needs the same right, and reports its lack.
pub async fn watch_intents(context: Arc<Context>) -> Infallible {
    loop {
        let mut versions = pin!(context.intents.store.watch());
        while let Some(version) = versions.next().await {
            version.ok().flatten().inspect(|stored| context.intents.remember(stored));
        }
    }
}
