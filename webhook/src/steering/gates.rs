//! Lets gated pods go, each with its nomination if it has an intent.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use evictwise_client::{Change, Error, Written};
use evictwise_model::{Meta, Name, Timestamp, Uid};
use evictwise_rules::steering::{GATE_DEADLINE, gated_for, gated_pods, may_nominate};
use foldhash::HashMap;
use futures::future::join_all;
use tokio::time::{Instant, sleep, timeout};

use crate::context::Context;
use crate::metrics::Ungated;

/// A new gate ends the wait at once. This finds those that were there at the start.
const IDLE_TICK: Duration = Duration::from_secs(1);
/// Time for the cache to show what was just written.
const BUSY_TICK: Duration = Duration::from_millis(100);
const AFTER_FAILURE: Duration = Duration::from_secs(1);

pub async fn release_gates(context: Arc<Context>) -> Infallible {
    let (mut changes, mut deadlines) =
        (context.mirror.subscribe(), HashMap::<Uid, Instant>::default());
    loop {
        let pods = look_at_cache(&context).await;
        deadlines.retain(|uid, _| pods.iter().any(|pod| pod.uid == *uid));
        if pods.is_empty() {
            let new_gate =
                async { while changes.recv().await.is_ok_and(|it| it != Change::PodGated) {} };
            timeout(IDLE_TICK, new_gate).await.unwrap_or_default();
            continue;
        }
        let now = Instant::now();
        let (fresh, overdue): (Vec<Meta>, Vec<Meta>) = pods.into_iter().partition(|pod| {
            now < *deadlines.entry(pod.uid.clone()).or_insert(now + GATE_DEADLINE)
        });
        let steered = timeout(GATE_DEADLINE, steer_all(&context, &fresh));
        let let_go = join_all(overdue.iter().map(|pod| ungate(&context, pod, Ungated::Overdue)));
        let (steered, let_go) = tokio::join!(steered, let_go);
        let pause = match steered.into_iter().chain(let_go).collect::<Result<(), Error>>() {
            Ok(()) => BUSY_TICK,
            Err(error) => {
                tracing::warn!(%error, "cannot steer a pod yet");
                AFTER_FAILURE
            }
        };
        sleep(pause).await;
    }
}

/// The gated pods, oldest first.
async fn look_at_cache(context: &Context) -> Vec<Meta> {
    let (cluster, now) = (context.mirror.read().await, Timestamp::now());
    let longest = gated_pods(&cluster).map(|pod| gated_for(pod, now)).max();
    context.reporter.metrics.oldest_gate.set(longest.unwrap_or_default().as_secs_f64());
    let mut pods = Vec::from_iter(gated_pods(&cluster).map(|pod| pod.meta.clone()));
    pods.sort_by(|one, other| (one.created, &one.name).cmp(&(other.created, &other.name)));
    pods
}

/// Trouble with one pod does not hold up the others.
async fn steer_all(context: &Context, pods: &[Meta]) -> Result<(), Error> {
    if pods.is_empty() {
        return Ok(());
    }
    let steer = async |(pod, node): (&Meta, Option<Name>)| {
        let result = match node {
            Some(node) => nominate(context, pod, &node).await?,
            None => Some(Ungated::Unpaired),
        };
        match result {
            Some(result) => ungate(context, pod, result).await,
            None => Ok(()),
        }
    };
    let nodes = pair(context, pods).await?;
    join_all(pods.iter().zip(nodes).map(steer)).await.into_iter().collect()
}

async fn ungate(context: &Context, pod: &Meta, result: Ungated) -> Result<(), Error> {
    if context.server.remove_steering_gate(pod).await? == Written::Done {
        context.reporter.metrics.count_ungated(result);
    }
    Ok(())
}

/// The node for each pod that has an intent.
async fn pair(context: &Context, pods: &[Meta]) -> Result<Vec<Option<Name>>, Error> {
    loop {
        let mut stored = context.intents.read().await?;
        let before = stored.value.clone();
        let nodes = {
            let (cluster, now) = (context.mirror.read().await, Timestamp::now());
            let pods = pods.iter().map(|pod| cluster.pod_named(&pod.namespace, &pod.name));
            pods.map(|pod| stored.value.pair(&cluster, pod?.pod, now)).collect()
        };
        if stored.value == before || context.intents.write(&mut stored).await? == Written::Done {
            return Ok(nodes);
        }
    }
}

/// None for a pod that has changed meanwhile, and has to be looked at again.
async fn nominate(context: &Context, meta: &Meta, node: &Name) -> Result<Option<Ungated>, Error> {
    {
        let cluster = context.mirror.read().await;
        let Some(pod) = cluster.pod_named(&meta.namespace, &meta.name) else { return Ok(None) };
        if pod.status.detail.nominated_node.as_ref() == Some(node) {
            return Ok(Some(Ungated::Nominated));
        } else if !may_nominate(&cluster, &context.scheduler, &pod, node) {
            return Ok(Some(Ungated::Unfit));
        }
    }
    Ok((context.server.nominate(meta, node).await? == Written::Done).then_some(Ungated::Nominated))
}
