//! Every strategy on a cluster that keeps changing, by seed. Nothing that evictwise does may harm it.
//!
//! The cluster always has a node with room for any pod but the large one, so no preemption is needed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::*;

const NODES: usize = 8;
const MILLICORES: u64 = 4000;
/// Longer than the scheduler's back-off on a busy machine.
const MAY_WAIT_BESIDE_ROOM: Duration = Duration::from_secs(45);
const SCALED: [&str; 3] = ["web", "slow", "spread"];
const LONE: [&str; 3] = ["api", "cron", "mail"];
const STATEFUL: [&str; 3] = ["db", "cache", "queue"];

#[derive(Clone, Copy, Debug)]
enum Change {
    Scale,
    RollOut,
    AddUrgentPods,
    AddLargePod,
    UpdateAgent,
    FailReplacements,
    Drain,
    LoseNode,
    KillBoth,
}

const CHANGES: [Change; 9] = {
    use Change::*;
    [
        Scale,
        RollOut,
        AddUrgentPods,
        AddLargePod,
        UpdateAgent,
        FailReplacements,
        Drain,
        LoseNode,
        KillBoth,
    ]
};

fn every_strategy() -> PolicyFile {
    let affinity = [
        "requiredDuringSchedulingIgnoredDuringExecution",
        "preferredDuringSchedulingIgnoredDuringExecution",
    ];
    policy("RemovePodsViolatingNodeTaints", json!({}))
        .and("RemovePodsViolatingNodeAffinity", json!({"nodeAffinityType": affinity}))
        .and("RemovePodsViolatingInterPodAntiAffinity", json!({}))
        .and("RemovePodsViolatingPreferredPodAffinity", json!({}))
        .and("RemovePodsHavingTooManyRestarts", json!({"podRestartThreshold": 5}))
        .and("RemoveFailedPods", json!({}))
        .and("PodLifeTime", json!({"maxPodLifeTimeSeconds": 86400}))
        .and("MakeRoom", json!({"pendingFor": "0s"}))
        .and("Consolidate", json!({"minNodeAge": "0s"}))
        .and("RemoveDuplicates", json!({}))
        .and(
            "RemovePodsViolatingTopologySpreadConstraint",
            json!({"constraints": ["DoNotSchedule", "ScheduleAnyway"]}),
        )
        .and(
            "LowNodeUtilization",
            json!({"thresholds": {"cpu": 20}, "targetThresholds": {"cpu": 90}}),
        )
        .and("HighNodeUtilization", json!({"thresholds": {"cpu": 10}}))
}

struct Churn {
    bed: Testbed,
    rng: Rng,
    programs: Option<(Guard, Descheduler)>,
    steers: bool,
    /// The logs of the deschedulers that have been killed.
    log: String,
    ready: BTreeMap<&'static str, Gauge>,
    /// Since when each unschedulable pod has had a node with room.
    beside_room: BTreeMap<String, Instant>,
    serial: usize,
}

fn zoned_node(index: usize) -> Object {
    node(&format!("n{index}")).zone(&format!("z{}", index % 2))
}

fn millicores(pod: &Value) -> u64 {
    let cpu = pod["spec"]["containers"][0]["resources"]["requests"]["cpu"].as_str().unwrap();
    cpu.strip_suffix('m')
        .map_or_else(|| 1000 * cpu.parse::<u64>().unwrap(), |it| it.parse().unwrap())
}

impl Churn {
    fn start(seed: u64) -> Self {
        let bed = Testbed::lease();
        // As in a real cluster, a pod stops later than its replacement starts.
        bed.kubelet().gone_after(Duration::from_millis(1500));
        bed.apply_all((0..NODES).map(zoned_node));
        bed.apply(priority_class("urgent", 1000));
        bed.sync_scheduler();
        let careful = |name, replicas| {
            let rolling = json!({"maxUnavailable": 0, "maxSurge": 1});
            deployment(name, replicas).cpu("500m").set("/spec/strategy/rollingUpdate", rolling)
        };
        let mut workloads = vec![
            daemonset("agent")
                .cpu("100m")
                .set("/spec/updateStrategy/rollingUpdate/maxUnavailable", 4),
            careful("urgent", 0).cpu("1").priority_class("urgent"),
            careful("web", 3).prefers_node(ZONE, &["z0"], 50),
            careful("slow", 2).set("/spec/minReadySeconds", 2),
            careful("spread", 2).soft_spread(ZONE, 1),
            statefulset("queue", 3).cpu("250m"),
            statefulset("db", 1).cpu("750m"),
            statefulset("cache", 1).cpu("250m"),
        ];
        workloads.extend(LONE.map(|name| careful(name, 1).cpu("750m")));
        bed.apply_all(workloads);
        wait_at_rest(&bed, NODES + 15);
        let apps = SCALED.into_iter().chain(LONE).chain(STATEFUL);
        let ready = apps.map(|app| (app, bed.watch_ready(app))).collect();
        let mut churn = Self {
            bed,
            rng: Rng::with_seed(seed),
            programs: None,
            steers: seed % 2 == 1,
            log: String::new(),
            ready,
            beside_room: BTreeMap::new(),
            serial: NODES,
        };
        churn.kill_both();
        churn
    }

