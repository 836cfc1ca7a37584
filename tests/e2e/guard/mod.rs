//! The guard, registered with a real API server.

mod drain;
mod same_node;

use evictwise_testbed::*;

use crate::support::guard::*;

/// A testbed with the nodes `a` and `b`.
fn two_nodes() -> Testbed {
    let bed = Testbed::lease();
    bed.add_nodes(&["a", "b"]);
    bed
}

/// For tests of MinReplicas alone.
fn anywhere(workload: Object) -> Object {
    workload.annotation("evictwise.io/same-node", "allow")
}

#[track_caller]
fn assert_refused(reply: &Reply, cause: &str) {
    assert_eq!((reply.status, reply.cause()), (429, cause), "{}", reply.message());
}

#[track_caller]
fn assert_evicted(reply: &Reply) {
    assert_eq!(reply.status, 201, "{}", reply.message());
}

fn wait_for_event(bed: &Testbed, pod: &Value, reason: &str) -> Value {
    wait_for(&format!("a {reason} event"), || {
        let mut events = bed.list("events").into_iter();
        events
            .find(|event| event["involvedObject"]["uid"] == pod.uid() && event["reason"] == reason)
    })
}
