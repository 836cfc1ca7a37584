//! Answers checked against what the real control plane then does.

use evictwise_testbed::*;

use super::*;
use crate::cluster::grant;
use crate::support::descheduler::{deschedule, policy};
use crate::support::guard::{Guard, evict_when_allowed};

fn evicted(bed: &Testbed) -> Vec<String> {
    let events = bed.audited_evictions();
    let done = events.iter().filter(|event| event["responseStatus"]["code"] == 201);
    let done = done.filter(|event| event["requestObject"]["deleteOptions"]["dryRun"].is_null());
    column(done.map(|event| &event["objectRef"]), "name").into_iter().map(String::from).collect()
}

#[test]
fn a_plan_is_the_same_live_and_from_files_and_the_descheduler_carries_it_out() {
    let bed = Testbed::lease();
    bed.apply_all([node("a"), node("b"), node("c").allocatable("cpu", "16").label("pool", "spot")]);
    bed.start_on(
        deployment("web", 4).cpu("500m").node_selector("kubernetes.io/os", "linux"),
        &["a", "a", "a", "a"],
    );
    bed.start_on(
        deployment("batch", 2).cpu("100m").prefers_node("pool", &["spot"], 100),
        &["a", "b"],
    );
    bed.start_on(statefulset("db", 1).prefers_node("pool", &["spot"], 100), &["b"]);
    bed.start_on(deployment("lone", 1).prefers_node("pool", &["spot"], 100), &["b"]);
    let preferred =
        json!({"nodeAffinityType": ["preferredDuringSchedulingIgnoredDuringExecution"]});
    let policy =
        policy("RemoveDuplicates", json!({})).and("RemovePodsViolatingNodeAffinity", preferred);
    let ask =
        format!("plan --no-guard --policy-config-file {}", scratch_file("policy.json", &policy));

    // It may not get logs either, which the API server would ask a kubelet for.
    let only_list = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["list"]}]);
    let reader = grant(&bed, "lister", only_list, "list pods");
    let (plan, _) = report(&mut live(&reader, &ask));
    let kinds = "nodes,pods,namespaces,deployments,replicasets,statefulsets,services";
    let dump = scratch_dir();
    reader
        .kubectl(&format!(
            "cluster-info dump --namespaces default --output-directory {}",
            dump.display()
        ))
        .success();
    let extra = scratch_file("more.json", bed.kubectl("get statefulsets -A -o json").success());
    for files in [
        scratch_file("snapshot.json", run(&mut live(&reader, "snapshot")).success()),
        scratch_file("get.yaml", bed.kubectl(&format!("get {kinds} -A -o yaml")).success()),
        format!("{} -f {extra}", dump.display()),
    ] {
        let (from_files, _) = report(&mut offline(&format!("{ask} -f {files}")));
        for part in ["moves", "stays", "nodes"] {
            assert_eq!(from_files[part], plan[part], "{files}");
        }
    }
    let moves = items(&plan["moves"]);
    assert_eq!(column(moves, "workload"), ["Deployment default/batch", "Deployment default/web"]);
    assert!(column(items(&plan["stays"]), "name").contains(&"db-0"));

    let (guarded, _) = report(&mut live(&reader, &ask.replace("--no-guard", "")));
    let surges = items(&guarded["moves"]).iter().filter(|each| each["surge"] == true);
    assert_eq!(column(surges, "workload"), ["Deployment default/lone"]);

    let before = bed.list("pods");
    deschedule(&bed, policy, "");
    assert_eq!(evicted(&bed), column(moves, "name"));
    for (planned, replicas) in
        moves.iter().map(|each| (each, if each["strategy"] == "RemoveDuplicates" { 4 } else { 2 }))
    {
        let app = planned["name"].as_str().unwrap().split('-').next().unwrap();
        let is_new = |pod: &Value| before.iter().all(|old| old.uid() != pod.uid());
        let new =
            wait_for("the replacement", || bed.wait_ready(app, replicas).into_iter().find(is_new));
        assert!(
            items(&planned["landing"]["nodes"]).contains(&new.node().into()),
            "{planned} landed on {}",
            new.node()
        );
    }
}