    fn descheduler(&self) -> &Descheduler {
        &self.programs.as_ref().unwrap().1
    }

    fn whole_log(&self) -> String {
        self.log.clone() + &self.descheduler().stderr()
    }

    fn pick(&mut self, names: &[&'static str]) -> &'static str {
        names[self.rng.usize(..names.len())]
    }

    /// One that runs more than its agent.
    fn busy_node(&mut self) -> String {
        let mut pods = self.bed.list("pods");
        pods.retain(|pod| pod.label("app") != "agent" && !pod.node().is_empty());
        pods[self.rng.usize(..pods.len())].node().to_owned()
    }

    fn make(&mut self, change: Change) {
        self.serial += 1;
        match change {
            Change::Scale => {
                let app = self.pick(&SCALED);
                self.bed.scale("deployment", app, self.rng.u32(2..=4));
            }
            Change::RollOut => {
                let app = self.pick(&["web", "slow", "spread", "api", "urgent"]);
                self.set_image("deployment", app);
            }
            Change::AddUrgentPods => self.bed.scale("deployment", "urgent", self.rng.u32(..=2)),
            Change::AddLargePod => self.add_large_pod(),
            Change::UpdateAgent => {
                self.set_image("daemonset", "agent");
                self.wait_for_agents();
            }
            Change::FailReplacements => self.fail_replacements(),
            Change::Drain => self.drain(),
            Change::LoseNode => self.lose_node(),
            Change::KillBoth => self.kill_both(),
        }
    }

    fn set_image(&self, kind: &str, app: &str) {
        let image = format!("app:{}", self.serial);
        self.bed.kubectl(&format!("set image {kind}/{app} main={image}")).success();
    }

    /// It fits only once most pods have left its node.
    fn add_large_pod(&mut self) {
        for old in self.bed.pods("large") {
            self.bed.delete("pod", &old);
        }
        let node = self.busy_node();
        let large = pod(&format!("large-{}", self.serial)).label("app", "large").cpu("2500m");
        self.bed.apply(large.node_selector(HOSTNAME, &node));
    }

    fn fail_replacements(&mut self) {
        let known = BTreeSet::from_iter(self.bed.list("pods").iter().map(|it| it.uid().to_owned()));
        let failing = self.bed.kubelet().keep_unready(move |pod| !known.contains(pod.uid()));
        self.add_large_pod();
        self.descheduler().wait_cycles(3);
        failing.release();
    }

    /// The guard holds a lone StatefulSet's pod, so the drain may be given up.
    fn drain(&mut self) {
        let node = self.busy_node();
        self.bed.cordon(&node);
        for _ in 0..2 {
            let mut pods = self.bed.list("pods");
            pods.retain(|pod| pod.node() == node && pod.label("app") != "agent");
            for pod in pods {
                self.bed.user("alice").evict(&pod);
            }
            self.descheduler().wait_cycles(1);
        }
        self.bed.uncordon(&node);
    }

    /// The workloads that have a pod there may reach zero through nobody's fault.
    fn lose_node(&mut self) {
        let lost = self.busy_node();
        self.check_no_outage();
        self.bed.delete("node", lost.as_str());
        self.bed.apply(zoned_node(self.serial));
        let mut hit = BTreeSet::new();
        // The scheduler may bind a pod to the node before it has seen that go.
        for _ in 0..2 {
            for pod in self.bed.list("pods").iter().filter(|pod| pod.node() == lost) {
                hit.insert(pod.label("app").to_owned());
                self.bed.request("DELETE", &self.bed.path("pod", pod), None);
            }
            self.bed.sync_scheduler();
        }
        for (app, gauge) in self.ready.iter_mut().filter(|(app, _)| hit.contains(**app)) {
            let is_back =
                || self.bed.pods(*app).iter().any(|it| it.is_ready() && it.node() != lost);
            wait_until("a workload to come back after the loss of a node", is_back);
            *gauge = self.bed.watch_ready(*app);
        }
    }

    /// Every other descheduler steers.
    fn kill_both(&mut self) {
        if let Some((guard, descheduler)) = self.programs.take() {
            guard.process.kill();
            descheduler.kill();
            self.log += &descheduler.stderr();
            // Without its memory of the last drain, the next one need not wait for calm.
            let lease = self.bed.path("lease", "evictwise-descheduler-outcomes");
            self.bed.request("DELETE", &lease, None);
        }
        self.steers = !self.steers;
        let guard = start_guard(&self.bed);
        let steer = if self.steers { "--steer" } else { "" };
        // Only an interval above the first wait for replacements leaves time for a follow-up.
        let interval = if self.rng.u8(..3) == 0 { "3s" } else { "1s" };
        let flags = format!("{GUARD} {steer} --descheduling-interval={interval}");
        self.programs = Some((guard, Descheduler::start(&self.bed, every_strategy(), &flags)));
    }

    fn wait_for_agents(&self) {
        wait_until("every node to have its current agent", || {
            let set = self.bed.get("daemonset", "agent");
            let image = &set["spec"]["template"]["spec"]["containers"][0]["image"];
            let mut agents = self.bed.pods("agent");
            agents.retain(|pod| pod.is_ready() && pod["spec"]["containers"][0]["image"] == *image);
            self.bed
                .list("nodes")
                .iter()
                .all(|node| agents.iter().any(|it| it.node() == node.name()))
        });
    }

    fn check_no_outage(&self) {
        for (app, gauge) in &self.ready {
            assert!(gauge.lowest() > 0, "{app} reached zero: {:?}", gauge.history());
        }
    }

    /// Returns whether a pod is waiting beside room.
    fn check(&mut self) -> bool {
        self.check_no_outage();
        let events =
            self.bed.request("GET", "/api/v1/events?fieldSelector=reason%3DPreempted", None);
        assert_eq!(events.success()["items"], json!([]), "a pod was preempted");

        let pods = self.bed.list("pods");
        let nodes = self.bed.list("nodes");
        let has_room = |pod: &Value, node: &Value| {
            let used: u64 = pods.iter().filter(|it| it.node() == node.name()).map(millicores).sum();
            let wanted = pod["spec"]["nodeSelector"][HOSTNAME].as_str();
            node["spec"]["unschedulable"] != true
                && wanted.is_none_or(|name| name == node.name())
                && used + millicores(pod) <= MILLICORES
        };
        let earlier = std::mem::take(&mut self.beside_room);
        for pod in pods.iter().filter(|pod| pod.node().is_empty() && pod.label("app") != "agent") {
            if nodes.iter().any(|node| has_room(pod, node)) {
                let since = earlier.get(pod.uid()).copied().unwrap_or_else(Instant::now);
                assert!(since.elapsed() < MAY_WAIT_BESIDE_ROOM, "Pending beside room: {pod}");
                self.beside_room.insert(pod.uid().to_owned(), since);
            }
        }
        !self.beside_room.is_empty()
    }

    fn wait_until_quiet(&mut self) {
        wait_until("the cluster to go quiet", || {
            let moves = moves_in(&self.descheduler().stderr());
            let is_settled = |pod: &Value| pod.is_ready() || pod.label("app") == "large";
            let was_at_rest = !self.check() && self.bed.list("pods").iter().all(is_settled);
            self.descheduler().wait_cycles(5);
            was_at_rest && moves_in(&self.descheduler().stderr()) == moves
        });
    }
}

/// Makes every kind of change in a random order, again and again until the time is over.
fn churn(seed: u64, duration: Duration, cycles_between: usize) {
    let mut churn = Churn::start(seed);
    let started = Instant::now();
    let mut count = 0;
    while count == 0 || started.elapsed() < duration {
        let mut changes = CHANGES;
        churn.rng.shuffle(&mut changes);
        for change in changes {
            let cycles = churn.rng.usize(1..=cycles_between);
            churn.descheduler().wait_cycles(cycles);
            println!("{:.0?}: {change:?}", started.elapsed());
            churn.make(change);
            churn.check();
            count += 1;
        }
    }
    churn.kill_both();
    churn.wait_until_quiet();
    churn.wait_for_agents();
    churn.check();

    let log = churn.whole_log();
    let count_of = |text| log.matches(text).count();
    println!(
        "{count} changes in {:.0?}: {} moves ({} steered, {} of Consolidate, {} of MakeRoom), {} marks, {} groups failed",
        started.elapsed(),
        moves_in(&log),
        count_of(", steered\" strategy="),
        count_of("strategy=main/Consolidate"),
        count_of("strategy=main/MakeRoom"),
        count_of("marked a node"),
        count_of(": failed, since"),
    );
    for failure in log.lines().filter(|line| line.contains(": failed, since")) {
        println!("{failure}");
    }
    assert!(count_of("strategy=main/Consolidate") > 0, "{log}");
}

#[test]
fn nothing_is_harmed_while_the_cluster_changes_and_it_goes_quiet_afterwards() {
    churn(0, Duration::ZERO, 2);
}

#[test]
#[ignore = "takes an hour; MINUTES and SEED change that"]
fn nothing_is_harmed_in_an_hour_of_changes() {
    let number = |name, default| std::env::var(name).map_or(default, |it| it.parse().unwrap());
    churn(number("SEED", 1), Duration::from_mins(number("MINUTES", 60)), 10);
}
