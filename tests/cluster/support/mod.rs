//! What the tests stand on. Most need only a [`Sandbox`] and the builders in [`manifests`].
#![allow(dead_code, unused_imports)]

pub mod checks;
pub mod client;
pub mod cluster;
pub mod command;
pub mod control_plane;
pub mod fault_proxy;
pub mod manifests;
pub mod operator;
pub mod pod_player;
pub mod sandbox;
pub mod terminal;
pub mod tunnel;

pub use client::{Client, eventually, eventually_some};
pub use command::{Outcome, Running};
pub use sandbox::Sandbox;
