//! Sharing of equal values between objects.

use std::{hash::Hash, sync::Arc};

use foldhash::HashSet;

use crate::{
    Container, Image, Labels, Name, NodeSelector, Owner, PodAffinity, PodSpec, StatusDetail,
    Toleration,
};

/// Hands out one allocation for equal values, and forgets those that nothing uses any more.
pub(crate) struct Pool<T: ?Sized> {
    values: HashSet<Arc<T>>,
    sweep_at: usize,
}

impl<T: ?Sized> Default for Pool<T> {
    fn default() -> Self {
        Pool { values: HashSet::default(), sweep_at: 0 }
    }
}

impl<T: ?Sized + Eq + Hash + ToOwned<Owned: Into<Arc<T>>>> Pool<T> {
    /// Keeps a copy of a new value, since a copy has no spare capacity.
    pub fn share(&mut self, value: &T) -> Arc<T> {
        self.share_with(value, || value.to_owned().into())
    }

    fn share_with(&mut self, value: &T, copy: impl FnOnce() -> Arc<T>) -> Arc<T> {
        if let Some(shared) = self.values.get(value) {
            return Arc::clone(shared);
        }
        if self.values.len() >= self.sweep_at {
            self.values.retain(|shared| Arc::strong_count(shared) > 1);
            self.sweep_at = (self.values.len() * 2).max(256);
        }
        let shared = copy();
        self.values.insert(Arc::clone(&shared));
        shared
    }
}

impl Pool<str> {
    pub fn name(&mut self, name: &Name) -> Name {
        if name.is_heap_allocated() { self.share(name).into() } else { name.clone() }
    }
}

#[derive(Default)]
pub(crate) struct Pools {
    maps: Pool<[(Name, Name)]>,
    pub texts: Pool<str>,
    pub owners: Pool<[Owner]>,
    pub specs: Pool<PodSpec>,
    pub containers: Pool<[Container]>,
    pub tolerations: Pool<[Toleration]>,
    pub affinities: Pool<PodAffinity>,
    pub details: Pool<StatusDetail>,
    pub images: Pool<Image>,
    pub node_selectors: Pool<NodeSelector>,
}

impl Pools {
    pub fn labels(&mut self, labels: &Labels) -> Labels {
        let copy = || {
            labels
                .iter()
                .map(|(key, value)| (self.texts.name(key), self.texts.name(value)))
                .collect()
        };
        Labels(self.maps.share_with(&labels.0, copy))
    }
}
