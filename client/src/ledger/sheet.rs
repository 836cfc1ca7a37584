//! One workload's page of the ledger, as plain data.

use std::collections::BTreeMap;
use std::time::Duration;

use evictwise_model::{Name, Pod, Timestamp, Uid, Workload};
use serde::{Deserialize, Serialize};

/// Together these keep a sheet within the 256 KiB that an object's annotations may take.
const MAX_CLEARED: usize = 2000;
const MAX_HOLDS: usize = 250;

/// A replica whose watches may lag by more than this must clear no pod.
pub const MAX_STALENESS: Duration = Duration::from_secs(45);
/// The API server gives up on a request after this long, so an allowed eviction happens by then.
const REQUEST_LIMIT: Duration = Duration::from_secs(60);
const CLOCK_SKEW: Duration = Duration::from_secs(15);
/// By then, every replica that may clear pods has seen the pod go, if it went.
const CLEARED_FOR: Duration =
    REQUEST_LIMIT.saturating_add(MAX_STALENESS).saturating_add(CLOCK_SKEW);

/// A hold is written this often at most, so that repeated refusals cost no API calls.
const HOLD_REFRESH: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sheet {
    pub(super) workload: Option<Workload>,
    /// The pods whose eviction was allowed, each with the time until which it counts as gone.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    cleared: BTreeMap<Uid, Timestamp>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    holds: Vec<Hold>,
}

/// A pod that one rule keeps refusing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    pub uid: Uid,
    pub pod: Name,
    pub rule: Name,
    /// The first refusal.
    pub since: Timestamp,
    /// The latest refusal that was written down.
    pub asked: Timestamp,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{MAX_CLEARED} pods of the workload have been cleared in the last minutes")]
pub struct SheetFull;

/// Zero if another replica's clock put `earlier` in our future.
fn elapsed(earlier: Timestamp, now: Timestamp) -> Duration {
    Duration::try_from(now.duration_since(earlier)).unwrap_or_default()
}

impl Hold {
    pub fn age(&self, now: Timestamp) -> Duration {
        elapsed(self.since, now)
    }

    pub fn is_forgotten(&self, now: Timestamp, forget_after: Duration) -> bool {
        elapsed(self.asked, now) > forget_after
    }
}

impl Sheet {
    pub fn workload(&self) -> Option<&Workload> {
        self.workload.as_ref()
    }

    pub fn is_empty(&self) -> bool {
        self.cleared.is_empty() && self.holds.is_empty()
    }

    pub fn cleared(&self) -> impl Iterator<Item = &Uid> {
        self.cleared.keys()
    }

    pub fn holds(&self) -> &[Hold] {
        &self.holds
    }

    /// Time alone removes a cleared pod: another replica's cache may still show it as Ready.
    pub fn expire(&mut self, now: Timestamp, forget_holds_after: Duration) {
        self.cleared.retain(|_, until| *until > now);
        self.holds.retain(|hold| !hold.is_forgotten(now, forget_holds_after));
    }

    /// Lists a pod whose eviction is allowed now.
    pub fn clear(&mut self, pod: &Uid, now: Timestamp) -> Result<(), SheetFull> {
        let until = now.checked_add(CLEARED_FOR).unwrap_or(Timestamp::MAX);
        if self.cleared.len() >= MAX_CLEARED && !self.cleared.contains_key(pod) {
            return Err(SheetFull);
        }
        let expiry = self.cleared.entry(pod.clone()).or_insert(until);
        *expiry = until.max(*expiry);
        Ok(())
    }

    /// Notes a refusal, and tells whether that changed the sheet.
    pub fn hold(&mut self, pod: &Pod, rule: &str, now: Timestamp, forget_after: Duration) -> bool {
        let refresh = HOLD_REFRESH.min(forget_after / 4);
        let mut holds = self.holds.iter_mut();
        if let Some(hold) = holds.find(|hold| hold.uid == pod.meta.uid && hold.rule == rule) {
            let is_due = elapsed(hold.asked, now) >= refresh;
            hold.asked = if is_due { now } else { hold.asked };
            return is_due;
        }
        if self.holds.len() >= MAX_HOLDS {
            // Room comes only from holds that have gone quiet, or none would ever reach its limit.
            let is_quiet = |hold: &Hold| elapsed(hold.asked, now) > refresh * 2;
            let Some(quiet) = self.holds.iter().position(is_quiet) else { return false };
            self.holds.remove(quiet);
        }
        let (uid, pod) = (pod.meta.uid.clone(), pod.meta.name.clone());
        self.holds.push(Hold { uid, pod, rule: rule.into(), since: now, asked: now });
        true
    }
}

#[cfg(test)]
mod tests {
    use evictwise_model::{Kind, Meta};

    use super::*;

    const FORGET: Duration = Duration::from_secs(600);

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn sheet() -> Sheet {
        Sheet { workload: Some(Workload::new(Kind::Deployment, "shop", "web")), ..Sheet::default() }
    }

    fn pod(number: usize) -> Pod {
        let (name, uid) =
            (format!("{number:0253}").into(), format!("{number:036}").as_str().into());
        Pod { meta: Meta { name, uid, ..Meta::default() }, ..Pod::default() }
    }

    #[test]
    fn a_cleared_pod_stays_for_two_minutes_after_its_latest_clearing() {
        let mut sheet = sheet();
        sheet.clear(&"a".into(), at(200)).unwrap();
        sheet.clear(&"a".into(), at(100)).unwrap();
        sheet.expire(at(319), FORGET);
        assert_eq!(sheet.cleared().count(), 1);
        sheet.expire(at(320), FORGET);
        assert!(sheet.is_empty());
    }

    #[test]
    fn a_hold_is_timed_from_the_first_refusal_and_written_once_a_minute() {
        let mut sheet = sheet();
        let written =
            [0, 5, 59, 60, 61].map(|second| sheet.hold(&pod(1), "SameNode", at(second), FORGET));
        assert_eq!(written, [true, false, false, true, false]);
        sheet.expire(at(660), FORGET);
        assert_eq!(sheet.holds()[0].age(at(660)), Duration::from_secs(660));
        sheet.expire(at(661), FORGET);
        assert!(sheet.is_empty());
    }

    #[test]
    fn a_full_sheet_fits_in_an_annotation() {
        let now = at(1_800_000_000) + Duration::from_nanos(123_456_789);
        let mut sheet = sheet();
        for number in 0..MAX_CLEARED {
            sheet.clear(&pod(number).meta.uid, now).unwrap();
            assert_eq!(sheet.hold(&pod(number), "MinReplicas", now, FORGET), number < MAX_HOLDS);
        }
        assert_eq!(sheet.clear(&"another".into(), now), Err(SheetFull));
        assert!(serde_json::to_string(&sheet).unwrap().len() < 250 << 10);
        assert!(sheet.hold(&pod(MAX_HOLDS), "MinReplicas", now + FORGET, FORGET));
    }
}
