//! What one failure would take from a workload.

use std::{cell::OnceCell, collections::BTreeSet};

use evictwise_model::{Cluster, Name, Node, NodeRef, Pod, PodRef, Workload, well_known::ZONE};
use evictwise_rules::groups::StoredGroup;
use foldhash::HashMap;
use serde::Serialize;

/// Labels by which a node says that it can be taken back at any time. No value stands for any.
const SPOT_LABELS: [(&str, Option<&str>); 11] = [
    ("karpenter.sh/capacity-type", Some("spot")),
    ("eks.amazonaws.com/capacityType", Some("spot")),
    ("cloud.google.com/gke-spot", Some("true")),
    ("cloud.google.com/gke-preemptible", Some("true")),
    ("kubernetes.azure.com/scalesetpriority", Some("spot")),
    ("kubernetes.azure.com/priority", Some("spot")),
    ("node.kubernetes.io/lifecycle", Some("spot")),
    ("spotinst.io/node-lifecycle", Some("spot")),
    ("node-role.kubernetes.io/spot-worker", None),
    ("machine.openshift.io/interruptible-instance", None),
    ("cluster.x-k8s.io/interruptible", None),
];

pub fn is_spot(node: &Node) -> bool {
    SPOT_LABELS.iter().any(|(key, wanted)| {
        let value = node.meta.labels.get(key);
        value.is_some_and(|value| wanted.is_none_or(|wanted| value.eq_ignore_ascii_case(wanted)))
    })
}

/// A way in which all of a workload's pods can fail together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Exposure {
    #[strum(to_string = "on one node")]
    OneNode,
    #[strum(to_string = "in one zone")]
    OneZone,
    #[strum(to_string = "on spot nodes alone")]
    AllOnSpot,
}

impl Exposure {
    pub(super) const ALL: [Exposure; 3] = [Self::OneNode, Self::OneZone, Self::AllOnSpot];

    /// Nodes with the same place fail together.
    pub(super) fn place_of(self, node: &Node) -> Option<&str> {
        match self {
            Self::OneNode => Some(&node.meta.name),
            Self::OneZone => node.meta.labels.get(ZONE).map(Name::as_str),
            Self::AllOnSpot => is_spot(node).then_some(""),
        }
    }

    /// A lone replica is on one node and in one zone wherever it is.
    pub(super) fn concerns(self, replicas: usize) -> bool {
        replicas > 1 || self == Self::AllOnSpot
    }

    /// Whether pods on these nodes have this exposure.
    pub(super) fn holds<'a>(self, nodes: impl IntoIterator<Item = &'a Node>) -> bool {
        let mut places = nodes.into_iter().map(|node| self.place_of(node));
        let first = places.next().flatten();
        first.is_some() && places.all(|place| place == first)
    }
}

/// The workloads that one failure would take down.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Resilience {
    /// Those of several replicas that are all on one node.
    pub on_one_node: BTreeSet<Workload>,
    /// Those of several replicas that are all in one zone, if the cluster has several.
    pub in_one_zone: BTreeSet<Workload>,
    /// Those that have no pod on a lasting node.
    pub all_on_spot: BTreeSet<Workload>,
}

impl Resilience {
    pub fn of(cluster: &Cluster) -> Self {
        let [on_one_node, mut in_one_zone, all_on_spot] = exposed(&nodes_by_application(cluster));
        if cluster.topology(&Name::new_static(ZONE)).values().len() < 2 {
            in_one_zone.clear();
        }
        Resilience { on_one_node, in_one_zone, all_on_spot }
    }
}

/// With one entry for each replica.
type NodesByApplication<'a> = HashMap<Workload, Vec<&'a Node>>;

fn nodes_by_application(cluster: &Cluster) -> NodesByApplication<'_> {
    let mut nodes_by_workload = NodesByApplication::default();
    for pod in cluster.pods().filter(|pod| is_replica(pod)) {
        if let Some((workload, node)) = application_of(cluster, &pod).zip(cluster.node_of(&pod)) {
            nodes_by_workload.entry(workload).or_default().push(node.node);
        }
    }
    nodes_by_workload
}

