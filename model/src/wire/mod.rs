//! The API's JSON, cut down to the fields that decisions use.
//!
//! These types also serialize, which is how a snapshot comes to hold those fields and no others.

mod controller;
mod meta;
mod node;
mod pod;
mod pod_spec;
mod small;
mod storage;

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};

use crate::{Kind, Name, Object, Quantity, Resources, intern::Pools};

pub(crate) trait ApiObject: Serialize {
    fn convert(self, kind: Kind, pools: &mut Pools) -> Object;
}

/// What to do with an object once it is read, whatever its type.
pub(crate) trait Consumer {
    type Output;

    fn consume(self, object: impl ApiObject) -> Self::Output;
}

pub(crate) fn read<C: Consumer>(
    kind: Kind,
    json: &str,
    consumer: C,
) -> serde_json::Result<C::Output> {
    use serde_json::from_str as parse;
    Ok(match kind {
        Kind::Pod => consumer.consume(parse::<pod::Pod>(json)?),
        Kind::Node => consumer.consume(parse::<node::Node>(json)?),
        Kind::Namespace => consumer.consume(parse::<small::Namespace>(json)?),
        Kind::Deployment | Kind::ReplicaSet | Kind::StatefulSet | Kind::Job => {
            consumer.consume(parse::<controller::Controller>(json)?)
        }
        Kind::ReplicationController => {
            consumer.consume(parse::<controller::ReplicationController>(json)?)
        }
        Kind::Service => consumer.consume(parse::<small::Service>(json)?),
        Kind::PodDisruptionBudget => consumer.consume(parse::<small::Budget>(json)?),
        Kind::PriorityClass => consumer.consume(parse::<small::PriorityClass>(json)?),
        Kind::PersistentVolumeClaim => consumer.consume(parse::<storage::Claim>(json)?),
        Kind::PersistentVolume => consumer.consume(parse::<storage::Volume>(json)?),
        Kind::StorageClass => consumer.consume(parse::<storage::Class>(json)?),
        Kind::CsiNode => consumer.consume(parse::<storage::CsiNode>(json)?),
        Kind::CsiDriver => consumer.consume(parse::<storage::CsiDriver>(json)?),
        Kind::CsiStorageCapacity => consumer.consume(parse::<storage::Capacity>(json)?),
        Kind::VolumeAttachment => consumer.consume(parse::<storage::Attachment>(json)?),
    })
}

/// For fields that the API server writes as `null` when they are empty.
pub(crate) fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

type Quantities = BTreeMap<Name, Quantity>;

fn amounts(
    quantities: impl IntoIterator<Item = (Name, Quantity)>,
) -> impl Iterator<Item = (Name, i64)> {
    quantities.into_iter().map(|(resource, quantity)| {
        let amount = Resources::amount_of(&resource, quantity);
        (resource, amount)
    })
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Requirements {
    requests: Option<Quantities>,
    limits: Option<Quantities>,
}

/// An entry of a list of which only the names, or the length, matter.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Named {
    name: Name,
}

/// A field of which only the presence matters.
#[derive(Serialize, Deserialize)]
struct Present {}

fn is(field: &Option<Name>, value: &str) -> bool {
    field.as_deref() == Some(value)
}

fn non_empty(field: Option<Name>) -> Option<Name> {
    field.filter(|text| !text.is_empty())
}
