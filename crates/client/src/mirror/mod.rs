//! A model that watches keep current, in place.

mod change;
mod custom_sizes;
mod follower;
mod listing;

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

pub use change::Change;
use evictwise_model::{Cluster, DecodeError, Decoder, Kind};
use futures::future::join_all;
use parking_lot::Mutex;
use tokio::sync::{RwLock, RwLockReadGuard, broadcast};
use tokio_util::task::AbortOnDropHandle;

use crate::{ApiServer, Error, KindsToRead, ListVersions, Permission, list::report_skipped};

const CHANGES_KEPT: usize = 1024;

/// Cheap to clone. The watches end with the last clone.
#[derive(Clone)]
pub struct Mirror {
    shared: Arc<Shared>,
    _watches: Arc<AbortOnDropHandle<()>>,
}

struct Shared {
    server: ApiServer,
    cluster: Arc<RwLock<Cluster>>,
    decoder: Mutex<Decoder>,
    health: tokio::sync::watch::Sender<BTreeMap<Kind, Health>>,
    changes: broadcast::Sender<Change>,
}

impl Shared {
    fn skip(&self, kind: Kind, error: &DecodeError) {
        report_skipped(error);
        self.health_of(kind, |health| health.skipped += 1);
    }

    fn health_of<R: Default>(&self, kind: Kind, change: impl FnOnce(&mut Health) -> R) -> R {
        let mut result = R::default();
        self.health.send_modify(|all| result = change(all.entry(kind).or_default()));
        result
    }
}

/// How it stands with one kind.
#[derive(Default)]
struct Health {
    is_required: bool,
    /// Every change made before this instant is in the model. None with no list in the model.
    current_as_of: Option<Instant>,
    /// A list has begun and not ended, so a deleted object may stand beside its replacement.
    is_mixed: bool,
    /// The kind is forbidden or not served.
    is_unavailable: bool,
    denied: Option<Permission>,
    /// Why the last request failed, if it did.
    problem: Option<String>,
    relists: u64,
    skipped: u64,
}

impl Health {
    fn is_settled(&self) -> bool {
        self.current_as_of.is_some() || (self.is_unavailable && !self.is_required)
    }
}

/// For readiness checks, logs and metrics.
#[derive(Clone, Debug, Default)]
pub struct MirrorStatus {
    /// What it would take to read the kinds that are forbidden.
    pub denied: Vec<Permission>,
    /// The last error of each kind that is failing now. A forbidden optional kind is not failing.
    pub problems: Vec<String>,
    /// Lists after a kind's first.
    pub relists: u64,
    /// Objects that could not be decoded.
    pub skipped: u64,
}

impl Mirror {
    /// Returns at once. From then on every failure is logged and retried, without end.
    pub fn start(server: &ApiServer, reading: &KindsToRead) -> Self {
        Self::resume(server, reading, KindsToRead::blank(), ListVersions::default())
    }

    /// Carries on from a [load](ApiServer::load), without listing its kinds again.
    pub fn resume(
        server: &ApiServer,
        reading: &KindsToRead,
        cluster: Cluster,
        ListVersions(mut versions): ListVersions,
    ) -> Self {
        let health = reading.kinds.iter().map(|&kind| {
            let is_required = reading.required.contains(&kind);
            let current_as_of = versions.get(&kind).map(|version| version.asked);
            (kind, Health { is_required, current_as_of, ..Health::default() })
        });
        let shared = Arc::new(Shared {
            server: server.clone(),
            cluster: Arc::new(RwLock::new(cluster)),
            decoder: Mutex::default(),
            health: tokio::sync::watch::Sender::new(health.collect()),
            changes: broadcast::Sender::new(CHANGES_KEPT),
        });
        let followers = reading.kinds.iter().map(|&kind| {
            let version = versions.remove(&kind).map(|version| version.resource_version);
            follower::run(Arc::clone(&shared), kind, version)
        });
        let followers = join_all(followers);
        let for_sizes = Arc::clone(&shared);
        let watches = tokio::spawn(async move {
            tokio::select! {
                _ = followers => {}
                never = custom_sizes::run(&for_sizes) => match never {},
            }
        });
        Mirror { shared, _watches: Arc::new(AbortOnDropHandle::new(watches)) }
    }

    /// Updates wait while this is held: do not hold it across a request.
    pub async fn read(&self) -> RwLockReadGuard<'_, Cluster> {
        self.shared.cluster.read().await
    }

    /// Sole access, for [`Cluster::what_if`], once the model [is whole](Mirror::is_whole); it can
    /// move to a blocking thread. Any other change would last only until that object's next update.
    pub async fn lock(&self) -> tokio::sync::OwnedRwLockWriteGuard<Cluster> {
        let mut updates = self.shared.health.subscribe();
        loop {
            let cluster = Arc::clone(&self.shared.cluster).write_owned().await;
            if self.is_whole() {
                return cluster;
            }
            drop(cluster);
            // The sender lives as long as the mirror.
            updates.changed().await.unwrap_or_default();
        }
    }

    /// Synced, and not halfway through a new list of pods, nodes or their controllers. Ask while
    /// holding the model.
    pub fn is_whole(&self) -> bool {
        self.shared.health.borrow().iter().all(|(kind, health)| {
            let counts = follower::is_vital(*kind) && !health.is_unavailable;
            health.is_settled() && !(health.is_mixed && counts)
        })
    }

    /// Every kind is in the model, or is optional and marked unreadable.
    pub fn is_synced(&self) -> bool {
        self.shared.health.borrow().values().all(Health::is_settled)
    }

    /// Waits until [`Mirror::is_synced`]. Fails if a required kind is forbidden, though the mirror
    /// keeps trying.
    pub async fn synced(&self) -> Result<(), Error> {
        let mut updates = self.shared.health.subscribe();
        loop {
            let denial = updates.borrow_and_update().values().find_map(|health| {
                let permission = health.denied.clone().filter(|_| health.is_required)?.into();
                Some(Error::Forbidden { permission, message: "it is required".to_owned() })
            });
            if let Some(error) = denial {
                return Err(error);
            }
            if self.is_synced() || updates.changed().await.is_err() {
                return Ok(());
            }
        }
    }

    /// An upper bound on how far pods, nodes and their controllers lag behind the API server.
    /// None until synced. Ask before reading the model, not after.
    ///
    /// In good health it stays below 30 s, although changes arrive at once: only what has been
    /// proved counts. It keeps growing while a connection hangs or the process is paused.
    pub fn staleness(&self) -> Option<Duration> {
        let health = self.shared.health.borrow();
        let ages = health
            .iter()
            .filter(|(kind, _)| follower::is_vital(**kind))
            .filter_map(|(_, health)| Some(health.current_as_of?.elapsed()));
        health.values().all(Health::is_settled).then(|| ages.max().unwrap_or_default())
    }

    pub fn status(&self) -> MirrorStatus {
        let mut status = MirrorStatus::default();
        for health in self.shared.health.borrow().values() {
            let needed = health.denied.iter().flat_map(|denied| {
                [crate::Verb::List, crate::Verb::Watch]
                    .map(|verb| Permission { verb, ..denied.clone() })
            });
            status.denied.extend(needed);
            if health.is_required || !health.is_unavailable {
                status.problems.extend(health.problem.clone());
            }
            status.relists += health.relists;
            status.skipped += health.skipped;
        }
        status
    }

    /// Changes from now on, each sent under the lock that puts it in the model. A receiver that lags should treat
    /// that as [`Change::Relisted`].
    pub fn subscribe(&self) -> broadcast::Receiver<Change> {
        self.shared.changes.subscribe()
    }
}
