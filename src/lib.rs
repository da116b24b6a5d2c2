//! Deploy, preview and delete a labelled set of Kubernetes objects.

pub mod manifest;
