//! A Helm release whose containers run as local processes.
//!
//! Each gets its rendered command, arguments, files and service account. Only paths and ports are
//! changed. A relay stands in for the Service, which is an ExternalName for `localhost`.

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use evictwise_testbed::*;

pub const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy");
pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/chart");
pub const WEBHOOK: &str = "ValidatingWebhookConfiguration";
pub const GUARD: &str = "evictwise-guard";
pub const SECRET: &str = "evictwise/evictwise-guard-credentials";

pub fn values_file(values: Value) -> PathBuf {
    let mut all = json!({"image": {"repository": "registry.example/evictwise"}});
    // Not a merge patch, which would drop nulls.
    for (key, value) in values.as_object().unwrap() {
        all[key] = value.clone();
    }
    let path = scratch_dir().join("values.json");
    std::fs::write(&path, all.to_string()).unwrap();
    path
}

/// Turns steering on, with a policy that moves pods to the nodes that they prefer.
pub fn with_steering(mut values: Value) -> Value {
    let name = "RemovePodsViolatingNodeAffinity";
    let args = json!({"nodeAffinityType": ["preferredDuringSchedulingIgnoredDuringExecution"]});
    let (plugins, config) =
        (json!({"deschedule": {"enabled": [name]}}), json!([{"name": name, "args": args}]));
    values["deschedulerPolicy"] =
        json!({"profiles": [{"name": "default", "plugins": plugins, "pluginConfig": config}]});
    values["steering"] = json!({"enabled": true});
    values
}

pub struct Release<'a> {
    bed: &'a Testbed,
    service: Relay,
    values: Value,
}

/// A container that runs as a process.
pub struct Container {
    pub process: Process,
    /// Its way to the API server.
    pub network: Relay,
    pub port: u16,
    admin_port: u16,
}

impl<'a> Release<'a> {
    /// Installs into a namespace that enforces restricted Pod Security. Starts no process.
    pub fn install(bed: &'a Testbed, values: Value) -> Self {
        bed.kubectl(&format!("apply -f {DEPLOY}/manifests/namespace.yaml")).success();
        let service = Relay::to(&[]);
        let loopback = json!({"guard": {
            "port": service.port(),
            "service": {"externalName": "localhost"},
            "webhook": {"failurePolicy": "Fail", "timeoutSeconds": 30},
        }});
        let mut release = Self { bed, service, values: loopback };
        release.upgrade(values);
        release
    }

    /// Merges these values into the release's.
    pub fn upgrade(&mut self, values: Value) {
        self.upgrade_with(values, &[]);
    }

    pub fn upgrade_with(&mut self, values: Value, flags: &[&str]) {
        json_patch::merge(&mut self.values, &values);
        let file = values_file(self.values.clone());
        let mut helm = self.bed.command(Tool::Helm.path());
        helm.args([
            "upgrade",
            "--install",
            "evictwise",
            CHART,
            "--namespace=evictwise",
            "--values",
        ]);
        run(helm.arg(file).args(flags)).success();
        self.bed.sync_webhooks();
    }

    /// Starts two replicas at the same moment, and returns once the API server calls them.
    pub fn start_guards(&self) -> [Container; 2] {
        let guards = [self.spawn_guard(), self.spawn_guard()];
        self.route_to(&guards);
        self.bed.sync_webhooks();
        guards
    }

    pub fn spawn_guard(&self) -> Container {
        let deployment = self.bed.get("deployment", format!("evictwise/{GUARD}"));
        self.run(&deployment["spec"]["template"]["spec"])
    }

    /// Makes these the Service's endpoints, once they are ready.
    pub fn route_to(&self, guards: &[Container]) {
        for guard in guards {
            guard
                .process
                .wait_until("the guard to be ready", || guard.admin().get("/readyz").is_success());
        }
        self.service.set_targets(&Vec::from_iter(guards.iter().map(|guard| guard.port)));
    }

    /// The API server keeps its connections, and so may never call a replica that started later.
    pub fn rebalance(&self) {
        self.service.cut();
    }

    pub fn client_config(&self) -> Value {
        self.bed.get(WEBHOOK, GUARD)["webhooks"][0]["clientConfig"].take()
    }

    pub fn run(&self, pod: &Value) -> Container {
        let container = &pod["containers"][0];
        let (port, admin_port) = (free_port(), free_port());
        let root = self.mount(pod);
        let local = |arg: &Value| match arg.as_str().unwrap().split_once('=') {
            Some(("--listen", _)) => format!("--listen=127.0.0.1:{port}"),
            Some(("--admin-listen", _)) => format!("--admin-listen=127.0.0.1:{admin_port}"),
            Some((flag, path)) if path.starts_with('/') => {
                format!("{flag}={}{path}", root.display())
            }
            _ => arg.as_str().unwrap().to_owned(),
        };
        let mut command = std::process::Command::new(match container["command"][0].as_str() {
            Some("/bin/evictwise") => env!("CARGO_BIN_EXE_evictwise"),
            Some("/bin/descheduler") => env!("CARGO_BIN_EXE_descheduler"),
            other => panic!("the image has no {other:?}"),
        });
        command.args(container["args"].as_array().unwrap().iter().map(local));
        if container["name"] == "descheduler" {
            command.args(["--bind-address=127.0.0.1", &format!("--secure-port={port}")]);
        }

        let account = format!("evictwise/{}", pod["serviceAccountName"].as_str().unwrap());
        let network = Relay::to(&[api_port(self.bed)]);
        let kubeconfig = self
            .bed
            .service_account(account)
            .kubeconfig_via(&format!("https://127.0.0.1:{}", network.port()));
        let mut config: Value =
            serde_json::from_slice(&std::fs::read(&kubeconfig).unwrap()).unwrap();
        config["contexts"][0]["context"]["namespace"] = "evictwise".into();
        std::fs::write(&kubeconfig, config.to_string()).unwrap();

        let process = Process::spawn(command.env("KUBECONFIG", kubeconfig));
        Container { process, network, port, admin_port }
    }

    /// Writes the pod's ConfigMaps and Secrets under a folder that stands for its root.
    fn mount(&self, pod: &Value) -> PathBuf {
        let root = scratch_dir();
        for mount in pod["containers"][0]["volumeMounts"].as_array().into_iter().flatten() {
            let mut volumes = pod["volumes"].as_array().unwrap().iter();
            let volume = volumes.find(|volume| volume["name"] == mount["name"]).unwrap();
            let (kind, name) = match volume["configMap"]["name"].as_str() {
                Some(name) => ("configmap", name),
                None => ("secret", volume["secret"]["secretName"].as_str().unwrap()),
            };
            let folder = root.join(mount["mountPath"].as_str().unwrap().trim_start_matches('/'));
            std::fs::create_dir_all(&folder).unwrap();
            for (file, text) in
                self.bed.get(kind, format!("evictwise/{name}"))["data"].as_object().unwrap()
            {
                let text =
                    if kind == "secret" { decode(text) } else { text.as_str().unwrap().to_owned() };
                std::fs::write(folder.join(file), text).unwrap();
            }
        }
        root
    }
}

pub fn api_port(bed: &Testbed) -> u16 {
    bed.url().rsplit(':').next().unwrap().parse().unwrap()
}

pub fn decode(base64: &Value) -> String {
    String::from_utf8(BASE64_STANDARD.decode(base64.as_str().unwrap()).unwrap()).unwrap()
}

impl Container {
    pub fn admin(&self) -> Endpoint {
        Endpoint::at(self.admin_port, None)
    }

    pub fn metric(&self, prefix: &str) -> f64 {
        self.admin().metric(prefix)
    }
}
