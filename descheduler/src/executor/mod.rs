//! Turns the planner's moves into evictions. It runs on the planner's blocking thread.

mod hourly_limit;
mod rate_limit;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use evictwise_client::{ApiServer, Eviction, EvictionResult, Outcomes, Written};
use evictwise_model::{Cluster, Name, Pod, Timestamp};
use evictwise_planner::plan::{Answer, Executor, LiveObjects, Move, MoveContext, Origin};
use evictwise_rules::learning::TrackedEviction;
use evictwise_rules::marks::MarkChange;
use evictwise_rules::nominations::Nomination;
use evictwise_rules::steering::{Intent, STEERED};
use evictwise_rules::{Pause, Rule};
use evictwise_simulation::Setup;
use tokio::{runtime::Handle, time::Instant};
use tokio_util::sync::CancellationToken;
use tracing::warn;

pub(crate) use self::rate_limit::RateLimit;
use crate::{
    departures::Departures, election::Leadership, pause::LivePause, reporter::Reporter,
    steering::IntentStore,
};

/// The model stands still during a cycle, and pods may have failed meanwhile.
const MAX_EVICTING_TIME: Duration = Duration::from_secs(60);
/// A model of this age is about as current as a watch, so reading again would gain nothing.
const MODEL_FRESH_FOR: Duration = Duration::from_secs(2);

pub(crate) struct ApiExecutor {
    pub runtime: Handle,
    pub server: ApiServer,
    pub reporter: Reporter,
    pub departures: Departures,
    pub outcomes: Outcomes,
    pub setup: Arc<Setup>,
    /// None while nothing is steered.
    pub intents: Option<IntentStore>,
    /// When the cycle took its model, which no watch changes after that.
    pub model_taken: Instant,
    pub grace_period_seconds: Option<u32>,
    pub rate: Option<RateLimit>,
    pub hourly_limit: Option<u32>,
    pub pause: LivePause,
    pub stop: CancellationToken,
    pub leadership: Option<Leadership>,
    pub progress: CycleProgress,
}

#[derive(Default)]
pub(crate) struct CycleProgress {
    /// The first error that was no verdict on the pod.
    pub failure: Option<evictwise_client::Error>,
    first_request: Option<Instant>,
    strategy_start: Option<Instant>,
}

impl Executor for ApiExecutor {
    fn prepare(&mut self, planned: &Move) -> Option<LiveObjects> {
        if self.reporter.dry_run && !planned.is_surge {
            return Some(LiveObjects::default());
        }
        self.wait_for_turn().then_some(())?;
        if self.model_taken.elapsed() < MODEL_FRESH_FOR {
            return Some(LiveObjects::default());
        }
        let live = self.runtime.block_on(self.stop.run_until_cancelled(self.read_live(planned)));
        // The reads can take long enough for the lead to be lost.
        live.filter(|_| self.may_evict())
    }

    fn evict(&mut self, planned: &Move, context: MoveContext) -> Answer {
        let answer = self.within_hourly_limit(|this| this.steer_and_ask(planned, context));
        // No simulation foresees this, so the next search would build the same group again.
        if let Answer::Refused(message) | Answer::NotSurged(Some(message)) = &answer
            && planned.group.is_some()
            && is_denied_by_others(message)
        {
            self.outcomes.note_denial(context.cluster, context.pod);
        }
        answer
    }

    fn foreign_denial(&mut self, cluster: &Cluster, pod: &Pod) -> Option<String> {
        // It takes no turn under the rate, or a large group could use up every cycle in asking.
        if self.reporter.dry_run || !self.may_evict() {
            return None;
        }
        let annotations = BTreeMap::from([signature()]);
        let eviction = Eviction { dry_run: true, annotations, ..Eviction::of(&pod.meta) };
        let message = match self.runtime.block_on(self.server.evict(&eviction)) {
            Ok(EvictionResult::Refused { message, .. }) => message,
            Ok(_) => return None,
            Err(error) => error.to_string(),
        };
        is_denied_by_others(&message).then(|| {
            self.outcomes.note_denial(cluster, pod);
            message
        })
    }

