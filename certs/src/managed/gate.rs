//! Lets in only callers that know the secret path.

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::{StatusCode, Uri};
use axum::response::IntoResponse;
use parking_lot::RwLock;
use prometheus_client::metrics::counter::Counter;
use subtle::ConstantTimeEq;
use tower::ServiceExt;

pub(super) const ROUTE: &str = "/validate";

#[derive(Clone, Default)]
pub(super) struct Gate {
    tokens: Arc<RwLock<Vec<String>>>,
    pub rejected: Counter,
}

impl Gate {
    pub fn accept_only(&self, tokens: Vec<String>) {
        *self.tokens.write() = tokens;
    }

    /// The inner router sees `/validate` without the token, so it cannot log it.
    pub fn protect(self, inner: Router) -> Router {
        Router::new().fallback(async move |mut request: Request| {
            let Some(uri) = self.unlock(request.uri()) else {
                self.rejected.inc();
                let reason = "this is not the path in the guard's webhook configuration\n";
                return (StatusCode::FORBIDDEN, reason).into_response();
            };
            *request.uri_mut() = uri;
            inner.oneshot(request).await.into_response()
        })
    }

    fn unlock(&self, uri: &Uri) -> Option<Uri> {
        let offered = uri.path().strip_prefix(ROUTE)?.strip_prefix('/')?.as_bytes();
        let known = self.tokens.read().iter().any(|token| token.as_bytes().ct_eq(offered).into());
        known.then(|| format!("{ROUTE}?{}", uri.query().unwrap_or_default()).parse().ok())?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_known_token_unlocks_and_the_query_survives() {
        let gate = Gate::default();
        let unlock = |uri| gate.unlock(&Uri::from_static(uri)).map(|uri| uri.to_string());
        assert_eq!(unlock("/validate/"), None, "closed until there are tokens");

        gate.accept_only(vec!["old".into(), "new".into()]);
        for uri in ["/validate/old?timeout=5s", "/validate/new?timeout=5s"] {
            assert_eq!(unlock(uri).unwrap(), "/validate?timeout=5s");
        }
        for uri in [
            "/",
            "/validate",
            "/validate/",
            "/validate/ne",
            "/validate/new/",
            "/validate?new",
            "/new",
        ] {
            assert_eq!(unlock(uri), None, "{uri}");
        }
    }
}
