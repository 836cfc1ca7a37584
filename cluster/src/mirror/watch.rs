//! One watch request, as a stream of decoded events.

use std::{io, pin::Pin};

use evictwise_model::{DecodeError, Decoder, Kind, Name, Object};
use futures::TryStreamExt;
use http_body_util::BodyExt;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::io::{AsyncBufRead, AsyncBufReadExt};
use tokio_util::io::StreamReader;

use crate::{ApiServer, Error, Request};

pub(super) enum Event {
    Put(Box<Object>),
    Deleted {
        namespace: Name,
        name: Name,
    },
    Undecodable(Box<DecodeError>),
    /// Everything before it has been sent.
    Bookmark,
}

#[derive(Deserialize)]
struct Envelope<'a> {
    r#type: Type,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Type {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

/// Any object or list, read only for what identifies it.
#[derive(Deserialize)]
pub(super) struct Identified {
    pub metadata: Identity,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Identity {
    namespace: Name,
    name: Name,
    pub resource_version: Name,
}

pub(super) struct Watch<'a> {
    server: &'a ApiServer,
    request: &'a Request,
    kind: Kind,
    lines: Pin<Box<dyn AsyncBufRead + Send>>,
    line: String,
}

impl<'a> Watch<'a> {
    pub async fn open(
        server: &'a ApiServer,
        request: &'a Request,
        kind: Kind,
    ) -> Result<Self, Error> {
        let body = request.in_time(server.open(request)).await?;
        let lines = Box::pin(StreamReader::new(body.into_data_stream().map_err(io::Error::other)));
        Ok(Watch { server, request, kind, lines, line: String::new() })
    }

    /// The next event and its resource version; None once the server has ended the watch in good
    /// order. Silence for as long as the request's time limit is an error.
    pub async fn next(&mut self, decoder: &Mutex<Decoder>) -> Result<Option<(Event, Name)>, Error> {
        self.line.clear();
        let read = async {
            let length = self.lines.read_line(&mut self.line).await;
            length.map_err(|cause| self.server.unreachable(cause))
        };
        if self.request.in_time(read).await? == 0 {
            return Ok(None);
        }
        let Envelope { r#type, object } = self.parse(&self.line)?;
        let identity = || self.parse(object.get()).map(|found: Identified| found.metadata);
        Ok(Some(match r#type {
            Type::Added | Type::Modified => match decoder.lock().decode(self.kind, object.get()) {
                Ok(object) => {
                    let version = object.meta().resource_version.clone();
                    (Event::Put(Box::new(object)), version)
                }
                Err(error) => (Event::Undecodable(Box::new(error)), identity()?.resource_version),
            },
            Type::Deleted => {
                let Identity { namespace, name, resource_version } = identity()?;
                (Event::Deleted { namespace, name }, resource_version)
            }
            Type::Bookmark => (Event::Bookmark, identity()?.resource_version),
            Type::Error => return Err(self.request.rejected(self.parse(object.get())?)),
        }))
    }

    fn parse<'j, T: Deserialize<'j>>(&self, json: &'j str) -> Result<T, Error> {
        serde_json::from_str(json).map_err(|cause| self.request.malformed(cause))
    }
}
