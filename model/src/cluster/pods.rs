//! Pods, and the queries that their indexes answer.

use std::{ops::Deref, sync::Arc};

use foldhash::HashMap;
use slab::Slab;

use super::{
    Cluster, NodeId, Table,
    namespace_index::NamespaceIndex,
    table::{Lists, remove_one},
};
use crate::{AffinityTerm, Labels, Name, Pod, PodAffinity, Selector};

/// A pod's place in one [`Cluster`]. It is reused once the pod has gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PodId(u32);

#[derive(Clone, Copy, Debug)]
pub struct PodRef<'a> {
    pub id: PodId,
    pub pod: &'a Pod,
    /// The node that it is bound to, which the cluster may no longer have.
    pub node: Option<NodeId>,
}

impl PodRef<'_> {
    /// The node on which the scheduler counts it: none once it has finished.
    pub fn occupies(&self) -> Option<NodeId> {
        self.node.filter(|_| !self.pod.is_finished())
    }
}

impl Deref for PodRef<'_> {
    type Target = Pod;

    fn deref(&self) -> &Pod {
        self.pod
    }
}

/// Pods of one namespace that have the same inter-pod affinity.
#[derive(Clone, Copy, Debug)]
pub struct AffinityHolders<'a> {
    pub namespace: &'a str,
    pub affinity: &'a PodAffinity,
    pub pods: &'a [PodId],
}

#[derive(Debug)]
struct Entry {
    pod: Pod,
    node: Option<NodeId>,
}

#[derive(Debug, Default)]
pub(super) struct Pods {
    entries: Slab<Entry>,
    pub ids: Table<PodId>,
    pub namespaces: HashMap<Name, NamespaceIndex>,
    /// Affinity that looks beyond its own namespace. The rest is in the namespace's index.
    far_affinity: Lists<(Name, Arc<PodAffinity>), PodId>,
    pending: Vec<PodId>,
}

fn far_affinity(pod: &Pod) -> Option<(Name, Arc<PodAffinity>)> {
    let affinity = pod.spec.pod_affinity.as_ref()?;
    let is_local = affinity.terms().all(AffinityTerm::is_local);
    (!is_local).then(|| (pod.meta.namespace.clone(), Arc::clone(affinity)))
}

impl Cluster {
    /// Adds a pod, and returns the one of the same name that it replaces, whose id it takes.
    pub(super) fn put_pod(&mut self, pod: Pod) -> (PodId, Option<Pod>) {
        let old = self.take_pod(&pod.meta.namespace, &pod.meta.name);
        let pods = &mut self.pods;
        let id = PodId(pods.entries.vacant_key() as u32);
        pods.ids.insert(&pod.meta.namespace, &pod.meta.name, id);
        pods.namespaces.entry(pod.meta.namespace.clone()).or_default().add(id, &pod);
        if let Some(key) = far_affinity(&pod) {
            pods.far_affinity.add(key, id);
        }
        let node = pod.node_name.as_ref().map(|name| self.nodes.bind(name, id, &pod));
        if node.is_none() {
            pods.pending.push(id);
        }
        pods.entries.insert(Entry { pod, node });
        (id, old)
    }

    pub(super) fn take_pod(&mut self, namespace: &str, name: &str) -> Option<Pod> {
        let pods = &mut self.pods;
        let id = pods.ids.remove(namespace, name)?;
        let Entry { pod, node } = pods.entries.try_remove(id.0 as usize)?;
        if let Some(index) = pods.namespaces.get_mut(namespace) {
            index.remove(id, &pod);
            if index.is_empty() {
                pods.namespaces.remove(namespace);
            }
        }
        if let Some(key) = far_affinity(&pod) {
            pods.far_affinity.remove(&key, &id);
        }
        match node {
            Some(node) => self.nodes.unbind(node, id, &pod),
            None => remove_one(&mut pods.pending, &id),
        }
        Some(pod)
    }

