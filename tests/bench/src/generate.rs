//! The benchmark's clusters, as the API server would store them.

use std::collections::BTreeSet;

use evictwise_model::Timestamp;
use evictwise_testbed::{
    HOSTNAME, Object, ObjectExt, Value, ZONE, deployment, json, namespace, node, object,
    replicaset, statefulset, storage_class, volume,
};

use crate::bulk::{as_created, with_application};

const REPLICAS: usize = 10;
const NAMESPACES: usize = 50;
const USUAL_PODS: usize = 30;
const DRIVER: &str = "disk.example.com";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Shape {
    /// A tenth of the pods have required anti-affinity, and a tenth a hard zone spread
    Plain,
    /// Every pod has affinity and spread, and six in ten have a zonal volume
    Constrained,
    /// Every pod has required anti-affinity and a hard zone spread
    Repelling,
    /// One Deployment with five pods to a node, and nothing else
    OneWorkload,
}

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Size {
    /// Nodes of 16 CPUs; there are 30 pods to a node
    #[arg(long, default_value_t = 500, value_parser = clap::value_parser!(u16).range(200..))]
    pub nodes: u16,
    #[arg(long, value_enum, default_value_t = Shape::Plain)]
    pub shape: Shape,
}

impl Size {
    /// Every object, made as it is asked for.
    pub fn objects(self) -> impl Iterator<Item = Value> {
        let namespaces =
            (0..NAMESPACES).map(|index| namespace(&namespace_name(index)).stored().json());
        let class = storage_class("zonal").set("/provisioner", DRIVER).stored().json();
        let nodes = (0..self.nodes.into()).flat_map(move |index| self.node(index));
        namespaces.chain([class]).chain(nodes).chain(self.workloads().flatten())
    }

    /// The objects of each workload.
    pub fn workloads(self) -> impl Iterator<Item = Vec<Value>> {
        self.workloads_where(|_| true)
    }

    /// The pods of these names.
    pub fn pods_named(self, names: &BTreeSet<String>) -> impl Iterator<Item = Value> {
        let apps: BTreeSet<&str> =
            names.iter().filter_map(|name| Some(name.rsplit_once('-')?.0)).collect();
        let objects = self.workloads_where(move |app| apps.contains(app)).flatten();
        objects.filter(|object| object["kind"] == "Pod" && names.contains(object.name()))
    }

    /// A Ready pod that has just taken this one's place, on one of the empty nodes in turn.
    pub fn replacement(self, pod: Value, serial: usize) -> Value {
        let empty = Vec::from_iter((0..self.nodes.into()).filter(|node| load_of(*node) == 0));
        let uid = format!("{serial:08x}-0000-4000-9000-000000000000");
        let created = Timestamp::now().strftime("%FT%TZ").to_string();
        let metadata = json!({"metadata": {"uid": uid, "creationTimestamp": created}});
        Object::from(pod).merge(metadata).on(&node_name(empty[serial % empty.len()])).json()
    }

