//! The descheduler against a real guard.

use evictwise_descheduler::Plugins;
use evictwise_descheduler::policy::ExtensionPoint;
use evictwise_descheduler::strategy::{Proposal, Scene, Strategy};
use evictwise_model::PodRef;

use super::*;
use crate::support::guard::{Guard, wait_for_answer};

#[test]
fn a_surge_that_the_plan_did_not_expect_counts_against_the_limits() {
    let bed = Testbed::lease();
    bed.add_nodes(&["a", "b"]);
    for name in ["x", "y", "z"] {
        bed.start_on(deployment(name, 1), &["a"]);
    }
    bed.cordon("a");
    bed.taint("a", "broken:NoSchedule");
    // The descheduler does not find this guard, just as it finds none that publishes no record.
    let guard = Guard::with().namespace("elsewhere").start(&bed);

    let policy = policy("RemovePodsViolatingNodeTaints", json!({"minReplicas": 1}));
    let log = deschedule(&bed, policy.set("maxNoOfPodsToEvictTotal", 1), "");

    assert_holds(&log, "a -> b by a surge");
    assert_holds(&log, "1 moved");
    wait_until("the surge to end", || bed.nodes_of("x") == ["b"]);
    assert_eq!(guard.audit().iter().filter(|record| record["rule"] == "Surging").count(), 1);
}

#[derive(serde::Deserialize)]
struct RestartAll {}

impl Strategy for RestartAll {
    fn propose<'a>(&'a self, _: Scene<'a>, _: PodRef<'a>) -> Option<Proposal<'a>> {
        Some(Proposal::restart("it is due"))
    }
}

#[test]
fn a_custom_strategy_may_restart_a_pod_that_comes_back_to_its_node() {
    let bed = Testbed::lease();
    bed.add_nodes(&["a", "b"]);
    let pods = bed.start_on(deployment("web", 2).node_selector(HOSTNAME, "a"), &["a", "a"]);
    let _guard = Guard::start(&bed);
    wait_for_answer(&bed, &pods[0], "SameNode");

    let plugins =
        Plugins::default().strategy::<RestartAll>("RestartAll", ExtensionPoint::Deschedule);
    deschedule_with(plugins, &bed, policy("RestartAll", json!({})));

    assert_eq!(gone(&bed, &pods), 1);
}
