//! When one generation gives way to the next. No I/O and no clock.
//!
//! ```text
//!               served certificate and registered path   trusted authorities and accepted paths
//! steady        A                                        A
//! introducing   A                                        A, B
//! retiring      B                                        A, B
//! steady        B                                        B
//! ```
//!
//! Neighbouring rows work with each other, so replicas and API servers may be one row apart. A row
//! is left only one overlap after the webhook configuration was seen to match it.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::generation::Generation;
use crate::Error;

/// How long a certificate is valid. It is replaced halfway through.
#[derive(Clone, Copy, Debug)]
pub struct Lifetime(Duration);

impl Lifetime {
    const SHORTEST: Duration = Duration::from_secs(10);
    const LONGEST: Duration = Duration::from_hours(10 * 365 * 24);
    /// A leaked path stays good for this long after its replacement, so longer is not safer.
    const LONGEST_OVERLAP: Duration = Duration::from_hours(1);

    pub(super) fn overlap(self) -> Duration {
        (self.0 / 6).min(Self::LONGEST_OVERLAP)
    }
}

impl TryFrom<Duration> for Lifetime {
    type Error = &'static str;

    fn try_from(duration: Duration) -> Result<Self, Self::Error> {
        let in_range = (Self::SHORTEST..=Self::LONGEST).contains(&duration);
        in_range.then_some(Self(duration)).ok_or("must be between 10s and 87600h")
    }
}

/// What the replicas agree on.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Keyring {
    pub current: Generation,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub change: Option<Change>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Change {
    pub phase: Phase,
    /// The generation that is trusted but not served.
    pub other: Generation,
    pub registered_since: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Phase {
    Introducing,
    Retiring,
}

/// What the webhook configuration shows.
pub(super) struct Observed<'a> {
    pub hosts: &'a [String],
    pub matches_keyring: bool,
}

impl Keyring {
    pub fn new(hosts: &[String], now: Timestamp, lifetime: Lifetime) -> Result<Self, Error> {
        Ok(Self { current: Generation::new(hosts, now, lifetime.0)?, change: None })
    }

    pub fn generations(&self) -> impl Iterator<Item = &Generation> {
        std::iter::once(&self.current).chain(self.change.iter().map(|change| &change.other))
    }

