//! Finds the policy in a file: bare, in a ConfigMap, in Helm values, or in a resource that holds
//! Helm values (Flux's HelmRelease, Argo CD's Application, k3s's HelmChart).

use evictwise_config::{Error, Node, Source, keys_of};

use super::{Diagnostics, Located, keys::TOP_KEYS, unknown_keys};
use crate::policy::Evictor;

const VALUES_KEY: &str = "deschedulerPolicy";
/// Where wrappers take further values from.
const OUTSIDE_VALUES: [&str; 4] = ["valuesFrom", "valueFiles", "parameters", "set"];
/// Chart `cmdOptions` that limit evictions, and are no part of the policy.
const NARROWING_FLAGS: [&str; 3] = ["dry-run", "node-selector", "max-pods-to-evict-per-node"];
/// Values as text inside a HelmChart inside a ConfigMap is as deep as users go.
const MOST_EMBEDDINGS: usize = 2;

pub(super) struct Found {
    pub policy: Node,
    /// The chart's `deschedulerPolicyAPIVersion`.
    pub values_version: Option<Node>,
}

pub(super) fn find(source: &Source, diagnostics: &mut Diagnostics) -> Option<Found> {
    let mut search = Search { diagnostics, found: Vec::new() };
    if let Err(fault) = search.file(source, 0) {
        search.diagnostics.error(fault);
        return None;
    }
    let fault = match search.found.as_slice() {
        [_] => return search.found.pop(),
        [] => Error::new(
            "holds no policy; expected `kind: DeschedulerPolicy`, a ConfigMap with one, \
             or Helm values with `deschedulerPolicy` (a chart's default policy is not assumed)",
        ),
        [first, second, ..] => {
            let message =
                format!("a second policy, after the one on line {}; keep one", first.policy.line);
            Error::new(message).at_line(second.policy.line)
        }
    };
    diagnostics.error(fault);
    None
}

struct Search<'d> {
    diagnostics: &'d mut Diagnostics,
    found: Vec<Found>,
}

impl Search<'_> {
    fn file(&mut self, source: &Source, embeddings: usize) -> Result<(), Error> {
        for document in source.documents()? {
            let has_block = document.get("profiles").or(document.get("strategies")).is_some();
            let unlabelled = document.get("kind").is_none() && document.get(VALUES_KEY).is_none();
            if has_block && unlabelled {
                self.found.push(Found { policy: document, values_version: None });
            } else {
                self.walk(source, &document, embeddings)?;
            }
        }
        Ok(())
    }

    fn walk(&mut self, source: &Source, node: &Node, embeddings: usize) -> Result<(), Error> {
        let text = |key| node.get(key).and_then(Node::as_str).unwrap_or_default();
        if text("kind") == "DeschedulerPolicy" || text("apiVersion").starts_with("descheduler/") {
            self.found.push(Found { policy: node.clone(), values_version: None });
            return Ok(());
        }
        if let Some(policy) = node.get(VALUES_KEY) {
            self.check_values(&Located::root(node));
            let values_version = node.get("deschedulerPolicyAPIVersion").cloned();
            self.found.push(Found { policy: policy.clone(), values_version });
            return Ok(());
        }
        let found_before = self.found.len();
        for item in node.items() {
            self.walk(source, item, embeddings)?;
        }
        for entry in node.entries() {
            match entry.key.as_str() {
                // kubectl keeps an older copy of the whole object in an annotation.
                "metadata" | "status" => {}
                "data" if text("kind") == "ConfigMap" => {
                    for file in entry.value.entries() {
                        self.embedded(source, &file.value, embeddings)?;
                    }
                }
                "values" | "valuesContent" if entry.value.as_str().is_some() => {
                    self.embedded(source, &entry.value, embeddings)?;
                }
                _ => self.walk(source, &entry.value, embeddings)?,
            }
        }
        if self.found.len() > found_before {
            for outside in OUTSIDE_VALUES.iter().filter_map(|key| Located::root(node).get(key)) {
                self.diagnostics
                    .warning(outside.fault("not read; only the values in this file are"));
            }
        }
        Ok(())
    }

    fn embedded(&mut self, source: &Source, text: &Node, embeddings: usize) -> Result<(), Error> {
        let marks = ["eschedulerPolicy", "descheduler/v1alpha", "pluginConfig", "strategies:"];
        let may_hold_policy = |inner: &Source| marks.iter().any(|mark| inner.text().contains(mark));
        match source.embedded(text).filter(may_hold_policy) {
            Some(inner) if embeddings < MOST_EMBEDDINGS => self.file(&inner, embeddings + 1),
            _ => Ok(()),
        }
    }

    /// Looks for parts of the policy that slipped out beside `deschedulerPolicy`.
    fn check_values(&mut self, values: &Located) {
        // These are chart values in their own right.
        let of_chart = ["apiVersion", "kind", "metadata", "nodeSelector"];
        for entry in
            values.node.entries().iter().filter(|entry| !of_chart.contains(&entry.key.as_str()))
        {
            let key = entry.key.as_str();
            if TOP_KEYS.contains(&key) || keys_of::<Evictor>().contains(&key) || key == "namespaces"
            {
                let message = format!("belongs inside `{VALUES_KEY}`");
                self.diagnostics.add(
                    unknown_keys::severity(key, &entry.value),
                    values.enter(entry).fault(message),
                );
            }
        }
        let options = values.get_or_null("cmdOptions");
        for entry in options
            .node
            .entries()
            .iter()
            .filter(|entry| NARROWING_FLAGS.contains(&entry.key.as_str()))
        {
            let message =
                format!("not part of the policy; it applies only as the flag --{}", entry.key);
            self.diagnostics.warning(options.enter(entry).fault(message));
        }
    }
}
