//! Random volumes, and what limits where they can be used.

use evictwise_testbed::*;

use super::nodes::ZONES;
use super::{Feature, Generator};

const DRIVER: &str = "disk.example.com";
const STORAGE: &str = "storage.k8s.io/v1";

impl Generator<'_> {
    pub(super) fn add_storage(&mut self) {
        if self.has(Feature::VolumeLimits) {
            for node in self.nodes.clone() {
                let driver = json!({"name": DRIVER, "nodeID": node, "allocatable": {"count": self.rng.u32(1..=3)}});
                if self.chance(80) {
                    self.add(
                        object(STORAGE, "CSINode", &node).set("/spec/drivers", json!([driver])),
                    );
                }
            }
        }
        if self.has(Feature::UnboundClaims) {
            self.add(storage_class("static"));
            for index in 0..self.rng.u32(6..=14) {
                let disk = volume(&format!("free-{index}")).class("static");
                let disk = self
                    .confined(disk)
                    .set("/spec/capacity/storage", self.pick(&["500Mi", "1Gi", "5Gi"]));
                self.add(disk);
            }
        }
        if self.has(Feature::EphemeralVolumes) {
            self.add_provisioned_class();
        }
    }

    fn add_provisioned_class(&mut self) {
        let mut class = storage_class("provisioned").set("/provisioner", DRIVER);
        if self.chance(60) {
            let zones = json!({"key": ZONE, "values": self.pick(&[&ZONES[..1], &ZONES[1..]])});
            class = class.set("/allowedTopologies", json!([{"matchLabelExpressions": [zones]}]));
        }
        self.add(class);
        if self.chance(50) {
            self.add(object(STORAGE, "CSIDriver", DRIVER).set("/spec/storageCapacity", true));
            for zone in ZONES {
                let capacity = object(STORAGE, "CSIStorageCapacity", &format!("default/{zone}"))
                    .merge(json!({
                        "storageClassName": "provisioned",
                        "nodeTopology": {"matchLabels": {ZONE: zone}},
                        "capacity": self.pick(&["100Mi", "10Gi", "10Gi"]),
                    }));
                self.add(capacity);
            }
        }
    }

    pub(super) fn with_volumes(
        &mut self,
        mut workload: Object,
        namespace: &str,
        app: &str,
        replicas: u32,
    ) -> Object {
        let is_stateful = workload.clone().json()["kind"] == "StatefulSet";
        let is_confined = self.uses(Feature::BoundVolumes);
        if is_confined || self.uses(Feature::VolumeLimits) {
            let claims = match is_stateful {
                true => (0..replicas).map(|ordinal| format!("data-{app}-{ordinal}")).collect(),
                false => vec![format!("data-{app}")],
            };
            for claim in &claims {
                let disk = if is_confined { self.confined(volume(claim)) } else { volume(claim) };
                disk.claimed_by(&format!("{namespace}/{claim}"))
                    .into_iter()
                    .for_each(|part| self.add(part));
            }
            workload = if is_stateful {
                workload.claim_template("data", "")
            } else {
                workload.mounts(&claims[0])
            };
        }
        if is_stateful && self.uses(Feature::UnboundClaims) {
            workload = workload.claim_template("late", "static");
        }
        if self.uses(Feature::ExclusiveVolumes) {
            if replicas == 1 {
                let claim = format!("sole-{app}");
                let parts = volume(&claim)
                    .access_mode("ReadWriteOncePod")
                    .claimed_by(&format!("{namespace}/{claim}"));
                parts.into_iter().for_each(|part| self.add(part));
                workload = workload.mounts(&claim);
            } else {
                let iqn = self.pick(&["iqn.2025-01.com.example:a", "iqn.2025-01.com.example:b"]);
                let disk = json!({"targetPortal": "localhost", "iqn": iqn, "lun": 0, "readOnly": self.chance(40)});
                workload = workload
                    .push("/spec/template/spec/volumes", json!({"name": "inline", "iscsi": disk}));
            }
        }
        // Each such pod takes the scheduler a second or two to bind.
        if replicas <= 2 && self.uses(Feature::EphemeralVolumes) {
            let spec = claim("scratch").class("provisioned").json()["spec"].take();
            let scratch =
                json!({"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": spec}}});
            workload = workload.push("/spec/template/spec/volumes", scratch);
        }
        workload
    }

    fn confined(&mut self, disk: Object) -> Object {
        match self.rng.u32(0..5) {
            0 => disk.reachable_from(HOSTNAME, &[&self.any_node()]),
            1 => disk.label(ZONE, self.pick(&["z0", "z1__z2"])),
            2 => disk.label("failure-domain.beta.kubernetes.io/zone", self.pick(&ZONES)),
            _ => disk.reachable_from(ZONE, &[self.pick(&ZONES)]),
        }
    }
}