#[test]
fn check_drain_foretells_a_drain_that_finishes_and_one_that_is_held() {
    let bed = Testbed::lease();
    bed.apply_all([
        node("a").label("disk", "yes"),
        node("b").allocatable("cpu", "16"),
        node("c").label("disk", "yes"),
    ]);
    bed.start_on(deployment("web", 2).cpu("500m"), &["a", "a"]);
    bed.start_on(deployment("lone", 1).cpu("10m"), &["a"]);
    bed.start_on(deployment("big", 2).cpu("2500m").node_selector("disk", "yes"), &["a", "c"]);
    bed.start_on(statefulset("db", 1), &["c"]);
    let guard = Guard::start(&bed);
    let fates = |check: &Value| {
        let pods = items(&check["nodes"][0]["pods"]).iter();
        let mut fates = Vec::from_iter(
            pods.map(|pod| format!("{} {}", pod["workload"], pod["fate"]).replace(['"'], "")),
        );
        fates.sort();
        fates
    };

    let (check, status) = report(&mut live(&bed, "check-drain a"));
    let expected = ["big noRoom", "lone surged", "web moves", "web moves"];
    assert_eq!(
        (fates(&check), status),
        (expected.map(|end| format!("Deployment default/{end}")).into(), 3)
    );
    let lone = bed.watch_ready("lone");
    bed.cordon("a");
    bed.sync_scheduler();
    bed.user("alice").kubectl("drain a").success();
    for pod in items(&check["nodes"][0]["pods"]).iter().filter(|pod| pod["fate"] != "noRoom") {
        let app = pod["name"].as_str().unwrap().split('-').next().unwrap();
        let now = bed.wait_ready(app, if app == "web" { 2 } else { 1 });
        let predicted = items(&pod["landing"]["nodes"]);
        assert!(now.iter().any(|new| predicted.contains(&new.node().into())), "{pod}");
    }
    assert_eq!((lone.lowest(), lone.highest()), (1, 2));
    wait_until("a pod without room", || bed.pods("big").iter().any(Value::is_unschedulable));

    let (check, status) = report(&mut live(&bed, "check-drain c"));
    let held = Vec::from_iter(
        items(&check["nodes"][0]["pods"]).iter().filter(|pod| pod["fate"] == "held"),
    );
    assert_eq!((column(held.clone(), "rule"), status), (vec!["MinReplicas"; 2], 4));
    let drain = bed.user("alice").spawn_kubectl("drain c");
    for pod in held {
        let refusal =
            format!("{}. {}", pod["reason"].as_str().unwrap(), pod["advice"].as_str().unwrap());
        drain
            .wait_until("kubectl to print the foretold refusal", || drain.log().contains(&refusal));
    }
    assert!(drain.is_running());
    drop(guard);
}

