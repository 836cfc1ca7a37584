//! Starts guard processes and registers them with the API server.

use std::path::{Path, PathBuf};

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

/// A running `evictwise guard`. Dropping it kills the process, and leaves its webhook registered.
pub struct Guard {
    pub process: Process,
    pub port: u16,
    pub certificate: Certificate,
    pub config_file: PathBuf,
    admin_port: u16,
    command_line: Vec<String>,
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

    /// Starts two replicas. The second gets bob's evictions, and the first everybody else's.
    pub fn start_two(&self, bed: &Testbed) -> [Guard; 2] {
        register_two(bed, [self.spawn(bed), self.spawn(bed)])
    }

    /// Neither registers the guard nor waits for it.
    pub fn spawn(&self, bed: &Testbed) -> Guard {
        let namespace = self.namespace.as_deref().unwrap_or(NAMESPACE);
        bed.add_namespace(namespace);
        let (port, admin_port, certificate) =
            (free_port(), free_port(), Certificate::loopback(&[]));
        let config_file = bed.file("guard.yaml", &self.config);
        let kubeconfig =
            self.kubeconfig.clone().unwrap_or_else(|| bed.user("guard").kubeconfig().into());
        let mut command_line = vec![
            "guard".to_owned(),
            format!("--kubeconfig={}", kubeconfig.display()),
            format!("--namespace={namespace}"),
            format!("--listen=127.0.0.1:{port}"),
            format!("--admin-listen=127.0.0.1:{admin_port}"),
            format!("--tls-cert-file={}", certificate.cert_file.display()),
            format!("--tls-private-key-file={}", certificate.key_file.display()),
            format!("--config={}", config_file.display()),
        ];
        command_line.extend(self.args.iter().cloned());
        Guard {
            process: launch(&command_line),
            port,
            certificate,
            config_file,
            admin_port,
            command_line,
        }
    }
}

/// The second gets bob's evictions, and the first everybody else's.
pub fn register_two(bed: &Testbed, guards: [Guard; 2]) -> [Guard; 2] {
    let [first, second] = guards.each_ref().map(Guard::webhook);
    bed.register_webhooks([first.except_users(&["bob"]), second.only_user("bob")]);
    guards.iter().for_each(Guard::wait_ready);
    guards
}

fn launch(command_line: &[String]) -> Process {
    Process::spawn(std::process::Command::new(env!("CARGO_BIN_EXE_evictwise")).args(command_line))
}

impl Guard {
    /// With the default configuration. Started last, it has seen all that the test has set up.
    pub fn start(bed: &Testbed) -> Self {
        Self::with().start(bed)
    }

    pub fn with() -> Setup {
        Setup::default()
    }

    pub fn webhook(&self) -> Webhook {
        Webhook::at(self.port, &self.certificate)
    }

    /// For reviews that no API server would send.
    pub fn endpoint(&self) -> Endpoint {
        Endpoint::at(self.port, Some(&self.certificate))
    }

    pub fn admin(&self) -> Endpoint {
        Endpoint::at(self.admin_port, None)
    }

    pub fn wait_ready(&self) {
        let admin = self.admin();
        self.process.wait_until("the guard to be ready", || admin.get("/readyz").is_success());
    }

    /// Kills it with SIGKILL, starts it again on the same ports, and waits until it is ready.
    pub fn restart(&mut self) {
        self.process.kill();
        self.process = launch(&self.command_line);
        self.wait_ready();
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

    /// The sum of the series that start so, such as `name_total{verdict="refused"`.
    pub fn metric(&self, prefix: &str) -> f64 {
        metric(&self.admin(), prefix)
    }
}

pub fn metric(server: &Endpoint, prefix: &str) -> f64 {
    let text = server.get("/metrics").success();
    let lines = text.as_str().expect("text").lines().filter(|line| line.starts_with(prefix));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().expect("a sample")).sum()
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

/// The ledger's sheets.
pub fn ledger(api: &Api) -> Vec<Value> {
    let leases = api.list_labelled("leases", "evictwise.io/record=ledger");
    let state = |lease: &Value| {
        serde_json::from_str(
            lease["metadata"]["annotations"]["evictwise.io/state"].as_str().unwrap(),
        )
    };
    leases.iter().map(|lease| state(lease).expect("a sheet")).collect()
}

/// Whether the ledger lists the pod as cleared for eviction.
pub fn is_cleared(api: &Api, pod: &Value) -> bool {
    ledger(api).iter().any(|sheet| sheet["cleared"].get(pod.uid()).is_some())
}
