use std::time::{Duration, Instant};

use evictwise_client::{Change, KindsToRead, Mirror, rbac_rules};
use evictwise_model::{Cluster, Kind};

use super::*;
use crate::support::lag::Lag;

const MORE_THAN_A_PAGE: usize = 510;

fn start(kubeconfig: &Path, reading: &KindsToRead) -> Mirror {
    let server = connect(kubeconfig);
    run(async { Mirror::start(&server, reading) })
}

fn synced(kubeconfig: &Path, kinds: &[Kind]) -> Mirror {
    let mirror =
        start(kubeconfig, &KindsToRead { kinds: kinds.to_vec(), ..KindsToRead::default() });
    wait_until("the mirror to sync", || mirror.is_synced());
    mirror
}

fn wait_model(mirror: &Mirror, what: &str, condition: impl Fn(&Cluster) -> bool) {
    wait_until(what, || condition(&run(mirror.read())));
}

fn has_pod(name: &str) -> impl Fn(&Cluster) -> bool {
    move |cluster| cluster.pod_named("default", name).is_some()
}

fn class(index: usize) -> Object {
    priority_class(&format!("class-{index:03}"), 1)
}

fn replica_set(index: usize) -> Object {
    replicaset(&format!("set-{index:03}"), 1)
}

fn bed_with_pages_of(object: fn(usize) -> Object) -> Testbed {
    let bed = Testbed::lease_with(Options::default().api_server_only());
    (0..MORE_THAN_A_PAGE).for_each(|index| drop(bed.try_create(object(index)).success()));
    bed
}

#[test]
fn changes_are_announced_and_an_odd_object_stops_nothing() {
    let bed = Testbed::lease();
    bed.apply(node("a").cordoned());
    bed.apply(idle_pod("odd"));
    let mirror = synced(bed.kubeconfig(), Kind::ALL);
    let mut changes = mirror.subscribe();
    assert!(has_pod("odd")(&run(mirror.read())));
    assert_eq!(run(mirror.read()).unreadable_kinds().count(), 0);

    make_undecodable(&bed, "odd");
    bed.uncordon("a");
    bed.apply(pod("web"));
    wait_model(&mirror, "web to be Ready", |cluster| {
        cluster.pod_named("default", "web").is_some_and(|pod| pod.is_ready())
    });
    assert!(!has_pod("odd")(&run(mirror.read())), "its last readable state stayed");
    assert_eq!((mirror.status().skipped, mirror.status().relists), (1, 0));

    let (namespace, name) = (|| "default".into(), || "web".into());
    let mut awaited = vec![
        Change::NodeSchedulable { name: "a".into() },
        Change::PodBound { namespace: namespace(), name: name(), node: "a".into() },
        Change::PodReadiness { namespace: namespace(), name: name(), ready: true },
        Change::PodGone { namespace: namespace(), name: name() },
    ];
    bed.delete("pod", "web");
    wait_until("every change", || {
        if let Ok(change) = changes.try_recv() {
            awaited.retain(|each| *each != change);
        }
        awaited.is_empty()
    });
}

#[test]
fn after_a_restart_the_expired_watch_gives_way_to_a_whole_new_list() {
    let bed = bed_with_pages_of(class);
    let (relay, kubeconfig) = relay_to(&bed);
    let mirror = synced(&kubeconfig, &[Kind::Node, Kind::PriorityClass]);
    let before = bed.list("priorityclass").len();
    assert_eq!(run(mirror.read()).keys(Kind::PriorityClass).len(), before);

    // Changes that the mirror misses, and that the restarted server's cache cannot replay.
    relay.set_targets(&[]);
    relay.cut();
    bed.delete("priorityclass", "class-000");
    bed.apply(class(999));
    bed.restart_api_server();
    assert!(mirror.is_synced(), "the old list serves until there is a new one");
    relay.set_targets(&[port_of(&bed)]);

    let deadline = Instant::now() + PATIENCE;
    loop {
        let cluster = run(mirror.read());
        let classes = cluster.priority_classes();
        // The deleted one stays until the list ends, so for a while it can stand beside the new one.
        let [has_old, has_new] =
            ["class-000", "class-999"].map(|name| classes.named(name).is_some());
        let expected = before + usize::from(has_old && has_new);
        assert_eq!(classes.iter().count(), expected, "half a list was exposed");
        if !has_old {
            assert!(has_new);
            break;
        }
        assert!(Instant::now() < deadline, "no new list: {:?}", mirror.status());
        drop(cluster);
        std::thread::yield_now();
    }
    bed.apply(class(998));
    wait_model(&mirror, "the watch to go on", |cluster| {
        cluster.priority_classes().named("class-998").is_some()
    });
    assert!(mirror.status().relists > 0);
}

