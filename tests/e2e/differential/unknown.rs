//! Replacements that the real scheduler places where a plain copy of the old pod would not go.

use evictwise_placement::{Predictor, SchedulerConfig};
use evictwise_testbed::*;

use super::{comparison::decode, with_claims};

/// The prediction for evicting the pod, as a phrase.
fn predict(bed: &Testbed, pod: &Value) -> String {
    let kinds = ["nodes", "pods", "deployments", "replicasets", "deviceclasses", "resourceslices"];
    let cluster =
        decode(&Vec::from_iter(kinds.iter().flat_map(|kind| bed.list(kind))), bed.version());
    let pod = cluster.pod_named(pod.namespace(), pod.name()).unwrap();
    Predictor::new(&cluster, &SchedulerConfig::default()).predict_eviction(&pod).describe(&cluster)
}

/// As Kueue does: admission gates each pod, and a controller then picks its host.
#[test]
fn a_host_that_was_written_into_a_gated_pod_is_not_copied() {
    let api = "admissionregistration.k8s.io/v1beta1";
    let options = Options::default()
        .api_server_arg("--feature-gates=MutatingAdmissionPolicy=true")
        .api_server_arg(&format!("--runtime-config={api}=true"));
    let bed = Testbed::lease_with(options);
    bed.add_nodes(&["a", "b"]);
    let gate = "[JSONPatch{op: 'add', path: '/spec/schedulingGates', value: [{'name': 'queue'}]}]";
    let pods = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    bed.apply(object(api, "MutatingAdmissionPolicy", "gate").merge(json!({"spec": {
        "matchConstraints": {"resourceRules": [pods]},
        "reinvocationPolicy": "Never",
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": gate}}],
    }})));
    bed.apply(
        object(api, "MutatingAdmissionPolicyBinding", "gate").set("/spec/policyName", "gate"),
    );
    let is_gated = |pod: &Value| !pod["spec"]["schedulingGates"].is_null();
    wait_until("admission to gate pods", || {
        let path = "/api/v1/namespaces/default/pods?dryRun=All";
        is_gated(&bed.request("POST", path, Some(&pod("probe").json())).body)
    });
    let admit_to = |node: &str| {
        let gated = wait_for("a gated pod", || bed.pods("web").into_iter().find(is_gated));
        bed.patch(
            "pod",
            &gated,
            json!({"spec": {"nodeSelector": {HOSTNAME: node}, "schedulingGates": null}}),
        );
        bed.wait_ready("web", 1).remove(0)
    };

    bed.apply(deployment("web", 1));
    let old = admit_to("a");
    assert_eq!(
        predict(&bed, &old),
        "unknown: whatever set the pod's nodeSelector may change the replacement"
    );
    bed.evict(&old).success();
    assert_eq!(admit_to("b").node(), "b");
}

/// On by default from 1.36. Only `a` lists the resource, yet the replacement goes to `b`.
#[test]
fn an_extended_resource_can_come_from_a_device_class() {
    let gate = "--feature-gates=DRAExtendedResource=true";
    let options = Options::default().api_server_arg(gate).scheduler_arg(gate);
    let bed = Testbed::lease_with(with_claims(options.controller_manager_arg(gate)));
    bed.apply_all([
        node("a").allocatable("example.com/gpu", "1"),
        node("b"),
        device_class("gpu", &[]).set("/spec/extendedResourceName", "example.com/gpu"),
        resource_slice("b", [gpu("gpu-0", "t4", "16Gi")]),
    ]);
    let old = bed.start_on(deployment("web", 1).request("example.com/gpu", "1"), &["a"]).remove(0);
    assert_eq!(
        predict(&bed, &old),
        "unknown: a DeviceClass provides example.com/gpu, which is not modelled"
    );
    let _terminating = bed.kubelet().hold_terminating(of_app("web"));
    bed.evict(&old).success();
    bed.wait_pods("web", "replaced on b", |pods| pods.iter().any(|pod| pod.node() == "b"));
}
