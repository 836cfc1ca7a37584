//! Tells everyone but the caller about a verdict.

use std::time::{Duration, Instant};

use evictwise_client::{Event, Subject};
use evictwise_model::{Kind, Meta, Timestamp};
use evictwise_rules::{AuditRecord, Cause, Outcome, Rule, Verdict};

use crate::Guard;
use crate::review::EvictionRequest;

/// Some callers retry without a pause.
const LOG_TROUBLE_EVERY: Duration = Duration::from_secs(10);

impl Guard {
    pub(crate) fn report(&self, request: &EvictionRequest, verdict: &Verdict) -> AuditRecord {
        let EvictionRequest { user, namespace, pod, dry_run, .. } = request;
        let record = AuditRecord {
            dry_run: *dry_run,
            ..AuditRecord::new(Timestamp::now(), user, namespace, pod, verdict)
        };
        if !self.audit.write(&record) {
            self.metrics.audit_dropped.inc();
        }
        self.metrics.count_verdict(&record);
        self.metrics.bad_annotations.inc_by(verdict.bad_annotations.len() as u64);
        self.log_trouble(verdict);
        if !dry_run {
            events(request, verdict).into_iter().for_each(|event| self.events.publish(event));
        }
        record
    }

    fn log_trouble(&self, verdict: &Verdict) {
        if let Some(Cause::Unavailable { why }) = verdict.refusal().map(|refusal| &refusal.cause) {
            let mut last_logged = self.trouble_logged.lock();
            if last_logged.is_none_or(|instant| instant.elapsed() >= LOG_TROUBLE_EVERY) {
                *last_logged = Some(Instant::now());
                tracing::warn!(why, "cannot decide on an eviction");
            }
        }
    }
}

/// Some callers, Karpenter among them, never show a refusal's message.
fn events(request: &EvictionRequest, verdict: &Verdict) -> Vec<Event> {
    let Some(uid) = verdict.pod_uid.clone() else { return Vec::new() };
    let (namespace, name) = (request.namespace.as_str().into(), request.pod.as_str().into());
    let subject = Subject::new(Kind::Pod, &Meta { namespace, name, uid, ..Meta::default() });
    let event = |reason: &str, action: &str, note: String| Event {
        subject: subject.clone(),
        warning: true,
        reason: reason.to_owned(),
        action: action.to_owned(),
        note,
    };
    let user = &request.user;

    let mut events = Vec::from_iter(match &verdict.outcome {
        Outcome::Allowed => None,
        Outcome::Warned(refusal) => {
            let note =
                format!("Allowed an eviction by {user} with a warning: {}.", refusal.finding());
            Some(event(refusal.rule().into(), "AllowEviction", note))
        }
        // The Deployment's Events tell of a surge, which is no cause for a warning.
        Outcome::Refused(refusal) if refusal.rule() == Rule::Surging => None,
        Outcome::Refused(refusal) => {
            let note = format!("Refused an eviction by {user}: {refusal}");
            Some(event(refusal.rule().into(), "RefuseEviction", note))
        }
    });
    events.extend(verdict.waivers.iter().filter(|_| !verdict.is_refused()).map(|waiver| {
        let note = format!("Allowed an eviction by {user}: {waiver}.");
        event(waiver.rule.into(), "AllowEviction", note)
    }));
    if !verdict.bad_annotations.is_empty() {
        let notes: Vec<String> = verdict.bad_annotations.iter().map(ToString::to_string).collect();
        events.push(event("BadAnnotation", "IgnoreAnnotation", notes.join("\n")));
    }
    events
}
