//! Moving a Deployment's pod by starting its replacement first.
//!
//! ```text
//!            release                     Finish
//! owned ───────────────> released ───────────────> evicted
//!   ^                       │ Withdraw
//!   └─── Tidy ─── returning ┘
//! ```
//!
//! [`Case::with_surge`](crate::Case::with_surge) lets a verdict start a surge, or name the
//! [`Obstacle`] to one. From then on the pod bears its [`State`], and [`Surge::next_step`] says what
//! to do about it. [`Slots`] limit how many run at once.

mod obstacle;
mod slots;
mod start;
mod state;
mod step;

pub use obstacle::Obstacle;
pub use slots::{Slot, Slots};
pub use start::{Start, SurgeContext};
pub use state::{
    Attempt, MARKED, MARKER, STATE, Setback, State, UnreadableState, is_marked, marked_pods,
};
pub use step::{Reason, Step, Surge, Wait};

use std::time::Duration;

use evictwise_config::GoDuration;
use evictwise_model::Timestamp;

fn after(time: Timestamp, delay: Duration) -> Timestamp {
    time.checked_add(delay).unwrap_or(Timestamp::MAX)
}

/// In whole seconds, rounded up. None once `time` has come.
fn time_until(time: Timestamp, now: Timestamp) -> Option<GoDuration> {
    let left = Duration::try_from(time.duration_since(now)).ok().filter(|left| !left.is_zero())?;
    Some(GoDuration::from_secs(left.as_secs() + u64::from(left.subsec_nanos() > 0)))
}
