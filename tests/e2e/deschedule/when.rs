//! The hourly limit, windows and pauses. With an interval of a day, every cycle but the first is
//! one that something in the cluster has started.

use jiff::{SignedDuration, Timestamp};

use super::*;

const LEASE: &str = "evictwise-descheduler-outcomes";
const DAILY: &str = "--descheduling-interval 24h";

/// Applications with both their pods on `a`, for one move each. Returns all the pods.
fn crowd(bed: &Testbed, apps: &[&str]) -> Vec<Value> {
    apps.iter().for_each(|app| drop(bed.apply_on(deployment(app, 2), &["a", "a"])));
    apps.iter().flat_map(|app| bed.wait_ready(*app, 2)).collect()
}

/// What `evictwise plan` prints for the live cluster.
fn planned(bed: &Testbed, policy: &PolicyFile) -> String {
    let mut command = bed.command(env!("CARGO_BIN_EXE_evictwise"));
    let file = bed.file("policy.json", policy.to_string());
    let text = run(command.args(["plan", "--policy-config-file"]).arg(file)).success();
    Vec::from_iter(text.split_whitespace()).join(" ")
}

fn stored(bed: &Testbed) -> Value {
    let lease = bed.get("lease", LEASE);
    serde_json::from_str(lease["metadata"]["annotations"]["evictwise.io/state"].as_str().unwrap())
        .unwrap()
}

#[test]
fn the_hourly_limit_holds_over_three_uncordons_a_crash_and_single_runs() {
    let bed = Testbed::lease();
    bed.apply(node("a"));
    bed.apply_all(["b", "c", "d"].map(|name| node(name).cordoned()));
    let pods = crowd(&bed, &["u", "v", "w", "x", "y", "z"]);
    let policy = duplicates().set("maxNoOfPodsToEvictTotal", 2).set("maxNoOfPodsToEvictPerHour", 3);
    let descheduler = Descheduler::start(&bed, &policy, DAILY);
    descheduler.wait_cycles(1);

    let after_uncordon = |node| {
        bed.uncordon(node);
        descheduler.wait_cycles(1);
        gone(&bed, &pods)
    };
    assert_eq!(["b", "c", "d"].map(after_uncordon), [2, 3, 3]);
    assert_holds(&descheduler.metrics(), "maximum number of evicted pods per hour reached");

    descheduler.kill();
    let restarted = Descheduler::start(&bed, &policy, DAILY);
    restarted.wait_cycles(1);
    drop(restarted);
    for report in [deschedule(&bed, &policy, ""), planned(&bed, &policy)] {
        assert_holds(&report, "but maxNoOfPodsToEvictPerHour is reached");
    }
    assert_eq!(gone(&bed, &pods), 3);

    // An hour on, only the one move that is still recent counts.
    let ago = |minutes| (Timestamp::now() - SignedDuration::from_mins(minutes)).to_string();
    let state = json!({"memory": {"hourlyMoves": {ago(61): 2, ago(50): 1}}});
    bed.annotate("lease", LEASE, "evictwise.io/state", &state.to_string());
    let policy = policy.set("maxNoOfPodsToEvictTotal", 9);
    let runs = [(); 3].map(|()| Process::spawn(&mut descheduler_command(&bed, &policy)));
    let at_once = runs.map(|run| run.wait().stderr).concat();
    let logs = at_once + &deschedule(&bed, &policy, "");
    assert_eq!(logs.matches(" evicted pod=").count(), 2, "{logs}");
}

#[test]
fn no_move_starts_outside_a_window_over_midnight_or_in_summer_time() {
    let (bed, pods) = with_duplicates();
    let now = Timestamp::now();
    let shifted = |minutes: i64, format: &str| {
        (now + SignedDuration::from_mins(minutes)).strftime(format).to_string()
    };
    let with_window = |window: Value| duplicates().set("windows", json!([window]));

    // Where it is now between 00:00 and 01:00. The sign in these names is that of UTC's offset.
    let hour: i64 = shifted(0, "%H").parse().unwrap();
    let behind = if hour <= 12 { hour } else { hour - 24 };
    let night_from = |days_ago: i64| {
        let day = shifted(-60 * (behind + 24 * days_ago), "%a");
        let zone = format!("Etc/GMT{behind:+}");
        with_window(json!({"days": [day], "start": "22:00", "end": "02:00", "timeZone": zone}))
    };
    // One of the two always has summer time, which is an hour ahead of this offset.
    let (zone, standard) = match shifted(0, "%m%d").as_str() {
        day if ("0401".."1020").contains(&day) => ("Europe/Berlin", 60),
        _ => ("Australia/Sydney", 600),
    };
    let around = |offset: i64| {
        let [start, end] = [offset - 20, offset + 20].map(|minutes| shifted(minutes, "%H:%M"));
        with_window(json!({"start": start, "end": end, "timeZone": zone}))
    };

    for closed in [night_from(0), around(standard)] {
        for report in [deschedule(&bed, &closed, ""), planned(&bed, &closed)] {
            assert_holds(&report, "no window is open until ");
        }
    }
    assert_holds(&planned(&bed, &around(standard + 60)), "1 move in the next cycle");

    let descheduler = Descheduler::start(&bed, night_from(0), DAILY);
    descheduler.wait_cycles(1);
    assert_eq!(gone(&bed, &pods), 0);
    descheduler.replace_policy(night_from(1));
    wait_spread(&bed, "web");
}

