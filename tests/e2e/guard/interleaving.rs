//! Everything at once: evictions, drains, scaling, rollouts and guards that die.
//!
//! `REQUESTS` and `SEED` choose a longer or another run.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use parking_lot::Mutex;

use super::*;

const NODES: [&str; 3] = ["a", "b", "c"];
const CONFIG: &str =
    "{defaults: {sameNode: allow, surgeDeadline: 3s}, surges: {backOff: 1s, coolDown: 0s}}";
const SPARE_AFTER: Duration = Duration::from_secs(10);
const WORKLOADS: [(&str, &str); 6] = [
    ("deployment", "one"),
    ("deployment", "two"),
    ("deployment", "three"),
    ("deployment", "four"),
    ("statefulset", "db"),
    ("statefulset", "queue"),
];

struct Run<'a> {
    bed: &'a Testbed,
    limit: u64,
    requests: AtomicU64,
    /// The evictions that happened or are under way: the application, the start and the end.
    evictions: Mutex<Vec<(String, Instant, Option<Instant>)>>,
    /// When each application was last asked for a pod that was not Ready.
    unready_evictions: Mutex<BTreeMap<String, Instant>>,
    excused_zeros: AtomicU64,
    changes: AtomicU64,
    /// Since when each application has been waited for.
    settling: Mutex<BTreeMap<String, Instant>>,
}

/// Not a wait for anything: it spreads the actions over time.
fn pause(random: &mut Rng, longest_ms: u64) {
    thread::sleep(Duration::from_millis(random.u64(..longest_ms)));
}

impl Run<'_> {
    fn goes_on(&self) -> bool {
        self.requests.load(Ordering::Relaxed) < self.limit
    }

    fn evict(&self, pod: &Value, random: &mut Rng) {
        self.requests.fetch_add(1, Ordering::Relaxed);
        let (app, start) = (pod.label("app").to_owned(), Instant::now());
        self.evictions.lock().push((app.clone(), start, None));
        if !pod.is_ready() {
            self.unready_evictions.lock().insert(app.clone(), start);
        }
        let reply = self.bed.user(if random.bool() { "alice" } else { "bob" }).evict(pod);
        let mut evictions = self.evictions.lock();
        evictions.retain(|(other, other_start, _)| (other, *other_start) != (&app, start));
        evictions.extend(reply.is_success().then(|| (app, start, Some(Instant::now()))));
    }

    fn evict_some(&self, app: &str, random: &mut Rng) {
        for _ in 0..3 {
            pause(random, 100);
            if let Some(pod) = random.choice(self.bed.pods(app)) {
                self.evict(&pod, random);
            }
        }
    }

    fn drain(&self, random: &mut Rng) {
        let node = random.choice(NODES).unwrap();
        self.bed.cordon(node);
        // On a busy machine, drains can take pods faster than a StatefulSet replaces them.
        let is_spared = |pod: &Value| {
            self.settling
                .lock()
                .get(pod.label("app"))
                .is_some_and(|since| since.elapsed() > SPARE_AFTER)
        };
        let pods =
            self.bed.list("pods").into_iter().filter(|pod| pod.node() == node && !is_spared(pod));
        thread::scope(|scope| {
            for (pod, mut random) in pods.map(|pod| (pod, random.fork())) {
                scope.spawn(move || self.evict(&pod, &mut random));
            }
        });
        pause(random, 500);
        self.bed.uncordon(node);
        pause(random, 3000);
    }

    /// Waits until the workload has just the pods that it asks for.
    fn wait_settled(&self, kind: &str, app: &str) -> u32 {
        let spec = self.bed.get(kind, app)["spec"].take();
        let replicas = spec["replicas"].as_u64().unwrap() as usize;
        let image = &spec["template"]["spec"]["containers"][0]["image"];
        self.settling.lock().insert(app.to_owned(), Instant::now());
        self.bed.wait_pods(app, "as the workload asks", |pods| {
            let is_good = |pod: &Value| {
                pod.is_ready()
                    && pod["spec"]["containers"][0]["image"] == *image
                    && pod.controller()["kind"] != "Deployment"
            };
            pods.len() == replicas && pods.iter().all(is_good)
        });
        self.settling.lock().remove(app);
        replicas as u32
    }

    /// One change of the workload among evictions of its pods.
    fn round(&self, kind: &str, app: &str, random: &mut Rng) {
        let began = Instant::now();
        let (before, is_deployment) = (self.wait_settled(kind, app), kind == "deployment");
        let ready = self.bed.watch_ready(app);
        let good_image = image(&format!("app:{}", random.u32(..)));
        // A lone StatefulSet's rollout reaches zero by itself, and a bad one never recovers.
        let (after, patch) = match random.u8(..4) {
            0 if is_deployment || before > 1 => (before, good_image.clone()),
            1 if is_deployment => (before, image("broken")),
            _ => {
                let after = random.choice([0, 1, 1, 2, 2, 3]).unwrap();
                (after, json!({"spec": {"replicas": after}}))
            }
        };
        let changed = thread::scope(|scope| {
            let mut other = random.fork();
            scope.spawn(move || self.evict_some(app, &mut other));
            pause(random, 150);
            self.bed.patch(kind, app, patch.clone());
            Instant::now()
        });
        self.changes.fetch_add(1, Ordering::Relaxed);
        if patch == image("broken") {
            self.evict_some(app, random);
            self.bed.patch(kind, app, good_image);
        }
        self.evict_some(app, random);
        self.wait_settled(kind, app);

        let history = ready.history();
        if after > 0 && history.iter().skip_while(|count| **count == 0).any(|count| *count == 0) {
            // The guard cannot know of a change that comes after its verdict.
            let is_overtaken = self.evictions.lock().iter().any(|(of, start, end)| {
                of == app && *start < changed && end.is_none_or(|end| end > began)
            });
            let has_no_cure = !is_deployment || after + 1 < before;
            // With no Ready pod to protect, a starting one may go, and can turn Ready on its way.
            let was_down =
                before == 0 && self.unready_evictions.lock().get(app).is_some_and(|at| *at > began);
            assert!(
                (is_overtaken && has_no_cure) || was_down,
                "{app} of {before} went {history:?} after {patch}"
            );
            self.excused_zeros.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Repeats the action in a thread of its own. A panic stops the other threads too.
    fn repeat(&self, mut random: Rng, mut action: impl FnMut(&mut Rng)) {
        struct StopOthers<'a>(&'a Run<'a>);
        impl Drop for StopOthers<'_> {
            fn drop(&mut self) {
                self.0.requests.fetch_max(self.0.limit, Ordering::Relaxed);
            }
        }
        let _stop = StopOthers(self);
        while self.goes_on() {
            action(&mut random);
        }
    }
}

