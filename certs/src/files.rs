//! PEM files that someone else renews.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;

use crate::Error;

/// Polled, because the kubelet swaps a symlink above the files, which file notifications miss.
const POLL: Duration = Duration::from_secs(1);

pub(crate) type Reloaded<T> = Arc<RwLock<Option<T>>>;
type Parse<T, const N: usize> = fn(&[Vec<u8>; N]) -> Result<T, Error>;

/// Parses the files now, and again whenever they change, until the slot is dropped.
pub(crate) async fn follow<T: Send + Sync + 'static, const N: usize>(
    paths: [&Path; N],
    parse: Parse<T, N>,
) -> Result<Reloaded<T>, Error> {
    let names = paths.map(|path| path.display().to_string()).join(" and ");
    let in_files = {
        let names = names.clone();
        move |cause| Error::InFiles { files: names.clone(), cause: Box::new(cause) }
    };
    let paths = paths.map(Path::to_owned);
    let mut in_force = read(&paths).await?;
    let slot = Arc::new(RwLock::new(Some(parse(&in_force).map_err(&in_files)?)));

    let weak = Arc::downgrade(&slot);
    tokio::spawn(async move {
        let mut reported = None;
        loop {
            tokio::time::sleep(POLL).await;
            let Some(slot) = weak.upgrade() else { return };
            let outcome = read(&paths).await.and_then(|contents| {
                if contents != in_force {
                    *slot.write() = Some(parse(&contents).map_err(&in_files)?);
                    in_force = contents;
                    tracing::info!(files = names, "reloaded TLS files");
                }
                Ok(())
            });
            let problem = outcome.err().map(|error| error.to_string());
            if let Some(error) = problem.as_ref().filter(|_| problem != reported) {
                tracing::warn!(error, "keeping the last good TLS files");
            }
            reported = problem;
        }
    });
    Ok(slot)
}

async fn read<const N: usize>(paths: &[PathBuf; N]) -> Result<[Vec<u8>; N], Error> {
    let mut contents = [const { Vec::new() }; N];
    for (path, content) in paths.iter().zip(&mut contents) {
        *content = tokio::fs::read(path)
            .await
            .map_err(|cause| Error::Read { path: path.clone(), cause })?;
    }
    Ok(contents)
}
