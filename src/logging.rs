//! Logs go to standard error, which leaves standard output to results and the audit stream.

use std::io::{self, IsTerminal};

use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::ParseError;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

/// The logging flags of a long-running command.
#[derive(clap::Args)]
#[command(next_help_heading = "Logging")]
pub struct LogArgs {
    /// Least severe level to log (error, warn, info, debug, trace), or a filter such as "info,kube=debug"
    #[arg(long, value_name = "LEVEL", default_value = "info", env = "EVICTWISE_LOG")]
    log_level: String,

    /// Form of the log lines on standard error
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t)]
    log_format: LogFormat,
}

impl LogArgs {
    pub fn init(&self) -> anyhow::Result<()> {
        init(self.log_format, &self.log_level)
            .map_err(|error| anyhow::anyhow!("invalid --log-level {:?}: {error}", self.log_level))
    }
}

/// Starts logging. Call it once.
pub fn init(format: LogFormat, filter: &str) -> Result<(), ParseError> {
    // A bare word that is no level would be read as a module's name, and silence everything else.
    let filter = if filter.contains('=') {
        EnvFilter::try_new(filter)?
    } else {
        EnvFilter::try_new(format!("evictwise={filter},{filter}"))?
    };
    let logger = tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr);
    match format {
        LogFormat::Text => logger.with_ansi(io::stderr().is_terminal()).with_target(false).init(),
        LogFormat::Json => logger.json().flatten_event(true).init(),
    }
    Ok(())
}
