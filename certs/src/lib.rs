//! TLS for both programs: the listener, the certificate that it serves, and who may call.

mod clients;
mod error;
mod files;
mod identity;
mod issue;
mod listener;
mod managed;

pub use clients::ClientCheck;
pub use error::Error;
pub use identity::ServingCertificate;
pub use listener::TlsListener;
pub use managed::{Credentials, Lifetime, Settings};
