//! `strategies`, the form that upstream dropped in v0.31. Each enabled strategy becomes a profile.

use evictwise_config::{Node, Value, keys_of};

use super::{Place, PluginKind, Reader, TOP_KEYS, plugin};
use crate::policy::{
    BUILT_IN, BuiltIn, Evictor, PriorityThreshold, Profile, SharedArgs, StrategyConfig,
};

/// The evictor's keys at the top of the policy.
pub(super) const EVICTOR_SWITCHES: &[&str] = &[
    "evictLocalStoragePods",
    "evictSystemCriticalPods",
    "evictDaemonSetPods",
    "evictFailedBarePods",
    "ignorePvcPods",
];
/// The evictor's keys in a strategy's `params`.
pub(super) const EVICTOR_PARAMS: &[&str] =
    &["nodeFit", "thresholdPriority", "thresholdPriorityClassName"];
/// Before v0.20 this stood directly under `params`.
const LIFETIME: &str = "maxPodLifeTimeSeconds";

/// The key under `params` that holds a strategy's own arguments, if they are not directly there.
fn block(strategy: &str) -> Option<&'static str> {
    match strategy {
        "LowNodeUtilization" | "HighNodeUtilization" => Some("nodeResourceUtilizationThresholds"),
        "RemovePodsHavingTooManyRestarts" => Some("podsHavingTooManyRestarts"),
        "PodLifeTime" => Some("podLifeTime"),
        "RemoveDuplicates" => Some("removeDuplicates"),
        "RemoveFailedPods" => Some("failedPods"),
        _ => None,
    }
}

/// Where a key belongs, given the strategies that take it as an argument.
pub(super) fn home(key: &str, owners: &[&str]) -> Option<String> {
    let of_block = BUILT_IN.iter().filter(|strategy| block(strategy.name) == Some(key));
    let params = |name: &str| format!("strategies.{name}.params");
    let own_place =
        |name: &&str| block(name).map_or(params(name), |block| format!("{}.{block}", params(name)));
    let places: Vec<_> = of_block
        .map(|strategy| params(strategy.name))
        .chain(owners.iter().map(own_place))
        .collect();
    (!places.is_empty()).then(|| format!("under {}", places.join(" or ")))
}

impl Reader<'_> {
    pub(super) fn strategies_as_profiles(&mut self, top: &Place) -> Vec<Profile> {
        self.strays(top, &[TOP_KEYS, EVICTOR_SWITCHES].concat());
        let evictor =
            self.evictor(&top.holding(&top.select(|key| EVICTOR_SWITCHES.contains(&key))));
        let strategies = top.get_or_null("strategies");
        self.parse::<std::collections::BTreeMap<String, serde::de::IgnoredAny>>(&strategies);
        let mut profiles = Vec::new();
        for entry in strategies.node.entries() {
            let (place, name) = (strategies.enter(entry), entry.key.as_str());
            if super::strays::is_setting(name) {
                self.strays(&strategies.holding(&strategies.select(|key| key == name)), &[]);
                continue;
            }
            let Some(kind) = self.plugin_kind(&place, name) else { continue };
            if kind == PluginKind::Check {
                self.diagnostics
                    .error(place.fault("not a strategy; configuring it needs v1alpha2"));
            } else if self.is_enabled(&place) {
                profiles.extend(self.strategy_profile(
                    name,
                    kind,
                    &place.get_or_null("params"),
                    evictor.clone(),
                ));
            }
        }
        profiles
    }

    fn is_enabled(&mut self, strategy: &Place) -> bool {
        if strategy.node.is_null() {
            return false;
        }
        let enabled = self.field(strategy, "enabled");
        if enabled != Some(false) {
            self.strays(strategy, &["enabled", "weight", "params"]);
        }
        if strategy.get("enabled").is_none() {
            self.diagnostics.warning(strategy.fault("has no `enabled: true`, so it does not run"));
        }
        enabled == Some(true)
    }

    fn strategy_profile(
        &mut self,
        name: &str,
        kind: PluginKind,
        params: &Place,
        evictor: Evictor,
    ) -> Option<Profile> {
        let taken = [keys_of::<SharedArgs>(), EVICTOR_PARAMS].concat();
        let own = block(name).map_or_else(|| params.clone(), |block| params.get_or_null(block));
        let shared = self.shared_args(params, &own);
        let evictor = self.with_evictor_params(params, evictor);
        let args = match plugin::built_in(name) {
            Some(strategy) => {
                self.check_params(strategy, params, &own, &taken);
                self.built_in_args(strategy, &own.holding(&with_older_lifetime(params, &own)))
            }
            None => self.custom_strategy(name, kind, params, &taken),
        }?;
        let strategies = vec![StrategyConfig { shared, args }];
        Some(Profile {
            name: format!("strategy-{name}-profile"),
            evictor,
            strategies,
            ..Profile::default()
        })
    }

    fn check_params(&mut self, strategy: &BuiltIn, params: &Place, own: &Place, taken: &[&str]) {
        let own_keys = plugin::own_keys(strategy);
        let Some(block) = block(strategy.name) else {
            return self.strays_in_params(params, &[&own_keys, taken].concat());
        };
        let mut direct = [&[block], taken].concat();
        if own_keys.contains(&LIFETIME) && own.get(LIFETIME).is_none() {
            direct.push(LIFETIME);
        }
        self.strays_in_params(params, &direct);
        self.strays_in_params(own, &own_keys);
    }

    fn with_evictor_params(&mut self, params: &Place, mut evictor: Evictor) -> Evictor {
        evictor.node_fit = self.field(params, "nodeFit").unwrap_or(false);
        evictor.priority_threshold = PriorityThreshold::new(
            self.field(params, "thresholdPriority"),
            self.field(params, "thresholdPriorityClassName").unwrap_or_default(),
        );
        if let Err(conflict) = evictor.validate() {
            self.diagnostics.error(params.fault_at("thresholdPriority", conflict.message));
        }
        evictor
    }
}

fn with_older_lifetime(params: &Place, own: &Place) -> Node {
    let mut entries = own.node.entries().to_vec();
    if own.get(LIFETIME).is_none() {
        entries.extend(params.node.entries().iter().filter(|entry| entry.key == LIFETIME).cloned());
    }
    Node { line: own.line, value: Value::Map(entries) }
}
