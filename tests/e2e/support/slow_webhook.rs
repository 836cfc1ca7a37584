//! A webhook that keeps one request waiting inside the API server for as long as a test likes.

use std::net::{Ipv4Addr, TcpListener, TcpStream};

use evictwise_testbed::*;

pub struct SlowWebhook(TcpListener);

impl SlowWebhook {
    pub fn new() -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, free_port())).expect("a free port");
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    /// It fails open, so a request goes on once its connection is closed.
    pub fn on(&self, operation: &str, resource: &str) -> Webhook {
        let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": [resource]});
        let fields =
            json!({"name": "slow.example.com", "rules": [rule], "failurePolicy": "Ignore"});
        Webhook::at(self.0.local_addr().unwrap().port(), &Certificate::loopback(&[])).merge(fields)
    }

    /// Waits for a request. Dropping the result lets it go on.
    pub fn next_request(&self) -> TcpStream {
        wait_for("a request to the slow webhook", || self.0.accept().ok()).0
    }
}
