//! All that a plan depends on, besides the simulation.

use std::{sync::LazyLock, time::Duration};

use evictwise_model::{Pod, PodId};
use evictwise_simulation::Setup;

use super::Handover;
use crate::{Plugins, policy::Policy, usage::Usage};

#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub policy: &'a Policy,
    pub plugins: &'a Plugins,
    pub usage: &'a Usage,
    /// Pods whose move began in an earlier cycle. They count against the limits, and are not asked again.
    pub surging_or_migrating: &'a [PodId],
    pub handover: &'a Handover,
    /// Those of the earlier cycles of a preview, which no memory holds.
    pub earlier_preview_moves: usize,
    /// Each replacement is nominated to the best useful node, where that is possible.
    pub steers: bool,
    /// The steering webhook gets no pod of these.
    pub unsteered_namespaces: &'a [String],
    /// The most steered moves in one cycle. Any further move is planned as without steering.
    pub max_steered: usize,
    /// The time between cycles, where it is known. Node marks must outlast it.
    pub interval: Duration,
    /// Few moves are in flight until some are done. In a dry run none can fail.
    pub starts_slowly: bool,
    /// No node is freed while somebody else drains nodes of its pool.
    pub waits_for_calm: bool,
    /// Upstream's `EvictionsInBackground`: a pod that asks for it migrates, and is never down.
    pub evicts_in_background: bool,
}

impl<'a> Input<'a> {
    /// With no plugins, no measured load and nothing under way.
    pub fn new(policy: &'a Policy) -> Self {
        static DEFAULTS: LazyLock<(Plugins, Usage, Handover)> = LazyLock::new(Default::default);
        let (plugins, usage, handover) = &*DEFAULTS;
        Self {
            policy,
            plugins,
            usage,
            surging_or_migrating: &[],
            handover,
            earlier_preview_moves: 0,
            steers: false,
            unsteered_namespaces: &[],
            max_steered: usize::MAX,
            interval: Duration::ZERO,
            starts_slowly: false,
            waits_for_calm: true,
            evicts_in_background: false,
        }
    }

    pub(crate) fn can_steer(&self, setup: &Setup, pod: &Pod) -> bool {
        let mut unsteerable = setup.descheduler_memory.unsteerable_schedulers();
        self.steers
            && setup.presence.is_simulated()
            && setup.guard_namespace.as_deref() != Some(&pod.meta.namespace)
            && !self.unsteered_namespaces.iter().any(|it| *it == pod.meta.namespace.as_str())
            && !unsteerable.any(|scheduler| *scheduler == pod.spec.scheduler_name)
    }
}
