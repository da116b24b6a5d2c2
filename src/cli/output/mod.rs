//! All that the command line prints: kapp's text and JSON, versioned documents, Markdown and progress.

mod age;
pub mod document;
mod fitted;
mod markdown;
mod notes;
mod preview;
mod progress;
pub mod summary;
mod table;
mod terminal;
mod ui;

pub use age::{age, to_second};
pub use notes::{namespace_of, unsearched_line};
pub use preview::{show_diff, show_plans};
pub use progress::Progress;
pub use table::{Column, Table};
pub use ui::{Manner, Ui};

pub use crate::object::escape::{one_line, printable};
