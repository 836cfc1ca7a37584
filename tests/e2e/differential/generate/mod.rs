//! Random clusters. The same parameters give the same objects every time.

mod devices;
mod nodes;
mod pods;
mod storage;

use evictwise_testbed::*;
use strum::VariantArray;

/// Something that a cluster's nodes and workloads may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, VariantArray)]
pub enum Feature {
    Cordons,
    Taints,
    SoftTaints,
    NodeSelector,
    NodeAffinity,
    PreferredNodes,
    HostPorts,
    TightResources,
    ExtendedResources,
    ContainerKinds,
    Images,
    Spread,
    SoftSpread,
    Services,
    PodAffinity,
    PodAntiAffinity,
    PreferredPods,
    BoundVolumes,
    ExclusiveVolumes,
    VolumeLimits,
    UnboundClaims,
    EphemeralVolumes,
    ChangedTemplates,
    Resizes,
    QuickExits,
    NominatedPods,
    Preemption,
}

/// What is chosen for a cluster and not left to its seed.
#[derive(Clone, Debug)]
pub struct Parameters {
    pub seed: u64,
    pub nodes: usize,
    pub features: Vec<Feature>,
    /// Nodes have devices, and most workloads have resource claims.
    pub has_devices: bool,
    pub scheduler: &'static str,
    pub version: Version,
}

pub struct Scenario {
    /// Nodes, and everything else that must be there before the pods.
    pub objects: Vec<Value>,
    pub workloads: Vec<Workload>,
    /// Pods that preempt a pod that never finishes terminating, and so stay nominated.
    pub nominations: Vec<Nomination>,
}

pub struct Workload {
    pub object: Value,
    /// Where its first pods start, whatever the scheduler would say. Empty leaves it to the scheduler.
    pub start_on: Vec<String>,
    /// The same workload with another template, for kinds that do not roll a change out.
    pub changed: Option<Value>,
}

pub struct Nomination {
    pub victim: Value,
    pub nominee: Value,
}

pub const RACK: &str = "example.com/rack";
const NAMESPACES: [&str; 3] = ["default", "blue", "green"];
const TIERS: [&str; 3] = ["front", "middle", "back"];

/// The app label of pods that the kubelet is to leave terminating.
pub const LINGERING: &str = "lingering";

struct Generator<'a> {
    parameters: &'a Parameters,
    rng: fastrand::Rng,
    objects: Vec<Value>,
    nodes: Vec<String>,
    apps: Vec<String>,
}

pub fn scenario(parameters: &Parameters) -> Scenario {
    let mut rng = fastrand::Rng::with_seed(parameters.seed);
    let apps = rng.usize(4..=7) + parameters.nodes.min(60) / 20;
    let mut generator = Generator {
        parameters,
        rng,
        objects: Vec::new(),
        nodes: (0..parameters.nodes).map(|index| format!("n{index}")).collect(),
        apps: (0..apps).map(|index| format!("w{index}")).collect(),
    };
    generator.add_nodes();
    generator.add_storage();
    generator.add_classes();
    if parameters.has_devices {
        generator.add_devices();
    }
    let workloads = generator.apps.clone().iter().map(|app| generator.workload(app)).collect();
    let nominated = if generator.has(Feature::NominatedPods) { 2 } else { 0 };
    let nominations = (0..nominated).map(|index| generator.nomination(index)).collect();
    Scenario { objects: generator.objects, workloads, nominations }
}

/// No kubelet would run two pods on one port, and the scheduler frees a port when the first of
/// them goes. And only the scheduler allocates claims.
pub fn cannot_be_forced(object: &Value) -> bool {
    object["spec"].to_string().contains("containerPort") || has_resource_claims(object)
}

pub fn has_resource_claims(object: &Value) -> bool {
    object["spec"].to_string().contains("resourceClaims")
}

