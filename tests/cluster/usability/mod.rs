//! What a person sees and types: at a terminal, in errors and help, in a shell, and with many apps.

mod completion;
mod errors;
mod many_apps;
mod terminal;
