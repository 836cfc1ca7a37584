//! `evictwise snapshot`.

use std::io::{self, BufWriter};
use std::process::ExitCode;

use evictwise_inspect::snapshot::Snapshot;

use super::{output::warn, source::SourceArgs};

const EXAMPLES: &str = "\
The snapshot goes to standard output. It holds names, labels, images, requests and scheduling
rules, and no environment values, commands, Secrets or ConfigMaps.

Examples:
  evictwise snapshot > cluster.json
  evictwise snapshot -f dump/ > cluster.json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let mut snapshot = Snapshot::default();
        let observed = self.source.read(Some(&mut snapshot)).await?.observed;
        warn(&observed.warnings);
        snapshot.write(&observed.cluster, observed.time, BufWriter::new(io::stdout().lock()))?;
        Ok(ExitCode::SUCCESS)
    }
}
