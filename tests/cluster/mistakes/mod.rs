//! No ordinary mistake loses data or shows a Secret.

mod copies;
mod data;
mod group;
mod in_use;
mod marks;
mod restore;
mod review;
mod secrets;
mod text;

use crate::support::manifests::Manifest;
use crate::support::{Outcome, Sandbox};

impl Sandbox {
    /// Asserts that a deploy of `shop` fails, and writes nothing.
    #[track_caller]
    fn refuses(&self, manifests: Manifest, flags: &str) -> Outcome {
        self.write("shop.yaml", manifests);
        self.appctl_without_writes(&format!("deploy -a shop -f shop.yaml -y {flags}")).exits_with(1)
    }

    /// Answers yes to the prompt of `command`, once `meanwhile` is done.
    #[track_caller]
    fn confirm_after(&self, command: &str, meanwhile: impl FnOnce()) -> Outcome {
        let mut run = self.appctl(command).spawn_until_prompt();
        meanwhile();
        // A second question gets a no.
        run.answer("y\nn");
        run.finish()
    }
}
