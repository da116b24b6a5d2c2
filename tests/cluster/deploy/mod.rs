//! A preview that can be trusted, and a deploy that loses nothing.

mod adoption;
mod custom_readiness;
mod diff;
mod overlap;
mod prune;
mod readiness;
mod replace;
mod secrets;
mod shortcut;
mod unowned;
mod validation;
mod webhooks;
mod writes;
