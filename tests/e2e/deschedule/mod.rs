//! The descheduler's edges: flags, the loop, leader election, metrics, usage and permissions.

mod command_line;
mod election;
mod evicting;
mod guarded;
mod interval;
mod pace;
mod permissions;
mod usage;
mod when;

use evictwise_testbed::*;

use crate::support::descheduler::*;

/// Two nodes, with both `web` pods on the first.
fn with_duplicates() -> (Testbed, Vec<Value>) {
    let bed = Testbed::lease();
    bed.add_nodes(&["a", "b"]);
    let pods = bed.start_on(deployment("web", 2), &["a", "a"]);
    (bed, pods)
}

fn duplicates() -> PolicyFile {
    policy("RemoveDuplicates", json!({}))
}

/// A real Prometheus and its port, in a folder with these files.
fn prometheus(files: &[(&str, Value)], flags: &[&str]) -> (Process, u16) {
    let (folder, port) = (scratch_dir(), free_port());
    for (name, content) in files {
        std::fs::write(folder.join(name), content.to_string()).unwrap();
    }
    let mut command = Tool::Prometheus.command();
    command.current_dir(folder).arg("--config.file=prometheus.yaml").args(flags);
    (Process::spawn(command.arg(format!("--web.listen-address=127.0.0.1:{port}"))), port)
}

/// How many of the pods have been evicted.
fn gone(bed: &Testbed, pods: &[Value]) -> usize {
    pods.iter().filter(|pod| bed.try_get("pod", pod).is_none_or(|pod| pod.is_terminating())).count()
}

#[track_caller]
fn wait_spread(bed: &Testbed, app: &str) {
    wait_until("one pod on each node", || bed.nodes_of(app) == ["a", "b"]);
}

#[track_caller]
fn assert_holds(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}