impl Generator<'_> {
    fn has(&self, feature: Feature) -> bool {
        self.parameters.features.contains(&feature)
    }

    /// Whether this workload uses the feature. The more there are, the rarer each, or nothing would fit.
    fn uses(&mut self, feature: Feature) -> bool {
        self.has(feature) && self.chance(if self.parameters.features.len() <= 2 { 75 } else { 35 })
    }

    fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(0..100) < percent
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    fn any_node(&mut self) -> String {
        self.nodes[self.rng.usize(..self.nodes.len())].clone()
    }

    fn add(&mut self, object: Object) {
        self.objects.push(object.json());
    }

    fn add_classes(&mut self) {
        self.add(namespace("blue").label("team", "sky"));
        self.add(namespace("green").label("team", "land"));
        for (name, value) in [("low", 10), ("middle", 100), ("high", 1000)] {
            self.add(priority_class(name, value));
        }
        self.add(priority_class("non-preempting", 500).set("/preemptionPolicy", "Never"));
        let sandbox = json!({"handler": "sandbox", "overhead": {"podFixed": {"cpu": "150m", "memory": "120Mi"}}});
        self.add(object("node.k8s.io/v1", "RuntimeClass", "sandbox").merge(sandbox));
    }

    fn workload(&mut self, app: &str) -> Workload {
        let namespace = if self.chance(75) { "default" } else { self.pick(&NAMESPACES) };
        let name = format!("{namespace}/{app}");
        let replicas = self.rng.u32(1..=(self.nodes.len() as u32).clamp(2, 5));
        let changes = self.uses(Feature::ChangedTemplates);
        let has_claims = [Feature::BoundVolumes, Feature::VolumeLimits, Feature::UnboundClaims]
            .iter()
            .any(|it| self.has(*it));
        let bare = if self.chance(if has_claims { 60 } else { 30 }) {
            let set = statefulset(&name, replicas).set("/spec/podManagementPolicy", "Parallel");
            set.set("/spec/updateStrategy/type", "OnDelete")
        } else if changes || self.chance(10) {
            replicaset(&name, replicas)
        } else {
            deployment(&name, replicas)
        };
        let bare = bare.pod_label("tier", self.pick(&TIERS)).scheduler(self.parameters.scheduler);
        let mut bare = self.with_volumes(bare, namespace, app, replicas);
        if self.parameters.has_devices {
            bare = self.with_claims(bare, namespace, app);
        }
        if self.uses(Feature::QuickExits) {
            bare = bare.pod_spec(json!({"terminationGracePeriodSeconds": 0}));
        }
        if self.uses(Feature::Services) {
            let selector = if self.chance(50) {
                json!({"app": app})
            } else {
                json!({"tier": self.pick(&TIERS)})
            };
            self.add(service(&name).set("/spec/selector", selector));
        }

        // Claims stay unbound only under pods that never met the scheduler.
        let is_forced = self.chance(60)
            || self.has(Feature::UnboundClaims)
            || self.has(Feature::EphemeralVolumes);
        let object = self.with_constraints(bare.clone(), app).json();
        let forced = if is_forced && !cannot_be_forced(&object) { replicas } else { 0 };
        let start_on = (0..forced).map(|_| self.any_node()).collect();
        let changed = changes.then(|| self.with_constraints(bare, app).json());
        Workload { object, start_on, changed }
    }

    /// The nominee needs the victim's host port, so no eviction can let it in.
    fn nomination(&mut self, index: u16) -> Nomination {
        let node = self.nodes[usize::from(index) % self.nodes.len()].clone();
        let on_port = |name: &str| {
            pod(&format!("{name}-{index}"))
                .host_port(9000 + index)
                .pod_spec(json!({"tolerations": [{"operator": "Exists"}]}))
        };
        let victim = on_port("victim").label("app", LINGERING).on(&node);
        let mut nominee = on_port("nominee")
            .node_selector(HOSTNAME, &node)
            .priority_class(self.pick(&["low", "middle", "high"]));
        nominee = nominee.label("tier", self.pick(&TIERS)).cpu(self.pick(&["500m", "1", "1500m"]));
        if self.chance(40) {
            let app = self.pick(&self.apps.clone());
            nominee = nominee.anti_affinity(&app, self.pick(&[HOSTNAME, RACK]));
        }
        Nomination { victim: victim.json(), nominee: nominee.json() }
    }
}
