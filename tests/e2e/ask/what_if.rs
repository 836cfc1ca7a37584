//! Upgrades and losses of nodes, foretold and then carried out.

use std::collections::BTreeMap;

use evictwise_testbed::*;

use super::*;

fn pods_on(bed: &Testbed, node: &str) -> Vec<Value> {
    bed.list("pods").into_iter().filter(|pod| pod.node() == node).collect()
}

fn app(pod: &Value) -> String {
    pod["metadata"]["labels"]["app"].as_str().unwrap().to_owned()
}

/// The nodes first, and then their pods, as the garbage collector of pods does.
fn delete_nodes(bed: &Testbed, nodes: &[&str]) {
    nodes.iter().for_each(|node| bed.delete("node", *node));
    bed.sync_scheduler();
    for pod in nodes.iter().flat_map(|node| pods_on(bed, node)) {
        bed.request("DELETE", &format!("{}?gracePeriodSeconds=0", bed.path("pod", &pod)), None);
    }
}

/// The application of each pod with this fate, sorted.
fn foretold(check: &Value, fate: &str) -> Vec<String> {
    let pods = items(&check["nodes"]).iter().flat_map(|node| items(&node["pods"]));
    let workloads = column(pods.filter(|pod| pod["fate"] == fate), "workload");
    let mut apps = Vec::from_iter(workloads.iter().map(|it| it.split_once('/').unwrap().1.into()));
    apps.sort();
    apps
}

/// Waits until each application has all its pods, Ready or unschedulable. Returns the application
/// of each unschedulable one, sorted.
fn wait_settled(bed: &Testbed, sizes: &BTreeMap<&str, usize>) -> Vec<String> {
    let mut pending = Vec::new();
    for (name, size) in sizes {
        let pods = bed.wait_pods(*name, "Ready or unschedulable", |pods| {
            pods.len() == *size && pods.iter().all(|pod| pod.is_ready() || pod.is_unschedulable())
        });
        pending.extend(pods.iter().filter(|pod| !pod.is_ready()).map(app));
    }
    pending
}

#[test]
fn rolling_foretells_the_held_pods_and_the_end_of_an_upgrade() {
    let bed = Testbed::lease();
    let pool = |name: &str| node(name).label("pool", "main");
    bed.apply_all(["a", "b", "c"].map(pool));
    bed.wait_ready(bed.apply(daemonset("agent").cpu("500m")), 3);
    // Each of these needs a node of its own.
    bed.start_on(deployment("big", 3).cpu("2"), &["a", "b", "c"]);
    bed.start_on(deployment("lone", 1).cpu("1"), &["a"]);
    bed.start_on(deployment("tied", 2).requires_node(HOSTNAME, &["a", "c"]), &["a", "c"]);
    bed.start_on(statefulset("db", 1).requires_node("pool", &["main"]), &["c"]);
    let sizes = BTreeMap::from([("big", 3), ("lone", 1), ("tied", 2), ("db", 1)]);
    let (_guard, alice) = (Guard::start(&bed), bed.user("alice"));

    let (plain, _) = report(&mut live(&bed, "check-drain -l pool=main"));
    assert!(foretold(&plain, "held").contains(&"big".to_owned()));
    let (check, status) = report(&mut live(&bed, "check-drain -l pool=main --rolling"));
    assert_eq!((foretold(&check, "held"), status), (vec!["db".to_owned(), "tied".to_owned()], 4));

    let (mut held, mut last_drain) = (Vec::new(), None);
    let lowest = ["big", "lone"].map(|app| bed.watch_ready(app));
    for (old, foretold) in ["a", "b", "c"].into_iter().zip(items(&check["nodes"])) {
        let new = format!("new-{old}");
        bed.apply(pool(&new));
        wait_until("the DaemonSet's pod", || pods_on(&bed, &new).iter().any(Value::is_ready));
        wait_settled(&bed, &sizes);
        bed.cordon(old);
        bed.sync_scheduler();
        let drain = alice.spawn_kubectl(&format!("drain {old} --ignore-daemonsets"));
        // A pod is held if it is refused for the third time while nothing else is under way.
        let left = wait_for("the drain to end or be held", || {
            let mut left = pods_on(&bed, old);
            left.retain(|pod| app(pod) != "agent");
            let refusals =
                |pod: &Value| drain.stderr().matches(&format!("pods/\"{}\"", pod.name())).count();
            let is_quiet = || {
                bed.list("pods").iter().all(|pod| {
                    let is_going = pod.is_terminating() || pod.controller()["kind"] == "Deployment";
                    !is_going && (pod.is_ready() || pod.is_unschedulable())
                })
            };
            (left.iter().all(|pod| refusals(pod) >= 3) && is_quiet()).then_some(left)
        });
        assert_eq!(foretold["result"] == "held", !left.is_empty(), "{foretold:#}");
        held.extend(left.iter().map(app));
        if left.is_empty() {
            drain.wait().success();
            delete_nodes(&bed, &[old]);
        } else {
            last_drain = Some(drain);
        }
    }
    held.sort();
    assert_eq!(held, foretold(&check, "held"));
    assert_eq!(wait_settled(&bed, &sizes), foretold(&check, "noRoom"));
    assert!(lowest.iter().all(|ready| ready.lowest() > 0));

    for workload in items(&check["workloads"]) {
        paste(&alice, workload["cure"].as_str().unwrap().split('`').nth(1).unwrap());
    }
    last_drain.unwrap().wait().success();
    delete_nodes(&bed, &["c"]);
    assert_eq!(wait_settled(&bed, &sizes), ["tied", "tied"]);
}

#[test]
fn lose_foretells_the_pods_that_stay_pending_and_the_workloads_at_zero() {
    let bed = Testbed::lease();
    bed.apply_all(
        [("a", "east"), ("b", "east"), ("c", "west")].map(|(it, zone)| node(it).zone(zone)),
    );
    bed.apply_all(volume("disk").reachable_from(ZONE, &["east"]).claimed_by("data"));
    bed.start_on(statefulset("db", 1).mounts("data"), &["a"]);
    bed.start_on(deployment("apart", 2).anti_affinity("apart", ZONE), &["a", "c"]);
    bed.start_on(deployment("big", 4).cpu("1500m"), &["a", "a", "b", "c"]);
    bed.start_on(deployment("spread", 2).spread(ZONE, 1), &["b", "c"]);
    bed.start_on(deployment("web", 2), &["a", "b"]);
    let sizes = BTreeMap::from([("db", 1), ("apart", 2), ("big", 4), ("spread", 2), ("web", 2)]);

    let (check, status) = report(&mut live(&bed, &format!("check-drain -l {ZONE}=east --lose")));
    let ready = BTreeMap::from_iter(sizes.keys().map(|app| (*app, bed.watch_ready(*app))));
    let slow_start = bed.kubelet().keep_unready(|pod| !pod.is_ready());
    delete_nodes(&bed, &["a", "b"]);
    slow_start.release();

    let pending = wait_settled(&bed, &sizes);
    assert_eq!(pending, ["apart", "big", "big", "db"]);
    assert_eq!((foretold(&check, "noRoom"), status), (pending, 3));
    assert_eq!(items(&check["workloads"]).len(), 4);
    for workload in items(&check["workloads"]) {
        let ready = &ready[workload["workload"].as_str().unwrap().split_once('/').unwrap().1];
        let counts = &workload["readyPods"];
        assert_eq!(
            [&counts["surviving"], &counts["atLast"]],
            [ready.lowest(), ready.current()],
            "{workload:#}"
        );
    }
}
