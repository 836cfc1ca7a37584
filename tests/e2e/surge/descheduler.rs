//! Lone replicas that the descheduler wants elsewhere.

use super::*;
use crate::support::descheduler::*;

fn better_node() -> PolicyFile {
    let args = json!({"nodeAffinityType": ["preferredDuringSchedulingIgnoredDuringExecution"]});
    policy("RemovePodsViolatingNodeAffinity", args)
}

fn trainer() -> (Testbed, Value) {
    let (bed, [old]) = lone_pods([deployment("web", 1).prefers_node("gpu", &["true"], 100)]);
    (bed, old)
}

fn add_gpu_node(bed: &Testbed) {
    bed.apply(node("gpu").label("gpu", "true"));
    bed.sync_scheduler();
}

#[test]
fn a_lone_pod_moves_to_its_gpu_node_when_that_returns_and_is_asked_for_once() {
    let (bed, old) = trainer();
    bed.apply_all([service("web"), budget("web").min_available(1)]);
    wait_until("the endpoint", || bed.watch_endpoints("web").current() == 1);
    bed.wait_object("pdb", "web", |budget| budget["status"]["currentHealthy"] == 1);
    let (guard, endpoints) = (Guard::start(&bed), bed.watch_endpoints("web"));
    let stall = stall_replacements(&bed, &old);
    let descheduler =
        Descheduler::start(&bed.user("alice"), better_node(), "--descheduling-interval 200ms");
    descheduler.wait_cycles(1);

    // The scheduler must know the node first.
    descheduler.signal(Signal::STOP);
    add_gpu_node(&bed);
    descheduler.signal(Signal::CONT);
    bed.wait_object("pod", &old, is_released);
    descheduler.wait_cycles(3);
    stall.release();

    assert_eq!(wait_replaced(&bed, &old).node(), "gpu");
    descheduler.wait_cycles(2);
    assert_eq!(endpoints.lowest(), 1);
    let asked =
        guard.audit().into_iter().filter(|it| it["user"] == "alice" && it["dryRun"] == false);
    assert_eq!(Vec::from_iter(asked.map(|record| record["rule"].clone())), ["Surging"]);
    assert_eq!(descheduler.stderr().matches("a -> gpu by a surge").count(), 1);
}

#[test]
fn a_lone_pod_stays_unless_a_guard_really_surges_it() {
    let (bed, old) = trainer();
    add_gpu_node(&bed);
    let stays = |flags: &str, words: &str| {
        let log = deschedule(&bed.user("alice"), better_node(), flags);
        assert!(log.contains(words), "{log}");
        assert_eq!(bed.get("pod", &old)["metadata"], old["metadata"]);
    };

    stays("", "no guard would surge it");
    let _off = Guard::with().arg("--no-surge").arg("--no-autoscaler-annotations").start(&bed);
    stays("", "surge is off in the guard");
    let _warning = Guard::with().config("defaults: {mode: warn}").start(&bed);
    stays("", "no guard would surge it");
    let guard = Guard::start(&bed);
    stays("--dry-run", "would surge");

    // The guard answers the dry run, and is gone by the time of the real request.
    let only_dry_runs =
        json!({"matchConditions": [{"name": "dry", "expression": "request.dryRun"}]});
    bed.register_webhooks([guard.webhook().merge(only_dry_runs)]);
    stays("", "no guard would surge it");
    wait_until("both dry runs to show", || {
        guard.audit().iter().filter(|it| it["rule"] == "Surging").count() == 2
    });
}