    fn change_mark(&mut self, change: &MarkChange) -> bool {
        if self.reporter.dry_run || !self.may_evict() {
            return self.reporter.dry_run;
        }
        match self.runtime.block_on(self.server.change_mark(change)) {
            Ok(written) => written == Written::Done,
            // The right can have gone with the strategy, which must not fail every later run.
            Err(error) if change.mark.is_none() || change.mark == change.old_mark => {
                warn!(node = %change.node, %error, "cannot change a node mark; `evictwise cleanup` can remove it");
                false
            }
            Err(error) => {
                self.progress.failure.get_or_insert(error);
                false
            }
        }
    }

    fn change_nomination(&mut self, change: &Nomination) -> bool {
        if self.reporter.dry_run || !self.may_evict() {
            return self.reporter.dry_run;
        }
        match self.runtime.block_on(self.server.change_nomination(change)) {
            Ok(written) => written == Written::Done,
            Err(error) => {
                warn!(pod = %change.pod, %error, "cannot change a nomination");
                false
            }
        }
    }

    fn now(&self) -> Option<Timestamp> {
        Some(Timestamp::now())
    }

    fn new_pause(&mut self) -> Option<Pause> {
        self.runtime.block_on(self.pause.read(&self.server))
    }

    fn strategy_started(&mut self, _origin: &Origin) {
        self.progress.strategy_start = Some(Instant::now());
    }

    fn strategy_finished(&mut self, origin: &Origin) {
        if let Some(start) = self.progress.strategy_start.take() {
            self.reporter.metrics.time_strategy(origin, start.elapsed());
        }
    }
}

impl ApiExecutor {
    fn steer_and_ask(&mut self, planned: &Move, context: MoveContext) -> Answer {
        let intent = planned.steered_to().filter(|_| !self.reporter.dry_run).and_then(|node| {
            Intent::new(context.cluster, context.pod, node.clone(), Timestamp::now())
        });
        let Some((intent, store)) = intent.zip(self.intents.clone()) else {
            return self.evict_or_surge(planned, context);
        };
        if let Err(why) = self.runtime.block_on(store.add(&intent)) {
            self.reporter.failed(planned, &why);
            return Answer::Refused(format!("its destination could not be stored: {why}"));
        }
        let answer = self.evict_or_surge(planned, context);
        if matches!(answer, Answer::Refused(_) | Answer::NotSurged(_) | Answer::Gone) {
            self.runtime.block_on(store.remove(&intent.uid));
        }
        answer
    }

    fn evict_or_surge(&mut self, planned: &Move, context: MoveContext) -> Answer {
        if planned.is_surge {
            return self.surge(planned, context);
        }
        if self.reporter.dry_run {
            self.reporter.evicted(planned);
            return Answer::Evicted;
        }
        let asked = Timestamp::now();
        let result = self.runtime.block_on(self.server.evict(&self.eviction(planned, context.pod)));
        let answer = self.answer(planned, context.pod, result);
        if matches!(answer, Answer::Evicted | Answer::Surging) {
            self.track_outcome(planned, context, asked);
        }
        answer
    }

    /// The pod, its node and its likeliest destination. For what cannot be read, the model stands.
    async fn read_live(&self, Move { pod, from, to, .. }: &Move) -> LiveObjects {
        let node =
            async |name: Option<&Name>| Some((name?.clone(), self.server.node(name?).await.ok()?));
        let (pod, from, to) = tokio::join!(
            self.server.pod(&pod.namespace, &pod.name),
            node(Some(from)),
            node(to.as_ref())
        );
        LiveObjects { pod: pod.ok().flatten(), nodes: from.into_iter().chain(to).collect() }
    }

    /// Asks for real only once a dry run has shown that a guard will surge the pod.
    fn surge(&mut self, planned: &Move, context: MoveContext) -> Answer {
        let asked = Timestamp::now();
        let eviction = self.eviction(planned, context.pod);
        if let Err(answer) =
            self.ask_for_surge(planned, &Eviction { dry_run: true, ..eviction.clone() })
        {
            return answer;
        }
        if !self.reporter.dry_run {
            // Should the guard fail open this very moment, the pod must still not go.
            if let Err(answer) =
                self.ask_for_surge(planned, &Eviction { must_not_delete: true, ..eviction })
            {
                return answer;
            }
            self.departures.note_surge(&context.pod.meta);
            self.track_outcome(planned, context, asked);
        }
        self.reporter.surging(planned);
        Answer::Surging
    }

