//! The guard's memory, and what it adds to an eviction, through a real API server.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::ensure;
use evictwise_model::Kind;
use evictwise_testbed::{
    Api, GuardProcess, Object, ObjectExt, Testbed, Value, json, namespace, wait_within,
};

use crate::{
    churn,
    generate::Size,
    live_steering,
    measure::{Latencies, cpu_time, peak_resident_mib, resident_mib},
};

const TIMED: usize = 1000;
const BURST: usize = 500;
/// The chart's `timeoutSeconds`.
const WEBHOOK_TIMEOUT: u32 = 5;
const FLOW_CONTROL: &str = include_str!("../../deploy/manifests/flow-control.yaml");
const PATIENCE: Duration = Duration::from_secs(900);
/// The user whose evictions the guard gets.
pub const GUARDED: &str = "alice";
pub const UNGUARDED: &str = "bob";
/// How long the allocator is given to hand freed memory back.
const REST: Duration = Duration::from_secs(10);

/// Two pods of one workload, which has enough others that MinReplicas refuses nothing.
struct Pair {
    guarded: Value,
    unguarded: Value,
}

pub fn run(bed: &Testbed, size: Size, evictwise: &Path) -> anyhow::Result<()> {
    let pods_of = |objects: Vec<Value>| {
        Vec::from_iter(objects.into_iter().filter(|object| object["kind"] == "Pod"))
    };
    let mut workloads: Vec<Vec<Value>> =
        size.workloads().take(BURST + TIMED).map(pods_of).collect();
    let updated: Vec<Value> = workloads.iter_mut().filter_map(Vec::pop).collect();
    let take_pairs = |workloads: &mut [Vec<Value>]| -> Vec<Pair> {
        let pair =
            |pods: &mut Vec<Value>| Some(Pair { guarded: pods.pop()?, unguarded: pods.pop()? });
        workloads.iter_mut().filter_map(pair).collect()
    };
    // By way of etcd, which spares the cores the API server's work on a write.
    let update = |turn: usize| {
        let pod = Object::from(updated[turn % updated.len()].clone());
        bed.store_directly([pod.annotation("turn", &turn.to_string()).json()]);
    };
    let (at_once, timed) = workloads.split_at_mut(BURST);

    let guard = churn::slight(bed, || start(bed, evictwise))?;
    let under_updates = take_pairs(timed);
    let latencies = churn::busy(update, || time_evictions(bed, &under_updates))?;
    report_latencies("an allowed eviction", &latencies);
    report_decisions(&guard);
    println!("with no other updates:");
    report_latencies("an allowed eviction", &time_evictions(bed, &take_pairs(timed))?);
    report_memory(&guard, "after those evictions")?;

    let warm_up = Vec::from_iter(at_once.iter_mut().filter_map(Vec::pop));
    burst(bed, &guard, &take_pairs(at_once), &warm_up)?;
    std::thread::sleep(REST);
    report_memory(&guard, "after the burst")?;

    let [deciding, whole] = churn::busy(update, || relist(bed, &guard));
    println!("  it decides again {deciding:.1?} after a restarted API server is ready");
    println!("  it has listed every kind again after {whole:.1?}");
    std::thread::sleep(REST);
    report_memory(&guard, "after that relist")?;

    // Last, since pending pods make predictions dearer.
    let replicas = updated.iter().filter(|pod| pod.controller()["kind"] == "ReplicaSet");
    live_steering::run(bed, &guard, &Vec::from_iter(replicas.take(TIMED).cloned()))
}

fn start(bed: &Testbed, evictwise: &Path) -> anyhow::Result<GuardProcess> {
    bed.add_namespace("evictwise");
    bed.kubectl(&format!("apply -f {}", bed.file("flow.yaml", FLOW_CONTROL).display())).success();
    let mut command = bed.admin_account("evictwise/evictwise-guard").command(evictwise);
    command.arg("guard");
    let started = Instant::now();
    let guard = bed.spawn_guard(command, "evictwise");
    let timeout = json!({"timeoutSeconds": WEBHOOK_TIMEOUT});
    bed.register_webhooks([guard.webhook().only_user(GUARDED).merge(timeout)]);
    let admin = guard.admin();
    wait_within(PATIENCE, "the guard to be ready", || {
        admin.get("/readyz").is_success().then_some(())
    });
    let (elapsed, cpu) = (started.elapsed(), cpu_time(guard.process.id())?);
    println!("the guard is ready in {elapsed:.1?}, after {cpu:.2?} of CPU");
    report_memory(&guard, "once ready")?;
    Ok(guard)
}

fn report_memory(guard: &GuardProcess, when: &str) -> anyhow::Result<()> {
    let (now, peak) = (resident_mib(guard.process.id())?, peak_resident_mib(guard.process.id())?);
    println!("{when} it holds {now:.0} MiB, and has held {peak:.0}");
    Ok(())
}

