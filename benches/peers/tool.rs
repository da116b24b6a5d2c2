//! The tools that are compared, and how each one is asked for each operation.

use std::fmt;

use clap::ValueEnum;

use crate::app::{App, Version};

/// Printed with the results, because a ratio means little without the flags behind it.
pub const CONDITIONS: &str = "\
Each app is one file. No deploy waits for readiness. The preview is of the one-object change. \
Discovery caches are warm.

- appctl: defaults, and `--wait=false` on deploys. Its delete waits until all is gone, Pods included.
- kubectl: `apply --server-side` (no prune), `diff --server-side`, and \
`delete --wait=false`, because its wait takes 0.2 s for each object.
- Helm: `install`, `upgrade` and `uninstall` with `--qps=1000 --burst-limit=1000`. It does not wait \
on uninstall, and has no preview against the cluster.
- kapp: concurrency 50, and checks every 100 ms.";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, ValueEnum)]
pub enum Tool {
    Appctl,
    Kubectl,
    Helm,
    Kapp,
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

    fn version(self) -> Version {
        match self {
            Self::Deploy | Self::NoChange => Version::First,
            Self::Preview | Self::Change | Self::Delete => Version::Changed,
        }
    }
}

impl Tool {
    pub fn name(self) -> &'static str {
        match self {
            Self::Appctl => "appctl",
            Self::Kubectl => "kubectl",
            Self::Helm => "helm",
            Self::Kapp => "kapp",
        }
    }

    /// `None` if the tool has no such operation.
    pub fn arguments(self, operation: Operation, app: &App) -> Option<Vec<String>> {
        use Operation::{Change, Delete, Deploy, NoChange, Preview};

        let command = match (self, operation) {
            (Self::Appctl | Self::Kapp, Deploy | NoChange | Change) => "deploy -a app -y --wait=false -f FILE",
            (Self::Appctl | Self::Kapp, Preview) => "deploy -a app --diff-run -c --wait=false -f FILE",
            (Self::Appctl | Self::Kapp, Delete) => "delete -a app -y",
            (Self::Kubectl, Deploy | NoChange | Change) => "apply --server-side -f FILE",
            (Self::Kubectl, Preview) => "diff --server-side -f FILE",
            (Self::Kubectl, Delete) => "delete --wait=false -f FILE",
            (Self::Helm, Deploy) => "install app CHART",
            (Self::Helm, NoChange | Change) => "upgrade app CHART",
            (Self::Helm, Preview) => return None,
            (Self::Helm, Delete) => "uninstall app",
        };
        let tuning = match self {
            Self::Appctl | Self::Kubectl => "",
            Self::Helm => "--qps=1000 --burst-limit=1000",
            Self::Kapp => {
                "--apply-concurrency=50 --wait-concurrency=50 \
                 --apply-check-interval=100ms --wait-check-interval=100ms"
            }
        };
        let words = command.split_whitespace().chain(tuning.split_whitespace());
        let arguments = words.map(|word| match word {
            "FILE" => app.manifest(operation.version()).display().to_string(),
            "CHART" => app.chart(operation.version()).display().to_string(),
            word => word.to_owned(),
        });
        Some(arguments.collect())
    }

    /// `kubectl diff` exits 1 when it has found a difference.
    pub fn exit_code(self, operation: Operation) -> i32 {
        i32::from((self, operation) == (Self::Kubectl, Operation::Preview))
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
