//! One module for each subcommand.

mod policy;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check or convert a descheduler policy file
    #[command(subcommand)]
    Policy(policy::Args),
}

impl Command {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Policy(args) => args.run(),
        }
    }
}
