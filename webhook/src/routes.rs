//! The webhooks' endpoints.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::rejection::{BytesRejection, QueryRejection};
use axum::extract::{DefaultBodyLimit, Query, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::map_response_with_state;
use axum::response::Response;
use axum::routing::post;
use axum::{Json, Router};
use evictwise_config::GoDuration;
use serde::Deserialize;
use tokio::time::Instant;

use crate::admission::Reviewer;
use crate::context::Context;
use crate::readiness::Readiness;
use crate::reply::{self, Reply};
use crate::review::{MAX_REVIEW_BYTES, Review, Subject};
use crate::{probe, steering};

/// The default and the upper limit of a webhook's `timeoutSeconds`.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(30);
/// The API server's clock started before it connected, and a late answer may fail open.
const USABLE_SHARE: f64 = 0.7;

#[derive(Deserialize)]
struct Parameters {
    timeout: GoDuration,
}

pub fn router(context: Arc<Context>, readiness: Arc<Readiness>) -> Router {
    Router::new()
        .route("/validate", post(validate))
        .route("/mutate", post(steering::mutate).with_state(Arc::clone(&context)))
        .layer(DefaultBodyLimit::max(MAX_REVIEW_BYTES))
        .layer(map_response_with_state(readiness, close_if_shedding_connections))
        .with_state(Reviewer::new(context))
}

/// Only a new connection can reach another replica. A drain's retries would keep this one open for
/// ever, and on shutdown a review that crossed its close would fail.
async fn close_if_shedding_connections(
    State(readiness): State<Arc<Readiness>>,
    mut response: Response,
) -> Response {
    if readiness.should_shed_connections() {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

async fn validate(
    State(reviewer): State<Reviewer>,
    parameters: Result<Query<Parameters>, QueryRejection>,
    body: Result<Bytes, BytesRejection>,
) -> Result<Json<Reply>, (StatusCode, String)> {
    let (started, reporter) = (Instant::now(), &reviewer.context.reporter);
    let Review { uid, subject } = read(body).map_err(|(status, problem)| {
        let is_too_large = status == StatusCode::PAYLOAD_TOO_LARGE;
        reporter.metrics.count_bad_review(if is_too_large { "oversized" } else { "malformed" });
        tracing::debug!(problem, "bad review");
        (status, problem + "\n")
    })?;
    let request = match subject {
        Subject::Eviction(request) if probe::is_probe(&request) => {
            return Ok(Json(reply::probe(uid)));
        }
        Subject::Eviction(request) => Arc::from(request),
        Subject::Unrelated(what) => {
            reporter.metrics.count_bad_review("unrelated");
            return Ok(Json(reply::unrelated(uid, &what)));
        }
    };

    let timeout = parameters.map_or(DEFAULT_TIMEOUT, |query| query.timeout.0.min(LONGEST_TIMEOUT));
    let verdict = reviewer.review(&request, started + timeout.mul_f64(USABLE_SHARE)).await;
    reporter.metrics.review_duration.observe(started.elapsed().as_secs_f64());
    let record = reporter.verdict(&request, &verdict);
    Ok(Json(reply::verdict(uid, &verdict, &record)))
}

fn read(body: Result<Bytes, BytesRejection>) -> Result<Review, (StatusCode, String)> {
    let body = body.map_err(|rejection| match rejection.status() {
        status @ StatusCode::PAYLOAD_TOO_LARGE => (
            status,
            format!("the review is larger than the limit of {} MiB", MAX_REVIEW_BYTES >> 20),
        ),
        status => (status, rejection.body_text()),
    })?;
    // A parser's message can quote the input.
    Review::parse(&body)
        .map_err(|error| (StatusCode::BAD_REQUEST, format!("{:.300}", error.to_string())))
}