    /// Neither form of the request can remove the pod, so it stays whatever else the answer is.
    fn ask_for_surge(&mut self, planned: &Move, eviction: &Eviction) -> Result<(), Answer> {
        let is = |cause: &Option<String>, rule: Rule| cause.as_deref() == Some(rule.into());
        Err(match self.runtime.block_on(self.server.evict(eviction)) {
            Ok(EvictionResult::Refused { cause, .. }) if is(&cause, Rule::Surging) => return Ok(()),
            Ok(EvictionResult::Refused { cause, message })
                if !is(&cause, Rule::DisruptionBudget) =>
            {
                Answer::NotSurged(Some(message))
            }
            Ok(EvictionResult::Gone) => Answer::Gone,
            Ok(_) => Answer::NotSurged(None),
            Err(error) if error.is_conflict() => Answer::NotSurged(None),
            Err(error) if self.reporter.dry_run => Answer::NotSurged(Some(error.to_string())),
            Err(error) => {
                let message = error.to_string();
                self.reporter.failed(planned, &message);
                let failure = FailureKind::of(error.code(), &message);
                if matches!(failure, FailureKind::MissingPermission | FailureKind::NoServer) {
                    self.progress.failure.get_or_insert(error);
                }
                if failure == FailureKind::NoServer {
                    Answer::Stop
                } else {
                    Answer::Refused(message)
                }
            }
        })
    }

    /// Keeps to the rate, and says whether the cycle may still evict.
    fn wait_for_turn(&mut self) -> bool {
        let first = *self.progress.first_request.get_or_insert_with(Instant::now);
        let now = Instant::now();
        let turn = self.rate.as_ref().map_or(now, |rate| rate.next_turn(now));
        if turn - first > MAX_EVICTING_TIME {
            warn!("the cycle has been evicting for a minute; the rest is left to the next one");
            return false;
        }
        if turn > now {
            let wait = async { tokio::time::sleep_until(turn).await };
            self.runtime.block_on(self.stop.run_until_cancelled(wait));
        }
        if let Some(rate) = &mut self.rate {
            rate.take_turn(turn);
        }
        self.may_evict()
    }

    pub fn may_evict(&self) -> bool {
        !self.stop.is_cancelled() && self.leadership.as_ref().is_none_or(Leadership::is_current)
    }

    fn track_outcome(
        &self,
        planned: &Move,
        MoveContext { cluster, pod, prediction }: MoveContext,
        asked: Timestamp,
    ) {
        let wants_move = !planned.is_restart;
        if let Some(prediction) = prediction
            && let Some(tracked) = TrackedEviction::new(
                cluster,
                pod,
                prediction,
                &self.setup.descheduler_memory,
                wants_move,
                asked,
            )
        {
            self.outcomes.follow(if planned.is_forced {
                tracked.forced()
            } else {
                tracked.expecting_ready_like(pod)
            });
        }
    }

    fn eviction(&self, planned: &Move, pod: &Pod) -> Eviction {
        let mut annotations = BTreeMap::from([
            signature(),
            ("reason".to_owned(), format!("triggered by {}: {}", planned.origin, planned.reason)),
        ]);
        let is_steered = planned.steered_to().is_some();
        if is_steered {
            annotations.insert(STEERED.to_owned(), "true".to_owned());
        }
        // A dry run stores no intent for the guard to go by.
        if planned.lifts_same_node || (is_steered && self.reporter.dry_run) {
            annotations
                .insert(evictwise_rules::annotations::SAME_NODE.to_owned(), "allow".to_owned());
        }
        Eviction {
            annotations,
            grace_period_seconds: self.grace_period_seconds.map(i64::from),
            ..Eviction::of(&pod.meta)
        }
    }

