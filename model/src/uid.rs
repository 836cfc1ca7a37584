//! Object UIDs.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use uuid::Uuid;

/// Tells an object from a later one of the same name. Empty in a file that leaves it out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Uid(Form);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Form {
    #[default]
    Empty,
    /// As API servers write it, which needs no allocation.
    Packed(Uuid),
    Text(Arc<str>),
}

impl Uid {
    pub fn is_empty(&self) -> bool {
        self.0 == Form::Empty
    }
}

impl From<&str> for Uid {
    fn from(text: &str) -> Self {
        let prints_alike =
            |uuid: &Uuid| uuid.hyphenated().encode_lower(&mut Uuid::encode_buffer()) == text;
        Uid(match Uuid::try_parse(text).ok().filter(prints_alike) {
            Some(uuid) => Form::Packed(uuid),
            None if text.is_empty() => Form::Empty,
            None => Form::Text(text.into()),
        })
    }
}

impl fmt::Display for Uid {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.0 {
            Form::Empty => Ok(()),
            Form::Packed(uuid) => uuid.fmt(f),
            Form::Text(text) => text.fmt(f),
        }
    }
}

impl Serialize for Uid {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Uid {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(|text| text.as_str().into())
    }
}
