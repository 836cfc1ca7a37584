//! Keeps one kind current: a list, and from its first page on one short watch after another.
//!
//! An event that arrives now proves nothing about now: it may have lain in a buffer while the
//! process was paused. So freshness is dated from when a request was *sent*, once its reply shows
//! that nothing older is outstanding:
//!
//! - a list has ended;
//! - a watch brought a bookmark, which queues behind all earlier events;
//! - a watch ran its full term and brought nothing;
//! - a watch reached the resource version that a consistent read returned. This takes another
//!   request, so it is tried only after a watch that gave no proof.
//!
//! Watches are short so that such proofs are frequent, and so that a dead connection shows.

use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use evictwise_model::{Kind, Name};
use parking_lot::Mutex;
use tokio::time::sleep;

use super::{Change, Health, Shared, listing::Listing};
use crate::{
    Error, Request, Verb,
    list::Pages,
    retry::RetryPause,
    watch::{Event, GRACE, Identified, Type, Watch, version_number},
};

const VITAL_TERM: Duration = Duration::from_secs(10);
const OTHER_TERM: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const PAUSE_WHEN_UNAVAILABLE: Duration = Duration::from_secs(30);

/// Whether replica counts rest on this kind.
pub(super) fn is_vital(kind: Kind) -> bool {
    use Kind::*;
    matches!(kind, Pod | Node | Deployment | ReplicaSet | StatefulSet | ReplicationController | Job)
}

struct Follower {
    shared: Arc<Shared>,
    kind: Kind,
    /// Where the next watch starts. None when a list is due.
    version: Option<Name>,
    has_listed: bool,
    /// Set while pages are still coming.
    listing: Option<Arc<Mutex<Listing>>>,
    /// The latest proof, which counts only once the list is whole.
    proof: Option<Instant>,
    lacks_proof: bool,
    may_not_watch: bool,
}

/// `version` is that of the list which the model holds already, if it holds one.
pub(super) async fn run(shared: Arc<Shared>, kind: Kind, version: Option<Name>) {
    let mut follower = Follower {
        shared,
        kind,
        has_listed: version.is_some(),
        version,
        listing: None,
        proof: None,
        lacks_proof: false,
        may_not_watch: false,
    };
    let mut pause = RetryPause::new(FIRST_PAUSE, LONGEST_PAUSE);
    loop {
        let started = Instant::now();
        let result = match follower.version.clone() {
            Some(version) => follower.watch(version).await,
            None => follower.list().await,
        };
        match result {
            Ok(()) if started.elapsed() >= VITAL_TERM => pause.reset(),
            // A server that ends each watch at once must not be asked in a tight loop.
            Ok(()) if follower.lacks_proof => sleep(FIRST_PAUSE).await,
            Ok(()) => {}
            Err(error) if matches!(error.code(), Some(403 | 404)) => {
                let is_required = follower.give_up(&error).await;
                sleep(if is_required { LONGEST_PAUSE } else { PAUSE_WHEN_UNAVAILABLE }).await;
            }
            Err(error) => {
                follower.failed(&error);
                pause.wait().await;
            }
        }
    }
}

impl Follower {
    async fn list(&mut self) -> Result<(), Error> {
        let shared = Arc::clone(&self.shared);
        let Shared { server, cluster, changes, .. } = &*shared;
        if self.may_not_watch {
            // Or else the kind would flicker between readable and not.
            Watch::open(server, &self.probe(Verb::Watch)).await?;
            self.may_not_watch = false;
        }
        if self.kind == Kind::Node {
            // An upgrade restarts the API server, which leads here.
            let minor_version = server.minor_version().await?;
            cluster.write().await.minor_version = minor_version;
        }

        let listing = Arc::new(Mutex::new(Listing::begin(&*cluster.read().await, self.kind)));
        let (kind, mut pages) = (self.kind, Pages::of(self.kind));
        (self.proof, self.lacks_proof) = (Some(Instant::now()), false);
        self.health(|health| health.is_mixed = true);
        self.version = shared.list_page(kind, &mut pages, &listing).await?;
        self.listing = Some(Arc::clone(&listing));
        let rest = async {
            while shared.list_page(kind, &mut pages, &listing).await?.is_some() {}
            Ok::<_, Error>(())
        };
        let listed = tokio::select! {
            biased;
            listed = rest => listed,
            never = self.watch_during_list() => match never {},
        };
        self.listing = None;
        listed.inspect_err(|_| self.version = None)?;
        let mut cluster = cluster.write().await;
        listing.lock().finish(&mut cluster);
        drop(cluster);

        self.health(|health| {
            health.relists += u64::from(self.has_listed);
            health.is_mixed = false;
        });
        self.has_listed = true;
        self.publish_proof();
        changes.send(Change::Relisted(kind)).ok();
        Ok(())
    }

    /// A failure here spoils no page. If it lasts, the watch after the list meets it too.
    async fn watch_during_list(&mut self) -> Infallible {
        while let Some(version) = self.version.clone() {
            let has_failed = self.watch(version).await.is_err();
            sleep(if has_failed { LONGEST_PAUSE } else { FIRST_PAUSE }).await;
        }
        std::future::pending().await
    }

