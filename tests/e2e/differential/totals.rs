//! What a run adds up to.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use super::comparison::Comparison;
use super::generate::Parameters;
use super::live_cluster::Outcome;

/// Larger cluster files are only saved, not printed.
const LONGEST_PRINTED: usize = 60_000;

const PREDICTED_WITH_CLAIMS: &str = "with resource claims: predicted";

#[derive(Default)]
pub struct Totals {
    counts: BTreeMap<String, usize>,
    disagreements: Vec<String>,
}

impl Totals {
    pub fn add(&mut self, parameters: &Parameters, comparison: Comparison) {
        let size = if parameters.nodes <= 100 { "up to 100 nodes" } else { "300 nodes" };
        let outcome = match comparison.observed.outcome {
            _ if comparison.came_back => "came back",
            Outcome::On(_) => "moved",
            Outcome::Preempts(_) => "preempted",
            Outcome::Nowhere => "stayed pending",
        };
        self.count("evictions", true);
        self.count(&format!("evictions: owner {}", comparison.owner_kind), true);
        self.count(&format!("evictions: profile {}", parameters.scheduler), true);
        self.count(&format!("evictions: outcome {outcome}"), true);
        self.count(&format!("{size}: evictions"), true);
        self.count(&format!("{size}: unknown"), comparison.predicted.is_none());
        self.count(&format!("{size}: untied returns"), comparison.is_untied_return);
        self.count(
            &format!("{size}: untied returns refused"),
            comparison.is_untied_return && comparison.is_refused,
        );
        self.count("refused as SameNode", comparison.is_refused);
        self.count(
            "refused as SameNode, but landed elsewhere",
            comparison.is_refused && !comparison.came_back,
        );

        let mut faults = Vec::from_iter(
            (comparison.is_refused && !comparison.came_back).then(|| "wrongly refused".to_owned()),
        );
        self.count("with resource claims: evictions", comparison.has_resource_claims);
        if let Some(predicted) = &comparison.predicted {
            // A prediction has the scores after the deallocation, and the landings of both cases.
            let difference =
                predicted.difference.clone().filter(|_| !comparison.raced_deallocation);
            if comparison.has_resource_claims {
                self.count(PREDICTED_WITH_CLAIMS, true);
                self.count(&format!("with resource claims: outcome {outcome}"), true);
                self.count("with resource claims: refused as SameNode", comparison.is_refused);
                self.count(
                    "with resource claims: raced the deallocation",
                    comparison.raced_deallocation,
                );
                self.count(
                    "with resource claims: raced, and scores differed",
                    difference != predicted.difference,
                );
            }
            self.count("predicted", true);
            self.count("predicted, and landed in the predicted set", predicted.is_hit);
            self.count(
                &format!("{size}: score tables compared"),
                !comparison.observed.scores.is_empty(),
            );
            self.count(&format!("{size}: scores or top set differed"), difference.is_some());
            if predicted.is_sampled {
                self.count(&format!("{size}: sampled"), true);
                *self
                    .counts
                    .entry(format!("{size}: sampled, sum of predicted set sizes"))
                    .or_default() += predicted.nodes.len();
            }
            faults.extend((!predicted.is_hit).then(|| format!("predicted {:?}", predicted.nodes)));
            faults.extend(difference);
        }
        if !faults.is_empty() {
            self.report(parameters, &comparison, &faults.join("; "));
        }
    }

    pub fn assert_exact(&self) {
        assert!(self.disagreements.is_empty(), "{}", self.disagreements.join("\n"));
        assert!(self.get("predicted") * 2 > self.get("evictions"), "most predictions were unknown");
    }

    /// A predictor that knew nothing, or never refused, would be exact too.
    pub fn assert_useful(&self) {
        let small = |name| self.get(&format!("up to 100 nodes: {name}"));
        assert!(
            small("unknown") * 100 <= small("evictions") * 5,
            "over 5% of predictions were unknown"
        );
        assert!(
            small("untied returns refused") * 100 >= small("untied returns") * 95,
            "under 95% of untied returns were refused"
        );
    }

    pub fn assert_claims_predicted(&self, at_least: usize) {
        let predicted = self.get(PREDICTED_WITH_CLAIMS);
        assert!(predicted >= at_least, "only {predicted} predictions of pods with claims");
    }

    fn report(&mut self, parameters: &Parameters, comparison: &Comparison, fault: &str) {
        let cluster = (comparison.cluster_file)();
        let name = format!(
            "differential-1.{}-seed-{}-{}.yaml",
            parameters.version.0,
            parameters.seed,
            self.disagreements.len()
        );
        let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        std::fs::write(&file, &cluster).unwrap();
        let message = format!(
            "seed {}: evicting {} gave {:?}: {fault}\n  cluster: {}",
            parameters.seed,
            comparison.pod,
            comparison.observed.outcome,
            file.display()
        );
        eprintln!("{message}");
        if self.disagreements.is_empty() && cluster.len() <= LONGEST_PRINTED {
            eprintln!("{cluster}");
        }
        self.disagreements.push(message);
    }

    fn count(&mut self, name: &str, happened: bool) {
        *self.counts.entry(name.to_owned()).or_default() += usize::from(happened);
    }

    fn get(&self, name: &str) -> usize {
        self.counts.get(name).copied().unwrap_or_default()
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.counts.iter().try_for_each(|(name, count)| writeln!(f, "{count:>7}  {name}"))
    }
}
