//! Looks at every pod from time to time, for what no index and no request would show.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use evictwise_client::{Error, Written};
use evictwise_model::{Cluster, Meta, Pod, PodId, Timestamp};
use evictwise_rules::autoscalers::{self, AnnotationChanges};
use evictwise_rules::surge::{SurgeContext, has_surge_marker};
use evictwise_rules::{Case, History};
use serde_json::json;
use tokio::time::sleep;

use crate::context::Context;
use crate::{pod_patch, surge};

const SHORTEST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// The pause after a scan is this many times its work, which bounds its share of a core.
const PAUSE_PER_WORK: u32 = 100;
/// An update that waits for the model holds up every verdict behind it.
const LONGEST_LOCK: Duration = Duration::from_micros(500);
/// The first scan of a cluster can find thousands of pods to annotate.
const PATCH_SPACING: Duration = Duration::from_millis(20);

#[derive(Default)]
struct Findings {
    to_annotate: Vec<(Meta, AnnotationChanges)>,
    /// Pods with some part of a surge's state, but without its marker.
    unmarked_surges: Vec<Meta>,
    work: Duration,
}

/// Where `annotates` is false for a namespace, it only removes the annotations that a guard has set.
pub async fn run(context: Arc<Context>, annotates: impl Fn(&str) -> bool + Sync) -> Infallible {
    let (mut pause, mut last_error) = (SHORTEST_PAUSE, None);
    loop {
        sleep(pause).await;
        if context.check_freshness().is_err() {
            continue;
        }
        let findings = scan(&context, &annotates).await;
        pause = (findings.work * PAUSE_PER_WORK).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        *context.surges.unmarked.lock() = findings.unmarked_surges;

        let error = annotate(&context, findings.to_annotate).await.err().map(|it| it.to_string());
        if let Some(error) = error.as_ref().filter(|_| error != last_error) {
            tracing::warn!(
                error,
                "cannot keep the node autoscalers' annotations on pods up to date"
            );
        }
        last_error = error;
    }
}

async fn scan(context: &Context, annotates: &(impl Fn(&str) -> bool + Sync)) -> Findings {
    let (mut findings, mut next) = (Findings::default(), Some(PodId::default()));
    while let Some(first) = next.take() {
        let cluster = context.mirror.read().await;
        let started = Instant::now();
        for pod in cluster.pods_from(first) {
            if pod.id != first && started.elapsed() > LONGEST_LOCK {
                next = Some(pod.id);
                break;
            }
            if !has_surge_marker(&pod) && surge::is_involved(&pod) {
                findings.unmarked_surges.push(pod.meta.clone());
            }
            let would_hold =
                annotates(&pod.meta.namespace) && would_hold_drain(context, &cluster, &pod);
            let changes = autoscalers::changes(&pod, would_hold);
            if !changes.is_empty() && !pod.meta.terminating {
                findings.to_annotate.push((pod.meta.clone(), changes));
            }
        }
        findings.work += started.elapsed();
        drop(cluster);
        tokio::task::yield_now().await;
    }
    findings
}

fn would_hold_drain(context: &Context, cluster: &Cluster, pod: &Pod) -> bool {
    let (config, memory, now) = (context.config(), context.outcomes.memory(), Timestamp::now());
    let case = Case::new(cluster, &config, pod).with_surge(SurgeContext {
        veto: context.surge_veto(cluster),
        ..SurgeContext::new(now, &context.scheduler, &memory)
    });
    let timed = case.workload.as_ref().filter(|_| case.settings.max_hold.is_some());
    let held = timed.map(|workload| context.ledger.last_seen(workload).held(&pod.meta.uid, now));
    case.would_hold_drain(History { cleared: &[], held: &held.unwrap_or_default() })
}

/// A pod that has changed meanwhile is left to the next scan.
async fn annotate(context: &Context, pods: Vec<(Meta, AnnotationChanges)>) -> Result<(), Error> {
    let mut result = Ok(());
    for (pod, changes) in pods {
        match pod_patch::to_version_read(&context.server, &pod, json!({"annotations": changes}))
            .await
        {
            Ok(Written::Done | Written::Conflict) => {}
            Err(error) => result = result.and(Err(error)),
        }
        sleep(PATCH_SPACING).await;
    }
    result
}
