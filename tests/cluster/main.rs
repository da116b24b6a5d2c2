//! Tests of the `appctl` binary against a real, throwaway Kubernetes control plane.

mod support;

mod basics;
mod clusters;
mod connecting;
mod delete;
mod deploy;
mod faults;
mod formats;
mod guesses;
mod harness;
mod helm;
mod install;
mod kapp;
mod least_rights;
mod library;
mod manifests;
mod mistakes;
mod node;
mod pipelines;
mod real_apps;
mod reference;
mod request_counts;
mod revisions;
mod scalars;
mod usability;
