use std::collections::BTreeMap;

use evictwise_client::{
    Event, Events, Eviction, EvictionResult, KindsToRead, LoadObserver, Record, Store, Subject,
    Written,
};
use evictwise_model::Kind;
use serde::{Deserialize, Serialize};

use super::*;
use crate::support::lag::Lag;

#[derive(Default)]
struct Items(BTreeMap<Kind, usize>, usize);

impl LoadObserver for Items {
    fn progress(&mut self, objects: usize) {
        self.1 = objects;
    }

    fn wants_items(&self) -> bool {
        true
    }

    fn item(&mut self, kind: Kind, _: &str) {
        *self.0.entry(kind).or_default() += 1;
    }
}

#[test]
fn a_load_reads_what_it_may_and_names_the_rest() {
    let bed = Testbed::lease();
    bed.wait_no_pods();
    bed.apply_all([node("a"), idle_pod("odd"), idle_pod("web")]);
    make_undecodable(&bed, "odd");

    let mut items = Items::default();
    let all = run(connect(bed.kubeconfig()).load(&KindsToRead::default(), &mut items)).unwrap();
    assert_eq!((all.cluster.minor_version, all.cluster.pod_count()), (Some(34), 1));
    assert_eq!((all.cluster.unreadable_kinds().count(), all.denied.len()), (0, 0));
    assert_eq!(all.skipped[0].to_string(), "cannot read Pod default/odd");
    assert_eq!((items.0[&Kind::Pod], items.1), (2, items.0.values().sum()));

    let rules = json!([{"apiGroups": [""], "resources": ["nodes", "pods"], "verbs": ["list"]}]);
    let narrow = connect(grant(&bed, "lister", rules, "list pods").kubeconfig());
    let some = run(narrow.load(&KindsToRead::default(), &mut ())).unwrap();
    assert_eq!(some.cluster.unreadable_kinds().count(), Kind::ALL.len() - 2);
    assert!(some.denied.iter().any(|denied| denied.to_string() == "list replicasets.apps"));

    let strict = KindsToRead { required: vec![Kind::Job], ..KindsToRead::default() };
    let error = run(narrow.load(&strict, &mut ())).unwrap_err().to_string();
    assert!(error.starts_with("may not list jobs.batch"), "{error}");
    let eviction = Eviction::of(&some.cluster.pod_named("default", "web").unwrap().meta);
    let error = run(narrow.evict(&eviction)).unwrap_err().to_string();
    assert!(error.starts_with("may not create pods/eviction in namespace default"), "{error}");
}

#[test]
fn an_eviction_is_done_gone_or_refused() {
    let bed = Testbed::lease();
    bed.add_nodes(&["a"]);
    bed.start(deployment("web", 1));
    let server = connect(bed.kubeconfig());
    let pod = run(server.pods_that("default", "app=web", |_| true)).unwrap().remove(0);
    let is_there = || {
        let live = run(server.pod("default", &pod.meta.name)).unwrap();
        live.is_some_and(|live| !live.meta.terminating)
    };
    let evict = |eviction| run(server.evict(&eviction)).unwrap();
    let plain = || Eviction::of(&pod.meta);

    assert_eq!(evict(Eviction { dry_run: true, ..plain() }), EvictionResult::Done);
    assert_eq!(evict(Eviction { uid: "earlier".into(), ..plain() }), EvictionResult::Gone);
    assert_eq!(evict(Eviction { name: "nobody".into(), ..plain() }), EvictionResult::Gone);
    assert!(is_there());

    bed.apply(budget("web").min_available(1));
    bed.wait_object("poddisruptionbudget", "web", |budget| budget["status"]["currentHealthy"] == 1);
    let EvictionResult::Refused { cause, .. } = evict(plain()) else {
        panic!("the budget must refuse")
    };
    assert_eq!(cause.as_deref(), Some("DisruptionBudget"));

    bed.delete("poddisruptionbudget", "web");
    assert_eq!(evict(Eviction { grace_period_seconds: Some(0), ..plain() }), EvictionResult::Done);
    assert!(!is_there());
    let codes = wait_for("the audit log", || {
        let events = bed.audited_evictions();
        let codes: Vec<_> = events.iter().map(|e| e["responseStatus"]["code"].clone()).collect();
        (codes.len() >= 5).then_some(codes)
    });
    assert_eq!(codes.iter().filter(|code| **code == 429).count(), 1, "a refusal was retried");
}

