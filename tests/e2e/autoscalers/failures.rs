//! Surges that do not go as planned, in an autoscaler's drain.

use std::time::Instant;

use super::*;

const APP: &str = "lane/app";
const DRAINING: &str = "ToBeDeletedByClusterAutoscaler";

/// A surge in a real autoscaler's drain, whose replacement stays unready until [`Stalled::finish`].
struct Stalled {
    old: Value,
    stall: Hold,
    timeline: Timeline,
    guard: Guard,
}

impl Stalled {
    fn begin(bed: &Testbed, autoscaler: &mut dyn NodeAutoscaler, config: &str) -> Self {
        let old = populate(bed, "lane", deployment, &autoscaler.add_pool("lane", &[2, 4]));
        let guard = start_guard(bed, config, &[]);
        let uid = old.uid().to_owned();
        let stall =
            bed.kubelet().keep_unready(move |pod| pod.label("app") == "app" && pod.uid() != uid);
        let timeline = Timeline::begin(bed);
        autoscaler.consolidate(&["lane"]);
        let released = bed.wait_object("pod", &old, is_released);
        assert!(
            released["metadata"]["annotations"][ANNOTATIONS[0]].is_string(),
            "it is not hidden"
        );
        Self { old, stall, timeline, guard }
    }

    fn wait_for_drain_to_be_given_up(&self, bed: &Testbed) {
        bed.wait_object("node", self.old.node(), |node| !has_taint(node, DRAINING));
    }

    /// Shows that the pod's node is not taken for empty, however long the replacement needs.
    fn outlast(&self, time: Duration) {
        let began = Instant::now();
        wait_until("the time to pass", || {
            assert!(self.timeline.has_node(self.old.node()), "the node went with its pod");
            began.elapsed() > time
        });
    }

    fn finish(self, bed: &Testbed, autoscaler: &dyn NodeAutoscaler) {
        self.stall.release();
        wait_within(LIMIT, "the node to go", || {
            (!self.timeline.has_node(self.old.node())).then_some(())
        });
        self.timeline.wait_for_rest(QUIET, LIMIT);
        println!(
            "{} new pods, {} launched",
            self.timeline.new_pods(APP),
            autoscaler.launches("lane")
        );
        assert_eq!(self.timeline.outages(APP), 0);
        assert_no_annotation(&bed.wait_ready(APP, 1)[0]);
        assert_eq!(bed.list("nodes").len(), 1, "a spare node is left");
    }
}

fn is_released(pod: &Value) -> bool {
    pod.label("evictwise.io/surging") == "true"
}

fn a_surge_is_given_back(bed: &Testbed, autoscaler: &mut dyn NodeAutoscaler) {
    let config = "{defaults: {surgeDeadline: 25s}, surges: {backOff: 30s}}";
    let stalled = Stalled::begin(bed, autoscaler, config);
    bed.wait_object("pod", &stalled.old, |pod| !is_released(pod));
    let given_back = format!("pod {} on '{}': Ready ", stalled.old.full_name(), stalled.old.node());
    wait_until("the pod as it was", || stalled.timeline.changes().contains(&given_back));
    stalled.finish(bed, autoscaler);
}

#[test]
#[ignore = "needs Karpenter"]
fn karpenter_outlasts_a_surge_that_is_given_back() {
    let bed = testbed();
    a_surge_is_given_back(&bed, &mut Karpenter::start(&bed));
}

#[test]
#[ignore = "needs cluster-autoscaler"]
fn cluster_autoscaler_outlasts_a_surge_that_is_given_back() {
    let bed = testbed();
    a_surge_is_given_back(&bed, &mut ClusterAutoscaler::new(&bed, &[]));
}

#[test]
#[ignore = "needs cluster-autoscaler"]
fn cluster_autoscaler_gives_a_drain_up_and_does_not_take_the_node_for_empty() {
    let bed = testbed();
    let mut autoscaler = ClusterAutoscaler::new(&bed, &[]);
    let stalled = Stalled::begin(&bed, &mut autoscaler, "");
    stalled.wait_for_drain_to_be_given_up(&bed);
    stalled.outlast(Duration::from_secs(60));
    stalled.finish(&bed, &autoscaler);
}

#[test]
#[ignore = "needs Karpenter"]
fn karpenter_outlasts_a_guard_that_is_killed() {
    let bed = testbed();
    let mut karpenter = Karpenter::start(&bed);
    let mut stalled = Stalled::begin(&bed, &mut karpenter, "");
    stalled.guard.process.kill();
    stalled.outlast(Duration::from_secs(45));
    stalled.guard.restart();
    stalled.finish(&bed, &karpenter);
}

/// The guard stays away for longer than cluster-autoscaler needs to remove an empty node.
#[test]
#[ignore = "needs cluster-autoscaler"]
fn cluster_autoscaler_outlasts_a_guard_that_is_killed() {
    let bed = testbed();
    let mut autoscaler = ClusterAutoscaler::new(&bed, &[]);
    let mut stalled = Stalled::begin(&bed, &mut autoscaler, "");
    stalled.guard.process.kill();
    stalled.wait_for_drain_to_be_given_up(&bed);
    stalled.outlast(Duration::from_secs(60));
    stalled.guard.restart();
    stalled.finish(&bed, &autoscaler);
}

#[test]
#[ignore = "needs Karpenter"]
fn karpenter_comes_to_rest_although_a_policy_forbids_its_annotation() {
    let bed = testbed();
    let mut karpenter = Karpenter::start(&bed);
    let nodes = karpenter.add_pool("lane", &[8]);
    let pod = populate(&bed, "lane", deployment, &nodes);
    forbid_do_not_disrupt(&bed, &pod);
    let _guard = start_guard(&bed, "", &[]);
    bed.kubelet().ready_after(POD_START);
    let timeline = Timeline::begin(&bed);

    karpenter.consolidate(&["lane"]);

    wait_within(LIMIT, "the node to go", || (!timeline.has_node(&nodes[0])).then_some(()));
    timeline.wait_for_rest(QUIET, LIMIT);
    let (moves, outages) = (timeline.new_pods("lane/app"), timeline.outages("lane/app"));
    println!("{moves} moved, {outages} outages, {} launched", karpenter.launches("lane"));
    assert!(moves <= 4 && outages <= 1);
    assert_eq!(bed.list("nodes").len(), 1);
}
