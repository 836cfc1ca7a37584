//! A guard that dies in mid-surge.

use std::time::Duration;

use super::*;

const SURGES: usize = 50;
/// Every fifth replacement never turns Ready, so that kills also hit withdrawals.
const CONFIG: &str = "
surges: {maxAtOnce: 50, backOff: 1h}
overrides:
- match: {podSelector: {matchLabels: {fails: 'yes'}}}
  set: {surgeDeadline: 1s}
";

fn fails(pod: &Value) -> bool {
    pod["metadata"]["labels"]["fails"] == "yes"
}

#[test]
fn a_kill_at_a_random_moment_of_each_of_50_surges_loses_no_workload_and_leaves_no_pod() {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().expect("SEED is a number"));
    let (bed, mut random) = (Testbed::lease(), fastrand::Rng::with_seed(seed));
    let app = |n| {
        deployment(&format!("app-{n}"), 1).pod_label("fails", if n % 5 == 0 { "yes" } else { "no" })
    };
    let pods = start_on_a(&bed, (0..SURGES).map(app).collect());
    let gauges: Vec<Gauge> = pods.iter().map(|pod| bed.watch_ready(app_of(pod))).collect();
    let _stall = bed.kubelet().keep_unready(|pod| fails(pod) && pod.node() == "b");
    bed.cordon("a");
    let mut guard = Guard::with().config(CONFIG).start(&bed);
    let has_started = |pod: &Value| {
        bed.try_get("pod", pod).is_none_or(|pod| pod["metadata"]["annotations"][STATE].is_string())
    };

    let mut kills_in_flight = 0;
    for pod in &pods {
        // From 4 ms to 0.5 s, evenly on a log scale: the request, the wait and the eviction all get hit.
        let moment = Duration::from_secs_f64(0.004 * 2f64.powf(random.f64() * 7.0));
        let alice = bed.user("alice");
        std::thread::scope(|scope| {
            scope.spawn(|| alice.evict(pod));
            std::thread::sleep(moment);
            guard.process.kill();
        });
        kills_in_flight += usize::from(!bed.list_labelled("pods", MARKER).is_empty());
        guard.restart();
        wait_until("the surge to start", || {
            has_started(pod) || alice.evict(pod).cause() == "Surging"
        });
    }

    for (old, gauge) in pods.iter().zip(&gauges) {
        let pod = if fails(old) { wait_given_back(&bed, old) } else { wait_replaced(&bed, old) };
        assert_eq!(gauge.lowest(), 1, "{} with seed {seed}", pod.name());
    }
    assert_eq!(bed.list("pods").len(), SURGES);
    wait_until("every slot to be given up", || {
        let lease = bed.get("lease", "evictwise/evictwise-guard-surges");
        lease["metadata"]["annotations"]["evictwise.io/state"]
            .as_str()
            .unwrap()
            .contains(r#""taken":[]"#)
    });
    println!("{kills_in_flight} of {SURGES} kills left a released pod behind for the next guard");
    assert!(kills_in_flight > 0);
}
