//! Nodes.

use std::sync::Arc;

use crate::{Meta, Name, Resources, Taint};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node {
    pub meta: Meta,
    /// Cordoned.
    pub unschedulable: bool,
    pub taints: Vec<Taint>,
    pub allocatable: Resources,
    /// The Ready condition is true, or missing.
    pub ready: bool,
    /// One entry for each name of each image that the node holds.
    pub images: Vec<Arc<Image>>,
    pub declared_features: Box<[Name]>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Image {
    pub name: Name,
    pub size: i64,
}
