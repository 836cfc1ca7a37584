//! The `AdmissionReview` that goes back to the API server.

use evictwise_rules::{AuditRecord, Outcome, Verdict};
use kube::core::admission::{AdmissionResponse, AdmissionReview};
use kube::core::response::{StatusCause, StatusDetails};
use kube::core::{DynamicObject, Status};

use crate::probe;

pub type Reply = AdmissionReview<DynamicObject>;

pub fn verdict(uid: String, verdict: &Verdict, record: &AuditRecord) -> Reply {
    let mut response = match &verdict.outcome {
        Outcome::Refused(refusal) => {
            let cause = cause(refusal.rule().into(), refusal.finding());
            refuse(uid, &refusal.pod, &refusal.to_string(), cause)
        }
        Outcome::Allowed | Outcome::Warned(_) => allow(uid),
    };
    response.audit_annotations.extend(record.annotations().map(|(key, text)| (key.into(), text)));
    response.warnings = Some(warnings(verdict).map(|text| format!("evictwise: {text}")).collect());
    response.into_review()
}

/// Allowed, since refusing what the guard knows nothing about could stop the whole cluster.
pub fn unrelated(uid: String, what: &str) -> Reply {
    let warning =
        format!("evictwise: not checking {what}; register the guard only for CREATE pods/eviction");
    let mut response = allow(uid);
    response.warnings = Some(vec![warning]);
    response.into_review()
}

/// Refused, since only a refusal tells the prober that a guard has answered.
pub fn probe(uid: String) -> Reply {
    refuse(uid, probe::POD, "the guard was called", cause(probe::CAUSE, String::new()))
        .into_review()
}

pub fn allow(uid: String) -> AdmissionResponse {
    // The only way to make one without kube's own request type.
    let mut response = AdmissionResponse::invalid("");
    (response.uid, response.allowed, response.result) = (uid, true, Status::default());
    response
}

/// Drains retry a 429 and give up on anything else. With `retryAfterSeconds`, client-go would retry
/// in silence and outlast its caller's timeout.
fn refuse(uid: String, pod: &str, message: &str, cause: StatusCause) -> AdmissionResponse {
    let details = StatusDetails {
        name: pod.to_owned(),
        group: String::new(),
        kind: "pods".to_owned(),
        uid: String::new(),
        causes: vec![cause],
        retry_after_seconds: 0,
    };
    let mut response = allow(uid).deny(message);
    response.result =
        Status::failure(message, "TooManyRequests").with_code(429).with_details(details);
    response
}

fn cause(reason: &str, message: String) -> StatusCause {
    StatusCause { reason: reason.to_owned(), message, field: String::new() }
}

fn warnings(verdict: &Verdict) -> impl Iterator<Item = String> {
    let warned = match &verdict.outcome {
        Outcome::Warned(refusal) => Some(format!("{}: {}", refusal.rule(), refusal.finding())),
        Outcome::Allowed | Outcome::Refused(_) => None,
    };
    let waivers = verdict.waivers.iter().map(ToString::to_string);
    warned.into_iter().chain(waivers).chain(verdict.bad_annotations.iter().map(ToString::to_string))
}
