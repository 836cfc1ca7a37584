//! Evictions and controllers that race in real time. `TRIES=200` gives the figures in the manual.

use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

use super::*;

const AT_ONCE: u64 = 4;

/// Runs `race` on fresh Deployments, each with a delay of up to `longest`. Returns the delays at
/// which it said that things went wrong.
fn failures(
    bed: &Testbed,
    replicas: u32,
    longest: Duration,
    race: impl Fn(&str, &[Value], Duration) -> bool + Sync,
) -> Vec<Duration> {
    let tries = number_from("TRIES", AT_ONCE);
    let run = |index: u64| {
        let (app, delay) = (format!("app{index}"), longest.mul_f64(index as f64 / tries as f64));
        let pods =
            bed.start(deployment(&app, replicas).annotation("evictwise.io/same-node", "allow"));
        let has_failed = race(&app, &pods, delay);
        bed.delete("deployment", &app);
        has_failed.then_some(delay)
    };
    let mut failures: Vec<Duration> = thread::scope(|scope| {
        let share =
            |first| (first..tries).step_by(AT_ONCE as usize).filter_map(run).collect::<Vec<_>>();
        let threads = Vec::from_iter((0..AT_ONCE).map(|first| scope.spawn(move || share(first))));
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    failures.sort();
    println!("{} of {tries} went wrong, at {failures:?}", failures.len());
    failures
}

/// Sends the eviction, and does the other thing `delay` later.
fn evict_and_then(bed: &Testbed, pod: &Value, delay: Duration, other: impl FnOnce()) -> Reply {
    thread::scope(|scope| {
        let eviction = scope.spawn(|| bed.evict(pod));
        thread::sleep(delay);
        other();
        eviction.join().unwrap()
    })
}

#[test]
fn a_scale_to_zero_that_crosses_a_surge_freezes_no_replica_set() {
    let bed = two_nodes();
    bed.taint("a", "karpenter.sh/disrupted:PreferNoSchedule");
    bed.taint("b", "karpenter.sh/disrupted:PreferNoSchedule");
    let guard = Guard::start(&bed);

    // The delay at which the scaling only just fails to prevent the surge. It depends on the load.
    let threshold = Mutex::new(Duration::from_millis(10));
    let frozen = failures(&bed, 1, Duration::from_millis(5), |app, pods, delay| {
        wait_until("a surge to be possible", || {
            let reply = bed.evict_dry_run(&pods[0]);
            reply.cause() == "Surging" || !reply.warnings().is_empty()
        });
        let delay = delay + *threshold.lock();
        let reply = evict_and_then(&bed, &pods[0], delay, || bed.scale("deployment", app, 0));
        *threshold.lock() = delay.mul_f64(if reply.cause() == "Surging" { 0.7 } else { 1.5 });
        bed.wait_pods(app, "gone", <[Value]>::is_empty);
        bed.scale("deployment", app, 1);
        // A frozen ReplicaSet stays so for five minutes.
        let started = std::time::Instant::now();
        wait_until("a new pod", || !bed.pods(app).is_empty() || started.elapsed() > PATIENCE / 6);
        bed.pods(app).is_empty()
    });

    let surges = guard.metric("evictwise_guard_surges_started_total");
    println!("{surges} surges started, last at a delay of {:?}", threshold.lock());
    assert!(frozen.is_empty());
}

#[test]
fn evicting_a_rollout_s_pod_just_before_it_turns_ready_never_reaches_zero() {
    let bed = two_nodes();
    let _guard = Guard::start(&bed);
    let is_new = |pod: &Value| pod["spec"]["containers"][0]["image"] == "app:2";
    bed.kubelet().ignore(move |pod| is_new(pod) && !pod.is_terminating());

    let zeros = failures(&bed, 1, Duration::from_millis(40), |app, old, delay| {
        let ready = bed.watch_ready(app);
        bed.patch("deployment", app, image("app:2"));
        let is_bound = |pod: &Value| is_new(pod) && !pod.node().is_empty();
        let new = wait_for("the new pod", || bed.pods(app).into_iter().find(is_bound));
        let mut status = Object::from(new.clone()).running(true).json()["status"].take();
        status["startTime"] = new["metadata"]["creationTimestamp"].clone();
        let path = format!("{}/status", bed.path("pod", &new));
        evict_and_then(&bed, &new, delay, || {
            drop(bed.request("PATCH", &path, Some(&json!({"status": status}))))
        });
        // Either the rollout ends, or it starts over with another pod.
        let has_next = || bed.pods(app).iter().any(|pod| is_new(pod) && pod.uid() != new.uid());
        wait_until("the race to end", || bed.try_get("pod", &old[0]).is_none() || has_next());
        ready.lowest() == 0
    });

    assert!(zeros.is_empty());
}

#[test]
#[ignore = "a measurement"]
fn a_scale_down_that_crosses_an_eviction_with_the_guard_and_with_a_budget() {
    for simulates_guard in [true, false] {
        let bed = two_nodes();
        let _guard = simulates_guard.then(|| Guard::start(&bed));
        println!("with {}:", if simulates_guard { "the guard" } else { "a budget" });
        let zeros = failures(&bed, 2, Duration::from_millis(30), |app, pods, delay| {
            if !simulates_guard {
                bed.apply(budget(app).min_available(1));
            }
            wait_for_answer(&bed, &pods[0], "");
            let ready = bed.watch_ready(app);
            evict_and_then(&bed, &pods[0], delay, || bed.scale("deployment", app, 1));
            bed.wait_ready(app, 1);
            ready.lowest() == 0
        });
        assert!(!simulates_guard || zeros.is_empty());
    }
}
