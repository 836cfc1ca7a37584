//! Random nodes.

use evictwise_testbed::*;

use super::{Feature, Generator, RACK};

pub(super) const ZONES: [&str; 3] = ["z0", "z1", "z2"];
pub(super) const DISKS: [&str; 3] = ["ssd", "hdd", "nvme"];
pub(super) const GPU: &str = "example.com/gpu";

/// The names that nodes report, and sizes in MiB.
const IMAGES: [(&str, u64); 4] = [
    ("big:1", 1900),
    ("mid:latest", 700),
    ("registry.example:5000/tool:latest", 350),
    ("tiny:2", 20),
];

impl Generator<'_> {
    pub(super) fn add_nodes(&mut self) {
        // Equal nodes make ties; nodes without topology labels have rules of their own.
        let (are_equal, labelled) = (self.chance(30), self.pick(&[100, 100, 85, 0]));
        let labelled = if self.parameters.features.iter().any(|it| needs_zones(*it)) {
            labelled.max(85)
        } else {
            labelled
        };
        for name in self.nodes.clone() {
            let mut node = node(&name)
                .label("disk", self.pick(&DISKS))
                .label("generation", &self.rng.u32(1..=9).to_string());
            if !are_equal {
                node = node.allocatable("cpu", self.pick(&["2", "3920m", "4", "8", "15890m"]));
                node = node.allocatable("memory", self.pick(&["4Gi", "7901236Ki", "16Gi", "32G"]));
            }
            if self.chance(labelled) {
                node = node.zone(self.pick(&ZONES));
            }
            if self.chance(90) {
                node =
                    node.label(RACK, &format!("r{}", self.rng.usize(0..2 + self.nodes.len() / 4)));
            }
            let node = self.with_node_features(node);
            self.add(node);
        }
    }

    fn with_node_features(&mut self, mut node: Object) -> Object {
        if self.has(Feature::Cordons) && self.chance(30) {
            node = node.cordoned();
        }
        for (feature, taint, percent) in [
            (Feature::Taints, "team=a:NoSchedule", 25),
            (Feature::Taints, "special:NoExecute", 15),
            (Feature::SoftTaints, "team=b:PreferNoSchedule", 35),
            (Feature::SoftTaints, "old:PreferNoSchedule", 35),
            (Feature::SoftTaints, "spot=yes:PreferNoSchedule", 20),
        ] {
            if self.has(feature) && self.chance(percent) {
                node = node.taint(taint);
            }
        }
        if self.has(Feature::TightResources) && self.chance(30) {
            node = node.allocatable("pods", self.pick(&["2", "3", "5"]));
        }
        if self.has(Feature::ExtendedResources) {
            for (resource, amounts) in [
                (GPU, ["1", "4"]),
                ("hugepages-2Mi", ["64Mi", "1Gi"]),
                ("ephemeral-storage", ["10Gi", "50Gi"]),
            ] {
                if self.chance(70) {
                    node = node.allocatable(resource, self.pick(&amounts));
                }
            }
        }
        for (image, size) in IMAGES {
            if self.has(Feature::Images) && self.chance(45) {
                node = node.has_image(image, size);
            }
        }
        node
    }
}

fn needs_zones(feature: Feature) -> bool {
    matches!(
        feature,
        Feature::Spread
            | Feature::BoundVolumes
            | Feature::UnboundClaims
            | Feature::EphemeralVolumes
    )
}
