//! JSON lines on standard output, written apart so that a stalled reader cannot stall a verdict.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use serde::Serialize;
use tokio::io::AsyncWriteExt;
use tokio::sync::{mpsc, oneshot};

const QUEUE: usize = 4096;

enum Message {
    Line(Vec<u8>),
    Flush(oneshot::Sender<()>),
}

pub struct AuditStream {
    queue: mpsc::Sender<Message>,
    dropped: Counter,
}

impl AuditStream {
    /// `dropped` counts the records that are lost.
    pub fn start(dropped: Counter) -> Self {
        let (queue, messages) = mpsc::channel(QUEUE);
        tokio::spawn(copy_to_stdout(messages, dropped.clone()));
        Self { queue, dropped }
    }

    pub fn write(&self, record: &impl Serialize) {
        let line = serde_json::to_vec(record).map(Message::Line);
        if !line.is_ok_and(|line| self.queue.try_send(line).is_ok()) {
            self.dropped.inc();
        }
    }

    pub async fn flush(&self, limit: Duration) {
        let (done, flushed) = oneshot::channel();
        let flush = async {
            self.queue.send(Message::Flush(done)).await.ok()?;
            flushed.await.ok()
        };
        if tokio::time::timeout(limit, flush).await.is_err() {
            tracing::warn!("some audit records were not written in time");
        }
    }
}

/// It goes on after an error, such as that of a full disk.
async fn copy_to_stdout(mut messages: mpsc::Receiver<Message>, dropped: Counter) {
    let (mut stdout, mut is_failing) = (tokio::io::BufWriter::new(tokio::io::stdout()), false);
    while let Some(message) = messages.recv().await {
        match message {
            Message::Line(mut line) => {
                line.push(b'\n');
                let mut written = stdout.write_all(&line).await;
                if written.is_ok() && messages.is_empty() {
                    written = stdout.flush().await;
                }
                if let Err(error) = &written {
                    dropped.inc();
                    if !is_failing {
                        tracing::error!(%error, "cannot write the audit stream");
                    }
                }
                is_failing = written.is_err();
            }
            Message::Flush(done) => {
                stdout.flush().await.unwrap_or_default();
                done.send(()).unwrap_or_default();
            }
        }
    }
}
