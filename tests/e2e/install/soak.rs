//! Constant evictions under `failurePolicy: Fail` while one fault follows another.

use std::time::{Duration, Instant};

use evictwise_testbed::*;

use super::load::{Load, workloads};
use super::release::{Container, Release, api_port};

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    Pause,
    /// Open connections to the API server, watches among them, go silent. New ones work.
    SilenceWatches,
    /// All connections to the API server break, and new ones fail.
    CutWatches,
    Terminate,
    RestartApiServer,
}

const FAULTS: [Fault; 6] = [
    Fault::Kill,
    Fault::Pause,
    Fault::SilenceWatches,
    Fault::CutWatches,
    Fault::Terminate,
    Fault::RestartApiServer,
];

struct Soak<'a> {
    load: Load,
    /// The first is never ended, so that its memory can be followed.
    guards: [Container; 2],
    release: Release<'a>,
    ready: Vec<Gauge>,
    bed: &'a Testbed,
}

impl<'a> Soak<'a> {
    fn start(bed: &'a Testbed, pause: Duration) -> Self {
        let apps = vec![deployment("pair", 2), deployment("trio", 3), statefulset("db", 3)];
        let ready = workloads(bed, apps);
        let webhook = json!({"failurePolicy": "Fail", "timeoutSeconds": 5});
        let release = Release::install(bed, json!({"guard": {"webhook": webhook}}));
        let guards = release.start_guards();
        let load = Load::start(bed, &["pair", "trio", "db"], pause);
        load.wait_for_evictions("the start");
        Self { load, guards, release, ready, bed }
    }

    /// A faulty replica stays in the Service for the whole `length`, which is the worst case.
    fn inject(&mut self, fault: Fault, replica: usize, length: Duration) {
        let victim = &self.guards[replica];
        match fault {
            Fault::Kill | Fault::Terminate => {
                if matches!(fault, Fault::Kill) {
                    self.guards[1].process.kill();
                } else {
                    self.guards[1].process.signal(Signal::TERM);
                    self.guards[1].process.wait().success();
                }
                self.guards[1] = self.release.spawn_guard();
                self.release.route_to(&self.guards);
            }
            Fault::Pause => {
                victim.process.signal(Signal::STOP);
                std::thread::sleep(length);
                victim.process.signal(Signal::CONT);
            }
            Fault::SilenceWatches => {
                victim.network.freeze();
                std::thread::sleep(length);
                victim.network.thaw();
            }
            Fault::CutWatches => {
                victim.network.set_targets(&[]);
                victim.network.cut();
                std::thread::sleep(length);
                victim.network.set_targets(&[api_port(self.bed)]);
            }
            Fault::RestartApiServer => self.restart_api_server(),
        }
        let ended = Instant::now();
        self.check_recovery(&format!("{fault:?}"));
        println!("{fault:?}: recovered in {:.1?}, {} KiB", ended.elapsed(), self.resident_kib());
    }

    /// A ReplicaSet stops for five minutes if a pod that it has created is evicted before its watch
    /// shows it. So no new pod starts until that watch works again, while Ready ones still go.
    fn restart_api_server(&self) {
        let starting = self.bed.kubelet().ignore(|pod| !pod.is_ready() && !pod.is_terminating());
        self.bed.restart_api_server();
        let probe = self.bed.apply(replicaset("probe", 1));
        self.bed.wait_object("replicaset", &probe, |set| set["status"]["replicas"] == 1);
        self.bed.delete("replicaset", &probe);
        starting.release();
    }

    fn check_recovery(&self, fault: &str) {
        self.load.wait_for_evictions(fault);
        // Each replica must recover, and not merely hide behind the other.
        self.release.rebalance();
        let allowed =
            |guard: &Container| guard.metric(r#"evictwise_guard_verdicts_total{verdict="allowed""#);
        for guard in &self.guards {
            let before = allowed(guard);
            guard.process.wait_until(&format!("a replica to allow again after {fault}"), || {
                allowed(guard) > before
            });
        }
        for (workload, gauge) in self.ready.iter().enumerate() {
            assert!(gauge.lowest() >= 1, "workload {workload} reached zero after {fault}");
        }
    }

    fn resident_kib(&self) -> u64 {
        let mut ps = std::process::Command::new("ps");
        let output = run(ps.args(["-o", "rss=", "-p", &self.guards[0].process.id().to_string()]));
        output.success().trim().parse().unwrap()
    }
}

#[test]
fn no_workload_reaches_zero_and_evictions_resume_after_each_fault() {
    let bed = Testbed::lease();
    let mut soak = Soak::start(&bed, Duration::from_millis(300));
    for fault in FAULTS {
        soak.inject(fault, 0, Duration::from_secs(2));
    }
}

#[test]
#[ignore = "runs for SOAK_MINUTES, by default 10"]
fn long_soak() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let total = Duration::from_mins(setting("SOAK_MINUTES", 10));
    let bed = Testbed::lease();
    let mut soak = Soak::start(&bed, Duration::from_millis(setting("SOAK_PAUSE_MS", 500)));

    // The longest outlasts a ledger entry, so that only the guard's staleness check can save it.
    let lengths = [3, 25, 130].map(Duration::from_secs);
    let (start, mut memory) = (Instant::now(), Vec::new());
    let rounds = lengths.into_iter().cycle().enumerate();
    let schedule =
        rounds.flat_map(|(round, length)| FAULTS.map(|fault| (fault, round % 2, length)));
    for (fault, replica, length) in schedule.take_while(|_| start.elapsed() < total) {
        soak.inject(fault, replica, length);
        memory.push(soak.resident_kib());
    }
    let lowest = Vec::from_iter(soak.ready.iter().map(Gauge::lowest));
    println!(
        "faults: {}\nfewest Ready: {lowest:?}\nanswers: {:?}",
        memory.len(),
        soak.load.tally().answers
    );

    println!("took {:.0?}", start.elapsed());

    let peak = |samples: &[u64]| samples.iter().copied().max().unwrap();
    let (early, late) = memory.split_at(memory.len() / 2);
    assert!(peak(late) * 10 <= peak(early) * 11, "memory grew by over a tenth: {memory:?}");
}