#[test]
fn a_slow_list_ends_fresh_and_undoes_no_change_made_meanwhile() {
    let bed = bed_with_pages_of(replica_set);
    let lag = Lag::to(&bed);
    lag.hold_requests("continue=");
    let kinds = vec![Kind::ReplicaSet];
    let mirror = start(lag.kubeconfig(), &KindsToRead { kinds, ..KindsToRead::default() });
    lag.wait_until_holding(1);
    let first_page = Instant::now();

    // Both are on pages that have yet to come, as they were when the list began.
    bed.delete("replicaset", "set-500");
    bed.patch("replicaset", "set-501", json!({"spec": {"replicas": 7}}));
    let replicas = |cluster: &Cluster, name| {
        cluster.controller(Kind::ReplicaSet, "default", name).map(|set| set.replicas)
    };
    wait_model(&mirror, "the watch to run", |cluster| replicas(cluster, "set-501") == Some(7));
    // Two more watches: the first proof is as old as the first page, and the second is not.
    lag.wait_for_requests("watch=true", 3);
    assert_eq!(mirror.staleness(), None, "half a list counts as synced");

    lag.release();
    wait_until("the mirror to sync", || mirror.is_synced());
    assert!(mirror.staleness().unwrap() + Duration::from_secs(5) < first_page.elapsed());
    let cluster = run(mirror.read());
    assert_eq!(cluster.keys(Kind::ReplicaSet).len(), MORE_THAN_A_PAGE - 1);
    assert_eq!([replicas(&cluster, "set-500"), replicas(&cluster, "set-501")], [None, Some(7)]);
}

#[test]
fn no_plan_is_made_from_half_a_relist() {
    let bed = bed_with_pages_of(replica_set);
    let lag = Lag::to(&bed);
    let mirror = synced(lag.kubeconfig(), &[Kind::ReplicaSet]);

    // Changes that the restarted server's cache cannot replay.
    lag.hold_requests("continue=");
    lag.hold_watches();
    bed.delete("replicaset", "set-001");
    bed.apply(replicaset("new", 1));
    bed.stop_api_server();
    bed.store_directly([namespace("later").stored().json()]);
    bed.start_api_server();
    let has =
        |cluster: &Cluster, name| cluster.controller(Kind::ReplicaSet, "default", name).is_some();
    lag.release_watches();
    wait_model(&mirror, "the first page", |cluster| has(cluster, "new") && !mirror.is_whole());

    let mut locking = Box::pin(mirror.lock());
    assert!(run(async { futures::poll!(&mut locking) }).is_pending());
    lag.release();
    assert!(!has(&run(locking), "set-001"));
}

#[test]
fn a_hung_connection_counts_as_stale_and_is_replaced() {
    let bed = Testbed::lease();
    let (relay, kubeconfig) = relay_to(&bed);
    let mirror = synced(&kubeconfig, &[Kind::Pod]);
    bed.apply(idle_pod("before"));
    wait_model(&mirror, "the watch to run", has_pod("before"));

    relay.freeze();
    bed.apply(idle_pod("missed"));
    let changed = Instant::now();
    wait_until("the missed pod", || {
        let lag = changed.elapsed();
        let staleness = mirror.staleness().unwrap();
        let arrived = has_pod("missed")(&run(mirror.read()));
        assert!(arrived || staleness >= lag, "{staleness:?} claimed, {lag:?} behind");
        arrived
    });
    assert!(changed.elapsed() > Duration::from_secs(1), "the connection never hung");
    wait_until("a new proof", || mirror.staleness().unwrap() < changed.elapsed());
    assert_eq!(mirror.status().relists, 0);
}

