//! From the API's JSON to objects of the model.

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use crate::{
    Kind, Name, Object,
    intern::Pools,
    wire::{self, or_default},
};

/// Decodes objects. Keep one for as long as its objects live: what it decodes shares memory.
#[derive(Default)]
pub struct Decoder {
    pools: Pools,
}

/// One page of a list.
#[derive(Debug)]
pub struct Page {
    /// An odd object fails alone, not with its page.
    pub items: Vec<Result<Object, DecodeError>>,
    pub resource_version: String,
    /// Empty on the last page.
    pub continue_token: String,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot read {kind} {namespace}{}{name}", if namespace.is_empty() { "" } else { "/" })]
pub struct DecodeError {
    pub kind: Kind,
    /// Empty where not even the metadata could be read, as are the next two.
    pub namespace: Name,
    pub name: Name,
    pub resource_version: Name,
    pub source: serde_json::Error,
}

impl Decoder {
    /// Decodes one object. A namespaced one with no namespace is in `default`.
    pub fn decode(&mut self, kind: Kind, json: &str) -> Result<Object, DecodeError> {
        wire::read(kind, json, Convert { kind, pools: &mut self.pools })
            .map_err(|source| DecodeError::new(kind, json, source))
    }

    /// Decodes the body of a list response.
    pub fn decode_page(&mut self, kind: Kind, json: &[u8]) -> serde_json::Result<Page> {
        let list: List = serde_json::from_slice(json)?;
        Ok(Page {
            items: list.items.iter().map(|item| self.decode(kind, item.get())).collect(),
            resource_version: list.metadata.resource_version,
            continue_token: list.metadata.r#continue,
        })
    }
}

/// The object with only the fields that the model reads, and its `apiVersion` and `kind`.
/// It decodes to the same as the whole object.
pub fn essentials(kind: Kind, json: &str) -> Result<Value, DecodeError> {
    let mut value = wire::read(kind, json, Reserialize)
        .flatten()
        .map_err(|source| DecodeError::new(kind, json, source))?;
    drop_absent(&mut value);
    value["apiVersion"] = kind.api_version().into();
    value["kind"] = kind.to_string().into();
    Ok(value)
}

/// Empty maps stay: an empty selector is not a missing one.
fn drop_absent(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| {
                !field.is_null() && !field.as_array().is_some_and(Vec::is_empty)
            });
            fields.values_mut().for_each(drop_absent);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_absent),
        _ => {}
    }
}

struct Convert<'a> {
    kind: Kind,
    pools: &'a mut Pools,
}

impl wire::Consumer for Convert<'_> {
    type Output = Object;

    fn consume(self, object: impl wire::ApiObject) -> Object {
        object.convert(self.kind, self.pools)
    }
}

struct Reserialize;

impl wire::Consumer for Reserialize {
    type Output = serde_json::Result<Value>;

    fn consume(self, object: impl wire::ApiObject) -> Self::Output {
        serde_json::to_value(object)
    }
}

#[derive(Deserialize)]
struct List<'a> {
    #[serde(default)]
    metadata: ListMeta,
    #[serde(borrow, deserialize_with = "or_default")]
    items: Vec<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ListMeta {
    resource_version: String,
    r#continue: String,
}

impl DecodeError {
    fn new(kind: Kind, json: &str, source: serde_json::Error) -> Self {
        let object: Value = serde_json::from_str(json).unwrap_or_default();
        let field = |key: &str| object["metadata"][key].as_str().unwrap_or_default().into();
        DecodeError {
            kind,
            namespace: field("namespace"),
            name: field("name"),
            resource_version: field("resourceVersion"),
            source,
        }
    }
}
