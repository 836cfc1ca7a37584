//! One authority, certificate and secret path, which are made and retired together.

use std::time::Duration;

use jiff::Timestamp;
use ring::rand::SystemRandom;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::identity::Identity;
use crate::issue::issue;

/// Not `Debug`, so that it cannot reach a log.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Generation {
    pub issued: Timestamp,
    pub expires: Timestamp,
    pub hosts: Vec<String>,
    pub authority: String,
    pub certificate: String,
    pub key: String,
    pub token: String,
}

impl Generation {
    pub fn new(hosts: &[String], now: Timestamp, lifetime: Duration) -> Result<Self, Error> {
        let issued = issue(hosts, now, lifetime)?;
        let token: [u8; 16] =
            ring::rand::generate(&SystemRandom::new()).map_err(|_| Error::Random)?.expose();
        Ok(Self {
            issued: now,
            expires: now.checked_add(lifetime).unwrap_or(Timestamp::MAX),
            hosts: hosts.to_vec(),
            authority: issued.authority,
            certificate: issued.certificate,
            key: issued.key,
            // The API server takes only lower-case letters and digits in a Service's path.
            token: format!("{:032x}", u128::from_be_bytes(token)),
        })
    }

    pub fn identity(&self) -> Result<Identity, Error> {
        Identity::from_pem(self.certificate.as_bytes(), self.key.as_bytes())
    }

    pub fn is_valid_for(&self, hosts: &[String], now: Timestamp) -> bool {
        now < self.expires && hosts.iter().all(|host| self.hosts.contains(host))
    }
}
