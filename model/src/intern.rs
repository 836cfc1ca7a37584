//! Sharing of equal values between objects.

use std::{hash::Hash, sync::Arc};

use foldhash::HashSet;

use crate::{Image, Labels, Name, NodeSelector, Owner, PodAffinity, PodSpec, StatusDetail};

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

impl<T: ?Sized + Eq + Hash> Pool<T> {
    pub fn share(&mut self, value: impl Into<Arc<T>>) -> Arc<T> {
        let value = value.into();
        if let Some(shared) = self.values.get(&value) {
            return Arc::clone(shared);
        }
        if self.values.len() >= self.sweep_at {
            self.values.retain(|shared| Arc::strong_count(shared) > 1);
            self.sweep_at = (self.values.len() * 2).max(256);
        }
        self.values.insert(Arc::clone(&value));
        value
    }
}

#[derive(Default)]
pub(crate) struct Pools {
    maps: Pool<[(Name, Name)]>,
    pub owners: Pool<[Owner]>,
    pub specs: Pool<PodSpec>,
    pub affinities: Pool<PodAffinity>,
    pub details: Pool<StatusDetail>,
    pub images: Pool<Image>,
    pub node_selectors: Pool<NodeSelector>,
}

impl Pools {
    pub fn labels(&mut self, labels: Labels) -> Labels {
        Labels(self.maps.share(labels.0))
    }
}