#[test]
fn no_eviction_causes_an_outage_a_stray_pod_or_a_frozen_replica_set() {
    let bed = Testbed::lease();
    bed.add_nodes(&NODES);
    bed.kubelet().keep_unready(|pod| pod["spec"]["containers"][0]["image"] == "broken");
    for ((kind, app), replicas) in WORKLOADS.into_iter().zip([1, 2, 3, 1, 2, 3]) {
        bed.apply(if kind == "deployment" {
            deployment(app, replicas)
        } else {
            statefulset(app, replicas)
        });
    }
    let mut guards = Guard::with().config(CONFIG).start_two(&bed);
    let mut random = Rng::with_seed(number_from("SEED", 1));
    let run = &Run {
        bed: &bed,
        limit: number_from("REQUESTS", 300),
        requests: AtomicU64::default(),
        evictions: Mutex::default(),
        unready_evictions: Mutex::default(),
        excused_zeros: AtomicU64::default(),
        changes: AtomicU64::default(),
        settling: Mutex::default(),
    };

    let mut kills = 0;
    thread::scope(|scope| {
        for (kind, app) in WORKLOADS {
            let random = random.fork();
            scope.spawn(move || run.repeat(random, |random| run.round(kind, app, random)));
        }
        let for_drains = random.fork();
        scope.spawn(move || run.repeat(for_drains, |random| run.drain(random)));
        run.repeat(random.fork(), |random| {
            pause(random, 5000);
            guards[random.usize(..2)].restart();
            kills += 1;
        });
    });

    for (kind, app) in WORKLOADS {
        bed.scale(kind, app, run.wait_settled(kind, app) + 1);
        run.wait_settled(kind, app);
    }
    wait_until("no trace of a surge, and every ReplicaSet at its size", || {
        let is_plain = |pod: &Value| {
            pod["metadata"]["finalizers"].is_null() && pod.label("evictwise.io/surging").is_empty()
        };
        let is_at_size = |set: &Value| set["status"]["replicas"] == set["spec"]["replicas"];
        bed.list("pods").iter().all(is_plain) && bed.list("replicasets").iter().all(is_at_size)
    });
    let evicted = run.evictions.lock().len();
    let surges =
        bed.list("events").iter().filter(|event| event["reason"] == "SurgeStarted").count();
    println!(
        "{:?} requests, {evicted} evictions, {:?} changes, {kills} kills; {:?} zeros inside the window",
        run.requests, run.changes, run.excused_zeros
    );
    assert!(evicted > 0 && surges > 0, "the run proved nothing");
}