    async fn watch(&mut self, from: Name) -> Result<(), Error> {
        let shared = Arc::clone(&self.shared);
        let mut target = None;
        if std::mem::replace(&mut self.lacks_proof, true) {
            let asked = Instant::now();
            let list: Identified = shared.server.json(&self.probe(Verb::List)).await?;
            target = version_number(&list.metadata.resource_version).map(|latest| (latest, asked));
            if target.is_some_and(|(latest, _)| Some(latest) < version_number(&from)) {
                tracing::warn!(kind = %self.kind, "the cluster's storage went back in time");
                self.version = None;
                return Ok(());
            }
        }

        let term = if is_vital(self.kind) { VITAL_TERM } else { OTHER_TERM };
        let request = Request::new(Verb::Watch, self.kind).resuming(&from, term);
        let asked = Instant::now();
        let mut watch = Watch::open(&shared.server, &request).await?;
        let mut is_empty = true;
        while let Some(event) = watch.next().await? {
            is_empty = false;
            let version = self.apply(&event, &request).await?;
            let reached = target.take_if(|(latest, _)| Some(*latest) <= version_number(&version));
            let proof = match event.r#type {
                Type::Bookmark => Some(asked),
                _ => reached.map(|(_, probed)| probed),
            };
            self.version = Some(version);
            if let Some(instant) = proof {
                self.proved(instant);
            }
        }
        if is_empty && asked.elapsed() >= term {
            self.proved(asked);
        }
        Ok(())
    }

    /// Returns the event's resource version.
    async fn apply(&self, event: &Event<'_>, request: &Request) -> Result<Name, Error> {
        let Shared { cluster, decoder, .. } = &*self.shared;
        if matches!(event.r#type, Type::Added | Type::Modified) {
            let decoded = decoder.lock().decode(self.kind, event.object.get());
            match decoded {
                Ok(object) => {
                    let version = object.meta().resource_version.clone();
                    let mut cluster = cluster.write().await;
                    let happened = Change::between(&cluster, &object);
                    self.announce(object.key(), happened);
                    cluster.apply(object);
                    return Ok(version);
                }
                // It is removed below: its last readable state could show it Ready for ever.
                Err(error) => self.shared.skip(self.kind, &error),
            }
        }
        let Identified { metadata } = request.parse(event.object.get())?;
        if event.r#type != Type::Bookmark {
            let (namespace, name) = (metadata.namespace, metadata.name);
            let mut cluster = cluster.write().await;
            cluster.remove(self.kind, &namespace, &name);
            let key = (namespace.clone(), name.clone());
            self.announce(
                key,
                (self.kind == Kind::Pod).then_some(Change::PodGone { namespace, name }),
            );
        }
        Ok(metadata.resource_version)
    }

    /// Call it under the model's lock.
    fn announce(&self, key: (Name, Name), changes: impl IntoIterator<Item = Change>) {
        if let Some(listing) = &self.listing {
            listing.lock().note_watched(key);
        }
        // During the first list, every object looks new.
        if self.has_listed {
            changes.into_iter().for_each(|change| drop(self.shared.changes.send(change)));
        }
    }

    /// Asks for one name, which is cheap however many objects there are.
    fn probe(&self, verb: Verb) -> Request {
        let namespace = if self.kind.is_namespaced() { "default" } else { "" };
        let mut request = Request::new(verb, self.kind).within(namespace).timeout(GRACE);
        request.list.field_selector = Some("metadata.name=evictwise-probe".to_owned());
        request
    }

    fn proved(&mut self, instant: Instant) {
        (self.proof, self.lacks_proof) = (self.proof.max(Some(instant)), false);
        if self.listing.is_none() {
            self.publish_proof();
        }
    }

    fn publish_proof(&self) {
        let had_problem = self.health(|health| {
            health.current_as_of = health.current_as_of.max(self.proof);
            (health.is_unavailable, health.denied) = (false, None);
            health.problem.take().is_some()
        });
        if had_problem {
            tracing::info!(kind = %self.kind, "watching again");
        }
    }

    fn failed(&mut self, error: &Error) {
        if error.is_expired() {
            tracing::debug!(kind = %self.kind, "listing again");
            self.version = None;
            return;
        }
        let problem = error.to_string();
        let is_news = self.shared.health.borrow().values().all(|health| {
            // A lost connection fails every kind alike: once is enough.
            health.problem.as_ref() != Some(&problem)
        });
        if is_news {
            tracing::warn!(%error, "a watch failed and will be retried");
        }
        self.health(|health| health.problem = Some(problem));
    }

    /// Marks the kind unreadable, and returns whether it is required.
    async fn give_up(&mut self, error: &Error) -> bool {
        let denied = error.missing_permission().cloned();
        self.may_not_watch = denied.as_ref().is_some_and(|denied| denied.verb == Verb::Watch);
        self.version = None;
        // A required kind keeps its objects: a reader may have just seen the mirror as synced.
        let is_required = self.health(|health| health.is_required);
        if !is_required {
            let is_empty = error.is_not_found() && self.kind.is_empty_if_not_served();
            let mut cluster = self.shared.cluster.write().await;
            cluster.forget(self.kind);
            cluster.set_readable(self.kind, is_empty);
        }
        let was_unavailable = self.health(|health| {
            health.current_as_of = None;
            health.denied = denied.map(|denied| crate::Permission { namespace: None, ..denied });
            health.problem = Some(error.to_string());
            std::mem::replace(&mut health.is_unavailable, true)
        });
        match (was_unavailable, is_required) {
            (false, true) => tracing::error!(%error, "a required kind cannot be read"),
            (false, false) => tracing::info!(%error, "going on without a kind"),
            (true, _) => {}
        }
        is_required
    }

    fn health<R: Default>(&self, change: impl FnOnce(&mut Health) -> R) -> R {
        self.shared.health_of(self.kind, change)
    }
}
