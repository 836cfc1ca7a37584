//! The command line of the `evictwise` and `descheduler` programs. Its only API is [`descheduler`],
//! for a program with strategies and checks of its own.

#[doc(hidden)]
pub mod commands;
#[doc(hidden)]
pub mod logging;
#[doc(hidden)]
pub mod process;
#[doc(hidden)]
pub mod scheduler_args;

use std::path::Path;
use std::process::ExitCode;

use clap::Parser;
pub use evictwise_planner::Plugins;

use crate::commands::deschedule;
use crate::process::Threads;

/// The name under which kubectl finds the program.
const PLUGIN: &str = "kubectl-evictwise";

/// Makes Kubernetes evictions safe and useful
#[derive(Parser)]
#[command(name = "evictwise", version, propagate_version = true)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

/// Evicts pods that would run better elsewhere
#[derive(Parser)]
#[command(name = "descheduler", version)]
struct DeschedulerCli {
    #[command(flatten)]
    args: deschedule::Args,
}

/// The whole `descheduler` program, with these plugins added: reads the command line, runs, and
/// reports any error.
pub fn descheduler(plugins: Plugins) -> ExitCode {
    let args = DeschedulerCli::parse_from(deschedule::arguments()).args;
    process::run(Threads::One, args.run(plugins))
}

#[doc(hidden)]
pub fn main() -> ExitCode {
    let mut arguments = deschedule::arguments();
    // The image holds one file for both programs.
    if arguments.first().is_some_and(|path| Path::new(path).ends_with("descheduler")) {
        return descheduler(Plugins::default());
    }
    // Help and errors name the program as it was typed.
    if let Some(program) = arguments.first_mut().filter(|path| Path::new(path).ends_with(PLUGIN)) {
        *program = "kubectl evictwise".into();
    }
    let command = Cli::parse_from(arguments).command;
    process::run(command.threads(), command.run())
}
