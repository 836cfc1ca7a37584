//! `evictwise audit`.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use evictwise_config::GoDuration;
use evictwise_inspect::audit::{GroupBy, Logs, Question};
use evictwise_model::Timestamp;

use super::output::OutputArgs;

const EXAMPLES: &str = "\
Examples:
  kubectl -n evictwise logs -l app.kubernetes.io/component=guard --tail=-1 | evictwise audit -
  evictwise audit /var/log/kubernetes/audit*.log --since 12h --timeline node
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

    /// Count only from this time on: so long ago, as in 12h, or a date with an optional time and offset, as in 2026-01-05T22:00; UTC by default
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<Timestamp>,

    /// Count only what was before this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<Timestamp>,

    /// List what happened in order, for each node or each workload
    #[arg(long, value_name = "BY", value_parser = PossibleValuesParser::new(["node", "workload"]).try_map(|word| word.parse::<GroupBy>()))]
    timeline: Option<GroupBy>,

    #[command(flatten)]
    output: OutputArgs,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        if let Some((since, until)) =
            self.since.zip(self.until).filter(|(since, until)| since >= until)
        {
            bail!("--since ({since:.0}) is not before --until ({until:.0})");
        }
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
        let audit = logs.audit(Question {
            namespace: self.namespace.as_deref().filter(|_| !self.all_namespaces),
            since: self.since,
            until: self.until,
            timeline: self.timeline,
        });
        self.output.print(&audit, &warnings, ExitCode::SUCCESS)
    }
}

fn time(text: &str) -> Result<Timestamp, &'static str> {
    let ago =
        text.parse::<GoDuration>().ok().and_then(|ago| Timestamp::now().checked_sub(ago.0).ok());
    let stated =
        || ["", "Z", "T00:00Z"].iter().find_map(|rest| format!("{text}{rest}").parse().ok());
    ago.or_else(stated).ok_or(
        "expected a duration such as 90m or 48h, or a time such as 2026-01-05, 2026-01-05T22:00 or 2026-01-05T22:00:00+01:00",
    )
}
