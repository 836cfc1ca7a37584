//! NodeResourcesFit, as a filter.

use evictwise_model::Resources;

use super::{Filter, filter};
use crate::{Profile, Rejection, context::SchedulingContext};

pub(super) fn prepare(context: SchedulingContext<'_>) -> Option<Filter<'_>> {
    let scope = &context.checks.resources;
    let counts_pods = scope.includes(Resources::PODS);
    let requests: Vec<(&str, i64)> = (context.pod.spec.demand.requests.iter())
        .filter(|(resource, _)| scope.includes(resource) && !is_ignored(context.profile, resource))
        .collect();
    filter(move |node| {
        if counts_pods && node.load.pods >= node.allocatable.get(Resources::PODS) {
            return Some(Rejection::TooManyPods);
        }
        let free = |resource| {
            node.allocatable.get(resource).saturating_sub(node.load.demand.requests.get(resource))
        };
        let (lacking, _) = requests.iter().find(|(resource, amount)| *amount > free(resource))?;
        Some(Rejection::Insufficient((*lacking).into()))
    })
}

/// A profile can ignore only extended resources: those of a domain other than Kubernetes' own.
fn is_ignored(profile: &Profile, resource: &str) -> bool {
    let Some((group, _)) = resource.split_once('/') else { return false };
    !group.ends_with("kubernetes.io")
        && (profile.ignored_resources.iter().any(|ignored| ignored == resource)
            || profile.ignored_resource_groups.iter().any(|ignored| ignored == group))
}
