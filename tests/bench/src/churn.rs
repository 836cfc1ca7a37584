//! Updates to pods, behind whatever is being measured.

use std::{
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use evictwise_model::Timestamp;
use evictwise_testbed::Testbed;

use crate::generate::first_pod;

/// Calls `update` 200 times a second until `measure` returns, and prints the rate that it kept.
pub fn busy<T>(update: impl FnMut(usize) + Send, measure: impl FnOnce() -> T) -> T {
    let (result, rate) = repeat(Duration::from_millis(5), update, measure);
    println!("with {rate:.0} pod updates a second:");
    result
}

/// Updates one pod every second. Unless pods keep changing, the API server's cache may not know that
/// it is current, and the pages of a list then come from etcd at a quarter of the speed.
pub fn slight<T>(bed: &Testbed, measure: impl FnOnce() -> T) -> T {
    let update = |_| bed.annotate("pod", first_pod(), "updated", &Timestamp::now().to_string());
    repeat(Duration::from_secs(1), update, measure).0
}

/// Calls `update` at intervals until `measure` returns. Also returns the rate that it kept.
pub fn repeat<T, U>(
    interval: Duration,
    mut update: impl FnMut(usize) -> U + Send,
    measure: impl FnOnce() -> T,
) -> (T, f64) {
    let (started, mut count) = (Instant::now(), 0);
    let result = thread::scope(|scope| {
        // Dropped when the measurement ends, even by a panic.
        let (_measuring, ended) = mpsc::channel::<()>();
        let count = &mut count;
        scope.spawn(move || {
            let wait = |count: u32| (interval * count).saturating_sub(started.elapsed());
            while ended.recv_timeout(wait(*count)) == Err(RecvTimeoutError::Timeout) {
                update(*count as usize);
                *count += 1;
            }
        });
        measure()
    });
    (result, f64::from(count) / started.elapsed().as_secs_f64())
}