/// With the guard and without it, in turns, so that both series meet the same noise.
fn time_evictions(bed: &Testbed, pairs: &[Pair]) -> anyhow::Result<[Latencies; 2]> {
    let users = (bed.user(GUARDED), bed.user(UNGUARDED));
    let time_both = |pair: &Pair| {
        Ok((time_eviction(&users.0, &pair.guarded)?, time_eviction(&users.1, &pair.unguarded)?))
    };
    let series: anyhow::Result<(Vec<_>, Vec<_>)> = pairs.iter().map(time_both).collect();
    Ok(<[_; 2]>::from(series?).map(Latencies::from_iter))
}

pub fn report_latencies(what: &str, [with, without]: &[Latencies; 2]) {
    println!("  {what} without the guard: {without}");
    println!("  {what} with the guard: {with}");
    let added = with.percentile(99).saturating_sub(without.percentile(99));
    println!("  the guard adds {added:.2?} at p99");
}

fn report_decisions(guard: &GuardProcess) {
    let [all, quick, quicker] = ["count", r#"bucket{le="0.005"}"#, r#"bucket{le="0.0025"}"#]
        .map(|series| guard.metric(&format!("evictwise_guard_decision_duration_seconds_{series}")));
    println!(
        "  of {all} decisions, API calls aside, {quick} took at most 5 ms and {quicker} at most 2.5 ms"
    );
}

fn time_eviction(user: &Api, pod: &Value) -> anyhow::Result<Duration> {
    let started = Instant::now();
    let reply = user.evict(pod);
    ensure!(reply.is_success(), "an eviction got status {}: {}", reply.status, reply.message());
    Ok(started.elapsed())
}

fn burst(
    bed: &Testbed,
    guard: &GuardProcess,
    pairs: &[Pair],
    warm_up: &[Value],
) -> anyhow::Result<()> {
    let (pods, others): (Vec<Value>, Vec<Value>) =
        pairs.iter().map(|each| (each.guarded.clone(), each.unguarded.clone())).unzip();
    // The callers' own connections are opened first, or they would share the cores with the guard's.
    bed.evict_at_once(warm_up, &[UNGUARDED]);
    let started = Instant::now();
    bed.evict_at_once(&others, &[UNGUARDED]);
    println!("{} evictions at once take {:.1?} without the guard", others.len(), started.elapsed());

    let quick_before = quick_calls(bed);
    let (started, cpu_before) = (Instant::now(), cpu_time(guard.process.id())?);
    let replies = bed.evict_at_once(&pods, &[GUARDED]);
    let (elapsed, cpu) = (started.elapsed(), cpu_time(guard.process.id())? - cpu_before);
    let allowed = replies.iter().filter(|reply| reply.is_success()).count();
    let undecided = replies.iter().filter(|reply| reply.cause() == "Unavailable").count();
    let refused = replies.iter().filter(|reply| reply.status == 429).count() - undecided;
    let failed = replies.len() - allowed - refused - undecided;
    println!(
        "{} evictions at once take {elapsed:.1?}, and {cpu:.2?} of the guard's CPU:",
        pods.len()
    );
    println!("  {allowed} allowed, {refused} refused, {undecided} undecided, {failed} unanswered");
    println!(
        "  the API server had {} of the answers within 2.5 s",
        quick_calls(bed) - quick_before
    );
    Ok(())
}

/// By the API server's own clock, which includes connecting.
fn quick_calls(bed: &Testbed) -> u32 {
    let text = bed.request("GET", "/metrics", None).success();
    let buckets = text.as_str().unwrap_or_default().lines().filter(|line| {
        line.starts_with("apiserver_admission_webhook_admission_duration_seconds_bucket")
            && line.contains(r#"le="2.5""#)
    });
    buckets.filter_map(|line| line.rsplit(' ').next()?.parse::<u32>().ok()).sum()
}

/// Writes while the API server is down leave every watch too far behind to resume.
fn relist(bed: &Testbed, guard: &GuardProcess) -> [Duration; 2] {
    let recoveries = || guard.process.stderr().matches("watching again").count();
    let earlier_recoveries = recoveries();
    bed.stop_api_server();
    bed.store_directly([namespace("relisted").stored().json()]);
    let stopped = Instant::now();
    bed.start_api_server();
    let ready = Instant::now();
    let deciding = wait_within(PATIENCE, "the guard to list pods and nodes again", || {
        let since = stopped.elapsed().as_secs_f64();
        // It reads 0 while there is no bound at all.
        let staleness = guard.metric("evictwise_guard_staleness_seconds");
        (staleness > 0.0 && staleness < since).then(|| ready.elapsed())
    });
    let served = Kind::ALL.iter().filter(|kind| !kind.is_empty_if_not_served()).count();
    let whole = wait_within(PATIENCE, "the guard to list every kind again", || {
        // The guard watches every kind but ResourceQuota.
        (recoveries() >= earlier_recoveries + served - 1).then(|| ready.elapsed())
    });
    [deciding, whole]
}
