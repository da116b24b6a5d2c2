//! Rollouts, Jobs, grace periods and mounted claims.

use serde_json::json;

use super::{STAY, job, running};
use crate::support::deploy_manifests::setting;
use crate::support::manifests::{Manifest, claim};
use crate::support::storage::{CLAIM, volume};
use crate::support::{Sandbox, eventually};

#[test]
#[ignore = "needs tests/with-node"]
fn a_rollout_is_done_when_the_new_pods_are_ready() {
    let sandbox = Sandbox::on_node();
    let probe = json!({"readinessProbe": {"periodSeconds": 1, "exec": {"command": ["test", "-e", "/tmp/ready"]}}});
    let app = |version: &str| -> Manifest {
        let script = format!("sleep 2; echo {version} >/tmp/ready; {STAY}");
        ["Deployment", "StatefulSet", "DaemonSet"]
            .iter()
            .map(|kind| running(kind, &kind.to_lowercase(), &script, probe.clone()))
            .collect()
    };
    for version in ["first", "second"] {
        sandbox.deploy("shop", app(version));

        let pods = sandbox.kube.list("Pod");
        let ready = pods.iter().filter(|pod| {
            pod["spec"].to_string().contains(version) && pod["status"]["containerStatuses"][0]["ready"] == true
        });
        assert_eq!(ready.count(), 3, "{pods:#?}");
    }

    sandbox.delete_app("shop", "");
    assert!(sandbox.kube.names("Pod").is_empty());
}

#[test]
#[ignore = "needs tests/with-node"]
fn a_job_is_awaited_and_its_failure_shows_its_last_lines() {
    let sandbox = Sandbox::on_node();
    sandbox.deploy("shop", job("seed", "sleep 1"));
    assert_eq!(sandbox.kube.get("Job", "seed")["status"]["succeeded"], 1);

    let failed = sandbox.deploy_with(job("migrate", "seq 9; echo no such table; exit 3"), "").fails();

    failed.stderr_has("exit code 3").stderr_has("> main | no such table");
    sandbox.kube.assert_alive("Job", "seed");
}

#[test]
#[ignore = "needs tests/with-node"]
fn a_delete_waits_out_the_grace_period() {
    let sandbox = Sandbox::on_node();
    let stubborn = running("Deployment", "web", "trap '' TERM; sleep 999", json!({}));
    sandbox.deploy("shop", stubborn.with_pod_spec(json!({"terminationGracePeriodSeconds": 4})));

    let mut delete = sandbox.appctl("delete -a shop -y").spawn();
    eventually("the Deployment is gone", || !sandbox.kube.exists("Deployment", "web"));
    assert!(delete.is_running() && sandbox.kube.names("Pod").len() == 1, "{}", delete.so_far());

    delete.finish().exits_with(0);
    assert!(sandbox.kube.names("Pod").is_empty());
}

#[test]
#[ignore = "needs tests/with-node"]
fn a_mounted_claim_goes_after_its_pod_and_its_retained_data_comes_back() {
    let sandbox = Sandbox::on_node();
    let host_path = json!({"csi": null, "hostPath": {"path": "/var/lib/$NS", "type": "DirectoryOrCreate"}});
    sandbox.kube.create(volume("Retain", "data").with_spec(host_path));
    let script = format!("echo start >>/data/starts; echo STARTS-$(wc -l </data/starts); {STAY}");
    let web = running("Deployment", "web", &script, json!({"volumeMounts": [{"name": "data", "mountPath": "/data"}]}))
        .with_pod_spec(json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}));
    sandbox.deploy("shop", web + claim("data"));

    sandbox.delete_app("shop", "--backup backup.yaml").has_line_with(&["persistentvolumeclaim/data", "its data stays"]);
    sandbox.kube.assert_gone(CLAIM, "data");

    sandbox.appctl("deploy -a shop -f backup.yaml -y").succeeds();
    sandbox.appctl("logs -a shop").succeeds().stdout_has("STARTS-2");
}

#[test]
#[ignore = "needs tests/with-node"]
fn a_release_that_crashes_is_rolled_back_with_its_configuration() {
    let sandbox = Sandbox::on_node();
    let release = |mode: &str| {
        let fields = json!({"envFrom": [{"configMapRef": {"name": "mode"}}], "readinessProbe": {"periodSeconds": 1, "exec": {"command": ["sh", "-c", "[ $key = good ]"]}}});
        setting("mode", mode)
            + running("Deployment", "web", &format!("echo {mode}; [ $key = good ] || exit 3; {STAY}"), fields)
    };
    sandbox.deploy("shop", release("good"));

    let outcome = sandbox.deploy_with(release("bad"), "--rollback-on-failure --wait-timeout 8s").fails();

    outcome.stderr_has("exit code 3").stderr_has("Rolled back to revision 1");
    sandbox.assert_up_to_date(release("good"));
}

#[test]
#[ignore = "needs tests/with-node"]
fn hooks_are_real_jobs_and_a_failed_migration_stops_the_rollout() {
    let sandbox = Sandbox::on_node();
    let app = |version: &str, migration: &str| {
        running("Deployment", "web", &format!("echo {version}; {STAY}"), json!({}))
            + job("migrate", migration).hook("pre-install,pre-upgrade").hook_policy("hook-succeeded,hook-failed")
            + job("drain", "sleep 1").hook("pre-delete")
    };
    sandbox.deploy("shop", app("first", "sleep 1"));
    assert_eq!(sandbox.kube.names("Job"), [""; 0]);

    let failed = sandbox.deploy_with(app("second", "echo no such table; exit 3"), "").fails();
    failed.stderr_has("exit code 3").stderr_has("> main | no such table");
    assert!(sandbox.kube.pod_template("web").to_string().contains("first"));
    sandbox.delete_app("shop", "").prints_in_order("ok: reconcile job/drain", ": delete deployment/web");
    assert_eq!([sandbox.kube.names("Job"), sandbox.kube.names("Pod")].concat(), [""; 0]);
}
