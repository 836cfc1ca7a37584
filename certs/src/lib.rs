//! Issues, rotates and reloads the serving certificate.
