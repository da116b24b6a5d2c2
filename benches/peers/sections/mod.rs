//! A module for each section of the report.

pub mod commands;
pub mod compare;
pub mod crowded;
pub mod library;
pub mod links;
pub mod scale;
pub mod verbs;
pub mod wait;
