//! JSON lines on standard output, written apart so that a stalled reader cannot stall a verdict.

use std::time::Duration;

use serde::Serialize;
use tokio::io::AsyncWriteExt;
use tokio::sync::{mpsc, oneshot};

const QUEUE: usize = 4096;

enum Message {
    Line(Vec<u8>),
    Flush(oneshot::Sender<()>),
}

pub struct AuditStream(mpsc::Sender<Message>);

impl AuditStream {
    pub fn start() -> Self {
        let (queue, messages) = mpsc::channel(QUEUE);
        tokio::spawn(async {
            if let Err(error) = copy_to_stdout(messages).await {
                tracing::error!(%error, "cannot write the audit stream");
            }
        });
        Self(queue)
    }

    /// False if the record is lost.
    #[must_use]
    pub fn write(&self, record: &impl Serialize) -> bool {
        serde_json::to_vec(record).is_ok_and(|line| self.0.try_send(Message::Line(line)).is_ok())
    }

    pub async fn flush(&self, limit: Duration) {
        let (done, flushed) = oneshot::channel();
        let flush = async {
            self.0.send(Message::Flush(done)).await.ok()?;
            flushed.await.ok()
        };
        if tokio::time::timeout(limit, flush).await.is_err() {
            tracing::warn!("some audit records were not written in time");
        }
    }
}

async fn copy_to_stdout(mut messages: mpsc::Receiver<Message>) -> std::io::Result<()> {
    let mut stdout = tokio::io::BufWriter::new(tokio::io::stdout());
    while let Some(message) = messages.recv().await {
        match message {
            Message::Line(mut line) => {
                line.push(b'\n');
                stdout.write_all(&line).await?;
                if messages.is_empty() {
                    stdout.flush().await?;
                }
            }
            Message::Flush(done) => {
                stdout.flush().await?;
                done.send(()).unwrap_or_default();
            }
        }
    }
    Ok(())
}
