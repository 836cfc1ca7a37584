//! `evictwise audit`.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail};
use evictwise_inspect::audit::Logs;

use super::output::OutputArgs;

const EXAMPLES: &str = "\
Examples:
  kubectl -n evictwise logs -l app.kubernetes.io/component=guard --tail=-1 | evictwise audit -
  evictwise audit /var/log/kubernetes/audit*.log
  zcat audit.log.gz | evictwise audit - -n shop";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The guard's standard output, or an API server's audit log, with one JSON record on each
    /// line; "-" for standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// Count only the evictions in this namespace
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,

    /// Count those of every namespace, which is the default
    #[arg(short = 'A', long)]
    all_namespaces: bool,

    #[command(flatten)]
    output: OutputArgs,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let mut logs = Logs::default();
        let mut empty = Vec::new();
        for path in &self.files {
            let is_stdin = path == Path::new("-");
            let name =
                if is_stdin { "standard input".to_owned() } else { path.display().to_string() };
            let records = if is_stdin {
                logs.read(&name, io::stdin())
            } else {
                File::open(path).and_then(|file| logs.read(&name, file))
            };
            if records.with_context(|| format!("cannot read {name}"))? == 0 {
                empty.push(format!("{name} holds no audit record"));
            }
        }
        if empty.len() == self.files.len() {
            bail!(
                "{}\nExpected is the guard's output or an API server's audit log, with one JSON record on each line. Unpack a compressed file with `zcat`, and reflow an indented one with `jq -c`.",
                empty.join("; ")
            );
        }
        let warnings = Vec::from_iter(empty.into_iter().chain(logs.warning()));
        let audit = logs.audit(self.namespace.as_deref().filter(|_| !self.all_namespaces));
        self.output.print(&audit, &warnings, ExitCode::SUCCESS)
    }
}
