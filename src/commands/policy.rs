//! `evictwise policy`: works on a file, with no cluster.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use evictwise_config::{Limits, Source};
use evictwise_planner::policy::{self, Diagnostic, Invalid, Loaded, NoPlugins, Policy, Severity};
use evictwise_rules::GuardConfig;
use serde_json::json;

#[derive(clap::Subcommand)]
pub enum Args {
    /// Report what is wrong with a policy, and with a guard's configuration beside it; exit with 1 if the descheduler would refuse it
    Check {
        #[command(flatten)]
        input: Input,
        /// Form of the report
        #[arg(short, long, value_enum, default_value = "text")]
        output: ReportFormat,
    },
    /// Print a policy of either version, from any wrapper, as a plain v1alpha2 file
    Convert {
        #[command(flatten)]
        input: Input,
        /// Form of the policy
        #[arg(short, long, value_enum, default_value = "yaml")]
        output: PolicyFormat,
    },
}

#[derive(clap::Args)]
pub struct Input {
    /// A policy: bare, in a ConfigMap, in Helm values, or in a Flux, Argo CD or k3s resource ("-" for standard input)
    file: PathBuf,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum ReportFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum PolicyFormat {
    Yaml,
    Json,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let (Self::Check { input, .. } | Self::Convert { input, .. }) = &self;
        let (policy, diagnostics) = match input.read(matches!(self, Self::Check { .. })) {
            Ok(Loaded { policy, warnings }) => (Some(policy), warnings),
            Err(Invalid(diagnostics)) => (None, diagnostics),
        };
        if !matches!(self, Self::Check { output: ReportFormat::Json, .. }) {
            diagnostics.iter().try_for_each(|diagnostic| writeln!(io::stderr(), "{diagnostic}"))?;
        }
        let text = match (self, &policy) {
            (Self::Check { output: ReportFormat::Json, .. }, _) => {
                json_report(policy.is_some(), &diagnostics)
            }
            (_, None) => String::new(),
            (Self::Check { .. }, Some(policy)) => text_report(policy),
            (Self::Convert { output: PolicyFormat::Yaml, .. }, Some(policy)) => {
                serde_saphyr::to_string(&policy.to_document())?
            }
            (Self::Convert { .. }, Some(policy)) => {
                serde_json::to_string_pretty(&policy.to_document())? + "\n"
            }
        };
        let written = io::stdout().write_all(text.as_bytes());
        // A closed pipe must not turn a refusal into success.
        if policy.is_none() {
            Ok(ExitCode::FAILURE)
        } else {
            Ok(written.map(|()| ExitCode::SUCCESS)?)
        }
    }
}

impl Input {
    fn read(&self, checks_guard: bool) -> Result<Loaded, Invalid> {
        let source = if self.file == Path::new("-") {
            Source::from_stdin(Limits::SETTINGS)?
        } else {
            Source::read(&self.file, Limits::SETTINGS)?
        };
        let read = policy::read(&source, &NoPlugins);
        let faults = if checks_guard { GuardConfig::faults_in(&source) } else { Vec::new() };
        if faults.is_empty() {
            return read;
        }
        let mut all = read.map_or_else(|invalid| invalid.0, |loaded| loaded.warnings);
        all.extend(faults.into_iter().map(|fault| Diagnostic { severity: Severity::Error, fault }));
        Err(Invalid(all))
    }
}

fn text_report(policy: &Policy) -> String {
    let steps = policy.enabled_strategies().map(|(profile, strategy)| {
        format!("  {} (profile {:?})\n", strategy.args.name(), profile.name)
    });
    match steps.collect::<String>() {
        steps if steps.is_empty() => "The policy is valid.\n".to_owned(),
        steps => format!("The policy is valid. Each cycle runs, in this order:\n{steps}"),
    }
}

fn json_report(valid: bool, diagnostics: &[Diagnostic]) -> String {
    let diagnostics = diagnostics.iter().map(|Diagnostic { severity, fault }| {
        json!({
            "severity": severity.to_string(),
            "file": fault.file,
            "line": fault.line,
            "key": fault.key,
            "message": fault.message,
        })
    });
    format!("{:#}\n", json!({"valid": valid, "diagnostics": diagnostics.collect::<Vec<_>>()}))
}
