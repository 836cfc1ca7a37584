//! Lets in only callers that know the secret path.

use axum::Router;
use axum::extract::Request;
use axum::http::{StatusCode, Uri};
use axum::response::IntoResponse;
use evictwise_certs::Route;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::registry::Registry;
use tower::ServiceExt;

use crate::metrics::add;

/// The inner router sees `/validate` or `/mutate` without the token, so it cannot log it.
pub fn protect(
    inner: Router,
    accepts_token: impl Fn(Route, &str) -> bool + Clone + Send + Sync + 'static,
    registry: &mut Registry,
) -> Router {
    let help = "Requests without the secret path";
    let rejected: Counter = add(registry, "rejected_callers", help, Counter::default());
    Router::new().fallback(async move |mut request: Request| {
        let Some(uri) = without_token(request.uri(), &accepts_token) else {
            rejected.inc();
            let reason = "this is not the path in the guard's webhook configuration\n";
            return (StatusCode::FORBIDDEN, reason).into_response();
        };
        *request.uri_mut() = uri;
        inner.oneshot(request).await.into_response()
    })
}

fn without_token(uri: &Uri, accepts_token: impl Fn(Route, &str) -> bool) -> Option<Uri> {
    let (path, offered) = uri.path().rsplit_once('/')?;
    let route = [Route::Validate, Route::Mutate].into_iter().find(|it| it.path() == path)?;
    let plain = || format!("{path}?{}", uri.query().unwrap_or_default()).parse().ok();
    accepts_token(route, offered).then(plain)?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_known_token_gets_in_and_the_query_survives() {
        let pass = |uri| {
            let plain = without_token(&Uri::from_static(uri), |route, token| {
                route == Route::Validate && token == "new"
            });
            plain.map(|uri| uri.to_string())
        };
        assert_eq!(pass("/validate/new?timeout=5s").unwrap(), "/validate?timeout=5s");
        for uri in [
            "/",
            "/validate",
            "/validate/",
            "/validate/ne",
            "/validate/new/",
            "/validate?new",
            "/new",
            "/mutate/new",
        ] {
            assert_eq!(pass(uri), None, "{uri}");
        }
    }
}
