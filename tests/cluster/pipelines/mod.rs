//! What scripts and pull requests get from appctl.

mod expected_plan;
mod json;
mod markdown;
mod prompt;
