//! `evictwise undo-surges`.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use evictwise_client::{ApiServer, Connection};
use evictwise_config::GoDuration;
use evictwise_webhook::{Undone, undo_surges};

#[derive(clap::Args)]
pub struct Args {
    /// Credentials for the cluster [default: $KUBECONFIG, ~/.kube/config or the pod's own]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,

    /// Where the guard keeps its own state. Surges are undone in all namespaces
    #[arg(long, short)]
    namespace: String,

    /// How long to wait for surges that cannot end safely yet
    #[arg(long, value_name = "DURATION", default_value = "3m")]
    timeout: GoDuration,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let connection = Connection { kubeconfig: self.kubeconfig, context: self.context };
        let server = ApiServer::connect(&connection).await?;
        // A closed pipe must not stop the work halfway.
        let report = |pod: &_, what: &str| drop(writeln!(std::io::stdout(), "{pod}: {what}"));
        let Undone { ended, left } =
            undo_surges(&server, &self.namespace, self.timeout.0, report).await?;

        let mut out = std::io::stdout();
        for (pod, why) in &left {
            writeln!(out, "{pod}: Still in mid-surge: {why}.")?;
        }
        writeln!(out, "Surges ended: {ended}. Still in flight: {}.", left.len())?;
        Ok(if left.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
