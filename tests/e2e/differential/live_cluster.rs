//! A generated cluster on the testbed, and what the real scheduler does after an eviction.

use std::time::{Duration, Instant};

use evictwise_testbed::*;

use super::generate::{LINGERING, Nomination, Scenario, cannot_be_forced, has_resource_claims};
use super::scheduler_log::{Scores, last_scores};

/// Kinds that no eviction changes.
const UNCHANGING: [&str; 10] = [
    "ns",
    "services",
    "priorityclasses",
    "deployments",
    "replicasets",
    "statefulsets",
    "sc",
    "csinodes",
    "csidrivers",
    "csistoragecapacities",
];

/// How long a pod that should get a node may take before it is replaced by a fresh one, or placed by force.
const RETRY_TIMEOUT: Duration = Duration::from_secs(10);

/// Takes the pods that fit nowhere and cannot be forced onto a real node.
pub const ABSENT_NODE: &str = "absent";

pub struct LiveCluster<'a> {
    bed: &'a Testbed,
    rng: fastrand::Rng,
    nodes: Vec<Value>,
    unchanging: Vec<Value>,
    replicas: usize,
    has_volumes: bool,
    has_devices: bool,
    provisions: bool,
}

/// Whether an evicted pod is still terminating when its replacement is first tried.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Slow,
    Immediate,
}

#[derive(Debug, PartialEq)]
pub enum Outcome {
    On(String),
    Preempts(String),
    Nowhere,
}

#[derive(Debug)]
pub struct Observed {
    pub outcome: Outcome,

    pub scores: Scores,
}

impl<'a> LiveCluster<'a> {
    pub fn build(bed: &'a Testbed, scenario: &Scenario, seed: u64) -> Self {
        bed.kubelet().ready_after(Duration::ZERO);
        bed.kubelet().gone_after(Duration::ZERO);
        bed.kubelet().hold_terminating(|pod| pod.label("app") == LINGERING);
        bed.apply_all(scenario.objects.clone());
        bed.sync_scheduler();
        let has = |kind: &str, name: &str| {
            scenario.objects.iter().any(|it| it["kind"] == kind && it.name().starts_with(name))
        };
        let mut live = Self {
            bed,
            rng: fastrand::Rng::with_seed(seed),
            nodes: bed.list("nodes"),
            unchanging: Vec::new(),
            replicas: 0,
            has_volumes: has("PersistentVolume", "") || has("StorageClass", ""),
            has_devices: has("ResourceSlice", ""),
            provisions: has("StorageClass", "provisioned"),
        };
        scenario.nominations.iter().for_each(|nomination| live.nominate(nomination));
        for workload in &scenario.workloads {
            let nodes: Vec<_> = workload.start_on.iter().map(String::as_str).collect();
            let stored = bed.apply_on(workload.object.clone(), &nodes);
            live.replicas += stored["spec"]["replicas"].as_u64().unwrap() as usize;
        }
        live.settle();
        for changed in scenario.workloads.iter().filter_map(|workload| workload.changed.clone()) {
            let changed = bed.apply(changed);
            let is_observed = |now: &Value| {
                now["status"]["observedGeneration"] == changed["metadata"]["generation"]
            };
            bed.wait_object(changed["kind"].as_str().unwrap(), &changed, is_observed);
        }
        live.unchanging = UNCHANGING.iter().flat_map(|kind| bed.list(kind)).collect();
        live
    }

    /// Every object of the cluster, once nothing is about to change.
    pub fn objects(&mut self) -> Vec<Value> {
        let mut objects = self.settle();
        if self.has_volumes {
            objects.extend(["pv", "pvc"].iter().flat_map(|kind| self.bed.list(kind)));
        }
        if self.has_devices {
            objects.extend(self.settled_claims());
            let kinds = ["resourceclaimtemplates", "resourceslices", "deviceclasses"];
            objects.extend(kinds.iter().flat_map(|kind| self.bed.list(kind)));
        }
        objects.extend(self.nodes.iter().chain(&self.unchanging).cloned());
        objects
    }

