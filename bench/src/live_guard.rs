//! The guard's memory, and what it adds to an eviction, through a real API server.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use evictwise_testbed::{
    Api, Certificate, Process, Testbed, Value, Webhook, free_port, json, namespace, wait_within,
};

use crate::{
    generate::Size,
    measure::{Latencies, cpu_time, peak_resident_mib, resident_mib},
};

const TIMED: usize = 300;
const BURST: usize = 500;
/// The chart's `timeoutSeconds`.
const WEBHOOK_TIMEOUT: u32 = 5;
const PATIENCE: Duration = Duration::from_secs(900);

pub fn run(bed: &Testbed, size: Size, evictwise: &Path) -> anyhow::Result<()> {
    let (port, certificate) = (free_port(), Certificate::loopback(&[]));
    bed.add_namespace("evictwise");
    let mut command = bed.command(evictwise);
    command.args(["guard", "--namespace=evictwise", &format!("--listen=127.0.0.1:{port}")]);
    command.arg(format!("--admin-listen=127.0.0.1:{}", free_port()));
    command.arg("--tls-cert-file").arg(&certificate.cert_file);
    command.arg("--tls-private-key-file").arg(&certificate.key_file);
    let started = Instant::now();
    let guard = Process::spawn(&mut command);
    let webhook = Webhook::at(port, &certificate).only_user("alice");
    bed.register_webhooks([webhook.merge(json!({"timeoutSeconds": WEBHOOK_TIMEOUT}))]);
    let (guarded, unguarded) = (bed.user("alice"), bed.user("bob"));

    // One pod of each workload, so that MinReplicas has nothing to refuse.
    let mut pods = size.workloads().filter_map(|mut objects| objects.pop());
    let witness = pods.next().unwrap_or_default();
    let decides = || {
        let reply = guarded.evict_dry_run(&witness);
        (reply.status != 500 && reply.cause() != "Unavailable").then_some(())
    };
    wait_within(PATIENCE, "the guard to decide", decides);
    let (elapsed, cpu, memory) =
        (started.elapsed(), cpu_time(guard.id())?, resident_mib(guard.id())?);
    println!("the guard is ready in {elapsed:.1?}, after {cpu:.2?} of CPU, with {memory:.0} MiB");

    // In turns, so that both series meet the same noise.
    let (mut with, mut without) = (Vec::new(), Vec::new());
    for (turn, pod) in pods.by_ref().take(2 * TIMED).enumerate() {
        let (user, series) =
            if turn % 2 == 0 { (&guarded, &mut with) } else { (&unguarded, &mut without) };
        series.extend(time_allowed_eviction(user, &pod));
    }
    let (with, without) = (Latencies::from_iter(with), Latencies::from_iter(without));
    println!("an allowed eviction without the guard: {without}");
    println!("an allowed eviction with the guard: {with}");
    println!(
        "the guard adds {:.2?} at p99",
        with.percentile(99).saturating_sub(without.percentile(99))
    );

    burst(bed, &pods.take(BURST).collect::<Vec<_>>());
    println!(
        "the guard holds {:.0} MiB, {:.0} at the peak",
        resident_mib(guard.id())?,
        peak_resident_mib(guard.id())?
    );

    // A write while the API server is down leaves every watch too far behind to resume.
    bed.stop_api_server();
    bed.store_directly([namespace("relisted").stored().json(), marked(witness.clone())]);
    bed.start_api_server();
    wait_within(PATIENCE, "the guard to list again", || {
        guarded.evict_dry_run(&witness);
        guard.stdout().lines().last().filter(|record| record.contains("the mode is off")).map(drop)
    });
    println!(
        "after a relist it holds {:.0} MiB, {:.0} at the peak",
        resident_mib(guard.id())?,
        peak_resident_mib(guard.id())?
    );
    Ok(())
}

fn time_allowed_eviction(user: &Api, pod: &Value) -> Option<Duration> {
    let started = Instant::now();
    user.evict(pod).is_success().then(|| started.elapsed())
}

fn burst(bed: &Testbed, pods: &[Value]) {
    let started = Instant::now();
    let replies = bed.evict_at_once(pods, &["alice"]);
    let elapsed = started.elapsed();
    let allowed = replies.iter().filter(|reply| reply.is_success()).count();
    let undecided = replies.iter().filter(|reply| reply.cause() == "Unavailable").count();
    let refused = replies.iter().filter(|reply| reply.status == 429).count() - undecided;
    let failed = replies.len() - allowed - refused - undecided;
    println!(
        "{} evictions at once, in {elapsed:.1?}: {allowed} allowed, {refused} refused, {undecided} undecided, {failed} unanswered",
        replies.len(),
    );
}

fn marked(pod: Value) -> Value {
    evictwise_testbed::Object::from(pod).annotation("evictwise.io/mode", "off").json()
}