    pub fn pod(&self, id: PodId) -> Option<PodRef<'_>> {
        let entry = self.pods.entries.get(id.0 as usize)?;
        Some(PodRef { id, pod: &entry.pod, node: entry.node })
    }

    pub fn pod_named(&self, namespace: &str, name: &str) -> Option<PodRef<'_>> {
        self.pod(*self.pods.ids.get(namespace, name)?)
    }

    /// Every pod. Like all queries here it includes pending, terminating and finished pods, and
    /// has no particular order: sort before any output or choice.
    pub fn pods(&self) -> impl Iterator<Item = PodRef<'_>> {
        self.pods.entries.iter().filter_map(|(index, _)| self.pod(PodId(index as u32)))
    }

    pub fn pod_count(&self) -> usize {
        self.pods.entries.len()
    }

    pub fn pods_in<'a>(&'a self, namespace: &str) -> impl Iterator<Item = PodRef<'a>> + use<'a> {
        self.pods.ids.in_namespace(namespace).filter_map(|(_, id)| self.pod(*id))
    }

    /// The pods that are bound to no node.
    pub fn unscheduled_pods(&self) -> impl Iterator<Item = PodRef<'_>> {
        self.resolve(&self.pods.pending)
    }

    pub fn resolve<'a>(&'a self, ids: &'a [PodId]) -> impl Iterator<Item = PodRef<'a>> {
        ids.iter().filter_map(|id| self.pod(*id))
    }

    pub fn pods_matching<'a>(
        &'a self,
        namespace: &str,
        selector: &Selector,
    ) -> impl Iterator<Item = PodRef<'a>> + use<'a> {
        let index = self.pods.namespaces.get(namespace);
        let groups = index.map(|index| index.matching(selector)).unwrap_or_default();
        groups.into_iter().flat_map(|ids| self.resolve(ids))
    }

    /// The pods that a term selects, given the namespace of the pod that has the term.
    pub fn pods_selected_by<'a>(
        &'a self,
        term: &'a AffinityTerm,
        own_namespace: &'a str,
    ) -> impl Iterator<Item = PodRef<'a>> {
        let namespaces: Vec<&str> = if term.is_local() {
            vec![own_namespace]
        } else {
            let all = self.pods.namespaces.keys().map(Name::as_str);
            all.filter(|namespace| self.term_reaches(term, own_namespace, namespace)).collect()
        };
        namespaces.into_iter().flat_map(move |namespace| {
            term.label_selector
                .iter()
                .flat_map(move |selector| self.pods_matching(namespace, selector))
        })
    }

    /// Whether a term selects a pod, given the namespace of the pod that has the term.
    pub fn term_selects(&self, term: &AffinityTerm, own_namespace: &str, pod: &Pod) -> bool {
        term.label_selector.as_ref().is_some_and(|selector| selector.matches(&pod.meta.labels))
            && self.term_reaches(term, own_namespace, &pod.meta.namespace)
    }

    fn term_reaches(&self, term: &AffinityTerm, own_namespace: &str, namespace: &str) -> bool {
        if term.is_local() {
            return own_namespace == namespace;
        }
        term.namespaces.iter().any(|listed| listed == namespace)
            || term.namespace_selector.as_ref().is_some_and(|selector| {
                match self.namespace(namespace) {
                    Some(known) => selector.matches(&known.meta.labels),
                    None => selector.matches(&Labels::default()),
                }
            })
    }

    /// The pods whose inter-pod affinity could select a pod in this namespace.
    pub fn affinity_towards<'a>(
        &'a self,
        namespace: &'a str,
    ) -> impl Iterator<Item = AffinityHolders<'a>> {
        let near = self.pods.namespaces.get(namespace).into_iter().flat_map(move |index| {
            index.local_affinity().map(move |(affinity, pods)| AffinityHolders {
                namespace,
                affinity,
                pods,
            })
        });
        let far = self.pods.far_affinity.0.iter();
        near.chain(far.map(|((namespace, affinity), pods)| AffinityHolders {
            namespace,
            affinity,
            pods,
        }))
    }
}
