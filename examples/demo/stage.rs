//! A control plane with the guard registered, and a terminal to show commands on.

use std::path::{Path, PathBuf};

use anstream::println;
use anstyle::{AnsiColor, Style};
use evictwise_testbed::{GuardProcess, Output, Testbed, Tool, free_port, run};

pub struct Stage {
    pub bed: Testbed,
    programs: PathBuf,
    _guard: GuardProcess,
}

impl Stage {
    pub fn set_up(programs: &Path) -> Self {
        println!(
            "Starting etcd, kube-apiserver, kube-scheduler, kube-controller-manager and the guard."
        );
        let bed = Testbed::lease();
        let mut command = bed.user("guard").command(programs.join("evictwise"));
        command.arg("guard");
        let guard = bed.spawn_guard(command, "evictwise");
        bed.register_webhooks([guard.webhook()]);
        guard.wait_ready();
        bed.register_steering([guard.webhook().for_new_pods()]);
        Stage { bed, programs: programs.to_owned(), _guard: guard }
    }

    pub fn heading(&self, text: &str) {
        let bold = Style::new().bold();
        println!("\n{bold}{text}{bold:#}");
    }

    pub fn say(&self, text: &str) {
        println!("\n{text}");
    }

    pub fn kubectl(&self, args: &str) -> Output {
        // One stream, so that refusals stand where a terminal would show them.
        let mut command = self.bed.command("sh");
        command
            .args(["-c", r#"exec "$0" "$@" 2>&1"#])
            .arg(Tool::Kubectl(self.bed.version()).path());
        show(&format!("kubectl {args}"), run(command.args(args.split_whitespace())))
    }

    pub fn show_pods(&self, apps: &str) {
        let columns = "custom-columns=POD:.metadata.name,NODE:.spec.nodeName";
        self.kubectl(&format!("get pods -l {apps} -o {columns}"));
    }

    pub fn deschedule(&self, policy: &str, flags: &[&str]) -> Output {
        let mut command = self.bed.command(self.programs.join("descheduler"));
        command.arg("--policy-config-file").arg(self.bed.file("policy.yaml", policy));
        command.args(["--bind-address=127.0.0.1", &format!("--secure-port={}", free_port())]);
        let line = format!("descheduler --policy-config-file policy.yaml {}", flags.join(" "));
        show(line.trim_end(), run(command.args(flags)))
    }

    pub fn print_access(&self) {
        let kubectl = Tool::Kubectl(self.bed.version()).path();
        let tools = kubectl.parent().unwrap_or(&kubectl);
        println!("export KUBECONFIG='{}'", self.bed.kubeconfig().display());
        println!("export PATH='{}:{}':\"$PATH\"", self.programs.display(), tools.display());
    }
}

fn show(command_line: &str, output: Output) -> Output {
    let prompt = AnsiColor::Cyan.on_default();
    println!("\n{prompt}$ {command_line}{prompt:#}\n{}", output.text().trim_end());
    output
}
