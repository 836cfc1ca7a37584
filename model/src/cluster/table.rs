//! Plain containers that the cluster is built from.

use std::{borrow::Borrow, hash::Hash};

use foldhash::HashMap;
use smallvec::SmallVec;

use crate::Name;

/// Objects of one kind by namespace and name, in no particular order. Cluster-scoped objects are
/// in the namespace `""`.
#[derive(Clone, Debug)]
pub struct Table<T>(HashMap<Name, HashMap<Name, T>>);

impl<T> Default for Table<T> {
    fn default() -> Self {
        Table(HashMap::default())
    }
}

impl<T> Table<T> {
    pub fn get(&self, namespace: &str, name: &str) -> Option<&T> {
        self.0.get(namespace)?.get(name)
    }

    /// As [`Table::get`], with the table's own copy of the name.
    pub(super) fn entry(&self, namespace: &str, name: &str) -> Option<(&Name, &T)> {
        self.0.get(namespace)?.get_key_value(name)
    }

    /// A cluster-scoped object.
    pub fn named(&self, name: &str) -> Option<&T> {
        self.get("", name)
    }

    pub fn in_namespace<'a>(
        &'a self,
        namespace: &str,
    ) -> impl Iterator<Item = (&'a Name, &'a T)> + use<'a, T> {
        self.0.get(namespace).into_iter().flatten()
    }

    /// Every object, with its name.
    pub fn iter(&self) -> impl Iterator<Item = (&Name, &T)> {
        self.0.values().flatten()
    }

    /// Every object, with its namespace and name.
    pub fn with_keys(&self) -> impl Iterator<Item = (&Name, &Name, &T)> {
        self.0.iter().flat_map(|(namespace, objects)| {
            objects.iter().map(move |(name, object)| (namespace, name, object))
        })
    }

    pub(super) fn keys(&self) -> Vec<(Name, Name)> {
        self.with_keys().map(|(namespace, name, _)| (namespace.clone(), name.clone())).collect()
    }

    pub(super) fn insert(&mut self, namespace: &Name, name: &Name, value: T) -> Option<T> {
        self.0.entry(namespace.clone()).or_default().insert(name.clone(), value)
    }

    pub(super) fn remove(&mut self, namespace: &str, name: &str) -> Option<T> {
        let objects = self.0.get_mut(namespace)?;
        let removed = objects.remove(name);
        if objects.is_empty() {
            self.0.remove(namespace);
        }
        removed
    }
}

/// An index from keys to lists, which drops a key with its last value.
#[derive(Clone, Debug)]
pub(super) struct Lists<K, V>(pub HashMap<K, SmallVec<[V; 1]>>);

impl<K, V> Default for Lists<K, V> {
    fn default() -> Self {
        Lists(HashMap::default())
    }
}

impl<K: Eq + Hash, V: PartialEq> Lists<K, V> {
    pub fn get<Q: Eq + Hash>(&self, key: &Q) -> &[V]
    where
        K: Borrow<Q>,
    {
        self.0.get(key).map_or(&[], SmallVec::as_slice)
    }

    /// Returns whether the key is new.
    pub fn add(&mut self, key: K, value: V) -> bool {
        let values = self.0.entry(key).or_default();
        values.push(value);
        values.len() == 1
    }

    /// Returns whether that was the key's last value.
    pub fn remove(&mut self, key: &K, value: &V) -> bool {
        let emptied = self.0.get_mut(key).is_some_and(|values| {
            if let Some(at) = last_position(values, value) {
                values.swap_remove(at);
            }
            values.is_empty()
        });
        if emptied {
            self.0.remove(key);
        }
        emptied
    }
}

/// Does not keep the order.
pub(super) fn remove_one<V: PartialEq>(values: &mut Vec<V>, value: &V) {
    if let Some(at) = last_position(values, value) {
        values.swap_remove(at);
    }
}

/// Testing a whole chunk at once is several times as fast in a list of thousands of ids.
fn last_position<V: PartialEq>(values: &[V], value: &V) -> Option<usize> {
    const CHUNK: usize = 64;
    let has_value = |chunk: &[V]| chunk.iter().fold(false, |found, each| found | (each == value));
    let start = values.chunks(CHUNK).rposition(has_value)? * CHUNK;
    Some(start + values[start..].iter().position(|each| each == value)?)
}
