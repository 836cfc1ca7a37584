//! The `AdmissionReview` that goes back to the API server.

use std::collections::BTreeMap;

use evictwise_rules::{AuditRecord, Outcome, Refusal, Verdict};
use serde_json::{Value, json};

use crate::probe;
use crate::review::{API_VERSION, KIND};

pub fn verdict(uid: &str, verdict: &Verdict, record: &AuditRecord) -> Value {
    let mut response = json!({
        "uid": uid,
        "allowed": !verdict.is_refused(),
        "auditAnnotations": BTreeMap::from_iter(record.annotations()),
        "warnings": Vec::from_iter(warnings(verdict).map(|text| format!("evictwise: {text}"))),
    });
    if let Outcome::Refused(refusal) = &verdict.outcome {
        response["status"] = status(refusal);
    }
    review(response)
}

/// Allowed, since refusing what the guard knows nothing about could stop the whole cluster.
pub fn unrelated(uid: &str, what: &str) -> Value {
    let warning =
        format!("evictwise: not checking {what}; register the guard only for CREATE pods/eviction");
    review(json!({"uid": uid, "allowed": true, "warnings": [warning]}))
}

/// Refused, since only a refusal tells the prober that a guard has answered.
pub fn probe(uid: &str) -> Value {
    let status = json!({
        "code": 429,
        "reason": "TooManyRequests",
        "message": "the guard was called",
        "details": {"name": probe::POD, "kind": "pods", "causes": [{"reason": probe::CAUSE}]},
    });
    review(json!({"uid": uid, "allowed": false, "status": status}))
}

fn review(response: Value) -> Value {
    json!({"apiVersion": API_VERSION, "kind": KIND, "response": response})
}

/// Drains retry a 429 and give up on anything else. With `retryAfterSeconds`, client-go would retry
/// in silence and outlast its caller's timeout.
fn status(refusal: &Refusal) -> Value {
    json!({
        "status": "Failure",
        "code": 429,
        "reason": "TooManyRequests",
        "message": refusal.to_string(),
        "details": {
            "name": refusal.pod,
            "kind": "pods",
            "causes": [{"reason": refusal.rule(), "message": refusal.finding()}],
        },
    })
}

fn warnings(verdict: &Verdict) -> impl Iterator<Item = String> {
    let warned = match &verdict.outcome {
        Outcome::Warned(refusal) => Some(format!("{}: {}", refusal.rule(), refusal.finding())),
        Outcome::Allowed | Outcome::Refused(_) => None,
    };
    let waivers = verdict.waivers.iter().map(ToString::to_string);
    warned.into_iter().chain(waivers).chain(verdict.bad_annotations.iter().map(ToString::to_string))
}
