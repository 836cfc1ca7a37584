//! Leader election on a Lease, in client-go's format, so that it also excludes an upstream
//! descheduler during a swap.
//!
//! Times in the Lease are for people. A rival is judged only by how long its record has stayed
//! unchanged on this process's own clock, so clock skew does not matter.

use std::time::Duration;

use evictwise_client::{ApiServer, Request, Resource, Verb};
use evictwise_model::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tracing::{info, warn};

use crate::{Election, Error};

type ApiResult<T> = Result<T, evictwise_client::Error>;

const RELEASE_TIMEOUT: Duration = Duration::from_secs(10);

/// Says whether this process leads at this very moment, even just after it was paused.
#[derive(Clone)]
pub(crate) struct Leadership(watch::Receiver<Instant>);

impl Leadership {
    pub fn is_current(&self) -> bool {
        Instant::now() < *self.0.borrow()
    }
}

pub(crate) struct Candidate {
    server: ApiServer,
    election: Election,
    identity: String,
    /// The record last read, and when it was first seen.
    seen: Option<(LeaseSpec, Instant)>,
    leads_until: watch::Sender<Instant>,
}

impl Candidate {
    pub fn new(server: ApiServer, election: Election) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "descheduler".to_owned());
        let identity = format!("{host}_{:016x}", fastrand::u64(..));
        Self {
            server,
            election,
            identity,
            seen: None,
            leads_until: watch::Sender::new(Instant::now()),
        }
    }

    /// Waits to become the leader. Fails only for what waiting cannot cure.
    pub async fn acquire(&mut self) -> Result<Leadership, Error> {
        let lease = format!("{}/{}", self.election.namespace, self.election.name);
        info!(lease, identity = self.identity, "waiting to lead");
        loop {
            match self.try_to_lead().await {
                Ok(true) => break,
                Ok(false) => {}
                Err(error) if matches!(error.code(), Some(403 | 404 | 422)) => {
                    return Err(error.into());
                }
                Err(error) => warn!(%error, "cannot take part in the election"),
            }
            sleep(self.election.retry_period.mul_f64(1.0 + fastrand::f64() / 5.0)).await;
        }
        info!(lease, identity = self.identity, "started leading");
        Ok(Leadership(self.leads_until.subscribe()))
    }

    /// Renews the Lease, and returns once the lead is lost.
    pub async fn hold(&mut self) {
        loop {
            let deadline = *self.leads_until.borrow();
            let renewal = async {
                sleep(self.election.retry_period).await;
                self.try_to_lead().await
            };
            match timeout_at(deadline, renewal).await {
                Ok(Ok(false)) if self.is_taken() => break,
                Ok(Ok(_)) => {}
                Ok(Err(error)) => warn!(%error, "cannot renew the lead"),
                Err(_) => break,
            }
        }
        self.leads_until.send_replace(Instant::now());
    }

    /// Lets another replica take over without waiting for the Lease to run out.
    pub async fn release(self) {
        let release = async {
            loop {
                match self.try_to_release().await {
                    // A renewal that was already on its way can still land.
                    Err(error) if error.is_conflict() => {}
                    result => return result,
                }
            }
        };
        if !matches!(timeout(RELEASE_TIMEOUT, release).await, Ok(Ok(()))) {
            warn!("cannot release the lead; it will run out by itself");
        }
    }

    async fn try_to_release(&self) -> ApiResult<()> {
        let Some(mut lease) = self.read().await? else { return Ok(()) };
        if let Some(spec) = lease.spec.as_mut().filter(|spec| holder(spec) == self.identity) {
            spec.holder_identity = Some(String::new());
            self.server.send(&self.request(Verb::Update).body(json!(lease))).await?;
        }
        Ok(())
    }

    async fn try_to_lead(&mut self) -> ApiResult<bool> {
        let asked = Instant::now();
        let write = match self.read().await? {
            Some(mut lease) => {
                let spec = lease.spec.get_or_insert_default();
                if !self.is_open(spec) {
                    return Ok(false);
                }
                self.claim(spec);
                self.request(Verb::Update).body(json!(lease))
            }
            // A rival whose Lease was deleted still leads until its deadline.
            None if self.is_taken() && !self.has_run_out() => return Ok(false),
            None => Request::new(Verb::Create, leases())
                .within(&self.election.namespace)
                .body(self.new_lease().await?),
        };
        match self.server.send(&write).await {
            Ok(_) => {
                self.seen = None;
                self.leads_until.send_replace(asked + self.election.renew_deadline);
                Ok(true)
            }
            Err(error) if error.is_conflict() => Ok(false),
            Err(error) => Err(error),
        }
    }

    fn is_open(&mut self, spec: &LeaseSpec) -> bool {
        if self.seen.as_ref().is_none_or(|(seen, _)| seen != spec) {
            self.seen = Some((spec.clone(), Instant::now()));
        }
        !self.is_taken() || self.has_run_out()
    }

    fn is_taken(&self) -> bool {
        self.seen
            .as_ref()
            .is_some_and(|(spec, _)| !holder(spec).is_empty() && holder(spec) != self.identity)
    }

    fn has_run_out(&self) -> bool {
        self.seen.as_ref().is_none_or(|(spec, since)| {
            let stated =
                spec.lease_duration_seconds.and_then(|seconds| u64::try_from(seconds).ok());
            since.elapsed() >= stated.map_or(self.election.lease_duration, Duration::from_secs)
        })
    }

    fn claim(&self, spec: &mut LeaseSpec) {
        let now = Some(MicroTime(Timestamp::now()));
        if holder(spec) != self.identity {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time.clone_from(&now);
            spec.lease_transitions =
                Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        spec.renew_time = now;
        spec.lease_duration_seconds =
            Some(self.election.lease_duration.as_secs_f64().ceil() as i32);
    }

    async fn new_lease(&self) -> ApiResult<Value> {
        let mut spec = LeaseSpec::default();
        self.claim(&mut spec);
        let owner = self.server.owner_in(&self.election.namespace).await?;
        Ok(json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"name": self.election.name, "ownerReferences": owner.as_slice()},
            "spec": spec,
        }))
    }

    async fn read(&self) -> ApiResult<Option<Lease>> {
        match self.server.json(&self.request(Verb::Get)).await {
            Err(error) if error.is_not_found() => Ok(None),
            result => result.map(Some),
        }
    }

    fn request(&self, verb: Verb) -> Request {
        Request::new(verb, leases()).within(&self.election.namespace).named(&self.election.name)
    }
}

fn leases() -> Resource {
    Resource::new("coordination.k8s.io", "v1", "leases")
}

fn holder(spec: &LeaseSpec) -> &str {
    spec.holder_identity.as_deref().unwrap_or_default()
}