    fn answer(
        &mut self,
        planned: &Move,
        pod: &Pod,
        result: Result<EvictionResult, evictwise_client::Error>,
    ) -> Answer {
        match result {
            Ok(EvictionResult::Done) => {
                self.departures.note_eviction(&pod.meta);
                self.reporter.evicted(planned);
                Answer::Evicted
            }
            Ok(EvictionResult::Gone) => {
                self.departures.note_eviction(&pod.meta);
                Answer::Gone
            }
            Ok(EvictionResult::Refused { cause: Some(cause), .. })
                if cause.parse() == Ok(Rule::Surging) =>
            {
                self.departures.note_surge(&pod.meta);
                self.reporter.surging(planned);
                Answer::Surging
            }
            Ok(EvictionResult::Refused { message, .. })
                if self.departures.note_refusal(&pod.meta, &message) =>
            {
                self.reporter.began_in_background(planned);
                Answer::Migrating
            }
            Ok(EvictionResult::Refused { message, .. }) => {
                self.reporter.failed(planned, &message);
                Answer::Refused(message)
            }
            Err(error) => self.after_error(planned, pod, error),
        }
    }

    fn after_error(&mut self, planned: &Move, pod: &Pod, error: evictwise_client::Error) -> Answer {
        let message = error.to_string();
        self.reporter.failed(planned, &message);
        match FailureKind::of(error.code(), &message) {
            FailureKind::Refusal => Answer::Refused(message),
            FailureKind::MissingPermission => {
                self.progress.failure.get_or_insert(error);
                Answer::Refused(message)
            }
            FailureKind::Unclear => {
                warn!(pod = %planned.pod, %error, "the pod may or may not have been evicted");
                self.departures.note_eviction(&pod.meta);
                Answer::Unclear
            }
            FailureKind::NoServer => {
                self.progress.failure = Some(error);
                self.departures.note_eviction(&pod.meta);
                Answer::Stop
            }
        }
    }
}

/// The annotation by which the guard knows a descheduler's Eviction.
fn signature() -> (String, String) {
    ("requested-by".to_owned(), "sigs.k8s.io/descheduler".to_owned())
}

/// By the API server's words for the denial of an admission webhook, and of a policy.
fn is_denied_by_others(message: &str) -> bool {
    ["denied the request", "denied request"].iter().any(|words| message.contains(words))
        && !message.contains("evictwise.io\" denied")
}

#[derive(Debug, PartialEq, Eq)]
enum FailureKind {
    /// The pod is certainly still there.
    Refusal,
    /// RBAC forbids it, perhaps only in this namespace.
    MissingPermission,
    /// The pod must count as down, or its last sibling could go next.
    Unclear,
    /// No other eviction would fare better.
    NoServer,
}

impl FailureKind {
    fn of(code: Option<u16>, message: &str) -> Self {
        let is_before_deletion = || {
            ["failed calling webhook", "more than one PodDisruptionBudget"]
                .iter()
                .any(|text| message.contains(text))
        };
        match code {
            None | Some(401 | 502..) => Self::NoServer,
            Some(403) if message.contains("cannot create resource") => Self::MissingPermission,
            Some(500..) if !is_before_deletion() => Self::Unclear,
            Some(_) => Self::Refusal,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{FailureKind, is_denied_by_others};

    #[test]
    fn the_guard_s_refusals_and_a_budget_s_earn_no_back_off() {
        let by = |name| format!("admission webhook \"{name}\" denied the request: no");
        assert!(is_denied_by_others(&by("drain.example.com")));
        assert!(!is_denied_by_others(&by("guard.evictwise.io")));
        assert!(!is_denied_by_others("it would violate the pod's disruption budget."));
    }

    #[test]
    fn a_pod_counts_as_staying_only_when_that_is_certain() {
        for (code, message, expected) in [
            (
                Some(500),
                "Internal error occurred: failed calling webhook \"x\"",
                FailureKind::Refusal,
            ),
            (Some(500), "etcdserver: request timed out", FailureKind::Unclear),
            (Some(504), "Timeout: request did not complete", FailureKind::NoServer),
            (None, "connection reset", FailureKind::NoServer),
            (Some(403), "namespace shop is being terminated", FailureKind::Refusal),
            (
                Some(403),
                "User \"x\" cannot create resource \"pods/eviction\"",
                FailureKind::MissingPermission,
            ),
        ] {
            assert_eq!(FailureKind::of(code, message), expected, "{message}");
        }
    }
}
