//! TLS for both programs: the listener, and the certificate that it serves.

mod clients;
mod error;
mod files;
mod identity;
mod issue;
mod listener;

pub use clients::ClientCheck;
pub use error::Error;
pub use identity::ServingCertificate;
pub use listener::TlsListener;
