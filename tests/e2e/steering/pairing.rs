//! Which new pod gets which node.

use super::*;
use crate::support::lag::Lag;

#[test]
fn two_moves_of_one_workload_reach_their_two_nodes_and_a_scale_up_is_not_steered() {
    let bed = with_shunned_nodes();
    let web = bed.start_on(deployment("web", 3), &["a"; 3]);
    let db = bed.start_on(statefulset("db", 3), &["a"; 3]);
    bed.cordon("b");
    store_intents(&bed, &[(&web[0], "x"), (&web[1], "y"), (&db[2], "y"), (&db[1], "x")]);
    let guard = Guard::with().start_steering(&bed);

    bed.scale("deployment", "web", 4);
    wait_on(&bed, "web", &["a"; 4]);
    wait_ungated(&guard, "unpaired");

    // Without an intent, each of these would be refused as SameNode.
    wait_for_answer(&bed, &web[2], "SameNode");
    for pod in [&web[0], &web[1], &db[1], &db[2]] {
        evict_steered(&bed, pod);
    }
    wait_on(&bed, "web", &["a", "a", "x", "y"]);
    wait_on(&bed, "db", &["a", "x", "y"]);
    assert_eq!(bed.get("pod", "db-2").node(), "y");
}

#[test]
fn an_intent_whose_replacement_was_never_gated_does_not_take_the_next_one() {
    let bed = with_shunned_nodes();
    let web = bed.start_on(deployment("web", 3), &["a"; 3]);
    bed.cordon("b");
    bed.delete("pod", &web[0]);
    bed.wait_gone("pod", &web[0]);
    wait_on(&bed, "web", &["a"; 3]);
    store_intents(&bed, &[(&web[0], "x"), (&web[1], "y")]);
    let _guard = Guard::with().start_steering(&bed);

    evict_steered(&bed, &web[1]);
    wait_on(&bed, "web", &["a", "a", "y"]);
}

#[test]
fn an_intent_does_not_lift_min_replicas() {
    let bed = with_shunned_nodes();
    let db = bed.start_on(statefulset("db", 1), &["a"]);
    store_intents(&bed, &[(&db[0], "x")]);
    let _guard = Guard::with().start_steering(&bed);
    assert_eq!(bed.evict(&db[0]).cause(), "MinReplicas");
}

#[test]
fn a_rollout_s_pods_take_no_intent() {
    let bed = with_shunned_nodes();
    let web = bed.start_on(deployment("web", 2), &["a", "a"]);
    bed.cordon("b");
    store_intents(&bed, &[(&web[0], "x")]);
    let guard = Guard::with().start_steering(&bed);

    bed.apply(deployment("web", 2).image("app:2"));
    web.iter().for_each(|pod| bed.wait_gone("pod", pod));
    wait_on(&bed, "web", &["a", "a"]);
    assert_eq!(guard.metric("evictwise_guard_ungated_pods_total"), 0.0);
}

#[test]
fn a_destination_that_has_filled_up_or_gone_gets_no_nomination() {
    let bed = with_shunned_nodes();
    let web = bed.start_on(deployment("web", 3).cpu("100m"), &["a"; 3]);
    bed.cordon("b");
    store_intents(&bed, &[(&web[0], "x"), (&web[1], "y")]);
    bed.apply(
        pod("filler")
            .cpu(bed.get("node", "x")["status"]["allocatable"]["cpu"].as_str().unwrap())
            .on("x"),
    );
    bed.delete("node", "y");
    let guard = Guard::with().start_steering(&bed);

    web[..2].iter().for_each(|pod| bed.delete("pod", pod));
    web[..2].iter().for_each(|pod| bed.wait_gone("pod", pod));
    wait_on(&bed, "web", &["a"; 3]);
    wait_ungated(&guard, "unfit");
    assert!(bed.pods("web").iter().all(|pod| pod["status"]["nominatedNodeName"].is_null()));
}

#[test]
fn the_hint_on_an_eviction_makes_a_replica_read_an_intent_that_its_watch_has_not_brought() {
    let bed = with_shunned_nodes();
    let web = bed.start_on(deployment("web", 2), &["a", "a"]);
    bed.cordon("b");
    let lag = Lag::to(&bed.user("guard"));
    lag.hold_replies("record%3Dsteering");
    let _guard = Guard::with().kubeconfig(lag.kubeconfig()).start_steering(&bed);
    lag.wait_until_holding(1);
    store_intents(&bed, &[(&web[0], "x")]);

    assert_eq!(bed.evict(&web[0]).cause(), "SameNode");
    evict_steered(&bed, &web[0]);
    wait_on(&bed, "web", &["a", "x"]);
}
