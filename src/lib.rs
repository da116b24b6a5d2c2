//! Deploy, preview and delete a labelled set of Kubernetes objects.
