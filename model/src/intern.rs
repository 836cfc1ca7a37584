//! Sharing of equal values between objects.

use std::{
    hash::{BuildHasher, Hash},
    sync::Arc,
};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::{
    ClaimProperties, Container, DeviceClaim, DeviceSelector, Image, Labels, Name, NodeAffinity,
    NodeSelector, Owner, PodAffinity, PodSpec, SpreadConstraint, StatusDetail, Toleration,
    VolumeProperties,
    device::Property,
    labels::{Pair, Pairs},
    well_known::POD_NAME,
};

/// Hands out one allocation for equal values, and forgets those that nothing uses any more.
pub(crate) struct Pool<T: ?Sized> {
    values: HashTable<Arc<T>>,
    hasher: RandomState,
    sweep_at: usize,
}

impl<T: ?Sized> Default for Pool<T> {
    fn default() -> Self {
        Pool { values: HashTable::new(), hasher: RandomState::default(), sweep_at: 0 }
    }
}

impl<T: ?Sized + Eq + Hash + ToOwned<Owned: Into<Arc<T>>>> Pool<T> {
    /// Keeps a copy of a new value, since a copy has no spare capacity.
    pub fn share(&mut self, value: &T) -> Arc<T> {
        self.share_with(value, |known| known == value, || value.to_owned().into())
    }

    /// `key` must hash as the value does.
    fn share_with(
        &mut self,
        key: impl Hash,
        is_equal: impl Fn(&T) -> bool,
        copy: impl FnOnce() -> Arc<T>,
    ) -> Arc<T> {
        let hash = self.hasher.hash_one(key);
        if let Some(shared) = self.values.find(hash, |known| is_equal(known)) {
            return Arc::clone(shared);
        }
        if self.values.len() >= self.sweep_at {
            self.values.retain(|shared| Arc::strong_count(shared) > 1);
            self.sweep_at = (self.values.len() * 2).max(256);
        }
        let shared = copy();
        self.values.insert_unique(hash, Arc::clone(&shared), |known| self.hasher.hash_one(known));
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
    maps: Pool<[Pair]>,
    pairs: Pool<(Name, Name)>,
    pub texts: Pool<str>,
    pub owners: Pool<[Owner]>,
    pub specs: Pool<PodSpec>,
    pub containers: Pool<[Container]>,
    pub tolerations: Pool<[Toleration]>,
    pub node_affinities: Pool<NodeAffinity>,
    pub pod_affinities: Pool<PodAffinity>,
    pub spreads: Pool<[SpreadConstraint]>,
    pub details: Pool<StatusDetail>,
    pub images: Pool<Image>,
    pub node_selectors: Pool<NodeSelector>,
    pub claims: Pool<ClaimProperties>,
    pub volumes: Pool<VolumeProperties>,
    pub device_claims: Pool<DeviceClaim>,
    pub device_selectors: Pool<DeviceSelector>,
    pub device_properties: Pool<(Name, Property)>,
}

impl Pools {
    pub fn labels(&mut self, read: &Pairs) -> Labels {
        if read.is_empty() {
            return Labels::default();
        }
        let share = |pair| share_pair(&mut self.pairs, &mut self.texts, pair);
        let is_equal = |known: &[Pair]| known.iter().map(Arc::as_ref).eq(&read.0);
        Labels(self.maps.share_with(read, is_equal, || read.0.iter().map(share).collect()))
    }

    /// As [`Pools::labels`]. But no other pod has the labels of a StatefulSet's pod, since one
    /// holds its name, so they take no room in the pools and share that name.
    pub fn labels_of(&mut self, name: &Name, read: &Pairs) -> Labels {
        let is_own_name = |(key, value): &(Name, Name)| key == POD_NAME && value == name;
        if !read.0.iter().any(is_own_name) {
            return self.labels(read);
        }
        let pairs = read.0.iter().map(|pair| match is_own_name(pair) {
            true => Arc::new((Name::new_static(POD_NAME), name.clone())),
            false => share_pair(&mut self.pairs, &mut self.texts, pair),
        });
        Labels(pairs.collect())
    }
}

fn share_pair(pairs: &mut Pool<(Name, Name)>, texts: &mut Pool<str>, pair: &(Name, Name)) -> Pair {
    let copy = || Arc::new((texts.name(&pair.0), pair.1.clone()));
    pairs.share_with(pair, |known| known == pair, copy)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_are_still_shared_after_the_pool_has_grown() {
        let read = |index: usize| Pairs(vec![("app".into(), index.to_string().into())]);
        let mut pools = Pools::default();
        let first: Vec<Labels> = (0..1000).map(|index| pools.labels(&read(index))).collect();
        for (index, labels) in first.iter().enumerate() {
            assert!(Arc::ptr_eq(&labels.0, &pools.labels(&read(index)).0));
        }
    }
}
