//! One module for each subcommand.

mod guard;
mod guard_tls;
mod policy;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Serve the webhook that refuses unsafe and futile evictions
    Guard(Box<guard::Args>),
    /// Check or convert a descheduler policy file
    #[command(subcommand)]
    Policy(policy::Args),
}

impl Command {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Guard(args) => args.run().await,
            Self::Policy(args) => args.run(),
        }
    }
}
