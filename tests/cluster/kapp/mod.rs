//! A kapp user can switch by changing one word.

mod app_group;
mod change_rules;
mod commands;
mod config;
mod config_fields;
mod config_matchers;
mod config_waits;
mod environment;
mod filters;
mod flags;
mod history;
mod labels;
mod names;
mod namespaces;
mod output;
mod preflight;
mod stored_format;
mod strategies;
mod takeover;
mod transcript;
mod versioned;
mod waiting;
