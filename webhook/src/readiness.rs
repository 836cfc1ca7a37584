//! Whether a replica should be sent reviews.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use evictwise_certs::Credentials;

use crate::context::Context;

pub struct Readiness {
    context: Arc<Context>,
    credentials: Option<Credentials>,
    is_stopping: AtomicBool,
}

impl Readiness {
    pub fn new(context: Arc<Context>, credentials: Option<Credentials>) -> Self {
        Self { context, credentials, is_stopping: AtomicBool::new(false) }
    }

    pub fn begin_shutdown(&self) {
        self.is_stopping.store(true, Ordering::Relaxed);
    }

    /// Stale watches leave it ready: with no ready replica, evictions could pass unchecked.
    pub fn check(&self) -> Result<(), String> {
        if self.is_stopping.load(Ordering::Relaxed) {
            Err("shutting down".to_owned())
        } else if self.credentials.as_ref().is_some_and(|credentials| !credentials.is_ready()) {
            Err("it has not registered its credentials yet (the log says why)".to_owned())
        } else if self.context.mirror.is_synced() && self.context.outcomes.has_started() {
            Ok(())
        } else {
            Err(self.context.why_unsynced())
        }
    }

    /// Whether a caller would do better to try another replica next time.
    pub fn should_shed_connections(&self) -> bool {
        self.is_stopping.load(Ordering::Relaxed) || self.context.check_freshness().is_err()
    }
}