    /// Changes the load of a node, so that evictions do not all repeat the scheduler's last choice.
    pub fn vary_load(&mut self) {
        let name = format!("filler-{}", self.rng.usize(0..4));
        if self.bed.try_get("pod", &name).is_some() {
            self.remove(&name);
        } else {
            let filler = pod(&name)
                .cpu(&format!("{}m", self.rng.u32(1..1500)))
                .memory(&format!("{}Mi", self.rng.u32(1..3000)));
            self.bed.apply(filler.on(&self.any_node()));
        }
    }

    /// Changes a pod's CPU request in place, if its version and class of service allow that.
    pub fn resize(&mut self, pod: &Value) -> bool {
        let cpu = format!("{}m", self.rng.u32(1..2000));
        let patch = json!([{"op": "replace", "path": "/spec/containers/0/resources/requests/cpu", "value": cpu}]);
        self.bed
            .request("PATCH", &format!("{}/resize", self.bed.path("pod", pod)), Some(&patch))
            .is_success()
    }

    pub fn set_cordon(&mut self, node: &str, cordoned: bool) {
        let changed = self.bed.patch("node", node, json!({"spec": {"unschedulable": cordoned}}));
        *self.nodes.iter_mut().find(|it| it.name() == node).unwrap() = changed;
        self.bed.sync_scheduler();
    }

    /// `should_land` only decides how long to wait for a retry before asking with a fresh pod.
    pub fn evict(
        &mut self,
        old: &Value,
        siblings: &[Value],
        exit: Exit,
        should_land: bool,
    ) -> Observed {
        let bed = self.bed;
        let log_start = bed.scheduler().stderr_len();
        let beside_old_pod = exit == Exit::Slow && old.controller()["kind"] != "StatefulSet";
        let uid = old.uid().to_owned();
        let hold = bed.kubelet().hold_terminating(move |pod| pod.uid() == uid);
        if beside_old_pod {
            bed.evict(old).success();
        } else {
            // Even a deletion without grace is two writes, and a controller could act between them.
            bed.controller_manager().signal(Signal::STOP);
            bed.evict_with(old, json!({"deleteOptions": {"gracePeriodSeconds": 0}})).success();
            bed.controller_manager().signal(Signal::CONT);
        }

        let mut known = siblings.to_vec();
        let mut new = self.tried_replacement(old, &known);
        if outcome(&new) == Outcome::Nowhere && (beside_old_pod || has_resource_claims(old)) {
            if beside_old_pod {
                self.remove(old);
            }
            if self.has_devices {
                self.settled_claims();
            }
            let start = Instant::now();
            new = wait_for("a retry", || {
                self.provision();
                let is_due = !should_land || start.elapsed() > RETRY_TIMEOUT;
                Some(bed.get("pod", &new)).filter(|pod| is_due || outcome(pod) != Outcome::Nowhere)
            });
            // Nothing shows that a retry failed or was never made, but a fresh pod is sure to be tried.
            let unchanged =
                json!({"preconditions": {"resourceVersion": new["metadata"]["resourceVersion"]}});
            if outcome(&new) == Outcome::Nowhere
                && bed.request("DELETE", &bed.path("pod", &new), Some(&unchanged)).is_success()
            {
                known.push(new);
            }
            new = self.tried_replacement(old, &known);
        }
        let scores = last_scores(&bed.scheduler().stderr_from(log_start), &new.full_name());
        hold.release();
        Observed { outcome: outcome(&new), scores }
    }

    /// The scheduler takes in bound and pending pods side by side, so it may try the nominee before
    /// it knows of the victim.
    fn nominate(&self, Nomination { victim, nominee }: &Nomination) {
        self.bed.apply(victim.clone());
        wait_until("a nominee to meet its victim", || {
            let tried = self.bed.wait_object("pod", self.bed.apply(nominee.clone()), is_tried);
            let is_bound = !tried.node().is_empty();
            if is_bound {
                self.remove(&tried);
            }
            !is_bound
        });
    }