#[test]
#[ignore = "needs libfaketime, at the path in LIBFAKETIME"]
fn a_running_descheduler_waits_for_midnight_and_for_the_change_to_summer_time() {
    // In Berlin, the first is ten seconds before midnight, and the second before 02:00 turns 03:00.
    for (clock, start, opening) in [
        ("2026-03-28 22:59:50", "00:00", "2026-03-28T23:00:0"),
        ("2026-03-29 00:59:50", "03:00", "2026-03-29T01:00:0"),
    ] {
        let (bed, _) = with_duplicates();
        let window =
            json!({"days": ["Sun"], "start": start, "end": "04:00", "timeZone": "Europe/Berlin"});
        let mut command = descheduler_command(&bed, duplicates().set("windows", json!([window])));
        command.env("LD_PRELOAD", std::env::var_os("LIBFAKETIME").unwrap());
        command.envs([
            ("FAKETIME", &*format!("@{clock}")),
            ("TZ", "UTC"),
            ("DONT_FAKE_MONOTONIC", "1"),
        ]);
        let descheduler = Process::spawn(command.args(DAILY.split(' ')));
        descheduler.wait_for_log(" evicted pod=");
        let log = descheduler.stderr();
        assert_holds(
            &log,
            &format!("no window is open until Sun 2026-03-29 {start} Europe/Berlin"),
        );
        let eviction = log.lines().find(|line| line.contains(" evicted pod=")).unwrap();
        assert!(eviction.starts_with(opening), "{log}");
    }
}

#[test]
fn failing_replacements_and_the_annotation_pause_it_until_they_end() {
    let bed = Testbed::lease();
    bed.add_nodes(&["a", "b"]);
    let apps = ["x", "y", "z"];
    crowd(&bed, &apps);
    let broken_node = bed.kubelet().ignore(on_node("b"));
    deschedule(&bed, duplicates(), "");
    for app in apps {
        wait_spread(&bed, app);
        let new = bed.pods(app).into_iter().find(|pod| pod.node() == "b").unwrap();
        let waiting = json!({"name": "app", "state": {"waiting": {"reason": "ImagePullBackOff"}}});
        bed.patch_status("pod", &new, json!({"containerStatuses": [waiting]}));
    }
    let pods = crowd(&bed, &["web"]);

    let why = "paused since 3 replacements fail to turn Ready (default/";
    for report in [planned(&bed, &duplicates()), deschedule(&bed, duplicates(), "")] {
        assert_holds(&report, why);
    }
    assert_eq!(stored(&bed)["memory"]["unreadyReplacements"].as_array().unwrap().len(), 3);
    let descheduler = Descheduler::start(&bed, duplicates(), DAILY);
    descheduler.wait_cycles(1);
    assert_holds(&descheduler.metrics(), "paused{reason=\"failing_replacements\"} 1");

    bed.annotate("namespace", "default", "evictwise.io/paused", "true");
    broken_node.release();
    apps.iter().for_each(|app| drop(bed.wait_ready(*app, 2)));
    descheduler
        .wait_for_log("`kubectl annotate namespace default evictwise.io/paused-` resumes it");
    assert_holds(&planned(&bed, &duplicates()), "paused by evictwise.io/paused=\"true\"");
    deschedule(&bed, duplicates(), "");
    assert_eq!(gone(&bed, &pods), 0);

    bed.kubectl("annotate namespace default evictwise.io/paused-").success();
    wait_spread(&bed, "web");
    assert_holds(&descheduler.metrics(), "paused{reason=\"annotation\"} 0");
}

#[test]
fn the_annotation_stops_a_cycle_that_is_evicting() {
    let bed = Testbed::lease();
    bed.add_nodes(&["a", "b"]);
    let pods = crowd(&bed, &["y", "z"]);
    let mut command = descheduler_command(&bed, duplicates());
    let slow = Process::spawn(
        command.args(["--client-connection-qps=0.2", "--client-connection-burst=1"]),
    );
    slow.wait_for_log(" evicted pod=");
    bed.annotate("namespace", "default", "evictwise.io/paused", "true");
    assert_holds(&slow.wait().stderr, "left 1 (NoStart)");
    assert_eq!(gone(&bed, &pods), 1);
}
