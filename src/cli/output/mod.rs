//! All that the command line prints: kapp's text and JSON, versioned documents, Markdown and progress.

pub mod document;
mod markdown;
mod notes;
mod preview;
mod progress;
mod table;
mod text;
mod ui;

pub use notes::{namespace_of, unsearched_line};
pub use preview::show_plan;
pub use progress::Progress;
pub use table::{Column, Table};
pub use text::{age, one_line, printable};
pub use ui::{Manner, Ui};