    /// The keyring that follows this one, if it is time to move on.
    pub fn advance(
        &self,
        observed: &Observed<'_>,
        now: Timestamp,
        lifetime: Lifetime,
    ) -> Result<Option<Self>, Error> {
        let current = self.current.clone();
        let begin = |current, phase, other| Self {
            current,
            change: Some(Change { phase, other, registered_since: None }),
        };
        let has_lasted =
            |since, span: Duration| now.duration_since(since).as_secs_f64() >= span.as_secs_f64();
        let successor = self.change.as_ref().filter(|change| change.phase == Phase::Introducing);
        let successor = successor.map(|change| change.other.clone());
        let successor = successor.filter(|next| next.is_valid_for(observed.hosts, now));

        if !current.is_valid_for(observed.hosts, now) {
            // No overlap can help a certificate that is refused already. Its path stays accepted,
            // since the certificate in use may come from files.
            let next =
                successor.map_or_else(|| Generation::new(observed.hosts, now, lifetime.0), Ok)?;
            return Ok(Some(begin(next, Phase::Retiring, current)));
        }
        let Some(change) = &self.change else {
            let own_lifetime = current.expires.duration_since(current.issued).unsigned_abs();
            if !has_lasted(current.issued, own_lifetime.min(lifetime.0) / 2) {
                return Ok(None);
            }
            let next = Generation::new(observed.hosts, now, lifetime.0)?;
            return Ok(Some(begin(current, Phase::Introducing, next)));
        };
        Ok(match change.registered_since {
            _ if !observed.matches_keyring => None,
            None => {
                let change = Change { registered_since: Some(now), ..change.clone() };
                Some(Self { current, change: Some(change) })
            }
            Some(since) if !has_lasted(since, lifetime.overlap()) => None,
            Some(_) => Some(match successor {
                Some(next) => begin(next, Phase::Retiring, current),
                None => Self { current, change: None },
            }),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIFETIME: Lifetime = Lifetime(Duration::from_secs(600));
    const OVERLAP: i64 = 100;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(1_800_000_000 + second).unwrap()
    }

    fn hosts() -> Vec<String> {
        vec!["guard.evictwise.svc".into()]
    }

    fn fresh() -> Keyring {
        Keyring::new(&hosts(), at(0), LIFETIME).unwrap()
    }

    fn advance(keyring: &Keyring, second: i64, matches_keyring: bool) -> Option<Keyring> {
        let observed = Observed { hosts: &hosts(), matches_keyring };
        keyring.advance(&observed, at(second), LIFETIME).unwrap()
    }

    fn phase(keyring: &Keyring) -> Option<Phase> {
        keyring.change.as_ref().map(|change| change.phase)
    }

    #[test]
    fn parties_that_lag_by_up_to_one_overlap_always_understand_each_other() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut history = vec![fresh()];
        for second in 1..3000 {
            let latest = history.last().unwrap();
            // Replicas look at irregular moments.
            let next = (random.u8(..10) == 0).then(|| advance(latest, second, true)).flatten();
            history.push(next.unwrap_or_else(|| latest.clone()));

            let oldest = &history[usize::try_from(second - OVERLAP).unwrap_or(0)];
            let newest = history.last().unwrap();
            for (one, other) in [(oldest, newest), (newest, oldest)] {
                assert!(other.generations().any(|known| *known == one.current), "at {second}");
                assert!(one.current.is_valid_for(&hosts(), at(second)), "at {second}");
            }
        }
        history.dedup_by(|a, b| a.current.token == b.current.token);
        assert!(history.len() > 6, "only {} generations", history.len());
    }

    #[test]
    fn rotation_starts_halfway_and_waits_for_the_webhook_configuration() {
        assert!(advance(&fresh(), 299, true).is_none());
        let introducing = advance(&fresh(), 300, true).unwrap();
        assert_eq!(phase(&introducing), Some(Phase::Introducing));
        assert!(advance(&introducing, 450, false).is_none());

        let registered = advance(&introducing, 450, true).unwrap();
        assert!(advance(&registered, 450 + OVERLAP - 1, true).is_none());
        assert!(advance(&registered, 450 + OVERLAP, false).is_none());
        let retiring = advance(&registered, 450 + OVERLAP, true).unwrap();
        assert_eq!((phase(&retiring), retiring.current.issued), (Some(Phase::Retiring), at(300)));
    }

    #[test]
    fn an_expired_certificate_is_replaced_at_once() {
        let introducing = advance(&fresh(), 300, true).unwrap();
        assert_eq!(advance(&introducing, 600, false).unwrap().current.issued, at(300));
        assert_eq!(advance(&introducing, 900, false).unwrap().current.issued, at(900));
        assert_eq!(advance(&fresh(), 600, false).unwrap().current.issued, at(600));
    }

    #[test]
    fn a_renamed_service_gets_a_certificate_at_once() {
        let hosts = ["renamed.evictwise.svc".into()];
        let observed = Observed { hosts: &hosts, matches_keyring: true };
        let next = fresh().advance(&observed, at(1), LIFETIME).unwrap().unwrap();
        assert_eq!(next.current.hosts, hosts);
    }

    #[test]
    fn a_changed_lifetime_never_delays_the_renewal() {
        let observed = Observed { hosts: &hosts(), matches_keyring: true };
        for (lifetime, due) in [(60, 30), (6000, 300)] {
            let lifetime = Lifetime(Duration::from_secs(lifetime));
            let starts =
                |second| fresh().advance(&observed, at(second), lifetime).unwrap().is_some();
            assert_eq!((starts(due - 1), starts(due)), (false, true));
        }
    }
}
