//! Living with a node autoscaler.

use std::time::{Duration, Instant};

use super::*;

const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";

fn annotations(pod: &Value) -> [&str; 2] {
    [SAFE_TO_EVICT, DO_NOT_DISRUPT]
        .map(|key| pod["metadata"]["annotations"][key].as_str().unwrap_or(""))
}

#[track_caller]
fn wait_for_annotations(bed: &Testbed, pod: &Value, expected: [&str; 2]) -> Value {
    bed.wait_object("pod", pod, |pod| annotations(pod) == expected)
}

/// cluster-autoscaler's way with node `a`, with seconds for its minutes.
#[derive(Default)]
struct Autoscaler {
    evicted: Vec<String>,
}

impl Autoscaler {
    const GIVES_UP_AFTER: Duration = Duration::from_secs(2);

    fn pods(bed: &Testbed) -> Vec<Value> {
        bed.list("pods")
            .into_iter()
            .filter(|pod| pod.node() == "a" && !pod.is_terminating())
            .collect()
    }

    /// None if an annotation keeps it from trying, or else whether it emptied the node.
    fn scale_down(&mut self, bed: &Testbed) -> Option<bool> {
        let mut pods = Self::pods(bed);
        if pods.iter().any(|pod| annotations(pod)[0] == "false") {
            return None;
        }
        bed.taint("a", "ToBeDeletedByClusterAutoscaler=1:NoSchedule");
        bed.sync_scheduler();
        let started = Instant::now();
        wait_until("the end of the drain", || {
            let mut replies = bed.evict_at_once(&pods, &["alice"]).into_iter();
            let gone = pods.extract_if(.., |_| replies.next().unwrap().is_success());
            self.evicted.extend(gone.map(|pod| pod.label("app").to_owned()));
            pods.is_empty() || (pods.len() == 1 && started.elapsed() > Self::GIVES_UP_AFTER)
        });
        if !pods.is_empty() {
            bed.patch("node", "a", json!({"spec": {"taints": null}}));
        }
        Some(pods.is_empty())
    }
}

fn held_pod_with_neighbours() -> (Testbed, Value) {
    let bed = two_nodes();
    for app in ["api", "web"] {
        bed.start_on(deployment(app, 2), &["a", "b"]);
    }
    let db = bed.start_on(statefulset("db", 1), &["a"]).remove(0);
    (bed, db)
}

#[test]
fn a_pod_that_would_hold_a_drain_keeps_autoscalers_away_for_as_long_as_it_would() {
    let (bed, db) = held_pod_with_neighbours();
    let lone = &bed.start_on(deployment("lone", 1), &["a"])[0];
    let own = statefulset("own", 1).pod_annotation(SAFE_TO_EVICT, "true");
    let own = &bed.start_on(own, &["b"])[0];
    let guard = Guard::start(&bed);

    wait_for_annotations(&bed, &db, ["false", "true"]);
    wait_for_annotations(&bed, own, ["true", "true"]);
    assert_eq!(Autoscaler::default().scale_down(&bed), None);
    for pod in bed.pods("web").iter().chain([&bed.get("pod", lone)]) {
        assert_eq!(annotations(pod), ["", ""]);
    }

    bed.scale("statefulset", "db", 2);
    let released = wait_for_annotations(&bed, &db, ["", ""]);
    assert_eq!(released["metadata"]["annotations"], db["metadata"]["annotations"]);

    drop(guard);
    let _off = Guard::with().arg("--no-autoscaler-annotations").start(&bed);
    wait_for_annotations(&bed, own, ["true", ""]);
}

#[test]
fn with_max_hold_an_autoscaler_that_pauses_empties_the_node_and_evicts_no_neighbour_twice() {
    let (bed, db) = held_pod_with_neighbours();
    let _guard =
        Guard::with().config("{defaults: {maxHold: 20s}, holds: {forgetAfter: 10s}}").start(&bed);
    let mut autoscaler = Autoscaler::default();

    assert_eq!(autoscaler.scale_down(&bed), Some(false));
    // Its pause, which is longer than forgetAfter by the time that the annotation goes again.
    wait_for_annotations(&bed, &db, ["false", "true"]);
    let is_emptied = wait_for("its next try", || autoscaler.scale_down(&bed));

    assert!(is_emptied && Autoscaler::pods(&bed).is_empty());
    autoscaler.evicted.sort();
    assert_eq!(autoscaler.evicted, ["api", "db", "web"]);
}

#[test]
fn no_pod_is_annotated_in_a_namespace_that_the_webhook_leaves_out() {
    let bed = two_nodes();
    bed.add_namespace("system");
    bed.apply(statefulset("system/dns", 1));
    bed.wait_object("statefulset", "system/dns", |set| set["status"]["readyReplicas"] == 1);
    let _guard = Guard::with().arg("--excluded-namespace=system").start(&bed);

    // The second pod needs a later scan, so a whole one has ended by then.
    for app in ["db", "queue"] {
        let pod = &bed.start(statefulset(app, 1))[0];
        wait_for_annotations(&bed, pod, ["false", "true"]);
    }
    assert_eq!(annotations(&bed.get("pod", "system/dns-0")), ["", ""]);
}
