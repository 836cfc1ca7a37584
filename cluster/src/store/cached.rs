//! A store whose records a watch keeps at hand.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::{Record, Store, Stored, Written};
use crate::{
    Error, Verb,
    watch::{Identified, Type, Watch, version_number},
};

const TERM: Duration = Duration::from_secs(30);
const PAUSE_BETWEEN_WATCHES: Duration = Duration::from_millis(50);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);

/// Spares the read before a write. What it holds may be behind, which a write then reveals as a
/// conflict. Cheap to clone; the watch ends with the last clone.
#[derive(Clone)]
pub struct CachedStore<T> {
    cache: Arc<Cache<T>>,
    _watch: Arc<AbortOnDropHandle<()>>,
}

struct Cache<T> {
    store: Store<T>,
    /// None before the first list.
    records: Mutex<Option<HashMap<String, Stored<T>>>>,
}

impl<T: Record + Clone + Send + Sync + 'static> CachedStore<T> {
    pub fn start(store: Store<T>) -> Self {
        let cache = Arc::new(Cache { store, records: Mutex::default() });
        let watch = tokio::spawn(Arc::clone(&cache).follow());
        CachedStore { cache, _watch: Arc::new(AbortOnDropHandle::new(watch)) }
    }

    pub fn is_synced(&self) -> bool {
        self.cache.records.lock().is_some()
    }

    pub fn cached(&self, name: &str) -> Stored<T> {
        let records = self.cache.records.lock();
        let record = records.as_ref().and_then(|records| records.get(name));
        record.cloned().unwrap_or_else(|| Stored::absent(name))
    }

    /// In no particular order.
    pub fn all(&self) -> Vec<Stored<T>> {
        self.cache.records.lock().iter().flat_map(HashMap::values).cloned().collect()
    }

    /// Reads live, as is due after a conflict.
    pub async fn refresh(&self, name: &str) -> Result<Stored<T>, Error> {
        let known = self.cached(name).revision();
        let record = self.cache.store.get(name).await?;
        if record.exists() {
            self.cache.take_in(record.clone());
        } else {
            self.cache.forget(name, known);
        }
        Ok(record)
    }

    /// As [`Store::put`].
    pub async fn put(&self, record: &mut Stored<T>) -> Result<Written, Error> {
        let written = self.cache.store.put(record).await?;
        if written == Written::Done {
            self.cache.take_in(record.clone());
        }
        Ok(written)
    }

    /// As [`Store::delete`].
    pub async fn delete(&self, record: &Stored<T>) -> Result<Written, Error> {
        let written = self.cache.store.delete(record).await?;
        if written == Written::Done {
            self.cache.forget(&record.name, record.revision());
        }
        Ok(written)
    }
}

impl<T: Record> Cache<T> {
    async fn follow(self: Arc<Self>) {
        let mut last_problem = String::new();
        loop {
            let Err(error) = self.list_and_watch().await;
            if !error.is_expired() && error.to_string() != last_problem {
                tracing::warn!(%error, record = T::KIND, "a watch failed and will be retried");
                last_problem = error.to_string();
            }
            sleep(PAUSE_AFTER_FAILURE).await;
        }
    }

    async fn list_and_watch(&self) -> Result<std::convert::Infallible, Error> {
        let (listed, mut version) = self.store.list_with_version().await?;
        let listed_at = version_number(&version);
        {
            let mut records = self.records.lock();
            let records = records.get_or_insert_default();
            // Writes of our own may have overtaken the list.
            records.retain(|_, record| record.revision() > listed_at);
            listed.into_iter().for_each(|record| keep_newer(records, record));
        }
        loop {
            let request = self.store.of_this_kind(Verb::Watch).resuming(&version, TERM);
            let mut watch = Watch::open(&self.store.server, &request).await?;
            while let Some(event) = watch.next().await? {
                let Identified { metadata } = request.parse(event.object.get())?;
                version = metadata.resource_version;
                let record = match event.r#type {
                    Type::Bookmark => continue,
                    Type::Deleted => None,
                    _ => self.store.open(request.parse(event.object.get())?).ok(),
                };
                match record {
                    Some(record) => self.take_in(record),
                    // One that cannot be read is reported to whoever next writes it.
                    None => self.forget(&metadata.name, version_number(&version)),
                }
            }
            sleep(PAUSE_BETWEEN_WATCHES).await;
        }
    }

    fn take_in(&self, record: Stored<T>) {
        if let Some(records) = self.records.lock().as_mut() {
            keep_newer(records, record);
        }
    }

    fn forget(&self, name: &str, up_to: Option<u128>) {
        if let Some(records) = self.records.lock().as_mut()
            && records.get(name).is_some_and(|record| record.revision() <= up_to)
        {
            records.remove(name);
        }
    }
}

fn keep_newer<T>(records: &mut HashMap<String, Stored<T>>, record: Stored<T>) {
    if records.get(&record.name).is_none_or(|known| known.revision() <= record.revision()) {
        records.insert(record.name.clone(), record);
    }
}
