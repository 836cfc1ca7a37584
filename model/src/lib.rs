//! The cluster as compact plain data.
