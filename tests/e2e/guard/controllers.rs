//! Evictions that race a controller which is about to delete a pod.

use super::*;

const TRIES: usize = 10;

/// Runs `race` on several workloads, one after another, and checks that none ever reached zero.
fn never_zero(
    workload: impl Fn(&str) -> Object,
    replicas: usize,
    race: impl Fn(&Testbed, &str, &[Value]),
) {
    let bed = two_nodes();
    let apps: Vec<String> = (0..TRIES).map(|index| format!("app{index}")).collect();
    bed.apply_all(apps.iter().map(|app| anywhere(workload(app))));
    let pods: Vec<_> = apps.iter().map(|app| bed.wait_ready(app, replicas)).collect();
    let guard = Guard::start(&bed);

    let gauges: Vec<Gauge> = apps.iter().map(|app| bed.watch_ready(app)).collect();
    apps.iter().zip(&pods).for_each(|(app, pods)| race(&bed, app, pods));

    let lowest: Vec<usize> = gauges.iter().map(Gauge::lowest).collect();
    assert!(!lowest.contains(&0), "{lowest:?}");
    let undecided = guard.audit().into_iter().filter(|record| record["rule"] == "Unavailable");
    assert!(undecided.count() < TRIES / 2, "the guard decided too few races to prove anything");
}

#[test]
fn evictions_timed_against_a_scale_down_never_reach_zero() {
    never_zero(
        |app| deployment(app, 2),
        2,
        |bed, app, pods| {
            bed.scale("deployment", app, 1);
            bed.evict_at_once(pods, &["alice"]);
            bed.wait_ready(app, 1);
        },
    );
}

#[test]
fn evictions_timed_against_the_end_of_a_rollout_never_reach_zero() {
    never_zero(
        |app| deployment(app, 1),
        1,
        |bed, app, old| {
            let old_uid = old[0].uid().to_owned();
            let (is_of_app, is_new) = (of_app(app), move |pod: &Value| pod.uid() != old_uid);
            let by_hand = bed.kubelet().ignore({
                let is_new = is_new.clone();
                move |pod| is_of_app(pod) && is_new(pod)
            });
            bed.patch("deployment", app, image("app:2"));
            let is_bound = |pod: &&Value| is_new(pod) && !pod.node().is_empty();
            let new = wait_for("the new pod", || bed.pods(app).iter().find(is_bound).cloned());

            bed.patch_status(
                "pod",
                &new,
                Object::from(new.clone()).running(true).json()["status"].take(),
            );
            bed.evict(&new);
            by_hand.release();
            bed.wait_gone("pod", &old[0]);
        },
    );
}

#[test]
fn evictions_timed_against_a_statefulset_s_rollout_never_reach_zero() {
    never_zero(
        |app| statefulset(app, 2),
        2,
        |bed, app, pods| {
            bed.patch("statefulset", app, image("app:2"));
            bed.evict(&pods[0]);
            bed.wait_gone("pod", &pods[1]);
        },
    );
}

/// `minReadySeconds` draws out the moment in which a pod is Ready and not yet available.
#[test]
fn a_rollout_deletes_ready_pods_that_are_not_available_so_they_do_not_count() {
    let bed = two_nodes();
    bed.kubelet()
        .keep_unready(|pod| pod["spec"]["containers"][0]["image"].to_string().contains("broken"));
    let [fresh, settled] = [("fresh", 500), ("settled", 0)].map(|(app, seconds)| {
        bed.apply(anywhere(deployment(app, 2)).set("/spec/minReadySeconds", seconds));
        let pod = bed.wait_ready(app, 2).remove(0);
        // A rollout scales the oldest ReplicaSet down first, and ages are in whole seconds.
        let second = jiff::Timestamp::now().as_second();
        wait_until("the next second", || jiff::Timestamp::now().as_second() > second);
        bed.patch("deployment", app, image("broken:1"));
        bed.wait_object("deployment", app, |it| {
            it["status"]["replicas"] == 3 && it["status"]["readyReplicas"] == 2
        });
        pod
    });
    let _guard = Guard::start(&bed);

    assert_refused(&bed.evict(&fresh), "MinReplicas");
    assert_evicted(&bed.evict(&settled));

    bed.patch("deployment", "fresh", image("broken:2"));
    bed.wait_object("deployment", "fresh", |it| it["status"]["readyReplicas"] == 1);
}

