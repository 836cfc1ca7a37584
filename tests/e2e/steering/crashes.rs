//! SIGKILL in the middle of steered moves. `MOVES=50` gives the figure in the manual.

use std::thread;
use std::time::{Duration, Instant};

use super::*;

#[test]
fn a_kill_at_a_random_moment_of_a_steered_move_leaves_no_pod_gated() {
    let bed = with_shunned_nodes();
    let mut guards = [Guard::with().spawn(&bed), Guard::with().spawn(&bed)];
    bed.register_webhooks([guards[0].webhook()]);
    // As in the chart, where a pod is created whatever becomes of the guard.
    bed.register_steering([guards[0]
        .webhook()
        .for_new_pods()
        .merge(json!({"failurePolicy": "Ignore"}))]);
    guards.iter().for_each(|guard| guard.wait_ready());
    let (mut random, mut longest, mut steered) = (fastrand::Rng::with_seed(1), Duration::ZERO, 0);
    let moves = std::env::var("MOVES").map_or(4, |count| count.parse().unwrap());

    for index in 0..moves {
        let app = &format!("app{index}");
        let pods = bed.start_on(wants_x(deployment(app, 2)), &["a", "x"]);
        let old = pods.iter().find(|pod| pod.node() == "a").unwrap();
        // What earlier kills have taught it would turn steering off.
        bed.kubectl("delete leases --all-namespaces -l evictwise.io/record=outcomes").success();
        let flags = format!("{STEER} --descheduling-interval=200ms");
        let descheduler = Descheduler::start(&bed, preferred_node(), &flags);
        // Without the usual pauses, which are longer than a move.
        let asked = Instant::now();
        while bed.try_get("pod", old).is_some_and(|pod| !pod.is_terminating()) {
            assert!(asked.elapsed() < PATIENCE, "{}", descheduler.stderr());
        }
        thread::sleep(Duration::from_millis(random.u64(..50)));
        let kills_guard = random.bool();
        if kills_guard {
            guards[0].process.kill();
        }
        drop(descheduler);

        let killed = Instant::now();
        bed.wait_gone("pod", old);
        let now = bed.wait_ready(app, 2);
        longest = longest.max(killed.elapsed());
        steered += usize::from(now.iter().all(|pod| pod.node() == "x"));
        bed.delete("deployment", app);
        bed.wait_pods(app, "gone", <[Value]>::is_empty);
        if kills_guard {
            guards[0].restart();
        }
    }
    println!(
        "{steered} of {moves} arrived; all pods were Ready at most {longest:?} after the kill"
    );
}
