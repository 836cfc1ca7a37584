//! Reading the whole cluster once.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use evictwise_model::{Cluster, CustomSize, DecodeError, Decoder, Kind, Name};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    ApiServer, Error, Permission,
    list::{Pages, report_skipped},
};

/// How often one kind's list may fail for a passing cause.
const ATTEMPTS: u32 = 5;
/// Each takes a connection, and holds a page in memory.
const LISTS_AT_ONCE: usize = 4;

/// Which kinds to read. The others are marked unreadable in the model.
#[derive(Clone, Debug)]
pub struct KindsToRead {
    pub kinds: Vec<Kind>,
    /// The kinds without which there is no result. Any other may be forbidden.
    pub required: Vec<Kind>,
}

/// Every kind, of which nodes and pods are required.
impl Default for KindsToRead {
    fn default() -> Self {
        KindsToRead { kinds: Kind::ALL.to_vec(), required: vec![Kind::Node, Kind::Pod] }
    }
}

impl KindsToRead {
    /// A model in which nothing is readable yet.
    pub(crate) fn blank() -> Cluster {
        let mut cluster = Cluster::default();
        Kind::ALL.iter().for_each(|&kind| cluster.set_readable(kind, false));
        cluster
    }
}

/// Follows a load as it goes. `()` ignores it.
pub trait LoadObserver: Send {
    /// So many objects of all kinds have been read.
    fn progress(&mut self, _objects: usize) {}

    /// Whether to call [`LoadObserver::item`], which costs another pass over each page.
    fn wants_items(&self) -> bool {
        false
    }

    /// An object as the API server sent it, which is without `apiVersion` and `kind`.
    fn item(&mut self, _kind: Kind, _json: &str) {}

    /// The items of this kind so far are void: its list expired or was denied halfway.
    fn discard(&mut self, _kind: Kind) {}
}

impl LoadObserver for () {}

#[derive(Debug)]
pub struct Loaded {
    pub cluster: Cluster,
    /// What it would take to read the kinds that were forbidden.
    pub denied: Vec<Permission>,
    /// Objects that could not be decoded, and are missing from the model.
    pub skipped: Vec<DecodeError>,
    pub versions: ListVersions,
}

/// Where the lists of a load have left off, for [`Mirror::resume`](crate::Mirror::resume).
#[derive(Debug, Default)]
pub struct ListVersions(pub(crate) BTreeMap<Kind, ListVersion>);

#[derive(Debug)]
pub(crate) struct ListVersion {
    pub resource_version: Name,
    /// Every change made before this instant is in the list.
    pub asked: Instant,
}

struct Load<'a> {
    server: &'a ApiServer,
    decoder: Mutex<Decoder>,
    state: Mutex<State<'a>>,
}

struct State<'a> {
    loaded: Loaded,
    objects: usize,
    observer: &'a mut dyn LoadObserver,
}

impl ApiServer {
    pub async fn load(
        &self,
        reading: &KindsToRead,
        observer: &mut dyn LoadObserver,
    ) -> Result<Loaded, Error> {
        let mut cluster = KindsToRead::blank();
        cluster.minor_version = self.minor_version().await?;
        let loaded = Loaded {
            cluster,
            denied: Vec::new(),
            skipped: Vec::new(),
            versions: ListVersions::default(),
        };
        let load = Load {
            server: self,
            decoder: Mutex::default(),
            state: Mutex::new(State { loaded, objects: 0, observer }),
        };
        let list = |kind| load.kind(kind, reading.required.contains(&kind));
        let kinds = stream::iter(reading.kinds.iter().copied().map(Ok));
        kinds.try_for_each_concurrent(LISTS_AT_ONCE, list).await?;
        let mut loaded = load.state.into_inner().loaded;
        self.read_scales(&mut loaded).await;
        loaded.denied.sort();
        loaded.denied.dedup();
        Ok(loaded)
    }

    /// A scale that cannot be read stays unknown.
    async fn read_scales(&self, loaded: &mut Loaded) {
        let workloads = Vec::from_iter(loaded.cluster.custom_workloads().map(|(it, _)| it.clone()));
        let read = |workload| async move {
            let scale = self.scale(&workload).await;
            (workload, scale)
        };
        let mut scales = stream::iter(workloads).map(read).buffer_unordered(LISTS_AT_ONCE);
        while let Some((workload, scale)) = scales.next().await {
            match scale {
                Ok(scale) => {
                    loaded.cluster.set_custom_size(&workload, CustomSize { scale, pods: 0 })
                }
                Err(error) => {
                    let denied = error.missing_permission().cloned();
                    loaded.denied.extend(denied.map(|it| Permission { namespace: None, ..it }));
                }
            }
        }
    }
}

impl Load<'_> {
    async fn kind(&self, kind: Kind, is_required: bool) -> Result<(), Error> {
        let mut pages = Pages::of(kind);
        let mut attempt = 1;
        while let Err(error) = self.rest_of(kind, &mut pages).await {
            match error.code() {
                Some(403 | 404) if !is_required => {
                    let mut state = self.state.lock();
                    state.discard(kind);
                    let is_empty = error.is_not_found() && kind.is_empty_if_not_served();
                    state.loaded.cluster.set_readable(kind, is_empty);
                    state.loaded.denied.extend(error.missing_permission().cloned());
                    return Ok(());
                }
                Some(410) if attempt < ATTEMPTS => {
                    self.state.lock().discard(kind);
                    pages = Pages::of(kind);
                }
                Some(429 | 500..) if attempt < ATTEMPTS => {}
                _ => return Err(error),
            }
            tracing::warn!(%error, "listing again");
            tokio::time::sleep(Duration::from_millis(250 << attempt)).await;
            attempt += 1;
        }
        self.state.lock().loaded.cluster.set_readable(kind, true);
        Ok(())
    }

    async fn rest_of(&self, kind: Kind, pages: &mut Pages) -> Result<(), Error> {
        let asked = Instant::now();
        while let Some((page, json)) = pages.next(self.server, &self.decoder).await? {
            let state = &mut *self.state.lock();
            let version = ListVersion { resource_version: page.resource_version.into(), asked };
            state.loaded.versions.0.entry(kind).or_insert(version);
            state.objects += page.items.len();
            for item in page.items {
                match item {
                    Ok(object) => state.loaded.cluster.apply(object),
                    Err(error) => {
                        report_skipped(&error);
                        state.loaded.skipped.push(error);
                    }
                }
            }
            if state.observer.wants_items() {
                raw_items(json).for_each(|item| state.observer.item(kind, item));
            }
            state.observer.progress(state.objects);
        }
        Ok(())
    }
}

impl State<'_> {
    fn discard(&mut self, kind: Kind) {
        self.loaded.cluster.forget(kind);
        self.loaded.versions.0.remove(&kind);
        self.loaded.skipped.retain(|error| error.kind != kind);
        self.observer.discard(kind);
    }
}

/// The items of a page that is known to parse.
fn raw_items(page: &[u8]) -> impl Iterator<Item = &str> {
    #[derive(Deserialize)]
    struct List<'a> {
        #[serde(borrow)]
        items: Vec<&'a RawValue>,
    }
    serde_json::from_slice(page).into_iter().flat_map(|list: List| list.items).map(RawValue::get)
}
