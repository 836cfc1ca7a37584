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
    build_programs()?;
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

/// Cargo does not build a package's programs for an example.
fn build_programs() -> anyhow::Result<()> {
    let mut cargo = std::process::Command::new(env!("CARGO"));
    // Naming the example too keeps the dependencies' features as they are.
    cargo.args(["build", "--bin=evictwise", "--bin=descheduler", "--example=demo"]);
    // Build scripts watch the variables that `cargo run` sets, and would have all built again.
    for (name, _) in std::env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"]
            .iter()
            .any(|prefix| name.to_string_lossy().starts_with(prefix))
        {
            cargo.env_remove(name);
        }
    }
    anyhow::ensure!(cargo.status()?.success(), "the programs did not build");
    Ok(())
}
