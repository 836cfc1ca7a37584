//! The one configuration that both the real scheduler and the predictor are given.

use evictwise_testbed::*;

use super::generate::{Feature, RACK};

/// Each profile's name, and the features without which it would differ little from the default.
pub const PROFILES: [(&str, &[Feature]); 7] = [
    ("default-scheduler", &[]),
    ("most-allocated", &[]),
    ("shaped", &[Feature::ExtendedResources]),
    (
        "reweighted",
        &[Feature::SoftTaints, Feature::PreferredNodes, Feature::PreferredPods, Feature::Images],
    ),
    (
        "lenient",
        &[Feature::HostPorts, Feature::ExtendedResources, Feature::Taints, Feature::Preemption],
    ),
    ("added-rules", &[Feature::Services]),
    ("own-terms", &[Feature::PodAffinity, Feature::PreferredPods]),
];

pub fn configuration() -> Value {
    let fit = |args: Value| json!({"name": "NodeResourcesFit", "args": args});
    let shape = json!([{"utilization": 10, "score": 0}, {"utilization": 45, "score": 10}, {"utilization": 90, "score": 3}]);
    let resources = json!([{"name": "cpu", "weight": 3}, {"name": "memory"}, {"name": "example.com/gpu", "weight": 5}]);
    let balanced =
        ["cpu", "memory", "ephemeral-storage", "example.com/gpu"].map(|name| json!({"name": name}));
    let disk = |operator, disk| json!({"matchExpressions": [{"key": "disk", "operator": operator, "values": [disk]}]});
    let profiles = json!([
        {"schedulerName": "default-scheduler"},
        {"schedulerName": "most-allocated", "pluginConfig": [fit(json!({"scoringStrategy": {"type": "MostAllocated"}}))]},
        {
            "schedulerName": "shaped",
            "percentageOfNodesToScore": 100,
            "pluginConfig": [
                fit(json!({"scoringStrategy": {
                    "type": "RequestedToCapacityRatio",
                    "resources": resources,
                    "requestedToCapacityRatio": {"shape": shape},
                }})),
                {"name": "NodeResourcesBalancedAllocation", "args": {"resources": balanced}},
            ],
        },
        {
            "schedulerName": "reweighted",
            "percentageOfNodesToScore": 70,
            "plugins": {
                "multiPoint": {"enabled": [{"name": "TaintToleration"}, {"name": "NodeAffinity", "weight": 9}]},
                "score": {
                    "enabled": [{"name": "NodeAffinity", "weight": 4}, {"name": "ImageLocality", "weight": 6}, {"name": "InterPodAffinity"}],
                    "disabled": [{"name": "NodeResourcesBalancedAllocation"}],
                },
            },
        },
        {
            "schedulerName": "lenient",
            "plugins": {
                "multiPoint": {"disabled": [{"name": "NodePorts"}, {"name": "DefaultPreemption"}]},
                "filter": {"disabled": [{"name": "TaintToleration"}]},
                "score": {"disabled": [{"name": "*"}], "enabled": [{"name": "NodeResourcesFit", "weight": 2}]},
            },
            "pluginConfig": [fit(json!({"ignoredResourceGroups": ["example.com"], "ignoredResources": ["hugepages-2Mi"]}))],
        },
        {
            "schedulerName": "added-rules",
            "pluginConfig": [
                {"name": "NodeAffinity", "args": {"addedAffinity": {
                    "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [disk("NotIn", "hdd")]},
                    "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 20, "preference": disk("In", "nvme")}],
                }}},
                {"name": "PodTopologySpread", "args": {"defaultingType": "List", "defaultConstraints": [
                    {"topologyKey": RACK, "maxSkew": 2, "whenUnsatisfiable": "DoNotSchedule"},
                    {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"},
                ]}},
            ],
        },
        {
            "schedulerName": "own-terms",
            "pluginConfig": [
                {"name": "InterPodAffinity", "args": {"hardPodAffinityWeight": 40, "ignorePreferredTermsOfExistingPods": true}},
            ],
        },
    ]);
    json!({"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration", "profiles": profiles})
}