    fn workloads_where(self, is_wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = Vec<Value>> {
        // Dealt out in layers, so that replicas are on different nodes.
        let usual = if self.shape == Shape::OneWorkload { 5 } else { USUAL_PODS };
        let layers = (0..2 * usual).flat_map(|layer| {
            (0..self.nodes.into()).filter(move |node| layer < usual * load_of(*node))
        });
        let slots: Vec<usize> = layers.collect();
        let replicas = if self.shape == Shape::OneWorkload { slots.len() } else { REPLICAS };
        (0..slots.len() / replicas)
            .filter(move |index| is_wanted(&app_name(*index)))
            .map(move |index| self.workload(index, &slots[index * replicas..][..replicas]))
    }

    fn node(self, index: usize) -> Vec<Value> {
        let name = node_name(index);
        let node = node(&name)
            .zone(zone(index))
            .label("kubernetes.io/arch", "amd64")
            .label("kubernetes.io/os", "linux")
            .label("node.kubernetes.io/instance-type", ["general", "compute"][index % 2])
            .allocatable("cpu", "16")
            .allocatable("memory", "64Gi");
        let drivers = json!([{"name": DRIVER, "nodeID": name, "allocatable": {"count": 64}}]);
        let limits = object("storage.k8s.io/v1", "CSINode", &name).set("/spec/drivers", drivers);
        let limits = (self.shape == Shape::Constrained).then_some(limits);
        [node].into_iter().chain(limits).map(|object| object.stored().json()).collect()
    }

    fn workload(self, index: usize, nodes: &[usize]) -> Vec<Value> {
        let app = app_name(index);
        let name = format!("{}/{app}", namespace_name(index));
        let replicas = nodes.len() as u32;
        // Counted apart from the namespace, so that each namespace has every sort.
        let workload = match (self.shape, index / NAMESPACES % 10) {
            (Shape::Plain, 0) => replicaset(&name, replicas).anti_affinity(&app, HOSTNAME),
            (Shape::Plain, 1) => replicaset(&name, replicas).spread(ZONE, 1),
            (Shape::Plain, _) => replicaset(&name, replicas),
            (Shape::OneWorkload, _) => deployment(&name, replicas),
            (Shape::Repelling, _) => {
                deployment(&name, replicas).anti_affinity(&app, HOSTNAME).spread(ZONE, 1)
            }
            (Shape::Constrained, 0..4) => replicaset(&name, replicas)
                .anti_affinity(&app, HOSTNAME)
                .preferred_affinity(&app_name(index + NAMESPACES), ZONE, 20)
                .requires_node("kubernetes.io/arch", &["amd64", "arm64"])
                .spread(ZONE, 1),
            (Shape::Constrained, _) => statefulset(&name, replicas)
                .claim_template("data", "zonal")
                .preferred_anti_affinity(&app, HOSTNAME, 100)
                .requires_node("kubernetes.io/os", &["linux"])
                .soft_spread(ZONE, 1),
        };
        let names: Vec<String> = nodes.iter().map(|node| node_name(*node)).collect();
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        let mut objects =
            with_application(workload.cpu("200m").memory("256Mi"), &app).running_on(&names);
        let pods = objects.split_off(objects.len() - nodes.len());
        for (pod, node) in pods.into_iter().zip(nodes) {
            if objects[0]["kind"] == "StatefulSet" {
                objects
                    .extend(zonal_volume(&pod, zone(*node)).map(|object| object.stored().json()));
            }
            objects.push(as_created(pod));
        }
        objects
    }
}

fn zonal_volume(pod: &Value, zone: &str) -> [Object; 2] {
    let name = format!("pvc-{}", pod["metadata"]["uid"].as_str().unwrap_or_default());
    let volume = volume(&name).class("zonal").reachable_from(ZONE, &[zone]);
    volume.claimed_by(&format!("{}/data-{}", pod.namespace(), pod.name()))
}

/// One node in twenty is empty, and one has twice the usual load.
fn load_of(node: usize) -> usize {
    match node % 20 {
        0 => 0,
        1 => 2,
        _ => 1,
    }
}

fn node_name(index: usize) -> String {
    format!("worker-{index:04}.eu-1.compute.internal")
}

/// As `namespace/name`.
pub fn first_pod() -> String {
    format!("{}/{}-0", namespace_name(0), app_name(0))
}

/// As `explain` takes it.
pub fn first_deployment() -> [String; 2] {
    [format!("deployment/{}", app_name(0)), format!("--namespace={}", namespace_name(0))]
}

fn app_name(workload: usize) -> String {
    format!("storefront-service-{workload}")
}

fn namespace_name(workload: usize) -> String {
    format!("team-{}", workload % NAMESPACES)
}

pub fn zone(node: usize) -> &'static str {
    ["eu-1a", "eu-1b", "eu-1c"][node % 3]
}
