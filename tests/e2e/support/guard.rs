//! Starts guard processes and registers them with the API server.

use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::process::Command;

use evictwise_testbed::*;

/// Where guards keep their state.
pub const NAMESPACE: &str = "evictwise";

/// How to start a guard.
#[derive(Clone, Default)]
pub struct Setup {
    config: String,
    kubeconfig: Option<PathBuf>,
    namespace: Option<String>,
    args: Vec<String>,
}

/// A running `evictwise guard`.
pub struct Guard {
    running: GuardProcess,
    pub config_file: PathBuf,
}

impl Deref for Guard {
    type Target = GuardProcess;

    fn deref(&self) -> &GuardProcess {
        &self.running
    }
}

impl DerefMut for Guard {
    fn deref_mut(&mut self) -> &mut GuardProcess {
        &mut self.running
    }
}

impl Setup {
    /// The text of the configuration file.
    pub fn config(self, text: &str) -> Self {
        Self { config: text.to_owned(), ..self }
    }

    /// Otherwise it runs as the user `guard`, who may do anything.
    pub fn kubeconfig(self, path: impl AsRef<Path>) -> Self {
        Self { kubeconfig: Some(path.as_ref().to_owned()), ..self }
    }

    /// In place of [`NAMESPACE`].
    pub fn namespace(self, name: &str) -> Self {
        Self { namespace: Some(name.to_owned()), ..self }
    }

    pub fn arg(mut self, arg: &str) -> Self {
        self.args.push(arg.to_owned());
        self
    }

    /// Starts a guard that gets every eviction.
    pub fn start(&self, bed: &Testbed) -> Guard {
        let guard = self.spawn(bed);
        bed.register_webhooks([guard.webhook()]);
        guard.wait_ready();
        guard
    }

    /// Starts a guard that also gets every new pod.
    pub fn start_steering(&self, bed: &Testbed) -> Guard {
        let guard = self.start(bed);
        bed.register_steering([guard.webhook().for_new_pods()]);
        guard
    }

    /// Starts two replicas. The second gets bob's evictions, and the first everybody else's.
    pub fn start_two(&self, bed: &Testbed) -> [Guard; 2] {
        register_two(bed, [self.spawn(bed), self.spawn(bed)])
    }

    /// Neither registers the guard nor waits for it.
    pub fn spawn(&self, bed: &Testbed) -> Guard {
        let namespace = self.namespace.as_deref().unwrap_or(NAMESPACE);
        let config_file = bed.file("guard.yaml", &self.config);
        let kubeconfig =
            self.kubeconfig.clone().unwrap_or_else(|| bed.user("guard").kubeconfig().into());
        let mut command = Command::new(env!("CARGO_BIN_EXE_evictwise"));
        command.args(["guard", "--kubeconfig"]).arg(kubeconfig);
        command.arg("--config").arg(&config_file).args(&self.args);
        Guard { running: bed.spawn_guard(command, namespace), config_file }
    }
}

/// The second gets bob's evictions, and the first everybody else's.
pub fn register_two(bed: &Testbed, guards: [Guard; 2]) -> [Guard; 2] {
    let [first, second] = guards.each_ref().map(|guard| guard.webhook());
    bed.register_webhooks([first.except_users(&["bob"]), second.only_user("bob")]);
    guards.iter().for_each(|guard| guard.wait_ready());
    guards
}

impl Guard {
    /// With the default configuration. Started last, it has seen all that the test has set up.
    pub fn start(bed: &Testbed) -> Self {
        Self::with().start(bed)
    }

    pub fn with() -> Setup {
        Setup::default()
    }

    pub fn closes_connections(&self) -> bool {
        self.endpoint().post("/validate", "").headers.contains_key("connection")
    }

    /// The verdicts in the audit stream so far. Each is written a moment after it is sent.
    pub fn audit(&self) -> Vec<Value> {
        self.records("verdict")
    }

    /// The audit stream's records of one kind.
    pub fn records(&self, kind: &str) -> Vec<Value> {
        let stream = self.process.stdout();
        let records = stream.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        records.filter(|record| record["record"] == kind).collect()
    }
}

/// Asks as a drain would until the pod is evicted, since a guard sees changes a moment late.
#[track_caller]
pub fn evict_when_allowed(api: &Api, pod: &Value) -> Reply {
    wait_for(&format!("the eviction of {}", pod.name()), || {
        let reply = api.evict(pod);
        assert!(matches!(reply.status, 201 | 429), "{reply:?}");
        (reply.status == 201).then_some(reply)
    })
}

/// Waits until a dry run is refused for this cause or, for "", allowed.
#[track_caller]
pub fn wait_for_answer(api: &Api, pod: &Value, cause: &str) -> Reply {
    wait_for(&format!("the answer {cause:?} for {}", pod.name()), || {
        Some(api.evict_dry_run(pod))
            .filter(|reply| reply.cause() == cause && reply.is_success() == cause.is_empty())
    })
}

/// The ledger's records.
pub fn ledger(api: &Api) -> Vec<Value> {
    let leases = api.list_labelled("leases", "evictwise.io/record=ledger");
    let state = |lease: &Value| {
        serde_json::from_str(
            lease["metadata"]["annotations"]["evictwise.io/state"].as_str().unwrap(),
        )
    };
    leases.iter().map(|lease| state(lease).expect("a record")).collect()
}

/// Whether the ledger lists the pod as cleared for eviction.
pub fn is_cleared(api: &Api, pod: &Value) -> bool {
    ledger(api).iter().any(|record| record["cleared"].get(pod.uid()).is_some())
}

/// Adds an admission policy against Karpenter's annotation on pods, and waits until it binds this one.
pub fn forbid_do_not_disrupt(bed: &Testbed, pod: &Value) {
    const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
    let admission = |kind| object("admissionregistration.k8s.io/v1", kind, "no-annotation");
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["pods"]});
    let is_absent = format!(
        "!has(object.metadata.annotations) || !('{DO_NOT_DISRUPT}' in object.metadata.annotations)"
    );
    bed.apply(admission("ValidatingAdmissionPolicy").merge(json!({"spec": {
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": is_absent}],
    }})));
    bed.apply(admission("ValidatingAdmissionPolicyBinding").merge(json!({"spec": {
        "policyName": "no-annotation",
        "validationActions": ["Deny"],
    }})));
    let dry_run = format!("{}?dryRun=All", bed.path("pod", pod));
    let annotated = json!({"metadata": {"annotations": {DO_NOT_DISRUPT: "true"}}});
    wait_until("the policy", || !bed.request("PATCH", &dry_run, Some(&annotated)).is_success());
}
