//! Serde adapters for selectors. An empty one selects everything, so it becomes `None`.

use evictwise_model::Selector;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

/// From `matchLabels` and `matchExpressions`.
pub(super) fn structured<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Selector>, D::Error> {
    let selector = Selector::deserialize(deserializer)?;
    selector.validate().map_err(D::Error::custom)?;
    Ok((!selector.is_empty()).then_some(selector))
}

/// From text such as `pool=spot,!draining`.
pub(super) fn from_text<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Selector>, D::Error> {
    let selector: Selector =
        String::deserialize(deserializer)?.parse().map_err(D::Error::custom)?;
    Ok((!selector.is_empty()).then_some(selector))
}

pub(super) fn to_text<S: Serializer>(
    selector: &Option<Selector>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    selector.as_ref().map(Selector::to_string).serialize(serializer)
}
