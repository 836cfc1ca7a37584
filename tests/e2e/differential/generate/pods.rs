//! Random pod templates.

use evictwise_testbed::*;

use super::nodes::{DISKS, GPU, ZONES};
use super::{Feature, Generator, RACK, TIERS};

const SPEC: &str = "/spec/template/spec";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

impl Generator<'_> {
    pub(super) fn with_constraints(&mut self, workload: Object, app: &str) -> Object {
        let workload = self.with_containers(workload);
        let workload = self.with_node_rules(workload);
        let workload = self.with_spread(workload, app);
        self.with_pod_rules(workload, app)
    }

    fn with_containers(&mut self, mut workload: Object) -> Object {
        let is_large = self.uses(Feature::TightResources) || self.has(Feature::Preemption);
        workload = workload.container(json!({"resources": {"requests": self.requests(is_large)}}));
        if self.has(Feature::Preemption) || (self.has(Feature::NominatedPods) && self.chance(40)) {
            workload =
                workload.priority_class(self.pick(&["low", "middle", "high", "non-preempting"]));
        }
        if self.uses(Feature::ExtendedResources) {
            let (resource, amount) = self.pick(&[
                (GPU, "1"),
                (GPU, "2"),
                ("hugepages-2Mi", "64Mi"),
                ("ephemeral-storage", "6Gi"),
            ]);
            workload = workload.memory("256Mi").request(resource, amount);
        }
        if self.uses(Feature::Images) {
            let images = ["big:1", "mid", "registry.example:5000/tool", "tiny:2", "big:2"];
            workload = workload.image(self.pick(&images));
            for list in ["containers", "initContainers"] {
                if self.chance(35) {
                    workload = workload.push(
                        &format!("{SPEC}/{list}"),
                        json!({"name": list.to_lowercase(), "image": self.pick(&images)}),
                    );
                }
            }
        }
        if self.uses(Feature::ContainerKinds) {
            let has_pod_level =
                self.chance(25) && !is_large && self.parameters.version >= Version(34);
            let whole_pod = self.pick(&[
                json!({"cpu": "700m"}),
                json!({"memory": "2Gi"}),
                json!({"cpu": "1", "memory": "1Gi"}),
            ]);
            workload = match has_pod_level {
                true => workload.pod_spec(json!({"resources": {"requests": whole_pod}})),
                false => self.with_more_containers(workload),
            };
        }
        if self.uses(Feature::HostPorts) {
            let number = self.pick(&[80, 443]);
            let mut port = json!({"containerPort": number, "hostPort": number, "protocol": self.pick(&["TCP", "TCP", "UDP"])});
            if self.chance(20) {
                port["hostPort"].take();
                workload = workload.pod_spec(json!({"hostNetwork": true}));
            } else {
                port["hostIP"] = self.pick(&["", "0.0.0.0", "127.0.0.1", "127.0.0.2"]).into();
            }
            workload = if self.chance(20) {
                let sidecar = json!({"name": "proxy", "image": "app:1", "restartPolicy": "Always", "ports": [port]});
                workload.push(&format!("{SPEC}/initContainers"), sidecar)
            } else {
                workload.container(json!({"ports": [port]}))
            };
        }
        workload
    }

    fn requests(&mut self, is_large: bool) -> Value {
        let (cpu, memory) = match is_large {
            true => (["900m", "1", "1500m", "2"], ["512Mi", "1Gi", "3G", "4Gi"]),
            false => (["0", "50m", "250m", "0.4"], ["0", "64Mi", "300M", "1Gi"]),
        };
        let mut requests = json!({});
        for (resource, amounts) in [("cpu", cpu), ("memory", memory)] {
            if is_large || self.chance(75) {
                requests[resource] = self.pick(&amounts).into();
            }
        }
        requests
    }

    fn with_more_containers(&mut self, mut workload: Object) -> Object {
        for index in 0..self.rng.u32(1..=3) {
            let (is_large, field) =
                (self.chance(20), self.pick(&["requests", "requests", "limits"]));
            let mut container = json!({"name": format!("c{index}"), "image": "app:1", "resources": {field: self.requests(is_large)}});
            let list = self.pick(&["containers", "initContainers", "initContainers"]);
            if list == "initContainers" && self.chance(50) {
                container["restartPolicy"] = "Always".into();
            }
            workload = workload.push(&format!("{SPEC}/{list}"), container);
        }
        if self.chance(25) {
            workload = workload.pod_spec(json!({"runtimeClassName": "sandbox"}));
        }
        workload
    }

    fn with_node_rules(&mut self, mut workload: Object) -> Object {
        for (feature, toleration) in [
            (
                Feature::Cordons,
                json!({"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}),
            ),
            (
                Feature::Taints,
                json!({"key": "team", "value": self.pick(&["a", "b"]), "effect": "NoSchedule"}),
            ),
            (
                Feature::Taints,
                json!({"operator": "Exists", "effect": self.pick(&["NoExecute", "NoSchedule"])}),
            ),
            (
                Feature::SoftTaints,
                json!({"key": self.pick(&["team", "old"]), "operator": "Exists"}),
            ),
            (
                Feature::SoftTaints,
                json!({"key": "spot", "value": "yes", "effect": self.pick(&["PreferNoSchedule", "NoSchedule"])}),
            ),
        ] {
            if self.has(feature) && self.chance(30) {
                workload = workload.push(&format!("{SPEC}/tolerations"), toleration);
            }
        }
        if self.uses(Feature::NodeSelector) {
            workload = workload.node_selector("disk", self.pick(&DISKS));
        }
        for _ in 0..2 {
            if self.uses(Feature::NodeAffinity) {
                workload = workload.push(
                    &format!("{SPEC}/affinity/nodeAffinity/{REQUIRED}/nodeSelectorTerms"),
                    self.node_term(),
                );
            }
        }
        for _ in 0..3 {
            if self.uses(Feature::PreferredNodes) {
                let term = json!({"weight": self.rng.u32(1..=100), "preference": self.node_term()});
                workload =
                    workload.push(&format!("{SPEC}/affinity/nodeAffinity/{PREFERRED}"), term);
            }
        }
        workload
    }

    fn node_term(&mut self) -> Value {
        if self.chance(20) {
            let field = json!({"key": "metadata.name", "operator": self.pick(&["In", "NotIn"]), "values": [self.any_node()]});
            return json!({"matchFields": [field]});
        }
        let count = self.pick(&[1, 1, 2]);
        let expressions = (0..count).map(|_| match self.rng.u32(0..5) {
            0 => json!({"key": "disk", "operator": "In", "values": [self.pick(&DISKS), self.pick(&DISKS)]}),
            1 => json!({"key": ZONE, "operator": self.pick(&["In", "NotIn"]), "values": [self.pick(&ZONES)]}),
            2 => json!({"key": RACK, "operator": self.pick(&["Exists", "Exists", "DoesNotExist"])}),
            _ => json!({"key": "generation", "operator": self.pick(&["Gt", "Lt"]), "values": [self.pick(&["3", "5", "7"])]}),
        });
        json!({"matchExpressions": expressions.collect::<Vec<_>>()})
    }

    fn with_spread(&mut self, mut workload: Object, app: &str) -> Object {
        for (feature, when) in
            [(Feature::Spread, "DoNotSchedule"), (Feature::SoftSpread, "ScheduleAnyway")]
        {
            if !self.uses(feature) {
                continue;
            }
            for key in self.pick::<&[&str]>(&[
                &[ZONE],
                &[HOSTNAME],
                &[RACK],
                &[ZONE, HOSTNAME],
                &[RACK, ZONE],
            ]) {
                let mut constraint = json!({
                    "topologyKey": key,
                    "whenUnsatisfiable": when,
                    "maxSkew": self.pick(&[1, 1, 2, 3]),
                    "labelSelector": if self.chance(5) { json!({}) } else { self.selector(app, 65) },
                    "nodeAffinityPolicy": self.pick(&[None, Some("Ignore")]),
                    "nodeTaintsPolicy": self.pick(&[None, Some("Honor")]),
                });
                if feature == Feature::Spread && self.chance(20) {
                    constraint["minDomains"] = self.rng.u32(2..=5).into();
                }
                if self.chance(20) {
                    constraint["matchLabelKeys"] = json!(["pod-template-hash"]);
                }
                workload = workload.push(&format!("{SPEC}/topologySpreadConstraints"), constraint);
            }
        }
        workload
    }

    fn with_pod_rules(&mut self, mut workload: Object, app: &str) -> Object {
        for (feature, side, own) in [
            (Feature::PodAffinity, "podAffinity", 30),
            (Feature::PodAntiAffinity, "podAntiAffinity", 60),
        ] {
            if self.uses(feature) {
                for _ in 0..self.pick(&[1, 1, 1, 2]) {
                    workload = workload.push(
                        &format!("{SPEC}/affinity/{side}/{REQUIRED}"),
                        self.pod_term(app, own),
                    );
                }
            }
        }
        for side in ["podAffinity", "podAntiAffinity", "podAntiAffinity"] {
            if self.uses(Feature::PreferredPods) {
                let term = json!({"weight": self.rng.u32(1..=100), "podAffinityTerm": self.pod_term(app, 40)});
                workload = workload.push(&format!("{SPEC}/affinity/{side}/{PREFERRED}"), term);
            }
        }
        workload
    }

    fn pod_term(&mut self, app: &str, own: u32) -> Value {
        let key = self.pick(&[HOSTNAME, HOSTNAME, RACK, ZONE]);
        let mut term = json!({"labelSelector": self.selector(app, own), "topologyKey": key});
        match self.rng.u32(0..12) {
            0 => term["namespaces"] = json!(["default", "blue"]),
            1 => term["namespaceSelector"] = json!({}),
            2 => {
                term["namespaceSelector"] =
                    json!({"matchLabels": {"team": self.pick(&["sky", "land"])}})
            }
            3 if term["labelSelector"]["matchLabels"]["tier"].is_string() => {
                term[self.pick(&["matchLabelKeys", "mismatchLabelKeys"])] = json!(["app"]);
            }
            _ => {}
        }
        term
    }

    /// Selects the workload's own pods `own` times in a hundred.
    fn selector(&mut self, app: &str, own: u32) -> Value {
        let apps = self.apps.clone();
        match self.rng.u32(0..3) {
            _ if self.chance(own) => json!({"matchLabels": {"app": app}}),
            0 => json!({"matchLabels": {"tier": self.pick(&TIERS)}}),
            1 => json!({"matchLabels": {"app": self.pick(&apps)}}),
            _ => {
                json!({"matchExpressions": [{"key": "app", "operator": "In", "values": [app, self.pick(&apps)]}]})
            }
        }
    }
}