#[test]
fn a_forbidden_kind_is_unreadable_unless_it_is_required() {
    let bed = Testbed::lease();
    bed.apply_all([node("a"), idle_pod("web"), service("web")]);
    let rule =
        |resources, verbs| json!({"apiGroups": [""], "resources": resources, "verbs": verbs});
    let nodes = rule(json!(["nodes"]), json!(["list", "watch"]));
    let services = rule(json!(["services"]), json!(["list"]));
    let account = grant(&bed, "reader", json!([nodes, services]), "list nodes");
    let kinds = vec![Kind::Node, Kind::Pod, Kind::Service, Kind::ReplicaSet, Kind::Deployment];
    let mirror = start(account.kubeconfig(), &KindsToRead { kinds, ..KindsToRead::default() });

    let error = run(mirror.synced()).unwrap_err().to_string();
    assert!(error.starts_with("may not list pods"), "{error}");
    assert_eq!(mirror.staleness(), None);

    let pods = rule(json!(["pods"]), json!(["list", "watch"]));
    grant(&bed, "reader", json!([nodes, services, pods]), "list pods");
    wait_until("the mirror to sync", || mirror.is_synced() && mirror.status().denied.len() == 6);
    let cluster = run(mirror.read());
    assert!(has_pod("web")(&cluster) && cluster.is_readable(Kind::Pod));
    assert!(!cluster.is_readable(Kind::ReplicaSet) && !cluster.is_readable(Kind::Service));
    assert_eq!(cluster.keys(Kind::Service), [], "a list that cannot be watched goes stale");
    assert_eq!(
        rbac_rules(&mirror.status().denied),
        r#"- apiGroups: [""]
  resources: ["services"]
  verbs: ["list", "watch"]
- apiGroups: ["apps"]
  resources: ["deployments", "replicasets"]
  verbs: ["list", "watch"]
"#
    );
}

/// What a process finds in its sockets after a pause.
#[test]
fn events_that_were_held_up_do_not_count_as_fresh() {
    let bed = Testbed::lease();
    let (relay, kubeconfig) = relay_to(&bed);
    let mirror = synced(&kubeconfig, &[Kind::Pod]);
    bed.apply(idle_pod("before"));
    wait_model(&mirror, "the watch to run", has_pod("before"));

    relay.set_targets(&[]);
    relay.freeze();
    let frozen = Instant::now();
    bed.apply(idle_pod("held"));
    relay.thaw();
    wait_model(&mirror, "the held event", has_pod("held"));

    let held_for = frozen.elapsed();
    assert!(mirror.staleness().unwrap() >= held_for);
}

#[test]
#[ignore = "watches three control planes for over a minute each"]
fn in_health_the_bound_on_staleness_stays_low() {
    let bare = || Options::default().api_server_only();
    for (name, options) in [
        ("1.34", bare()),
        ("1.30", bare().version(Version(30))),
        ("no watch cache", bare().api_server_arg("--watch-cache=false")),
    ] {
        let bed = Testbed::lease_with(options);
        bed.apply(node("a"));
        let mirror = synced(bed.kubeconfig(), Kind::ALL);
        let mut worst = Duration::ZERO;
        // Nodes change all the time, ReplicaSets now and then, and the rest never.
        for tick in 0..400 {
            bed.annotate("node", "a", "tick", &tick.to_string());
            if tick % 35 == 0 {
                bed.apply(replicaset("web", tick));
            }
            worst = worst.max(mirror.staleness().unwrap());
            std::thread::sleep(Duration::from_millis(200));
        }
        println!("{name}: at most {worst:.1?}, {:?}", mirror.status());
        assert!(worst < Duration::from_secs(35), "{name}: {worst:?}");
        assert_eq!(mirror.status().relists, 0, "{name}");
    }
}
