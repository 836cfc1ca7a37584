//! The real HorizontalPodAutoscaler beside a surge. Pods here have no cgroups to measure, so the
//! test publishes their usage in the metrics API.

use super::*;
use crate::support::descheduler::define_metrics_api;

/// Each is named after the resource that its autoscaler watches.
const APPS: [(&str, &str); 2] = [("cpu", "100m"), ("memory", "100Mi")];

fn autoscaler(resource: &str, target: &str) -> Object {
    let target = json!({"type": "AverageValue", "averageValue": target});
    object("autoscaling/v2", "HorizontalPodAutoscaler", resource).merge(json!({"spec": {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": resource},
        "maxReplicas": 10,
        "metrics": [{"type": "Resource", "resource": {"name": resource, "target": target}}],
    }}))
}

/// A lone pod uses 80% of either target. Pods share the CPU load, but each needs the memory.
fn publish_usage(bed: &ContainerBed) {
    for (app, _) in APPS {
        let pods = Vec::from_iter(bed.pods(app).into_iter().filter(Value::is_ready));
        for pod in &pods {
            let usage = json!({"cpu": format!("{}m", 80 / pods.len()), "memory": "80Mi"});
            let metrics = object("metrics.k8s.io/v1beta1", "PodMetrics", &pod.full_name());
            bed.apply(metrics.label("app", app).merge(json!({
                "timestamp": jiff::Timestamp::now().to_string(),
                "window": "1s",
                "containers": [{"name": "main", "usage": usage}],
            })));
        }
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn a_surge_ends_without_a_gap_and_only_a_metric_that_pods_do_not_share_scales_up() {
    with_containers(|bed| {
        bed.add_nodes(&["a", "b"]);
        install(bed, json!({}));
        define_metrics_api(bed);
        // Both pods are then Ready for more than two of the autoscaler's periods.
        let slow = |(app, _)| (deployment(app, 1).set("/spec/minReadySeconds", 40), &["a"][..]);
        let old = bed.serve_all_on(APPS.map(slow)).concat();
        bed.apply_all(APPS.map(|(resource, target)| autoscaler(resource, target)));
        let seen = |app| {
            let status = bed.get("hpa", app)["status"].take();
            status["currentMetrics"][0]["resource"]["current"]["averageValue"].clone()
        };
        let wait_publishing = |what, condition: &dyn Fn() -> bool| {
            wait_until(what, || {
                publish_usage(bed);
                condition()
            });
        };
        let spec = |app| bed.get("deployment", app)["spec"].take();
        let generation = || bed.get("deployment", "cpu")["metadata"]["generation"].take();
        wait_publishing("both autoscalers to see one available pod", &|| {
            let is_available = |app| bed.get("deployment", app)["status"]["availableReplicas"] == 1;
            seen("cpu") == "80m"
                && seen("memory").is_string()
                && APPS.iter().all(|it| is_available(it.0))
        });
        assert_eq!(spec("memory")["replicas"], 1);
        let (traffic, unchanged) = (APPS.map(|(app, _)| bed.traffic(app)), generation());

        let drain = bed.user("alice").spawn_kubectl("drain a");
        wait_publishing("the autoscaler to count both pods", &|| seen("cpu") == "40m");
        wait_publishing("the drain to end", &|| !drain.is_running());
        drain.wait().success();

        assert!(old.iter().all(|pod| bed.try_get("pod", pod).is_none()));
        assert_eq!(generation(), unchanged, "nobody wrote this Deployment");
        bed.wait_ready("cpu", 1);
        let replicas = spec("memory")["replicas"].as_u64().unwrap();
        println!("the autoscaler on memory went from 1 replica to {replicas}");
        assert!(replicas > 1);
        for traffic in traffic {
            traffic.assert_no_failure();
        }
    });
}
