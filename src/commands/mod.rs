//! One module for each subcommand.

pub mod deschedule;
mod guard;
mod guard_tls;
mod policy;
mod undo_surges;

use std::process::ExitCode;

use evictwise_descheduler::Plugins;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Serve the webhook that refuses unsafe and futile evictions
    Guard(Box<guard::Args>),
    /// Evict pods that would run better elsewhere; the same as the `descheduler` program
    Deschedule(Box<deschedule::Args>),
    /// Move pods to a node that their preferred node affinity rates higher, with no policy file
    BetterNode(Box<deschedule::BetterNodeArgs>),
    /// Check or convert a descheduler policy file
    #[command(subcommand)]
    Policy(policy::Args),
    /// End every surge in flight, giving each pod back unless its replacement is available
    UndoSurges(undo_surges::Args),
}

impl Command {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Guard(args) => args.run().await,
            Self::Deschedule(args) => args.run(Plugins::default()).await,
            Self::BetterNode(args) => args.run(Plugins::default()).await,
            Self::UndoSurges(args) => args.run().await,
            Self::Policy(args) => args.run(),
        }
    }
}
