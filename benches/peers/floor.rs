//! The least time that an operation can take: its requests, with no planning between them.

use std::time::Duration;

use serde_json::{Value, json};

use crate::app::{App, Version};
use crate::bare::Bare;
use crate::race::OPERATIONS;
use crate::rig::Rig;
use crate::script::Round;
use crate::slow_link::Link;
use crate::tool::Operation;

pub const METHOD: &str = "\
A floor is bare requests on one connection, 100 at a time.

- The bare floor is a dry run and a write of each object; a list of each kind; those lists and one dry run; or each \
deletion and the wait for CRDs.
- The guarded floor adds what appctl's guards and stored format need: discovery, the record, the lock, the history, the \
revision and the time of the deploy; and for a delete a search of the namespace, the wait for Pods and a last look.
- The least client is a process that sends the guarded floor's requests, parses the manifest and scans the replies. It plans, \
compares and prints nothing.";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, derive_more::Display)]
pub enum Floor {
    #[display("Bare floor")]
    Bare,
    #[display("Guarded floor")]
    Guarded,
    #[display("Least client")]
    LeastClient,
}

impl Floor {
    pub const ALL: [Self; 3] = [Self::Bare, Self::Guarded, Self::LeastClient];

    /// Takes the app from its first deploy to its delete.
    pub fn life(self, rig: &Rig, app: &App, link: Link) -> [(Operation, Duration); 4] {
        let site = rig.site();
        OPERATIONS.map(|operation| {
            let bare = Bare::new(rig, &site, link);
            let guarded = || guarded_rounds(&bare, operation, &app.objects);
            let manifest = (operation != Operation::Delete).then(|| app.manifest(Version::First));
            let time = match self {
                Self::Bare => bare.time(bare_rounds(&bare, operation, &app.objects)),
                Self::Guarded => bare.time(guarded()),
                Self::LeastClient => bare.time_as_client(guarded(), manifest),
            };
            (operation, time)
        })
    }
}

/// The object that changes is the app's last.
fn changed(objects: &[Value]) -> &[Value] {
    &objects[objects.len() - 1..]
}

fn bare_rounds(bare: &Bare<'_>, operation: Operation, objects: &[Value]) -> Vec<Round> {
    match operation {
        Operation::Deploy => vec![bare.dry_run(objects), bare.apply(objects)],
        Operation::NoChange => vec![bare.list(objects)],
        Operation::Preview | Operation::Change => vec![bare.list(objects), bare.dry_run(changed(objects))],
        Operation::Delete => vec![bare.delete(objects)],
    }
}

fn guarded_rounds(bare: &Bare<'_>, operation: Operation, objects: &[Value]) -> Vec<Round> {
    // A write that changes nothing would cost the server less, so each has another state.
    let note = |kind: &str, name: &str, state: &str| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "annotations": {"state": state}}});
    let record = |state| [note("ConfigMap", "record", state)];
    let history = |state| [note("ConfigMap", "history", state), note("Secret", "revision", state)];
    let look = || bare.discover() + bare.get(&record(""));
    match operation {
        Operation::Deploy => vec![
            look() + bare.list(objects),
            bare.dry_run(objects),
            bare.apply(&record("locked")),
            bare.apply(objects) + bare.apply(&history("begun")),
            bare.apply(&record("done")) + bare.apply(&history("done")[..1]),
        ],
        Operation::NoChange => vec![look() + bare.list(objects), bare.apply(&record("unchanged"))],
        Operation::Preview | Operation::Change => vec![look() + bare.list(objects), bare.dry_run(changed(objects))],
        Operation::Delete => vec![
            look() + bare.search(),
            bare.apply(&record("locked")),
            bare.delete(objects) + bare.await_no_pods(),
            bare.list(objects) + bare.delete(&history("")),
            bare.delete(&record("")),
        ],
    }
}
