//! The tools that are compared, and how each one is asked for each operation.

use std::fmt;

use clap::ValueEnum;

use crate::app::App;
use crate::slow_link::{LOOPBACK, Link};

/// Printed with the results, because a ratio means little without the flags behind it.
pub const CONDITIONS: &str = "\
Each app is one file. No deploy waits for readiness, and every delete waits. The preview is of a change to one object. \
The peers' discovery caches are warm.

- appctl and kapp: defaults, and `--wait=false` on deploys. Tuned kapp has concurrency 50, and checks every 100 ms.
- kubectl: `apply --server-side` (no prune), `diff --server-side` and `delete`.
- Helm: `install`, `upgrade` and `uninstall --wait`, with `--qps=1000 --burst-limit=1000`. It has no preview.";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, ValueEnum)]
pub enum Tool {
    Appctl,
    Kapp,
    TunedKapp,
    Kubectl,
    Helm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    Deploy,
    NoChange,
    Preview,
    Change,
    Delete,
}

impl Operation {
    /// An app's life, in order.
    pub const ALL: [Self; 5] = [Self::Deploy, Self::NoChange, Self::Preview, Self::Change, Self::Delete];
}

impl Tool {
    pub fn name(self) -> &'static str {
        match self {
            Self::Appctl => "appctl",
            Self::Kapp => "kapp",
            Self::TunedKapp => "tuned kapp",
            Self::Kubectl => "kubectl",
            Self::Helm => "Helm",
        }
    }

    pub fn is_kapp(self) -> bool {
        matches!(self, Self::Kapp | Self::TunedKapp)
    }

    /// With the words that [`App::expand`] replaces. `None` if the tool has no such operation.
    pub fn command(self, operation: Operation) -> Option<&'static str> {
        use Operation::{Change, Delete, Deploy, NoChange, Preview};
        Some(match (self, operation) {
            (Self::Kubectl, Deploy | NoChange) => "apply --server-side -f FILE",
            (Self::Kubectl, Preview) => "diff --server-side -f CHANGED_FILE",
            (Self::Kubectl, Change) => "apply --server-side -f CHANGED_FILE",
            (Self::Kubectl, Delete) => "delete -f FILE",
            (Self::Helm, Deploy) => "install app CHART",
            (Self::Helm, NoChange) => "upgrade app CHART",
            (Self::Helm, Preview) => return None,
            (Self::Helm, Change) => "upgrade app CHANGED_CHART",
            (Self::Helm, Delete) => "uninstall app --wait",
            (_, Deploy | NoChange) => "deploy -a app -y --wait=false -f FILE",
            (_, Preview) => "deploy -a app --diff-run -c --wait=false -f CHANGED_FILE",
            (_, Change) => "deploy -a app -y --wait=false -f CHANGED_FILE",
            (_, Delete) => "delete -a app -y",
        })
    }

    /// The flags that go with every command.
    pub fn tuning(self) -> &'static str {
        match self {
            Self::Appctl | Self::Kapp | Self::Kubectl => "",
            Self::Helm => "--qps=1000 --burst-limit=1000",
            Self::TunedKapp => {
                "--apply-concurrency=50 --wait-concurrency=50 --apply-check-interval=100ms --wait-check-interval=100ms"
            }
        }
    }

    /// Whether it would take half a minute or more, since it waits for a round trip, or for its rate limit, per object.
    pub fn is_hopeless(self, operation: Operation, app: &App, link: Link) -> bool {
        let is_serial = match (self, operation) {
            (Self::Kubectl, Operation::Delete) => true,
            (Self::Helm, Operation::Delete) => false,
            (Self::Kubectl | Self::Helm, _) => link != LOOPBACK,
            _ => false,
        };
        is_serial && app.objects.len() >= 1000
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Deploy => "first deploy",
            Self::NoChange => "no change",
            Self::Preview => "preview",
            Self::Change => "one change",
            Self::Delete => "delete",
        })
    }
}
