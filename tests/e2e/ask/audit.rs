//! `audit` of a real drain.

use evictwise_testbed::*;

use super::*;

#[test]
fn a_drain_with_20_surges_is_20_moves_by_the_drainer_and_no_failure() {
    let bed = Testbed::lease();
    bed.add_nodes(&["a"]);
    let apps = Vec::from_iter((0..20).map(|number| format!("app-{number}")));
    bed.apply_all(apps.iter().map(|app| deployment(app, 1)));
    for app in &apps {
        bed.wait_object("deployment", app, |it| it["status"]["readyReplicas"] == 1);
    }
    bed.add_nodes(&["b"]);
    let [first, second] = Guard::with().start_two(&bed);

    bed.user("alice").kubectl("drain a").success();
    wait_until("every surge's end to be logged", || {
        let records = [&first, &second].map(|guard| guard.records("surge")).concat();
        records.iter().filter(|record| record["event"] == "completed").count() == 20
            && first.records("outcome").len() >= 20
    });

    let (stream, log) = logs(&bed, [&first, &second]);
    for files in [stream.clone(), log.clone(), format!("{stream} {log}")] {
        let (audit, _) = report(&mut offline(&format!("audit {files} --since 1h")));
        let requests = &audit["requests"];
        assert_eq!([&requests["evicted"], &requests["failed"]], [20, 0], "{files}\n{audit:#}");
        assert_eq!(column(items(&audit["callers"]), "user"), ["alice"], "{files}\n{audit:#}");
        assert_eq!(audit["surgeCounts"]["completed"], 20);
        assert!(!column(items(&audit["refusals"]), "rule").contains(&"Surging"));
        assert_eq!(audit["outages"], json!([]));
    }
    let (audit, _) = report(&mut offline(&format!("audit {stream} --timeline node")));
    let moves = items(&audit["timelines"][0]["entries"]).iter().filter(|it| it["to"] == "b");
    assert_eq!((audit["timelines"][0]["name"].as_str(), moves.count()), (Some("a"), 20));
    let (earlier, _) = report(&mut offline(&format!("audit {stream} --until 1h")));
    assert_eq!(earlier["requests"]["evicted"], 0);
}