/// Puts back on their first nodes the replicas that groups have moved since the oldest running one
/// was formed.
fn undo_stored_moves<'a>(cluster: &'a Cluster, applications: &mut NodesByApplication<'a>) {
    let groups = Vec::from_iter(cluster.nodes().filter_map(|node| StoredGroup::on(&node)));
    let running = groups.iter().filter(|group| group.is_running());
    let Some(began) = running.map(|group| group.formed).min() else { return };
    for each in groups.into_iter().flat_map(|group| group.moves) {
        if each.made.is_some_and(|made| made >= began)
            && each.waiting_pod(cluster).is_none()
            && let Some(from) = cluster.node_named(&each.from)
            && let Some(application) = with_fellows(cluster, each.workload).min()
        {
            let nodes = applications.entry(application).or_default();
            if let Some(at) = nodes.iter().position(|node| node.meta.name == each.to) {
                nodes.swap_remove(at);
            }
            nodes.push(from.node);
        }
    }
}

/// For each [`Exposure`].
fn exposed(nodes_by_workload: &NodesByApplication) -> [BTreeSet<Workload>; 3] {
    Exposure::ALL.map(|exposure| {
        let workloads = nodes_by_workload.iter().filter(|(_, nodes)| {
            exposure.concerns(nodes.len()) && exposure.holds(nodes.iter().copied())
        });
        workloads.map(|(workload, _)| workload.clone()).collect()
    })
}

pub(super) fn is_replica(pod: &Pod) -> bool {
    pod.is_active() && !pod.is_daemon() && !pod.is_mirror()
}

/// The pod's workload, and the others of one replica that an operator runs as one application with it.
fn workloads_of(cluster: &Cluster, pod: &Pod) -> impl Iterator<Item = Workload> {
    cluster.workload_of(pod).into_iter().flat_map(|own| with_fellows(cluster, own))
}

fn with_fellows(cluster: &Cluster, own: Workload) -> impl Iterator<Item = Workload> {
    let fellows = cluster.workload(&own).map(|it| cluster.fellow_instances(it)).unwrap_or_default();
    let fellows =
        fellows.into_iter().map(|it| Workload::new(it.kind, &it.meta.namespace, &it.meta.name));
    [own].into_iter().chain(fellows)
}

/// The workload that stands for all of the pod's [workloads](workloads_of).
pub(super) fn application_of(cluster: &Cluster, pod: &Pod) -> Option<Workload> {
    workloads_of(cluster, pod).min()
}

/// Judges each landing of a group. The scheduler may choose other nodes than the search did, and the
/// other replicas may have moved since.
///
/// It compares with the cluster before the first move. Replicas that leave one node for one other
/// are on two for a while, and have lost nothing in the end.
#[derive(Default)]
pub(crate) struct ExposureCheck {
    before: OnceCell<[BTreeSet<Workload>; 3]>,
}

impl ExposureCheck {
    /// Only the first call counts. Without one, every move passes.
    pub fn begin(&self, cluster: &Cluster) {
        self.before.get_or_init(|| {
            let mut applications = nodes_by_application(cluster);
            undo_stored_moves(cluster, &mut applications);
            exposed(&applications)
        });
    }

    /// Call it as a cycle starts. Groups that are under way get no search, which would begin the check.
    pub fn begin_for_stored_groups(&self, cluster: &Cluster) {
        if cluster.nodes().any(|node| StoredGroup::on(&node).is_some_and(|it| it.is_running())) {
            self.begin(cluster);
        }
    }

    /// Tests whether moving the pod to a node would give its workload an exposure that it lacked.
    pub fn for_pod<'a>(
        &self,
        cluster: &'a Cluster,
        pod: PodRef,
    ) -> impl Fn(NodeRef) -> bool + use<'a> {
        let mut risks = Vec::new();
        let mut others = Vec::new();
        if let Some(before) = self.before.get()
            && let Some(application) = application_of(cluster, &pod)
        {
            let replicas =
                workloads_of(cluster, &pod).flat_map(|workload| cluster.pods_of(&workload));
            let replicas = replicas.filter(|other| other.id != pod.id && is_replica(other));
            others.extend(replicas.filter_map(|other| Some(cluster.node(other.node?)?.node)));
            risks.extend(Exposure::ALL.into_iter().filter(|exposure| {
                exposure.concerns(others.len() + 1)
                    && !before[*exposure as usize].contains(&application)
            }));
        }
        move |node| {
            let nodes = || others.iter().map(|other| -> &Node { other }).chain([node.node]);
            risks.iter().any(|exposure| exposure.holds(nodes()))
        }
    }
}
