//! What the tests stand on. Most need only a [`Sandbox`] and the builders in [`manifests`].

pub mod checks;
pub mod client;
pub mod cluster;
pub mod command;
pub mod control_plane;
pub mod deploy_manifests;
pub mod deploying;
pub mod fault_proxy;
pub mod kapp_sample;
pub mod lookups;
pub mod manifests;
pub mod mock_server;
pub mod mock_webhook;
pub mod operator;
pub mod pod_player;
pub mod sandbox;
pub mod storage;
pub mod terminal;
pub mod tunnel;

pub use client::{Client, eventually};
pub use command::{Outcome, Running};
pub use sandbox::Sandbox;
