//! A ReplicaSet that deletes a pod just as the guard releases it.

use super::*;
use crate::support::lag::Lag;
use crate::support::slow_webhook::SlowWebhook;

const PATCH_POD: &str = "PATCH /api/v1/namespaces/default/pods";

/// The worst timing, made certain: the deletion is decided before the release and lands after it,
/// and the guard is dead until the kubelet has done with the pod.
#[test]
fn its_replica_set_goes_on_working_even_if_the_guard_dies_and_the_pod_ends_at_once() {
    let (bed, [old]) = lone_pods([deployment("web", 1)]);
    bed.cordon("a");
    let (lag, slow) = (Lag::to(&bed), SlowWebhook::new());
    let guard = Guard::with().kubeconfig(lag.kubeconfig()).start(&bed);
    bed.register_webhooks([guard.webhook(), slow.on("DELETE", "pods")]);

    lag.hold_requests(PATCH_POD);
    let deletion = std::thread::scope(|scope| {
        scope.spawn(|| bed.evict(&old));
        lag.wait_until_holding(1);
        lag.hold_watches();
        bed.scale("deployment", "web", 0);
        let deletion = slow.next_request();
        lag.release_only(PATCH_POD);
        deletion
    });
    assert!(is_released(&bed.get("pod", &old)));
    drop((guard, slow, deletion));
    wait_until("the kubelet to end the pod", || {
        bed.try_get("pod", &old)
            .is_none_or(|pod| pod["metadata"]["deletionGracePeriodSeconds"] == 0)
    });

    let _guard = Guard::start(&bed);
    bed.wait_gone("pod", &old);
    bed.scale("deployment", "web", 1);
    bed.wait_ready("web", 1);
}

#[test]
fn once_there_is_a_replacement_the_pod_can_go_without_a_guard() {
    let Stalled { bed, old, guard, stall: _stall, .. } = stalled(deployment("web", 1));
    bed.wait_object("pod", &old, |pod| pod["metadata"]["finalizers"].is_null());
    drop(guard);
    bed.delete("pod", &old);
    bed.wait_gone("pod", &old);
}
