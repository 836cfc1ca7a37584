//! Deschedulers side by side, against a real API server.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::ensure;
use evictwise_testbed::{Options, Process, Testbed, Value, free_port, scratch_dir};

use crate::{
    POLICY, churn,
    generate::Size,
    live_guard,
    measure::{Cost, cost_to_exit},
    uncapped_policy,
};

/// As evictwise asks for them.
const PAGE_SIZE: usize = 250;
/// A short cycle is repeated, since its cost varies more: five times at 500 nodes.
const NODES_IN_ALL_RUNS: u16 = 2500;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    size: Size,
    /// Another descheduler program that takes upstream's flags, to run on the same cluster
    #[arg(long, value_name = "PATH")]
    against: Option<PathBuf>,
    /// The folder with `evictwise` and `descheduler`
    #[arg(long, value_name = "DIR", default_value = "target/release")]
    programs: PathBuf,
    /// Leave the guard out
    #[arg(long)]
    no_guard: bool,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let [evictwise, descheduler] =
        ["evictwise", "descheduler"].map(|name| args.programs.join(name));
    for program in [&evictwise, &descheduler].into_iter().chain(&args.against) {
        ensure!(
            program.is_file(),
            "{} is missing; build it with `cargo build --release`",
            program.display()
        );
    }

    // With no controllers, every program meets the same cluster and has the CPU to itself.
    let bed = Testbed::lease_with(Options::default().api_server_only().durable());
    let started = Instant::now();
    bed.stop_api_server();
    bed.store_directly(args.size.objects());
    bed.start_api_server();
    println!("filled the cluster in {:.0?}", started.elapsed());
    time_pod_list(&bed);

    // In turns, so that both programs meet the same noise.
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..(NODES_IN_ALL_RUNS / args.size.nodes).max(1) {
        ours.push(cycle(&bed, args.size, &descheduler)?);
        if let Some(other) = &args.against {
            theirs.push(cycle(&bed, args.size, other)?);
        }
    }
    if let Some((ours, theirs)) = Cost::median(ours).zip(Cost::median(theirs)) {
        let (cpu, memory) =
            (theirs.cpu.div_duration_f64(ours.cpu), theirs.peak_mib / ours.peak_mib);
        println!(
            "at the median, evictwise takes 1/{cpu:.2} of the CPU and 1/{memory:.2} of the memory"
        );
    }
    for (name, policy) in [("capped", POLICY), ("uncapped", &uncapped_policy())] {
        let cost = churn::slight(&bed, || run_once(&bed, &descheduler, policy, &["--dry-run"]))?;
        println!("a dry run, {name}: {cost}");
    }
    if !args.no_guard {
        live_guard::run(&bed, args.size, &evictwise)?;
    }
    Ok(())
}

/// The floor under a program's running time: the same pages, received and thrown away.
fn time_pod_list(bed: &Testbed) {
    let started = Instant::now();
    let bytes = churn::slight(bed, || bed.download_list("/api/v1/pods", PAGE_SIZE));
    println!("the API server sends the pods, {} MiB, in {:.1?}", bytes >> 20, started.elapsed());
}

/// Runs the program once from start to exit, then puts the evicted pods back.
fn cycle(bed: &Testbed, size: Size, program: &Path) -> anyhow::Result<Cost> {
    let earlier_evictions = bed.audited_evictions().len();
    let mut evicted = BTreeSet::new();
    // Moves start slowly, so evictwise goes on only as replacements turn Ready.
    let mut replace_evicted = || {
        let events = bed.audited_evictions();
        let mut names =
            BTreeSet::from_iter(events.iter().skip(earlier_evictions).filter_map(evicted_pod));
        names.retain(|name| !evicted.contains(name));
        if !names.is_empty() {
            let pods = size.pods_named(&names).zip(evicted.len()..);
            bed.store_directly(pods.map(|(pod, serial)| size.replacement(pod, serial)));
            evicted.extend(names);
        }
    };
    let run = || churn::slight(bed, || run_once(bed, program, POLICY, &[]));
    let cost = churn::repeat(Duration::from_secs(1), |_| replace_evicted(), run).0?;
    replace_evicted();
    println!("{}: {cost}, {} evictions", program.display(), evicted.len());
    ensure!(!evicted.is_empty(), "it evicted nothing, so its cost compares with no other");
    bed.store_directly(size.pods_named(&evicted));
    // No scheduler has placed the replacements, so the next run must not learn from them.
    bed.request("DELETE", &bed.path("lease", "evictwise-descheduler-outcomes"), None);
    Ok(cost)
}

fn evicted_pod(event: &Value) -> Option<String> {
    let is_done = event["responseStatus"]["code"] == 201
        && event["requestObject"]["deleteOptions"]["dryRun"].is_null();
    event["objectRef"]["name"].as_str().filter(|_| is_done).map(str::to_owned)
}

pub fn run_once(
    bed: &Testbed,
    program: &Path,
    policy: &str,
    flags: &[&str],
) -> anyhow::Result<Cost> {
    let mut command = bed.command(program);
    command.arg("--policy-config-file").arg(bed.file("policy.yaml", policy));
    command.arg("--client-connection-kubeconfig").arg(bed.kubeconfig());
    command.args(["--bind-address=127.0.0.1", &format!("--secure-port={}", free_port())]);
    command.arg("--cert-dir").arg(scratch_dir()).args(flags);
    let process = Process::spawn(&mut command);
    let cost = cost_to_exit(process.id())?;
    process.wait().success();
    Ok(cost)
}
