//! `cargo demo`: the guard and the descheduler at work on a real control plane.

mod scenes;
mod stage;

use anyhow::Context;
use clap::Parser;

use crate::stage::Stage;

/// Starts a Kubernetes control plane on loopback, and shows evictwise at work on it
#[derive(Parser)]
#[command(bin_name = "cargo demo")]
struct Args {
    /// Leave the cluster and the guard running until Ctrl-C, and print the kubeconfig
    #[arg(long)]
    keep: bool,
}

fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    // Cargo does not build a package's programs for an example. Naming the example too keeps the
    // features of the dependencies as they are, so that none is built again.
    let build = ["build", "--bin=evictwise", "--bin=descheduler", "--example=demo"];
    let built = std::process::Command::new(env!("CARGO")).args(build).status()?;
    anyhow::ensure!(built.success(), "the programs did not build");
    let example = std::env::current_exe()?;
    let programs = example.ancestors().nth(2).context("the example is not in a target folder")?;

    let stage = Stage::set_up(programs);
    scenes::play(&stage);
    if args.keep {
        stage.heading("The cluster stays up until Ctrl-C. In another terminal:");
        stage.print_access();
        loop {
            std::thread::park();
        }
    }
    Ok(())
}
