//! Every way in which a command ends other than plain success.

use crate::Error;
use crate::error::Code;

pub const INTERRUPTED: u8 = 130;

pub type Outcome<T = ()> = Result<T, Exit>;

#[derive(Debug)]
pub struct Exit {
    pub status: u8,
    pub message: String,
    /// `None` for the statuses that only say whether there were changes.
    pub code: Option<Code>,
}

impl Exit {
    pub fn failure(code: Code, message: impl Into<String>) -> Self {
        Self {
            status: if code == Code::Cancelled { INTERRUPTED } else { 1 },
            message: message.into(),
            code: Some(code),
        }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::failure(Code::Invalid, message)
    }

    /// For `--diff-exit-status` and `--apply-exit-status`. `stage` is `diffing` or `applying`.
    pub fn reporting(stage: &str, noun: &str, has_changes: bool) -> Self {
        let (status, no) = if has_changes { (3, "") } else { (2, "no ") };
        Self { status, message: format!("Exiting after {stage} with {no}{noun} (exit status {status})"), code: None }
    }
}

impl From<Error> for Exit {
    fn from(error: Error) -> Self {
        Self::failure(error.code(), error.to_string())
    }
}
