//! The API server: watches, evictions, events and stored state.
