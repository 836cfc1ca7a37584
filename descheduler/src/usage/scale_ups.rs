//! The Events by which node autoscalers say that they are adding a node for a pod.

use std::collections::HashSet;

use evictwise_client::{ApiServer, Error, Request, Resource, Verb};
use evictwise_model::{Timestamp, Uid};
use serde::Deserialize;

/// cluster-autoscaler's and Karpenter's.
const REASONS: [&str; 2] = ["TriggeredScaleUp", "Nominated"];
/// Both give up on a node after 15 minutes.
const ARRIVES_WITHIN_SECONDS: i64 = 15 * 60;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    involved_object: Subject,
    last_timestamp: Option<Timestamp>,
    event_time: Option<Timestamp>,
}

#[derive(Deserialize)]
struct Subject {
    uid: Option<Uid>,
}

pub(super) async fn pods(server: &ApiServer) -> Result<HashSet<Uid>, Error> {
    let (mut pods, now) = (HashSet::new(), Timestamp::now());
    for reason in REASONS {
        let request = Request::new(Verb::List, Resource::new("", "v1", "events"))
            .with_fields(&format!("involvedObject.kind=Pod,reason={reason}"));
        let events = server.json::<super::List<Event>>(&request).await?.items.into_iter();
        pods.extend(events.filter_map(|event| {
            let age = now.duration_since(event.last_timestamp.or(event.event_time)?);
            event.involved_object.uid.filter(|_| age.as_secs() < ARRIVES_WITHIN_SECONDS)
        }));
    }
    Ok(pods)
}
