//! Random devices, and claims for them.

use evictwise_testbed::*;

use super::{Generator, nodes::ZONES};

const NIC_DRIVER: &str = "nic.example.com";
const MODELS: [(&str, &str); 3] = [("t4", "16Gi"), ("a10", "24G"), ("h100", "80Gi")];

/// `ATTRIBUTES` and `CAPACITY` stand for those of the GPU driver.
const GPU_SELECTORS: [&str; 10] = [
    "ATTRIBUTES.model == 't4'",
    "ATTRIBUTES.model in ['a10', 'h100']",
    "ATTRIBUTES.model.upperAscii().matches('^[AT][0-9]+$')",
    "ATTRIBUTES.index < 3 || ATTRIBUTES.spare",
    "ATTRIBUTES.driverVersion.isGreaterThan(semver('1.9.0'))",
    "CAPACITY.memory.compareTo(quantity('23Gi')) < 0",
    "!CAPACITY.memory.isLessThan(quantity('24G'))",
    "has(device.attributes['topology.example.com'].numa)",
    "device.attributes['topology.example.com'].?numa.orValue(0) == 0",
    "cel.bind(own, ATTRIBUTES, ['t4', 'h100'].exists(model, model == own.model))",
];

impl Generator<'_> {
    pub(super) fn add_devices(&mut self) {
        for (class, driver) in [("gpu", GPU_DRIVER), ("nic", NIC_DRIVER)] {
            self.add(device_class(class, &[&format!("device.driver == '{driver}'")]));
        }
        for node in self.nodes.clone() {
            let slices = self.pick(&[0, 1, 1, 1, 2]);
            for slice in 0..slices {
                let first = 4 * slice;
                let gpus = Vec::from_iter(
                    (first..first + self.rng.usize(1..=4)).map(|index| self.gpu(index)),
                );
                let slice =
                    resource_slice(&node, gpus).set("/metadata/name", format!("{node}-{slice}"));
                self.add(slice.set("/spec/pool/resourceSliceCount", slices));
            }
        }
        let nics =
            (0..self.rng.u32(2..=6)).map(|index| json!({"name": format!("nic-{index}")}).into());
        let mut network = resource_slice("", nics).set("/spec/driver", NIC_DRIVER);
        if self.chance(50) {
            let zone = json!({"key": ZONE, "operator": "NotIn", "values": [self.pick(&ZONES)]});
            let selector = json!({"nodeSelectorTerms": [{"matchExpressions": [zone]}]});
            network =
                network.set("/spec/allNodes", Value::Null).set("/spec/nodeSelector", selector);
        }
        self.add(network);
    }

    fn gpu(&mut self, index: usize) -> Object {
        let (model, memory) = self.pick(&MODELS);
        let mut attributes = json!({
            "index": {"int": index},
            "spare": {"bool": self.chance(30)},
            "gpu.example.com/driverVersion": {"version": self.pick(&["1.9.0", "1.10.0-rc.1", "2.0.0"])},
        });
        if self.chance(70) {
            attributes["topology.example.com/numa"] = json!({"int": index % 2});
        }
        gpu(&format!("gpu-{index}"), model, memory).merge(json!({"attributes": attributes}))
    }

    pub(super) fn with_claims(
        &mut self,
        mut workload: Object,
        namespace: &str,
        app: &str,
    ) -> Object {
        for index in 0..self.pick(&[0, 1, 1, 1, 1, 2]) {
            let name = format!("{app}-{index}");
            let full_name = format!("{namespace}/{name}");
            let requests =
                Vec::from_iter((0..self.pick(&[1, 1, 1, 2])).map(|_| self.device_request()));
            workload = if self.chance(25) {
                self.add(resource_claim(&full_name, requests));
                workload.shares_claim(&name)
            } else {
                self.add(resource_claim_template(&full_name, requests));
                workload.claims_from(&name)
            };
        }
        workload
    }

    fn device_request(&mut self) -> Object {
        if self.chance(15) {
            return device_request("nic", 1, &[]);
        }
        let selector = self.chance(65).then(|| {
            (self
                .pick(&GPU_SELECTORS)
                .replace("ATTRIBUTES", "device.attributes['gpu.example.com']"))
            .replace("CAPACITY", "device.capacity['gpu.example.com']")
        });
        let request =
            device_request("gpu", self.pick(&[1, 1, 1, 2]), selector.as_deref().as_slice());
        match self.chance(10) {
            true => request.set("/allocationMode", "All").set("/count", Value::Null),
            false => request,
        }
    }
}
