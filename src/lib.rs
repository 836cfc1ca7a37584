//! The command line of the `evictwise` and `descheduler` programs: wiring only, and not an API.
#![doc(hidden)]

pub mod commands;
pub mod logging;
pub mod process;
pub mod scheduler_args;

use std::process::ExitCode;

use clap::Parser;

/// Makes Kubernetes evictions safe and useful
#[derive(Parser)]
#[command(name = "evictwise", version, propagate_version = true)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

pub fn main() -> ExitCode {
    process::run(Cli::parse().command.run())
}
