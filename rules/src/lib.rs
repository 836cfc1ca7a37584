//! Whether a pod may be evicted or surged.
