use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;

fn sample() -> Value {
    json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "request": {
            "uid": "1",
            "operation": "CREATE",
            "resource": {"group": "", "version": "v1", "resource": "pods"},
            "subResource": "eviction",
            "namespace": "shop",
            "name": "web-0",
            "userInfo": {"username": "alice", "groups": ["ops"]},
            "object": {
                "metadata": {"annotations": {"reason": "why", "requested-by": "who"}},
                "deleteOptions": {"dryRun": [], "preconditions": {"uid": "2"}},
            },
            "oldObject": null,
            "dryRun": false,
        },
    })
}

fn parse_with(changes: &[(&str, Value)]) -> Result<Subject, String> {
    let mut review = sample();
    for (path, value) in changes {
        *review.pointer_mut(path).unwrap() = value.clone();
    }
    let parsed = Review::parse(review.to_string().as_bytes());
    parsed.map(|review| review.subject).map_err(|error| error.to_string())
}

fn eviction_with(changes: &[(&str, Value)]) -> EvictionRequest {
    match parse_with(changes) {
        Ok(Subject::Eviction(request)) => *request,
        other => panic!("not an eviction: {other:?}"),
    }
}

#[test]
fn either_form_of_dry_run_counts() {
    assert!(!eviction_with(&[]).dry_run);
    assert!(!eviction_with(&[("/request/object/deleteOptions", json!(null))]).dry_run);
    assert!(eviction_with(&[("/request/dryRun", json!(true))]).dry_run);
    assert!(eviction_with(&[("/request/object/deleteOptions/dryRun", json!(["All"]))]).dry_run);
}

#[test]
fn other_requests_are_unrelated_whatever_their_object() {
    for (path, value, expected) in [
        ("/request/subResource", json!(null), "CREATE pods"),
        ("/request/subResource", json!("binding"), "CREATE pods/binding"),
        ("/request/operation", json!("DELETE"), "DELETE pods/eviction"),
        ("/request/resource/group", json!("example.com"), "CREATE pods/eviction"),
    ] {
        let changes = [(path, value), ("/request/object", json!({"metadata": 5}))];
        assert_eq!(parse_with(&changes), Ok(Subject::Unrelated(expected.to_owned())));
    }
}

#[test]
fn an_error_names_its_cause() {
    for (path, value, expected) in [
        ("", json!({}), "the body is not an AdmissionReview: missing field `apiVersion`"),
        (
            "/apiVersion",
            json!("admission.k8s.io/v1beta1"),
            "expected apiVersion admission.k8s.io/v1",
        ),
        ("/request/uid", json!(""), "request.uid is missing"),
        ("/request/name", json!(null), "request.name is missing"),
        ("/request/name", json!("x".repeat(254)), "request.name is longer than 253 bytes"),
        ("/request/object", json!(null), "request.object is missing"),
        ("/request/object", json!("text"), "request.object is not an Eviction"),
    ] {
        let error = parse_with(&[(path, value)]).unwrap_err();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn deep_nesting_does_not_overflow_the_stack() {
    let nested = "[".repeat(1 << 20) + &"]".repeat(1 << 20);
    let review =
        sample().to_string().replace("\"oldObject\":null", &format!("\"oldObject\":{nested}"));
    assert!(Review::parse(review.as_bytes()).is_ok());
    assert!(Review::parse(nested.as_bytes()).is_err());
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        ".{0,8}".prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec(("uid|dryRun|metadata|.", inner), 0..3)
                .prop_map(Value::from_iter),
        ]
    })
}

fn paths(value: &Value, prefix: &str) -> Vec<String> {
    let fields = value.as_object().into_iter().flatten();
    let below = fields.flat_map(|(key, field)| paths(field, &format!("{prefix}/{key}")));
    below.chain([prefix.to_owned()]).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_in_a_review_comes_out_unchanged(
        [pod, user, group, reason] in prop::array::uniform4("(?s).{1,40}"),
    ) {
        let request = eviction_with(&[
            ("/request/name", json!(pod)),
            ("/request/userInfo", json!({"username": user, "groups": [group]})),
            ("/request/object/metadata/annotations/reason", json!(reason)),
        ]);
        let expected =
            EvictionRequest { pod, user, groups: vec![group], reason: Some(reason), ..eviction_with(&[]) };
        prop_assert_eq!(request, expected);
    }

    #[test]
    fn any_value_in_any_field_gives_an_error_or_a_named_pod(
        path in prop::sample::select(paths(&sample(), "")),
        value in any_json(),
    ) {
        if let Ok(Subject::Eviction(request)) = parse_with(&[(&path, value)]) {
            prop_assert!(!request.namespace.is_empty() && !request.pod.is_empty());
        }
    }

    #[test]
    fn a_cut_review_is_an_error_and_a_damaged_one_no_panic(at: prop::sample::Index, byte: u8) {
        let mut bytes = sample().to_string().into_bytes();
        let at = at.index(bytes.len());
        prop_assert!(Review::parse(&bytes[..at]).is_err());
        bytes[at] = byte;
        let _ = Review::parse(&bytes);
    }
}
