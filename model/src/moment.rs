//! Times as objects record them.

use crate::Timestamp;

/// A compact `Option<Timestamp>` in whole seconds, with the same order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(i64);

impl Moment {
    pub fn get(self) -> Option<Timestamp> {
        Timestamp::from_second(self.0).ok()
    }
}

/// Stands for `None`. It is below the range of [`Timestamp`].
impl Default for Moment {
    fn default() -> Self {
        Moment(i64::MIN)
    }
}

impl From<Timestamp> for Moment {
    fn from(time: Timestamp) -> Self {
        Moment(time.as_second())
    }
}

impl From<Option<Timestamp>> for Moment {
    fn from(time: Option<Timestamp>) -> Self {
        time.map(Moment::from).unwrap_or_default()
    }
}
