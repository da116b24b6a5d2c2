//! Hooks, Helm's releases, and the objects that plain manifests name.

mod delete_hooks;
mod files;
mod hooks;
mod releases;
mod takeover;

use std::path::PathBuf;

use crate::support::client::{items, text};
use crate::support::command::Command;
use crate::support::control_plane::programs::{helm_3, program};
use crate::support::deploy_manifests::job;
use crate::support::manifests::{ALL_RIGHTS, Manifest};
use crate::support::{Outcome, Sandbox};

/// A Job that succeeds.
fn task(name: &str, events: &str) -> Manifest {
    job(name, "example/app:1").hook(events)
}

fn failing_task(name: &str, events: &str) -> Manifest {
    job(name, "example/broken:1").hook(events)
}

/// One version of Helm, and a sandbox to use it in.
struct Helm {
    program: PathBuf,
    sandbox: Sandbox,
}

impl Helm {
    fn newest() -> Self {
        Self { program: program("helm").unwrap(), sandbox: Sandbox::new() }
    }

    fn both() -> [Self; 2] {
        [Self { program: helm_3().unwrap(), sandbox: Sandbox::new() }, Self::newest()]
    }

    fn run(&self, args: &str) -> Command {
        self.sandbox.command(&self.program, args)
    }

    /// Installs or upgrades the release `shop`, from a chart that has these manifests.
    fn upgrade(&self, manifests: impl ToString, flags: &str) -> Command {
        self.sandbox.write("chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}");
        self.sandbox.write("chart/templates/all.yaml", manifests);
        self.run(&format!("upgrade --install shop chart {flags}"))
    }

    fn releases(&self) -> Vec<String> {
        let listed =
            self.run("list --deployed --failed --pending --uninstalling --uninstalled -o json").succeeds().json();
        items(&listed).iter().map(|release| text(&release["name"]).to_owned()).collect()
    }
}

impl Sandbox {
    /// Runs appctl, and returns its creates and deletes in order, such as `create jobs/migrate`.
    pub fn appctl_audited(&self, args: &str) -> (Outcome, Vec<String>) {
        let user = self.user_with_cluster_role(ALL_RIGHTS);
        let outcome = self.appctl_as(&user, args).run();
        let mut writes: Vec<String> =
            self.writes_by(&user).iter().map(|write| write.replace("patch ", "create ")).collect();
        writes.retain(|write| !write.contains("shop") && !write.ends_with('/'));
        (outcome, writes)
    }

    /// Deploys `shop`, asserts success, and returns the names of the Jobs that this started.
    #[track_caller]
    fn jobs_of_deploy(&self, manifests: impl ToString, flags: &str) -> Vec<String> {
        self.write("shop.yaml", manifests);
        self.jobs_of(&format!("deploy -a shop -f shop.yaml -y {flags}"))
    }

    #[track_caller]
    fn jobs_of(&self, args: &str) -> Vec<String> {
        let (outcome, writes) = self.appctl_audited(args);
        outcome.exits_with(0);
        writes.iter().filter_map(|write| write.strip_prefix("create jobs/")).map(str::to_owned).collect()
    }
}
