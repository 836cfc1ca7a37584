//! Where kube-scheduler will put a pod.

mod check;

pub use check::{Check, Checks, ResourceScope};
