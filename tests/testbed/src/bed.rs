//! A test's hold on one control plane.

use std::ops::Deref;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::host::{Process, read_from, scratch_dir};
use crate::plane::{Options, Plane, Workers};
use crate::starter::Starter;
use crate::{Api, Kubelet, ObjectExt, pod, wait_until};

/// An empty cluster that is this test's alone. It derefs to the [`Api`] of its administrator.
pub struct Testbed {
    plane: Option<Plane>,
    audit_start: u64,
    is_spoiled: AtomicBool,
    starter: OnceLock<Starter>,
}

impl Testbed {
    pub fn lease() -> Self {
        Self::lease_with(Options::default())
    }

    pub fn lease_with(options: Options) -> Self {
        let plane = Plane::lease(options);
        let audit_start = std::fs::metadata(plane.audit_log()).map_or(0, |file| file.len());
        Self {
            plane: Some(plane),
            audit_start,
            is_spoiled: AtomicBool::new(false),
            starter: OnceLock::new(),
        }
    }

    pub fn kubelet(&self) -> &Kubelet {
        self.workers().kubelet.as_ref().expect("this testbed has real kubelets")
    }

    /// For its log. A test that stops it must let it continue.
    pub fn scheduler(&self) -> &Process {
        &self.workers().scheduler
    }

    /// For its log. A test that stops it must let it continue.
    pub fn controller_manager(&self) -> &Process {
        &self.workers().controller_manager
    }

    /// Starts another real kube-scheduler with these fields of a KubeSchedulerConfiguration, whose
    /// `profiles` must name another `schedulerName`.
    pub fn start_scheduler(&self, config: &Value) -> Process {
        crate::plane::scheduler(self, Some(config), &[])
    }

    /// Applies a workload, lets the scheduler place it, and returns its pods once they are Ready.
    #[track_caller]
    pub fn start(&self, workload: impl Into<Value>) -> Vec<Value> {
        let workload = self.apply(workload);
        let count = workload["spec"]["replicas"]
            .as_u64()
            .or(workload["spec"]["parallelism"].as_u64())
            .unwrap_or(1);
        self.wait_started(&workload, count as usize)
    }

    /// Applies a workload so that its first pods run on the given nodes, whether they fit or not,
    /// and returns them in that order once they are Ready. Replacements go through the scheduler.
    #[track_caller]
    pub fn start_on(&self, workload: impl Into<Value>, nodes: &[&str]) -> Vec<Value> {
        self.wait_started_on(&self.apply_on(workload, nodes), nodes)
    }

    #[track_caller]
    pub(crate) fn wait_started_on(&self, workload: &Value, nodes: &[&str]) -> Vec<Value> {
        let mut pods = self.wait_started(workload, nodes.len());
        let mut take = |node: &&str| {
            pods.iter().position(|pod| pod.node() == *node).map(|index| pods.remove(index))
        };
        nodes
            .iter()
            .map(|node| take(node).unwrap_or_else(|| panic!("no pod started on {node}")))
            .collect()
    }

    /// [`Self::start_on`] without the wait, for starting many workloads or unready ones.
    #[track_caller]
    pub fn apply_on(&self, workload: impl Into<Value>, nodes: &[&str]) -> Value {
        let workload = workload.into();
        self.starter.get_or_init(|| Starter::register(self)).expect(&workload, nodes);
        self.apply(workload)
    }

    /// Waits for the controller's status too, which decisions read.
    #[track_caller]
    fn wait_started(&self, workload: &Value, count: usize) -> Vec<Value> {
        let pods = self.wait_ready(workload, count);
        if let Some(
            kind @ ("Deployment" | "ReplicaSet" | "ReplicationController" | "StatefulSet"),
        ) = workload["kind"].as_str()
        {
            self.wait_object(kind, workload, |found| {
                found["status"]["readyReplicas"].as_u64().unwrap_or_default() == count as u64
                    && found["status"]["observedGeneration"] == found["metadata"]["generation"]
            });
        }
        pods
    }

    /// For tests that count all pods. A slow controller may make one more for the last test's
    /// workload, which the garbage collector then removes.
    #[track_caller]
    pub fn wait_no_pods(&self) {
        wait_until("a cluster without pods", || self.list("pods").is_empty());
    }

    /// Returns once the scheduler has seen every earlier change to nodes.
    #[track_caller]
    pub fn sync_scheduler(&self) {
        let nodes = self.request("GET", "/api/v1/nodes?limit=1", None).success();
        let (node, mark) =
            (nodes["items"][0].name(), nodes["metadata"]["resourceVersion"].as_str());
        let set_mark =
            |mark| self.patch("node", node, json!({"metadata": {"labels": {"sync": mark}}}));
        set_mark(mark);
        // The probe fits nowhere, but only a node with the mark refuses it for its request.
        let probe = pod("kube-public/sync").request("example.com/none", "1");
        let probe = probe.pod_spec(
            json!({"nodeSelector": {"sync": mark}, "tolerations": [{"operator": "Exists"}]}),
        );
        wait_until("the scheduler to see the nodes", || {
            let tried = self.wait_object("pod", self.apply(&probe), Value::is_unschedulable);
            self.delete("pod", &tried);
            tried["status"]["conditions"].to_string().contains("example.com/none")
        });
        set_mark(None);
    }

    /// Writes objects straight into etcd, with no validation or admission: the quick way to fill a
    /// large cluster. They need a UID, and a namespace if their kind has one.
    pub fn store_directly(&self, objects: impl IntoIterator<Item = Value>) {
        self.plane().store_directly(objects);
    }

    /// Kills the API server and starts it again on the same port.
    pub fn restart_api_server(&self) {
        self.stop_api_server();
        self.start_api_server();
    }

    /// Backs etcd up, runs `lost`, and restores the backup. Resource versions then go back in time,
    /// and the scheduler and the controllers miss what happens next.
    pub fn restore_etcd_after(&self, lost: impl FnOnce()) {
        let backup = self.plane().back_up_etcd();
        lost();
        self.stop_api_server();
        self.plane().restore_etcd(&backup);
        self.start_api_server();
    }

    pub fn stop_api_server(&self) {
        // The controllers' reconnection delays would slow the next test.
        self.is_spoiled.store(true, Ordering::Relaxed);
        self.plane().stop_api_server();
    }

    pub fn start_api_server(&self) {
        self.plane().start_api_server();
    }

    /// The API server's audit events of this test: evictions in full, and the writes of everybody
    /// but the cluster's own programs. An event is logged a moment after its answer is sent.
    pub fn audit_log(&self) -> Vec<Value> {
        let text = read_from(&self.plane().audit_log(), self.audit_start);
        text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    pub fn audited_evictions(&self) -> Vec<Value> {
        self.audit_log()
            .into_iter()
            .filter(|event| event["objectRef"]["subresource"] == "eviction")
            .collect()
    }

    /// Writes a scratch file.
    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = scratch_dir().join(name);
        std::fs::write(&path, content).expect("a scratch file");
        path
    }

    fn plane(&self) -> &Plane {
        self.plane.as_ref().expect("the lease lasts until the drop")
    }

    fn workers(&self) -> &Workers {
        self.plane().workers.as_ref().expect("this testbed has only an API server")
    }
}

impl Deref for Testbed {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.plane().api
    }
}

impl Drop for Testbed {
    fn drop(&mut self) {
        match self.plane.take() {
            Some(plane) if std::thread::panicking() || *self.is_spoiled.get_mut() => {
                plane.discard()
            }
            Some(plane) => plane.release(),
            None => {}
        }
    }
}
