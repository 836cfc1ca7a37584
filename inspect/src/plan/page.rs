//! A preview as one page that needs nothing else.

use askama::Template;
use evictwise_model::Timestamp;
use serde_json::json;

use super::Preview;
use crate::printable_json;

const STYLE: &str = include_str!("../../templates/plan.css");
const SCRIPT: &str = include_str!("../../templates/plan.js");

#[derive(Template)]
#[template(path = "plan.html")]
struct Page<'a> {
    headline: String,
    source: &'a str,
    time: String,
    /// JSON, which the template escapes like any other text. The script only ever makes text of it.
    data: &'a str,
}

/// `source` says where the cluster was read from.
pub fn page(
    preview: &Preview,
    warnings: &[String],
    source: &str,
    time: Timestamp,
) -> Result<String, askama::Error> {
    let data = json!({"plan": preview, "warnings": warnings}).to_string();
    let page = Page {
        headline: preview.headline(),
        source,
        time: time.strftime("%Y-%m-%d %H:%M UTC").to_string(),
        data: &printable_json(&data),
    };
    page.render()
}
