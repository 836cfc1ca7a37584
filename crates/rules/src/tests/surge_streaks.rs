//! Workloads that are surged again and again.

use std::sync::LazyLock;

use super::surge::{at, lone, one};
use crate::surge::{Slot, Slots, Streaks};

fn slot(deployment: &str, second: u64) -> Slot {
    static SLOT: LazyLock<Slot> = LazyLock::new(|| {
        lone(one()).surge_verdict("web-0", at(0)).surge_start().unwrap().slot.clone()
    });
    Slot {
        deployment: deployment.into(),
        deployment_uid: deployment.into(),
        started: at(second),
        ..SLOT.clone()
    }
}

/// Surges of `web` that begin at these minutes, and take one each.
fn surged(replicas: u32, minutes: impl IntoIterator<Item = u64>) -> Streaks {
    let mut streaks = Streaks::default();
    for minute in minutes {
        streaks.count(&slot("web", minute * 60), replicas, at(minute * 60 + 60));
    }
    streaks
}

#[test]
fn five_surges_for_each_replica_with_no_long_pause_are_a_loop() {
    for (case, streaks, minute, expected) in [
        ("four", surged(1, 0..4), 5, 0),
        ("five", surged(1, 0..5), 5, 1),
        ("five, twenty minutes ago", surged(1, 0..5), 25, 1),
        ("five, longer ago", surged(1, 0..5), 26, 0),
        ("five slow ones", surged(1, [0, 21, 42, 63, 84]), 85, 1),
        ("five with a longer pause", surged(1, [0, 1, 23, 24, 25]), 26, 0),
        ("nine of two replicas", surged(2, 0..9), 10, 0),
        ("ten of two replicas", surged(2, 0..10), 10, 1),
    ] {
        assert_eq!(streaks.loops(at(minute * 60)).count(), expected, "{case}");
    }
}

#[test]
fn an_upgrade_of_many_workloads_neither_hides_a_loop_nor_fills_the_record() {
    let mut streaks = surged(1, 0..4);
    for number in 0..1000 {
        streaks.count(&slot(&format!("app-{number}"), 300), 1, at(301));
    }
    streaks.count(&slot("web", 400), 1, at(410));
    let loops = Vec::from_iter(streaks.loops(at(410)).map(ToString::to_string));
    assert_eq!(loops, ["Deployment default/web has been surged 5 times in 7 min"]);
    assert!(serde_json::to_string(&streaks).unwrap().len() < 16 << 10);
}

#[test]
fn stored_streaks_open() {
    let text = r#"{"taken":[],"cooling":{},"streaks":[{"namespace":"default","deployment":"web","deploymentUid":"web","replicas":1,"surges":5,"unhidden":0,"since":"2025-06-01T00:00:00Z","latest":"2025-06-01T00:05:00Z"}]}"#;
    let slots: Slots = serde_json::from_str(text).unwrap();
    assert_eq!(slots.streaks, surged(1, 0..5));
    assert_eq!(serde_json::to_string(&slots).unwrap(), text);
}

#[test]
fn only_surges_that_moved_the_pod_count_as_feeding_karpenter() {
    let mut streaks = surged(1, 0..1);
    let feeds = |streaks: &Streaks| streaks.feeds_karpenter(&"web".into(), at(300));
    streaks.note_unhidden(&slot("web", 100));
    assert!(!feeds(&streaks));
    streaks.note_unhidden(&slot("web", 200));
    assert!(feeds(&streaks));
    streaks.forget_unhidden(&slot("web", 200));
    assert!(!feeds(&streaks));
}