/// Its status counts a terminating pod as a replica but not as updated, just as in a rollout.
#[test]
fn a_statefulset_s_pod_that_is_slow_to_go_is_no_rollout() {
    let bed = two_nodes();
    let pods = bed.start(anywhere(statefulset("db", 3)));
    bed.kubelet().hold_terminating(of_app("db"));
    bed.scale("statefulset", "db", 2);
    bed.wait_object("statefulset", "db", |set| {
        set["status"]["replicas"] == 3 && set["status"]["updatedReplicas"] == 2
    });
    let _guard = Guard::start(&bed);

    assert_evicted(&bed.evict(&pods[0]));
    assert_refused(&bed.evict(&pods[1]), "MinReplicas");
}

/// The worst timing, made certain: the controller has not acted yet, and the cache knows nothing.
#[test]
fn a_change_that_neither_the_controller_nor_the_cache_has_seen_counts() {
    let bed = two_nodes();
    let web = bed.start(anywhere(deployment("web", 2)));
    let api = bed.start(
        anywhere(deployment("api", 2)).set("/spec/strategy/rollingUpdate/maxUnavailable", 1),
    );
    let db = bed.start(anywhere(statefulset("db", 2)));
    let queue =
        bed.start(anywhere(statefulset("queue", 2)).set("/spec/updateStrategy/type", "OnDelete"));
    let pods = [&web[0], &web[1], &api[0], &db[0], &queue[0]];
    let lag = Lag::to(&bed);
    let _guard = Guard::with().kubeconfig(lag.kubeconfig()).start(&bed);
    pods.iter().for_each(|pod| drop(wait_for_answer(&bed, pod, "")));

    lag.hold_watches();
    bed.controller_manager().signal(Signal::STOP);
    bed.scale("deployment", "web", 1);
    bed.patch("deployment", "api", image("app:2"));
    bed.patch("statefulset", "db", image("app:2"));
    bed.scale("statefulset", "queue", 1);
    let replies = pods.map(|pod| bed.evict(pod));
    let surplus = bed.evict(&queue[1]);
    bed.controller_manager().signal(Signal::CONT);

    for reply in &replies {
        assert_refused(reply, "MinReplicas");
        assert!(reply.message().contains("1 about to go in a rollout or scale-down"), "{reply:?}");
    }
    assert_evicted(&surplus);
}

#[test]
fn a_rollout_s_starting_pod_is_held_unless_it_is_failing() {
    let bed = two_nodes();
    let old = bed.start(deployment("web", 1)).remove(0);
    let _guard = Guard::start(&bed);
    bed.kubelet().keep_unready(|pod| pod["spec"]["containers"][0]["image"] == "app:2");
    bed.patch("deployment", "web", image("app:2"));
    let is_new = |pod: &Value| pod.uid() != old.uid() && pod.condition("Ready") == "False";
    let new = wait_for("the new pod", || bed.pods("web").into_iter().find(is_new));

    let reply = bed.evict(&new);
    assert_refused(&reply, "MinReplicas");
    assert!(reply.message().contains("is starting"), "{}", reply.message());

    let mut statuses = new["status"]["containerStatuses"].clone();
    statuses[0]["state"] = json!({"waiting": {"reason": "CrashLoopBackOff"}});
    bed.patch_status("pod", &new, json!({"containerStatuses": statuses}));
    let reply = evict_when_allowed(&bed, &new);
    assert_eq!(reply.warnings(), [] as [String; 0]);
}

/// The eviction waits in another webhook, after the guard has allowed it.
#[test]
fn a_scale_down_that_overtakes_an_allowed_eviction_takes_the_same_pod() {
    let bed = two_nodes();
    let apps = Vec::from_iter((0..6).map(|index| format!("app{index}")));
    bed.apply_all(apps.iter().map(|app| anywhere(deployment(app, 2))));
    let pods = Vec::from_iter(apps.iter().map(|app| bed.wait_ready(app, 2).remove(0)));
    let (guard, slow) = (Guard::start(&bed), SlowWebhook::new());
    pods.iter().for_each(|pod| drop(wait_for_answer(&bed, pod, "")));
    bed.register_webhooks([guard.webhook(), slow.on("CREATE", "pods/eviction")]);

    for (app, pod) in apps.iter().zip(&pods) {
        let ready = bed.watch_ready(app);
        std::thread::scope(|scope| {
            scope.spawn(|| bed.evict(pod));
            let _waiting = slow.next_request();
            let is_allowed = |it: &Value| it["pod"] == pod.name() && it["dryRun"] == false;
            wait_until("the verdict", || guard.audit().iter().any(is_allowed));
            bed.scale("deployment", app, 1);
            wait_until("the scale-down", || bed.pods(app).len() == 1);
        });
        assert_eq!(ready.lowest(), 1, "{app}");
    }
}
