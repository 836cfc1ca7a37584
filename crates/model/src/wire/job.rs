//! What decides whether an eviction fails a Job.

use serde::{Deserialize, Serialize};

use crate::Name;

pub(super) const DEFAULT_BACKOFF_LIMIT: u32 = 6;
/// Of a container that SIGKILL or SIGTERM ends.
const EXIT_CODES_OF_SIGNALS: [i32; 2] = [137, 143];

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct FailurePolicy {
    rules: Vec<Rule>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rule {
    action: Name,
    on_pod_conditions: Vec<Pattern>,
    #[serde(skip_serializing_if = "Option::is_none")]
    on_exit_codes: Option<ExitCodes>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct ExitCodes {
    operator: Name,
    values: Vec<i32>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Pattern {
    r#type: Name,
    status: Option<Name>,
}

/// Pods that have ended and are not in the status's counts yet.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Uncounted {
    pub failed: Vec<Name>,
}

impl FailurePolicy {
    /// A pod's exit code is not known before it exits. So a rule on the codes of signals is taken to
    /// match if it does harm, and to miss if it would ignore the failure.
    pub fn action_on_eviction(&self) -> Option<&str> {
        let is_eviction = |pattern: &Pattern| {
            pattern.r#type == "DisruptionTarget"
                && pattern.status.as_ref().is_none_or(|status| status == "True")
        };
        let rule = self.rules.iter().find(|rule| {
            rule.on_pod_conditions.iter().any(is_eviction)
                || (rule.action != "Ignore"
                    && rule.on_exit_codes.as_ref().is_some_and(ExitCodes::match_a_signal))
        })?;
        Some(&rule.action)
    }
}

impl ExitCodes {
    fn match_a_signal(&self) -> bool {
        let wants_listed = self.operator == "In";
        EXIT_CODES_OF_SIGNALS.iter().any(|code| self.values.contains(code) == wants_listed)
    }
}
