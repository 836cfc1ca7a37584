//! One control plane, and the pool of those that no test is using.

mod options;
mod programs;
mod store;

use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

pub use options::Options;
use parking_lot::Mutex;
pub(crate) use programs::scheduler;
use store::Store;

use crate::api::each;
use crate::host::{Certificate, Process, Signal, free_port, run, scratch_dir};
use crate::{Api, Kubelet, ObjectExt, Value, deployment, wait::poll};

/// The address of the Service `kubernetes`.
pub(crate) const API_SERVICE_ADDRESS: &str = "10.96.0.1";

const AUDIT_LOG: &str = "audit.log";

/// Even an idle control plane uses some CPU and several hundred megabytes.
const MOST_IDLE: usize = 4;

/// After this, another control plane is the quicker way to an empty cluster.
const LONGEST_RESET: Duration = Duration::from_secs(15);

static IDLE: Mutex<Vec<Plane>> = Mutex::new(Vec::new());

pub(crate) struct Plane {
    pub(crate) api: Api,
    options: Options,
    folder: PathBuf,
    store: Store,
    pub(crate) workers: Option<Workers>,
    api_server: Mutex<(Process, Command)>,
    etcd: Mutex<Process>,
    etcd_port: u16,
}

pub(crate) struct Workers {
    pub(crate) kubelet: Option<Kubelet>,
    pub(crate) scheduler: Process,
    pub(crate) controller_manager: Process,
}

impl Plane {
    /// An empty control plane, from the pool if it has one.
    pub(crate) fn lease(options: Options) -> Self {
        let mut idle = IDLE.lock();
        let found =
            idle.iter().position(|plane| plane.options == options).map(|index| idle.remove(index));
        drop(idle);
        let Some(mut plane) = found else { return Self::start(options) };
        // Controllers may still have been acting on the last test's objects when those were removed.
        let mut clean_passes = 0;
        let stays_empty = poll(LONGEST_RESET, || {
            clean_passes = if plane.store.restore() { clean_passes + 1 } else { 0 };
            (clean_passes == 2).then_some(())
        });
        if stays_empty.is_some() {
            return plane;
        }
        eprintln!("replacing a control plane that does not stay empty");
        plane.discard();
        Self::start(options)
    }

    pub(crate) fn release(mut self) {
        if self.options.has_containers || self.store.is_crowded() {
            return self.discard();
        }
        self.store.restore();
        if let Some(Workers { kubelet: Some(kubelet), .. }) = &self.workers {
            kubelet.reset();
        }
        let mut idle = IDLE.lock();
        idle.push(self);
        if idle.len() > MOST_IDLE {
            let is_special = |plane: &Plane| plane.options != Options::default();
            let oldest = idle.iter().position(is_special).unwrap_or_default();
            idle.remove(oldest).discard();
        }
    }

    fn start(options: Options) -> Self {
        let (folder, etcd_port) = (scratch_dir(), free_port());
        let port = if options.has_containers { 443 } else { free_port() };
        let etcd = programs::etcd(&folder, etcd_port, &options);
        let store = Store::new(etcd_port);
        etcd.wait_until("etcd answers", || store.is_up());

        let certificate = Certificate::loopback(&[API_SERVICE_ADDRESS, "kubernetes.default.svc"]);
        let secret = format!("{:x}", RandomState::new().hash_one(port));
        let flags = programs::ApiServer {
            folder: &folder,
            port,
            etcd_port,
            certificate: &certificate,
            secret: &secret,
        };
        let mut command = flags.command(&options);
        let api_server = Mutex::new((Process::spawn(&mut command), command));
        let api = Api::new(port, certificate, &options, secret);
        let etcd = Mutex::new(etcd);
        let mut plane =
            Self { api, options, folder, store, workers: None, api_server, etcd, etcd_port };
        plane.await_api_server();
        for namespace in ["default", "kube-system", "kube-public", "kube-node-lease"] {
            plane.api.add_namespace(namespace);
        }
        plane.api.wait_object("service", "kubernetes", |_| true);
        if !plane.options.api_server_only {
            plane.workers = Some(plane.start_workers());
        }
        plane.store.take_baseline();
        plane
    }

    fn start_workers(&self) -> Workers {
        let Self { api, options, .. } = self;
        let controller_manager = programs::controller_manager(api, options);
        let scheduler = scheduler(api, options.scheduler_config.as_ref(), &options.scheduler_args);

        // A pod that is made, tried and collected shows that the programs are at work.
        let probe = api.apply(deployment("kube-public/probe", 1));
        controller_manager.wait_until("the controllers act", || !api.pods(&probe).is_empty());
        scheduler.wait_until("the scheduler acts", || {
            api.pods(&probe).iter().any(ObjectExt::is_unschedulable)
        });
        api.delete("deployment", &probe);
        controller_manager
            .wait_until("garbage is collected", || api.pods_with_terminating(&probe).is_empty());
        // This right reaches `admin` last, by way of `view` and `edit`. A baseline taken sooner
        // would be restored and aggregated in turns, without end.
        controller_manager.wait_until("roles are aggregated", || {
            let has = |list: &Value, word| each(list).any(|item| item == word);
            let may_list_pods =
                |rule: &Value| has(&rule["resources"], "pods") && has(&rule["verbs"], "list");
            each(&api.get("clusterrole", "admin")["rules"]).any(may_list_pods)
        });

        let kubelet = (!options.has_containers).then(|| Kubelet::start(api.user("kubelet")));
        Workers { kubelet, scheduler, controller_manager }
    }

    pub(crate) fn store_directly(&self, objects: impl IntoIterator<Item = Value>) {
        self.store.put(objects);
    }

    pub(crate) fn stop_api_server(&self) {
        self.api_server.lock().0.kill();
    }

    pub(crate) fn start_api_server(&self) {
        let mut api_server = self.api_server.lock();
        api_server.0 = Process::spawn(&mut api_server.1);
        drop(api_server);
        self.await_api_server();
    }

    /// Copies etcd's files as they are between two writes.
    pub(crate) fn back_up_etcd(&self) -> PathBuf {
        let backup = scratch_dir().join("etcd");
        let etcd = self.etcd.lock();
        etcd.signal(Signal::STOP);
        run(Command::new("cp").arg("-a").arg(self.folder.join("etcd")).arg(&backup)).success();
        etcd.signal(Signal::CONT);
        backup
    }

    pub(crate) fn restore_etcd(&self, backup: &Path) {
        let mut etcd = self.etcd.lock();
        etcd.kill();
        let data = self.folder.join("etcd");
        std::fs::remove_dir_all(&data).expect("etcd's files");
        std::fs::rename(backup, data).expect("a backup");
        *etcd = programs::etcd(&self.folder, self.etcd_port, &self.options);
        etcd.wait_until("etcd answers", || self.store.is_up());
    }

    fn await_api_server(&self) {
        let is_ready = || self.api.request("GET", "/readyz", None).is_success();
        self.api_server.lock().0.wait_until("the API server is ready", is_ready);
    }

    pub(crate) fn audit_log(&self) -> PathBuf {
        self.folder.join(AUDIT_LOG)
    }

    /// Ends the programs. Only those that had died by themselves show their logs in a failing test.
    pub(crate) fn discard(self) {
        let (api_server, etcd) = (self.api_server.lock(), self.etcd.lock());
        let workers = self
            .workers
            .iter()
            .flat_map(|workers| [&workers.scheduler, &workers.controller_manager]);
        for process in workers.chain([&api_server.0, &*etcd]).filter(|process| process.is_running())
        {
            process.discard();
        }
        std::fs::remove_dir_all(&self.folder).ok();
    }
}
