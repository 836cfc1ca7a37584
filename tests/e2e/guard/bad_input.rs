//! Reviews, files, flags and annotations that are wrong.

use std::process::Command;

use super::*;

#[test]
fn a_bad_review_gets_a_clear_answer_and_the_guard_carries_on() {
    const LIMIT: usize = 4 << 20;
    let bed = two_nodes();
    let db = &bed.start(statefulset("db", 1))[0];
    let guard = Guard::start(&bed);
    let post = |body: Vec<u8>| guard.endpoint().post("/validate?timeout=soon", body);
    let good = review_of("db-0").to_string();
    let padded = |length: usize| (good.clone() + &" ".repeat(length - good.len())).into_bytes();

    for (body, status, expected) in [
        (Vec::new(), 400, "the body is not an AdmissionReview: EOF"),
        (b"\xff\xfe".to_vec(), 400, "the body is not an AdmissionReview: expected value"),
        (good.as_bytes()[..100].to_vec(), 400, "the body is not an AdmissionReview: EOF"),
        (vec![b'['; 1 << 20], 400, "the body is not an AdmissionReview"),
        (good.replace("db-0", "").into_bytes(), 400, "request.name is missing"),
        (padded(LIMIT + 1), 413, "the review is larger than the limit of 4 MiB"),
    ] {
        let reply = post(body);
        assert_eq!(reply.status, status, "{reply:?}");
        assert!(reply.message().starts_with(expected), "{reply:?}");
    }
    assert_eq!(post(padded(LIMIT)).success()["response"]["allowed"], false);
    assert_eq!(guard.endpoint().get("/validate").status, 405);
    assert_eq!(guard.metric("evictwise_guard_bad_reviews_total"), 6.0);

    // As large as the API server takes.
    let large = json!({"metadata": {"annotations": {"note": "x".repeat((3 << 20) - 1000)}}});
    assert_refused(&bed.evict_with(db, large), "MinReplicas");
}

#[test]
fn registered_for_something_else_it_warns_and_blocks_nothing() {
    let bed = Testbed::lease();
    let guard = Guard::with().spawn(&bed);
    guard.wait_ready();
    let rules = json!([{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["secrets"]}]);
    bed.register_webhooks([guard.webhook().merge(json!({"rules": rules}))]);

    let reply = bed.try_create(object("v1", "Secret", "default/key"));

    assert_eq!(reply.status, 201, "{reply:?}");
    assert!(reply.warnings().concat().contains("not checking CREATE secrets"), "{reply:?}");
}

#[test]
fn a_bad_annotation_is_reported_and_protects_as_configured() {
    let bed = two_nodes();
    let db =
        &bed.start(statefulset("db", 1).annotation("evictwise.io/min-replicas", "<1>\n\"one\""))[0];
    let guard = Guard::start(&bed);
    let expected =
        "ignoring evictwise.io/min-replicas on StatefulSet default/db: expected a whole number";

    let reply = bed.evict(db);

    assert_refused(&reply, "MinReplicas");
    assert!(reply.warnings().concat().contains(expected), "{reply:?}");
    assert!(
        wait_for_event(&bed, db, "BadAnnotation")["message"]
            .as_str()
            .unwrap()
            .starts_with(expected)
    );
    assert_eq!(guard.metric("evictwise_guard_bad_annotations_total"), 1.0);
}

#[test]
fn a_bad_file_or_flag_stops_the_start() {
    let folder = scratch_dir();
    std::fs::write(folder.join("guard.yaml"), "defaults:\n  mode: warn\n  minReplica: 3\n")
        .unwrap();
    for (flag, expected) in [
        (
            "--config=guard.yaml",
            "guard.yaml:3: defaults: unknown key `minReplica`; did you mean `minReplicas`?",
        ),
        ("--config=missing.yaml", "missing.yaml: No such file"),
        ("--listen=8443", "expected IP:PORT"),
        ("--log-level=loud", "invalid --log-level \"loud\""),
        ("--tls-cert-file=tls.crt", "--tls-private-key-file"),
        ("--namespace=evictwise", "cannot use kubeconfig none"),
    ] {
        let mut guard = Command::new(env!("CARGO_BIN_EXE_evictwise"));
        let output = run(guard.current_dir(&folder).args(["guard", "--kubeconfig=none", flag]));
        assert!(
            matches!(output.code, Some(1 | 2)) && output.stderr.contains(expected),
            "{output:?}"
        );
    }
}