    fn tried_replacement(&self, old: &Value, known: &[Value]) -> Value {
        let app = format!("{}/{}", old.namespace(), old.label("app"));
        wait_for(&format!("the scheduler to try the replacement of {}", old.name()), || {
            self.provision();
            let mut pods = self.bed.pods(&app).into_iter();
            pods.find(|pod| known.iter().all(|it| it.uid() != pod.uid()) && is_tried(pod))
        })
    }

    /// Waits until every replica is Ready, and returns all pods. A pod that fits nowhere is bound by
    /// force, since its retries would race with later replacements.
    fn settle(&mut self) -> Vec<Value> {
        let start = Instant::now();
        wait_for("the cluster to settle", || {
            self.provision();
            let pods = self.bed.list("pods");
            let replicas: Vec<_> = pods.iter().filter(|pod| !pod.controller().is_null()).collect();
            for pod in replicas.iter().filter(|pod| pod.node().is_empty() && is_tried(pod)) {
                if outcome(pod) == Outcome::Nowhere || start.elapsed() > RETRY_TIMEOUT / 4 {
                    let node = if cannot_be_forced(pod) {
                        ABSENT_NODE.to_owned()
                    } else {
                        self.any_node()
                    };
                    let binding =
                        object("v1", "Binding", &pod.full_name()).set("/target/name", node).json();
                    self.bed.request(
                        "POST",
                        &format!("{}/binding", self.bed.path("pod", pod)),
                        Some(&binding),
                    );
                }
            }
            let is_going = |pod: &Value| pod.is_terminating() && pod.label("app") != LINGERING;
            let is_settled =
                replicas.len() == self.replicas && replicas.iter().all(|pod| pod.is_ready());
            (is_settled && !pods.iter().any(is_going)).then_some(pods)
        })
    }

    /// Waits until no claim is reserved for a pod that has gone, and returns all claims.
    fn settled_claims(&self) -> Vec<Value> {
        wait_for("claims to be released", || {
            let (claims, pods) = (self.bed.list("resourceclaims"), self.bed.list("pods"));
            let consumers =
                claims.iter().filter_map(|claim| claim["status"]["reservedFor"].as_array());
            let exists = |consumer: &Value| pods.iter().any(|pod| consumer["uid"] == pod.uid());
            consumers.flatten().all(exists).then_some(claims)
        })
    }

    /// Stands in for a CSI provisioner.
    fn provision(&self) {
        let claims = if self.provisions { self.bed.list("pvc") } else { Vec::new() };
        for claim in claims.iter().filter(|claim| claim["spec"]["volumeName"].is_null()) {
            if let Some(node) =
                claim["metadata"]["annotations"]["volume.kubernetes.io/selected-node"].as_str()
            {
                let reference = json!({"namespace": claim.namespace(), "name": claim.name(), "uid": claim.uid()});
                let disk =
                    volume(claim.uid()).class("provisioned").reachable_from(HOSTNAME, &[node]);
                self.bed.try_create(disk.set("/spec/claimRef", reference));
            }
        }
    }

    fn remove(&self, pod: impl Named) {
        self.bed.request(
            "DELETE",
            &self.bed.path("pod", pod),
            Some(&json!({"gracePeriodSeconds": 0})),
        );
    }

    fn any_node(&mut self) -> String {
        self.nodes[self.rng.usize(..self.nodes.len())].name().to_owned()
    }
}

/// An attempt that came before the claim of the pod's ephemeral volume was made does not count.
fn is_tried(pod: &Value) -> bool {
    let waits_for_claim = pod["status"]["conditions"].to_string().contains("-scratch");
    !pod.node().is_empty() || (pod.is_unschedulable() && !waits_for_claim)
}

fn outcome(pod: &Value) -> Outcome {
    match (pod.node(), pod["status"]["nominatedNodeName"].as_str()) {
        ("", Some(node)) => Outcome::Preempts(node.to_owned()),
        ("", None) => Outcome::Nowhere,
        (node, _) => Outcome::On(node.to_owned()),
    }
}
