//! One process's copies of stored records, kept by its own reads and writes and by a watch.

use std::{
    convert::Infallible,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::HashMap;
use futures::StreamExt;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::{ApiServer, Error, Record, Store, Stored, Written, retry::RetryPause};

/// How long a process that has made a Lease waits for its own watch to show that.
const WATCH_PATIENCE: Duration = Duration::from_secs(1);
/// Before a failed watch lists again.
const FIRST_PAUSE: Duration = Duration::from_millis(800);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// A [`Store`] that remembers the last that it has seen of each record.
pub struct Cache<T> {
    store: Store<T>,
    copies: Copies<T>,
    /// The latest resource version that the watch has brought. None while there is no watch.
    watched: watch::Sender<Option<u64>>,
}

impl<T: Record + Clone> Cache<T> {
    pub fn new(server: &ApiServer, namespace: &str) -> Self {
        let store = Store::new(server, namespace);
        Self { store, copies: Copies(Mutex::default()), watched: watch::Sender::new(None) }
    }

    /// It may be out of date. The default for a record that has not been seen.
    pub fn last_seen(&self, name: &str) -> Arc<T> {
        self.copies.0.lock().get(name).map(|copy| Arc::clone(&copy.value)).unwrap_or_default()
    }

    pub fn all_last_seen(&self) -> Vec<Arc<T>> {
        self.copies.0.lock().values().map(|copy| Arc::clone(&copy.value)).collect()
    }

    /// Changes this process's copy alone.
    pub fn edit<R>(&self, name: &str, edit: impl FnOnce(&mut T) -> R) -> R {
        let mut copies = self.copies.0.lock();
        edit(Arc::make_mut(&mut copies.entry(name.to_owned()).or_default().value))
    }

    /// Changes each of this process's copies, and forgets those for which `keep` says no.
    pub fn retain(&self, mut keep: impl FnMut(&mut T) -> bool) {
        self.copies.0.lock().retain(|_, copy| keep(Arc::make_mut(&mut copy.value)));
    }

    /// Reads live.
    pub async fn get(&self, name: &str) -> Result<Stored<T>, Error> {
        let known = self.copies.version(name);
        let mut stored = self.store.get(name).await?;
        self.copies.take_answer(&mut stored, known);
        Ok(stored)
    }

    /// An empty record, if none has been seen or assumed. Only a successful [`Cache::put`] shows
    /// that there was none.
    pub fn assume_absent(&self, name: &str) -> Option<Stored<T>> {
        let mut copies = self.copies.0.lock();
        if copies.contains_key(name) {
            return None;
        }
        copies.insert(name.to_owned(), Seen::default());
        Some(Stored::absent(name))
    }

    /// As they are stored, without what the copies [keep](Record::keep_from).
    pub async fn list(&self) -> Result<Vec<Stored<T>>, Error> {
        let records = self.store.list().await?;
        for stored in &records {
            self.copies.take_if_newer(&mut stored.clone());
        }
        Ok(records)
    }

    /// It is also a conflict if the record was absent only because someone deleted its Lease, and
    /// lacks what must be kept from that.
    pub async fn put(&self, stored: &mut Stored<T>) -> Result<Written, Error> {
        let is_new = !stored.exists();
        let known = self.copies.version(&stored.name);
        if self.store.put(stored).await? == Written::Conflict {
            return Ok(Written::Conflict);
        }
        if is_new {
            // Once the watch has shown the new Lease, it has shown the end of any earlier one.
            let made = stored.resource_version();
            let mut watched = self.watched.subscribe();
            let shown = watched.wait_for(|seen| seen.is_none() || *seen >= made);
            drop(tokio::time::timeout(WATCH_PATIENCE, shown).await);
        }
        let was_lacking = self.copies.take_answer(stored, known);
        Ok(if is_new && was_lacking { Written::Conflict } else { Written::Done })
    }

    /// As [`Store::update`]. The record is then [last seen](Cache::last_seen) as it stands.
    pub async fn update<R>(&self, name: &str, change: impl FnMut(&mut T) -> R) -> Result<R, Error>
    where
        T: PartialEq,
    {
        let known = self.copies.version(name);
        let (mut stored, result) = self.store.update(name, change).await?;
        self.copies.take_answer(&mut stored, known);
        Ok(result)
    }

    pub async fn delete(&self, stored: &Stored<T>) -> Result<Written, Error> {
        self.store.delete(stored).await
    }

    /// Learns what others write, as they write it.
    pub async fn watch(&self) -> Infallible {
        let mut has_warned = false;
        let mut pause = RetryPause::new(FIRST_PAUSE, LONGEST_PAUSE);
        loop {
            let started = Instant::now();
            let mut versions = pin!(self.store.watch());
            while let Some(version) = versions.next().await {
                match version {
                    Ok(Some(mut stored)) => {
                        self.copies.take_if_newer(&mut stored);
                        let version = stored.resource_version();
                        self.watched.send_modify(|latest| *latest = version.max(*latest));
                    }
                    // The watch lists afresh.
                    Ok(None) => {
                        self.copies.forget_versions();
                        self.watched.send_modify(|latest| *latest = latest.or(Some(0)));
                    }
                    Err(error) => {
                        if !has_warned {
                            tracing::warn!(%error, records = T::KIND, "cannot watch stored records");
                            has_warned = true;
                        }
                        self.watched.send_replace(None);
                        break;
                    }
                }
            }
            if started.elapsed() > LONGEST_PAUSE {
                pause.reset();
            }
            // The API server may come back on a backup of etcd. A watch that resumed would then
            // wait in silence for versions that are far ahead, so a new one lists afresh.
            pause.wait().await;
        }
    }
}

/// By name. A request and the watch can overtake each other, so each copy has its resource version.
struct Copies<T>(Mutex<HashMap<String, Seen<T>>>);

#[derive(Default)]
struct Seen<T> {
    version: Option<u64>,
    value: Arc<T>,
}

impl<T: Record + Clone> Copies<T> {
    fn version(&self, name: &str) -> Option<u64> {
        self.0.lock().get(name)?.version
    }

    fn forget_versions(&self) {
        for copy in self.0.lock().values_mut() {
            copy.version = None;
        }
    }

    /// Takes the answer to a request that was sent when the copy had version `known`. If nothing
    /// has come since, the answer is the latest even with a lower version, as after a restore of etcd.
    fn take_answer(&self, stored: &mut Stored<T>, known: Option<u64>) -> bool {
        let version = stored.resource_version();
        self.take(stored, |current| current == known || current <= version)
    }

    fn take_if_newer(&self, stored: &mut Stored<T>) {
        let version = stored.resource_version();
        self.take(stored, |current| current <= version);
    }

    /// Copies into each version what it must keep from the other. True if `stored` lacked any of
    /// that.
    fn take(&self, stored: &mut Stored<T>, replaces: impl FnOnce(Option<u64>) -> bool) -> bool {
        let mut copies = self.0.lock();
        let copy = copies.entry(stored.name.clone()).or_default();
        let was_lacking = stored.value.keep_from(&copy.value);
        if replaces(copy.version) {
            *copy =
                Seen { version: stored.resource_version(), value: Arc::new(stored.value.clone()) };
        } else {
            Arc::make_mut(&mut copy.value).keep_from(&stored.value);
        }
        was_lacking
    }
}

#[cfg(test)]
mod tests {
    use serde::{Deserialize, Serialize};

    use super::*;

    #[derive(Clone, Default, Serialize, Deserialize)]
    struct Text(String);

    impl Record for Text {
        const KIND: &str = "text";
        const VERSION: u32 = 1;
    }

    fn at(version: u64, text: &str) -> Stored<Text> {
        Stored::at_version("lease", Text(text.to_owned()), version)
    }

    fn text(copies: &Copies<Text>) -> String {
        copies.0.lock()["lease"].value.0.clone()
    }

    #[test]
    fn neither_a_slow_answer_nor_a_slow_watch_undoes_what_is_newer() {
        let copies = Copies(Mutex::default());
        copies.take_if_newer(&mut at(9, "watched"));
        copies.take_answer(&mut at(8, "slow answer"), None);
        assert_eq!(text(&copies), "watched");
        copies.take_answer(&mut at(11, "read"), Some(9));
        copies.take_if_newer(&mut at(10, "slow watch"));
        assert_eq!(text(&copies), "read");
    }

    #[test]
    fn after_a_restore_of_etcd_lower_versions_are_taken_from_a_read_and_from_a_new_list() {
        let copies = Copies(Mutex::default());
        copies.take_if_newer(&mut at(900, "before"));
        copies.take_answer(&mut at(5, "read"), Some(900));
        assert_eq!(text(&copies), "read");
        copies.take_if_newer(&mut at(900, "before"));
        copies.forget_versions();
        copies.take_if_newer(&mut at(6, "listed"));
        assert_eq!(text(&copies), "listed");
    }
}
