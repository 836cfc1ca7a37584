//! What both programs do around a command: set the process up, and turn an error into an exit status.

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;
use std::thread::available_parallelism;

use anstyle::AnsiColor;
use anyhow::Context;
use evictwise_inspect::printable;
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};

/// Each thread keeps memory of its own, and a node can have a hundred cores.
const MOST_THREADS: usize = 4;

/// As for a panic in a program's main thread.
const PANIC_STATUS: i32 = 101;

#[derive(Clone, Copy)]
pub enum Threads {
    /// Handing each piece of a reply to another thread costs more than it saves.
    One,
    /// For a server, whose requests must not wait for each other.
    Several,
}

/// Runs a command to its end, and prints its error with every cause.
pub fn run(threads: Threads, command: impl Future<Output = anyhow::Result<ExitCode>>) -> ExitCode {
    match block_on(threads, command) {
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

/// From now on a panic in any task ends the process. Otherwise only that task would end, and a
/// server would go on looking healthy without it.
pub fn exit_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::exit(PANIC_STATUS);
    }));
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

fn block_on(
    threads: Threads,
    command: impl Future<Output = anyhow::Result<ExitCode>>,
) -> anyhow::Result<ExitCode> {
    // This fails only when a provider is installed already.
    let _ = Arc::unwrap_or_clone(evictwise_certs::provider()).install_default();
    let mut builder = match threads {
        Threads::One => Builder::new_current_thread(),
        Threads::Several => Builder::new_multi_thread(),
    };
    builder.worker_threads(available_parallelism().map_or(1, usize::from).min(MOST_THREADS));
    let runtime = builder.enable_all().build().context("cannot start the runtime")?;
    let result = runtime.block_on(command);
    runtime.shutdown_background();
    result
}

/// Looks at the error itself and not at its causes, since a broken connection to the API server
/// must still be reported.
pub(crate) fn reader_has_gone(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs itself again, since the hook belongs to the whole process.
    #[test]
    fn a_panic_in_a_background_task_ends_the_process() {
        const IS_CHILD: &str = "EVICTWISE_TEST_CHILD";
        if std::env::var_os(IS_CHILD).is_some() {
            exit_on_panic();
            run(Threads::Several, async {
                drop(tokio::spawn(async { panic!("a task died") }).await);
                Ok(ExitCode::SUCCESS)
            });
            return;
        }
        let mut child = std::process::Command::new(std::env::current_exe().unwrap());
        let output = child.env(IS_CHILD, "").args(["--nocapture", "a_panic_in"]).output().unwrap();
        assert_eq!(output.status.code(), Some(PANIC_STATUS));
        assert!(String::from_utf8_lossy(&output.stderr).contains("a task died"));
    }
}
