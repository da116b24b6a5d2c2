//! An app's ordinary life: deploy, preview, look at it, delete.

mod bad_input;
mod generated;
mod inspect;
mod label_apps;
mod lifecycle;
mod preview;
mod prune;
mod sources;
