//! What both programs do around a command: set the process up, and turn an error into an exit status.

use std::io::{self, Write};
use std::process::ExitCode;

use anstyle::AnsiColor;
use anyhow::Context;
use evictwise_inspect::printable;
use tokio::signal::unix::{SignalKind, signal};

/// Runs a command to its end, and prints its error with every cause.
pub fn run(command: impl Future<Output = anyhow::Result<ExitCode>>) -> ExitCode {
    match block_on(command) {
        Ok(status) => status,
        Err(error) if reader_has_gone(&error) => ExitCode::SUCCESS,
        Err(error) => {
            let red = AnsiColor::Red.on_default().bold();
            // Errors quote names and files, which must not steer the terminal.
            let message = format!("{error:#}");
            let message = Vec::from_iter(message.lines().map(printable)).join("\n");
            // There is nowhere left to report a failure to write this.
            let _ = writeln!(anstream::stderr(), "{red}error:{red:#} {message}");
            ExitCode::FAILURE
        }
    }
}

/// Catches SIGTERM and SIGINT from now on. The future ends at the first of them.
pub fn termination() -> anyhow::Result<impl Future<Output = ()> + Send + 'static> {
    let mut terminate = signal(SignalKind::terminate()).context("cannot catch SIGTERM")?;
    let mut interrupt = signal(SignalKind::interrupt()).context("cannot catch SIGINT")?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

fn block_on(command: impl Future<Output = anyhow::Result<ExitCode>>) -> anyhow::Result<ExitCode> {
    // This fails only when a provider is installed already.
    #[expect(
        deprecated,
        reason = "ring has no post-quantum key exchange; it is the only backend built"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let runtime = tokio::runtime::Runtime::new().context("cannot start the runtime")?;
    let result = runtime.block_on(command);
    runtime.shutdown_background();
    result
}

/// Looks at the error itself and not at its causes, since a broken connection to the API server
/// must still be reported.
fn reader_has_gone(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