#[test]
fn events_are_cut_to_size_and_repeats_dropped() {
    let bed = Testbed::lease();
    bed.apply(idle_pod("web"));
    let server = connect(bed.kubeconfig());
    let pod = run(server.pod("default", "web")).unwrap().unwrap();
    let events = run(async { Events::start(&server, "evictwise.io/test") });
    for _ in 0..3 {
        events.publish(Event {
            subject: Subject::new(Kind::Pod, &pod.meta),
            warning: true,
            reason: "MinReplicas".to_owned(),
            action: "Evict".to_owned(),
            note: "é".repeat(2000),
        });
    }
    run(events.flush(PATIENCE));

    let path = "/api/v1/namespaces/default/events?fieldSelector=reason=MinReplicas";
    let found = bed.request("GET", path, None).success();
    assert_eq!((found["items"].as_array().unwrap().len(), events.lost()), (1, 0));
    assert_eq!(found["items"][0]["message"], "é".repeat(510) + "…");
    assert_eq!(found["items"][0]["series"], Value::Null);
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Counter {
    count: u32,
}

impl Record for Counter {
    const KIND: &str = "counter";
    const VERSION: u32 = 1;
}

#[test]
fn a_record_is_written_only_by_who_read_it_last() {
    let bed = Testbed::lease();
    let rules =
        json!([{"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["*"]}]);
    let account = grant(&bed, "writer", rules, "create leases");
    let store = Store::<Counter>::new(&connect(account.kubeconfig()), "default");
    let get = || run(store.get("count")).unwrap();

    let (mut first, mut second) = (get(), get());
    assert_eq!(run(store.put(&mut first)).unwrap(), Written::Done);
    assert_eq!(run(store.put(&mut second)).unwrap(), Written::Conflict);
    let owner = &bed.get("lease", "count")["metadata"]["ownerReferences"][0];
    assert_eq!(owner["uid"], bed.get("serviceaccount", "writer")["metadata"]["uid"]);

    let add = || store.update("count", |counter| counter.count += 1);
    run(futures::future::try_join_all((0..5).map(|_| add()))).unwrap();
    assert_eq!(run(store.list()).unwrap()[0].value.count, 5);
    assert_eq!(run(store.put(&mut first)).unwrap(), Written::Conflict);
    assert_eq!(run(store.delete(&first)).unwrap(), Written::Conflict);

    let mut last = get();
    assert_eq!(run(store.delete(&last)).unwrap(), Written::Done);
    assert_eq!(run(store.put(&mut last)).unwrap(), Written::Conflict, "it came back to life");

    let stored = |version| {
        object("coordination.k8s.io/v1", "Lease", "count")
            .annotation("evictwise.io/version", version)
            .annotation("evictwise.io/state", r#"{"count":7}"#)
    };
    bed.apply(stored("1"));
    assert_eq!(get().value.count, 7);
    bed.apply(stored("2"));
    assert_eq!(
        run(add()).unwrap_err().to_string(),
        "cannot use Lease default/count: its format has version 2, and this program reads version 1"
    );
}

/// Each proxy signs with one token, so a change of proxy is the kubelet's renewal of the token.
#[test]
fn a_service_account_that_was_made_anew_becomes_the_owner() {
    let bed = Testbed::lease();
    let relay = Relay::to(&[]);
    let renew_token = || {
        let proxy = Lag::to(&bed.service_account("writer"));
        relay.set_targets(&[proxy.port()]);
        relay.cut();
        proxy
    };
    let unsigned = bed.with_token("").kubeconfig_via(&format!("http://127.0.0.1:{}", relay.port()));
    let server = connect(&unsigned);
    let owner = || wait_for("an owner", || run(server.owner_in("default")).ok()?).uid;
    let uid = || bed.get("serviceaccount", "writer").uid().to_owned();
    let _first = renew_token();
    assert_eq!(owner().to_string(), uid());

    bed.delete("serviceaccount", "writer");
    let store = Store::<Counter>::new(&server, "default");
    wait_until("the old token to be refused", || {
        run(store.list()).is_err_and(|error| error.code() == Some(401))
    });
    let _second = renew_token();

    assert_eq!(owner().to_string(), uid());
}

#[test]
fn a_bad_kubeconfig_or_a_dead_server_is_named() {
    let path = scratch_dir().join("no-such-kubeconfig");
    let connection = Connection { kubeconfig: Some(path.clone()), context: None };
    let error = run(ApiServer::connect(&connection)).err().unwrap().to_string();
    assert!(error.starts_with(&format!("cannot use kubeconfig {}", path.display())), "{error}");

    std::fs::write(&path, "users:\n- user:\n    token: hush\n\tname: tab\n").unwrap();
    let error = run(ApiServer::connect(&connection)).err().unwrap().to_string();
    assert!(error.contains("line 3") && !error.contains("hush"), "{error}");

    let bed = Testbed::lease();
    let connection =
        Connection { kubeconfig: Some(bed.kubeconfig().into()), context: Some("elsewhere".into()) };
    let error = run(ApiServer::connect(&connection)).err().unwrap().to_string();
    assert!(error.contains("elsewhere"), "{error}");

    let (relay, kubeconfig) = relay_to(&bed);
    relay.set_targets(&[]);
    let server = connect(&kubeconfig);
    let error = run(server.node("a")).unwrap_err().to_string();
    assert!(error.starts_with(&format!("cannot reach the API server at {}", server.url())));
}
