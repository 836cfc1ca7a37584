//! Kubernetes Events, published in the background so that no decision waits for one.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use evictwise_model::{Kind, Meta, Name, Owner, Uid};
use foldhash::HashMap;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::runtime::events::{self, EventType, Recorder, Reporter};
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, sleep_until, timeout},
};

use crate::{ApiServer, Request};

const QUEUE: usize = 1024;
/// After a burst of this many, one event goes out per [`SPACING`].
const BURST: u32 = 200;
const SPACING: Duration = Duration::from_millis(100);
/// A drain asks every 5 s. Repeats are dropped for this long, and then count as a series.
const REPEAT_AFTER: Duration = Duration::from_secs(60);
/// The API's limits, in bytes.
const NOTE_LIMIT: usize = 1024;
const WORD_LIMIT: usize = 128;

/// The object that an event is about.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Subject {
    pub api_version: Name,
    pub kind: Name,
    pub namespace: Name,
    pub name: Name,
    pub uid: Uid,
}

impl Subject {
    pub fn new(kind: Kind, meta: &Meta) -> Self {
        Subject {
            api_version: kind.api_version().into(),
            kind: Name::new_static(kind.into()),
            namespace: meta.namespace.clone(),
            name: meta.name.clone(),
            uid: meta.uid.clone(),
        }
    }

    pub fn owner(namespace: &str, owner: &Owner) -> Self {
        Subject {
            api_version: owner.api_version.clone(),
            kind: owner.kind.clone(),
            namespace: namespace.into(),
            name: owner.name.clone(),
            uid: owner.uid.clone(),
        }
    }

    fn reference(&self) -> ObjectReference {
        let stated = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        ObjectReference {
            api_version: stated(&self.api_version),
            kind: stated(&self.kind),
            namespace: stated(&self.namespace),
            name: stated(&self.name),
            uid: stated(&self.uid.to_string()),
            ..ObjectReference::default()
        }
    }
}

#[derive(Clone, Debug)]
pub struct Event {
    pub subject: Subject,
    pub warning: bool,
    /// Why, in one word such as `MinReplicas`.
    pub reason: String,
    /// What was done or tried, in one word such as `Evict`.
    pub action: String,
    /// Cut to the API's limit.
    pub note: String,
}

enum Message {
    Publish(Box<Event>),
    Flush(oneshot::Sender<()>),
}

/// Cheap to clone. Needs `create` and `patch` on `events.events.k8s.io`.
#[derive(Clone)]
pub struct Events {
    queue: mpsc::Sender<Message>,
    lost: Arc<AtomicU64>,
}

impl Events {
    /// `controller` names the program, as `evictwise.io/guard` does.
    pub fn start(server: &ApiServer, controller: &str) -> Self {
        let instance = std::env::var("HOSTNAME").ok().filter(|name| !name.is_empty());
        let reporter = Reporter {
            controller: controller.to_owned(),
            instance: instance.map(|name| cut(&name, WORD_LIMIT)),
        };
        let (queue, messages) = mpsc::channel(QUEUE);
        let events = Events { queue, lost: Arc::default() };
        let publisher = Publisher {
            recorder: Recorder::new(server.client().clone(), reporter),
            lost: Arc::clone(&events.lost),
            recent: HashMap::default(),
            paid_until: Instant::now(),
            last_warning: None,
        };
        tokio::spawn(publisher.run(messages));
        events
    }

    /// Never waits: with the queue full, the event is lost.
    pub fn publish(&self, event: Event) {
        if self.queue.try_send(Message::Publish(Box::new(event))).is_err() {
            self.lost.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Waits, at most so long, for what was published so far to be sent. Call it before exiting.
    pub async fn flush(&self, limit: Duration) {
        let (done, flushed) = oneshot::channel();
        let flush = async {
            self.queue.send(Message::Flush(done)).await.ok()?;
            flushed.await.ok()
        };
        if timeout(limit, flush).await.is_err() {
            tracing::warn!("some events were not sent in time");
        }
    }

    /// How many events overflowed the queue or were not accepted.
    pub fn lost(&self) -> u64 {
        self.lost.load(Ordering::Relaxed)
    }
}

struct Publisher {
    recorder: Recorder,
    lost: Arc<AtomicU64>,
    recent: HashMap<(Subject, String, String), Instant>,
    /// When the events sent so far would have ended at the steady rate.
    paid_until: Instant,
    last_warning: Option<Instant>,
}

impl Publisher {
    async fn run(mut self, mut messages: mpsc::Receiver<Message>) {
        while let Some(message) = messages.recv().await {
            match message {
                Message::Publish(event) if self.is_repeat(&event) => {}
                Message::Publish(event) => self.send(*event).await,
                Message::Flush(done) => done.send(()).unwrap_or_default(),
            }
        }
    }

    fn is_repeat(&mut self, event: &Event) -> bool {
        self.recent.retain(|_, sent| sent.elapsed() < REPEAT_AFTER);
        let key = (event.subject.clone(), event.reason.clone(), event.action.clone());
        let is_repeat = self.recent.contains_key(&key);
        self.recent.entry(key).or_insert_with(Instant::now);
        is_repeat
    }

    async fn send(&mut self, Event { subject, warning, reason, action, note }: Event) {
        self.paid_until = self.paid_until.max(Instant::now()) + SPACING;
        if let Some(turn) = self.paid_until.checked_sub(SPACING * BURST) {
            sleep_until(turn).await;
        }
        let event = events::Event {
            type_: if warning { EventType::Warning } else { EventType::Normal },
            reason: cut(&reason, WORD_LIMIT),
            action: cut(&action, WORD_LIMIT),
            note: Some(cut(&note, NOTE_LIMIT)),
            secondary: None,
        };
        let reference = subject.reference();
        let error = match timeout(Request::TIMEOUT, self.recorder.publish(&event, &reference)).await
        {
            Ok(Ok(())) => return,
            // The server's own message names the verb and resource of a 403.
            Ok(Err(kube::Error::Api(status))) => status.message,
            Ok(Err(error)) => error.to_string(),
            Err(elapsed) => elapsed.to_string(),
        };
        self.lost.fetch_add(1, Ordering::Relaxed);
        if self.last_warning.is_none_or(|warned| warned.elapsed() >= REPEAT_AFTER) {
            self.last_warning = Some(Instant::now());
            tracing::warn!(error, "cannot publish events");
        }
    }
}

fn cut(text: &str, limit: usize) -> String {
    const ELLIPSIS: &str = "…";
    if text.len() <= limit {
        return text.to_owned();
    }
    format!("{}{ELLIPSIS}", &text[..text.floor_char_boundary(limit - ELLIPSIS.len())])
}
