//! Learning from outcomes, against a second kube-scheduler that evictwise knows nothing of.

mod descheduler;
mod guard;

use evictwise_testbed::*;

const PACKER: &str = "packer";

/// Puts each pod on the fullest node that has room, so an evicted pod comes back.
fn packer_profiles() -> Value {
    json!({"profiles": [{
        "schedulerName": PACKER,
        "plugins": {"score": {"disabled": [{"name": "*"}], "enabled": [{"name": "NodeResourcesFit"}]}},
        "pluginConfig": [{
            "name": "NodeResourcesFit",
            "args": {"scoringStrategy": {"type": "MostAllocated", "resources": [{"name": "cpu", "weight": 1}]}},
        }],
    }]})
}

/// Nodes `a` and `b`, of which `a` is the fuller by far, and the scheduler that prefers it for that.
fn start_packer(bed: &Testbed) -> Process {
    bed.apply_all(["a", "b"].map(|name| node(name).allocatable("cpu", "32")));
    bed.apply(pod("ballast").cpu("16").on("a"));
    bed.start_scheduler(&packer_profiles())
}

fn packed(workload: Object) -> Object {
    workload.cpu("100m").scheduler(PACKER)
}

fn stored_state(lease: &Value) -> Value {
    let state = lease["metadata"]["annotations"]["evictwise.io/state"].as_str();
    serde_json::from_str(state.unwrap()).unwrap()
}
