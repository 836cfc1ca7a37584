//! The `descheduler` program, which is also `evictwise deschedule`.

mod flags;
mod ignored;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use evictwise_descheduler::{PolicyOverrides, PolicySource};
use evictwise_model::Selector;
use evictwise_planner::Plugins;
use evictwise_planner::policy::Policy;

use self::flags::{GoBool, RunFlags};
use crate::process;

#[derive(clap::Args)]
#[command(args_override_self = true, args_conflicts_with_subcommands = true)]
pub struct Args {
    /// The policy: v1alpha2 or v1alpha1; bare, in a ConfigMap or in Helm values
    #[arg(long, value_name = "FILE")]
    policy_config_file: Option<PathBuf>,

    #[arg(long, hide = true)]
    node_selector: Option<Selector>,
    #[arg(long, hide = true)]
    max_pods_to_evict_per_node: Option<u32>,
    #[arg(long, hide = true, action = clap::ArgAction::Set, go_bool())]
    evict_local_storage_pods: bool,

    #[command(flatten)]
    flags: RunFlags,

    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Move pods to a node that their preferred node affinity rates higher, with no policy file
    BetterNode(Box<BetterNodeArgs>),
    /// Print the version
    Version,
}

#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct BetterNodeArgs {
    /// Move a pod only if the other node's sum of weights is higher by more than this
    #[arg(long, value_name = "WEIGHT", default_value = "0")]
    tolerance: u32,

    #[command(flatten)]
    flags: RunFlags,
}

impl Args {
    pub async fn run(self, plugins: Plugins) -> anyhow::Result<ExitCode> {
        match self.command {
            Some(Command::BetterNode(args)) => args.run(plugins).await,
            Some(Command::Version) => {
                writeln!(io::stdout(), "descheduler (evictwise) {}", env!("CARGO_PKG_VERSION"))?;
                Ok(ExitCode::SUCCESS)
            }
            None => {
                let path = self.policy_config_file.context(
                    "--policy-config-file is required; only `better-node` runs without one",
                )?;
                let overrides = PolicyOverrides {
                    node_selector: self.node_selector,
                    // As a flag, 0 meant no limit.
                    max_pods_to_evict_per_node: self
                        .max_pods_to_evict_per_node
                        .filter(|&limit| limit > 0),
                    evict_local_storage_pods: self.evict_local_storage_pods,
                };
                deschedule(self.flags, PolicySource::File { path, overrides }, plugins).await
            }
        }
    }
}

impl BetterNodeArgs {
    pub async fn run(self, plugins: Plugins) -> anyhow::Result<ExitCode> {
        deschedule(
            self.flags,
            PolicySource::Fixed(Box::new(Policy::better_node(self.tolerance))),
            plugins,
        )
        .await
    }
}

async fn deschedule(
    flags: RunFlags,
    policy: PolicySource,
    plugins: Plugins,
) -> anyhow::Result<ExitCode> {
    flags.start_logging()?;
    evictwise_descheduler::run(flags.settings(policy)?, plugins, process::termination()?).await?;
    Ok(ExitCode::SUCCESS)
}

/// The process's arguments, with a second dash on those that kube-better-node takes with one.
pub fn arguments() -> Vec<OsString> {
    let mut is_better_node = false;
    let widen = |argument: OsString| {
        is_better_node |= argument == "better-node";
        let name = argument.to_str().and_then(|text| text.split('=').next());
        match name {
            Some("-tolerance" | "-dry-run" | "-kubeconfig" | "-logtostderr") if is_better_node => {
                OsString::from_iter(["-".into(), argument])
            }
            _ => argument,
        }
    };
    std::env::args_os().map(widen).collect()
}