#[test]
fn explain_agrees_with_the_guard_and_audit_with_both_logs() {
    let bed = Testbed::lease();
    bed.apply_all([node("a").label("pool", "web"), node("b")]);
    bed.start_on(deployment("tied", 2).node_selector("pool", "web"), &["a", "a"]);
    bed.start_on(deployment("web", 2).cpu("1"), &["a", "a"]);
    let config = "callers: {restarters: {users: [bob]}}";
    let guard = Guard::with().config(config).start(&bed);
    let (tied, web) = (bed.pods("tied").remove(0), bed.pods("web").remove(0));
    let explain = |pod: &Value, user: &str| {
        let flags = format!("--as {user} --guard-config {}", scratch_file("guard.yaml", config));
        report(&mut live(&bed, &format!("explain {} {flags}", pod.name()))).0["pods"][0].take()
    };

    let answer = explain(&tied, "alice");
    let refusal = bed.user("alice").evict(&tied);
    assert_eq!((answer["rule"].as_str(), refusal.cause()), (Some("SameNode"), "SameNode"));
    assert!(refusal.message().contains(answer["reason"].as_str().unwrap()));
    assert_eq!(explain(&tied, "bob")["verdict"], "allowed");
    assert!(bed.user("bob").evict_dry_run(&tied).is_success());
    assert_eq!(explain(&web, "alice")["landing"]["nodes"], json!(["b"]));
    evict_when_allowed(&bed.user("alice"), &web);
    wait_until("the outcome", || !guard.records("outcome").is_empty());
    wait_until("the API server's log", || !evicted(&bed).is_empty());

    let (stream, log) = logs(&bed, [&guard]);
    for (files, hits) in [(stream.clone(), 1), (log.clone(), 0), (format!("{stream} {log}"), 1)] {
        let (audit, _) = report(&mut offline(&format!("audit {files}")));
        assert_eq!(
            (&audit["requests"]["evicted"], &audit["predictions"]["hit"]),
            (&json!(1), &json!(hits)),
            "{audit:#}"
        );
        assert_eq!(audit["callers"][0]["user"], "alice");
        assert_eq!(
            audit["callers"][0]["workloads"],
            json!([{"workload": "Deployment default/web", "evictions": 1}])
        );
        let same_node =
            items(&audit["refusals"]).iter().find(|each| each["rule"] == "SameNode").unwrap();
        assert_eq!(
            (&same_node["workload"], &same_node["requestCount"]),
            (&json!("Deployment default/tied"), &json!(1))
        );
    }
}

#[test]
fn listing_nodes_and_pods_is_enough_and_the_rest_is_named() {
    let bed = Testbed::lease();
    bed.add_nodes(&["a", "b"]);
    bed.start_on(deployment("web", 2).cpu("1"), &["a", "a"]);
    let rules = |resources: &[&str]| json!([{"apiGroups": [""], "resources": resources, "verbs": ["list"]}]);

    let blind = run(&mut live(&grant(&bed, "blind", rules(&["pods"]), "list pods"), "explain -A"));
    assert!(
        blind.stderr.contains("may not list nodes") && blind.stderr.contains("evictwise snapshot"),
        "{}",
        blind.text()
    );

    let reader = grant(&bed, "reader", rules(&["nodes", "pods"]), "list nodes");
    let (explanation, _) = report(&mut live(&reader, "explain deployment/web"));
    assert_eq!(explanation["pods"][0]["landing"]["nodes"], json!(["b"]));
    assert!(explanation["pods"][0]["landing"]["doubt"].is_string());
    assert!(
        explanation["warnings"]
            .to_string()
            .contains("you may not list deployments, replicasets, so")
    );

    let snapshot = scratch_file("snapshot.json", run(&mut live(&reader, "snapshot")).success());
    assert_eq!(
        report(&mut offline(&format!("explain deployment/web -f {snapshot}"))).0["pods"],
        explanation["pods"]
    );
}

#[test]
fn a_context_brings_its_namespace_and_its_credential_plugin() {
    let bed = Testbed::lease();
    bed.add_nodes(&["a"]);
    bed.apply(pod("shop/bare").on("a"));
    let credential = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": bed.token()}});
    let plugin = json!({"apiVersion": credential["apiVersion"], "command": "echo", "args": [credential.to_string()], "interactiveMode": "Never"});
    let own: Value =
        serde_saphyr::from_str(&std::fs::read_to_string(bed.kubeconfig()).unwrap()).unwrap();
    let kubeconfig = json!({
        "clusters": own["clusters"],
        "users": [{"name": "plugin", "user": {"exec": plugin}}],
        "contexts": [{"name": "shop", "context": {"cluster": own["clusters"][0]["name"], "user": "plugin", "namespace": "shop"}}],
    });

    let mut command = offline("explain bare --context shop");
    let (explanation, _) =
        report(command.env("KUBECONFIG", scratch_file("kubeconfig", kubeconfig)));
    assert_eq!(explanation["pods"][0]["namespace"], "shop");
}
