//! The answer to a request for an eviction.

use evictwise_model::{Name, Uid, Workload};
use serde::{Deserialize, Serialize};

use crate::surge::{Obstacle, Start};
use crate::{BadAnnotation, Cause, Mode, Refusal, Rule};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Verdict {
    pub outcome: Outcome,
    pub workload: Option<Workload>,
    pub pod_uid: Option<Uid>,
    pub node: Option<Name>,
    /// Why no rule was applied, if none was.
    pub exemption: Option<Exemption>,
    /// Rules that would have refused, had they not held the pod long enough.
    pub waivers: Vec<Waiver>,
    /// Where the replacement will land. Absent where the verdict was clear without it.
    pub landing: Option<String>,
    pub bad_annotations: Vec<BadAnnotation>,
    /// [`Case::outage_cause`](crate::Case::outage_cause). Only the guard fills in this and the next.
    pub outage_cause: Option<String>,
    /// The node, if it is leaving and the refusal will not end by waiting.
    pub held_node_uid: Option<Uid>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Outcome {
    #[default]
    Allowed,
    /// Allowed, with the refusal that a stricter setting would give.
    Warned(Box<Refusal>),
    Refused(Box<Refusal>),
}

impl Outcome {
    /// Only `enforce` refuses.
    pub fn in_mode(mode: Mode, refusal: Refusal) -> Self {
        match mode {
            Mode::Off => Self::Allowed,
            Mode::Warn => Self::Warned(Box::new(refusal)),
            Mode::Enforce => Self::Refused(Box::new(refusal)),
        }
    }
}

/// An [`Outcome`] in a word.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Decision {
    Allowed,
    Warned,
    Refused,
}

/// Why a pod passes every rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Exemption {
    #[strum(to_string = "the pod does not exist")]
    NoSuchPod,
    #[strum(to_string = "the pod has finished")]
    Finished,
    #[strum(to_string = "the pod is terminating")]
    Terminating,
    #[strum(to_string = "the pod is a mirror pod")]
    Mirror,
    #[strum(to_string = "the pod belongs to a DaemonSet")]
    Daemon,
    #[strum(to_string = "the pod has no controller")]
    Ownerless,
    #[strum(to_string = "the pod runs once, and such pods are not guarded")]
    RunsOnce,
    #[strum(
        to_string = "the pod's owner has no other pod and no scale, and such pods are not guarded"
    )]
    OnePodPerObject,
    #[strum(to_string = "the webhook leaves the pod's namespace out")]
    NamespaceExcluded,
    #[strum(to_string = "the pod's workload is deleted or scaled to zero")]
    Unwanted,
    #[strum(to_string = "the mode is off")]
    ModeOff,
    #[strum(to_string = "the caller is exempt")]
    ExemptCaller,
    #[strum(to_string = "the pod is not Ready")]
    NotReady,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Waiver {
    pub rule: Rule,
    pub way_out: WayOut,
}

/// The limit that ends a hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum WayOut {
    #[strum(to_string = "the hold reached maxHold")]
    MaxHold,
    #[strum(to_string = "the node is about to disappear")]
    DoomedNode,
    #[strum(to_string = "the caller kept asking")]
    Persistence,
    #[strum(to_string = "the workload's own controller asks")]
    OwnController,
    #[strum(to_string = "the pod can run only on the node that is leaving")]
    Pinned,
    #[strum(to_string = "Knative would take a surge for a failure of the pod's Revision")]
    Knative,
    #[strum(
        to_string = "Karpenter answers each surge with another, since the guard may not set karpenter.sh/do-not-disrupt"
    )]
    KarpenterLoop,
}

impl std::fmt::Display for Waiver {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} is waived because {}", self.rule, self.way_out)
    }
}

impl Verdict {
    pub fn exempt(exemption: Exemption) -> Self {
        Self { exemption: Some(exemption), ..Self::default() }
    }

    pub fn decision(&self) -> Decision {
        match self.outcome {
            Outcome::Allowed => Decision::Allowed,
            Outcome::Warned(_) => Decision::Warned,
            Outcome::Refused(_) => Decision::Refused,
        }
    }

    pub fn is_refused(&self) -> bool {
        self.decision() == Decision::Refused
    }

    /// The refusal, whether it is enforced or only a warning.
    pub fn refusal(&self) -> Option<&Refusal> {
        match &self.outcome {
            Outcome::Allowed => None,
            Outcome::Warned(refusal) | Outcome::Refused(refusal) => Some(refusal),
        }
    }

    /// The surge that the guard starts with this verdict, unless the request is a dry run.
    pub fn surge_start(&self) -> Option<&Start> {
        match &self.refusal()?.cause {
            Cause::StartsSurge(start) => Some(start),
            _ => None,
        }
    }

    pub fn starts_surge(&self) -> bool {
        self.surge_start().is_some()
    }

    /// The verdict once its surge has met an obstacle after all.
    #[must_use]
    pub fn without_surge(mut self, obstacle: Obstacle) -> Self {
        if let Outcome::Refused(refusal) = &mut self.outcome
            && let Cause::StartsSurge(start) = &refusal.cause
        {
            (refusal.cause, refusal.obstacle) = (start.otherwise.clone(), Some(obstacle));
            self.landing = None;
        }
        self
    }

    /// The verdict for a dry run, which starts no surge and so would wait for one for ever. A dry
    /// run of a drain does not cordon the node either, so a return to it does not count.
    #[must_use]
    pub fn warn_instead_of_surge(mut self) -> Self {
        self.outcome = match self.outcome {
            Outcome::Refused(refusal)
                if matches!(refusal.cause, Cause::StartsSurge(_))
                    || matches!(refusal.obstacle, Some(Obstacle::SameNode { .. })) =>
            {
                Outcome::Warned(refusal)
            }
            other => other,
        };
        self
    }

    /// The rule that refused, warned or was waived.
    pub fn rule(&self) -> Option<Rule> {
        self.refusal().map(Refusal::rule).or_else(|| self.waivers.first().map(|waiver| waiver.rule))
    }

    /// The verdict's reason in a few words, where there is more to say than that all is well.
    pub fn reason(&self) -> Option<String> {
        let waivers = self.waivers.iter().filter(|_| !self.is_refused()).map(ToString::to_string);
        let sentences = Vec::from_iter(waivers.chain(self.refusal().map(Refusal::finding)));
        let exemption = || self.exemption.map(|exemption| exemption.to_string());
        (!sentences.is_empty()).then(|| sentences.join(". ")).or_else(exemption)
    }
}
