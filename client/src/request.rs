//! A request that knows the permission it needs.

use std::{fmt, time::Duration};

use evictwise_model::Kind;
use http::{Method, header};
use serde_json::Value;

use crate::{Permission, Verb};

/// An API resource, or one of its subresources.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resource {
    pub(crate) group: &'static str,
    plural: String,
    subresource: Option<&'static str>,
    version: &'static str,
}

impl Resource {
    /// `group` is empty for the core group.
    pub fn new(group: &'static str, version: &'static str, plural: &str) -> Self {
        Resource { group, version, plural: plural.to_owned(), subresource: None }
    }

    pub fn subresource(self, name: &'static str) -> Self {
        Resource { subresource: Some(name), ..self }
    }

    pub(crate) fn rbac_name(&self) -> String {
        match self.subresource {
            Some(subresource) => format!("{}/{subresource}", self.plural),
            None => self.plural.clone(),
        }
    }
}

impl From<Kind> for Resource {
    fn from(kind: Kind) -> Self {
        Resource::new(kind.group(), "v1", &kind.plural())
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let dot = if self.group.is_empty() { "" } else { "." };
        write!(f, "{}{dot}{}", self.rbac_name(), self.group)
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    pub(crate) permission: Permission,
    pub(crate) timeout: Duration,
    name: Option<String>,
    query: Vec<(&'static str, String)>,
    body: Option<Value>,
}

impl Request {
    pub(crate) const TIMEOUT: Duration = Duration::from_secs(30);

    pub fn new(verb: Verb, resource: impl Into<Resource>) -> Self {
        Request {
            permission: Permission { verb, resource: resource.into(), namespace: None },
            timeout: Self::TIMEOUT,
            name: None,
            query: Vec::new(),
            body: None,
        }
    }

    /// An empty namespace stands for the whole cluster.
    pub fn within(mut self, namespace: &str) -> Self {
        self.permission.namespace = (!namespace.is_empty()).then(|| namespace.to_owned());
        self
    }

    pub fn named(self, name: &str) -> Self {
        Request { name: Some(name.to_owned()), ..self }
    }

    /// An empty value is left out.
    pub fn query(mut self, key: &'static str, value: impl ToString) -> Self {
        self.query.extend(Some((key, value.to_string())).filter(|(_, value)| !value.is_empty()));
        self
    }

    /// For a patch, an array is a JSON Patch and an object a merge patch.
    pub fn body(self, body: Value) -> Self {
        Request { body: Some(body), ..self }
    }

    /// How long to wait for the whole reply.
    pub fn timeout(self, timeout: Duration) -> Self {
        Request { timeout, ..self }
    }

    pub(crate) fn to_http(&self) -> http::Result<http::Request<Vec<u8>>> {
        let method = match self.permission.verb {
            Verb::Get | Verb::List | Verb::Watch => Method::GET,
            Verb::Create => Method::POST,
            Verb::Update => Method::PUT,
            Verb::Patch => Method::PATCH,
            Verb::Delete => Method::DELETE,
        };
        let content_type = match (self.permission.verb, &self.body) {
            (Verb::Patch, Some(Value::Array(_))) => "application/json-patch+json",
            (Verb::Patch, _) => "application/merge-patch+json",
            _ => "application/json",
        };
        http::Request::builder()
            .method(method)
            .uri(self.uri())
            .header(header::ACCEPT, "application/json")
            .header(header::CONTENT_TYPE, content_type)
            .body(self.body.as_ref().map(Value::to_string).unwrap_or_default().into_bytes())
    }

    fn uri(&self) -> String {
        let Permission { resource, namespace, verb } = &self.permission;
        let mut segments = match resource.group {
            "" => vec!["api", resource.version],
            group => vec!["apis", group, resource.version],
        };
        segments.extend(namespace.iter().flat_map(|namespace| ["namespaces", namespace]));
        segments.push(&resource.plural);
        segments.extend(self.name.as_deref());
        segments.extend(resource.subresource);

        let mut uri = String::new();
        for segment in segments {
            uri.push('/');
            uri.extend(form_urlencoded::byte_serialize(segment.as_bytes()));
        }
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs((*verb == Verb::Watch).then_some(("watch", "true")))
            .extend_pairs(&self.query)
            .finish();
        if query.is_empty() { uri } else { format!("{uri}?{query}") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_selectors_stay_text() {
        let request = Request::new(Verb::Get, Kind::ReplicaSet)
            .within("a/b")
            .named("c?d")
            .query("labelSelector", "e=f&g")
            .query("continue", "");
        assert_eq!(
            request.uri(),
            "/apis/apps/v1/namespaces/a%2Fb/replicasets/c%3Fd?labelSelector=e%3Df%26g"
        );
    }
}
