//! `logs`, and the logs that a deploy shows.

use serde_json::json;

use super::{STAY, container, running};
use crate::support::manifests::{Manifest, object, service};
use crate::support::{Outcome, Sandbox};

/// How many lines each container of [`pod`] logs.
const LOG_LENGTH: usize = 15;

/// One line of a log, counted from 1. It is in capitals, so that it differs from a tag that names its source.
fn log_line(pod: &str, container: &str, number: impl ToString) -> String {
    format!("<{} {} {}>", pod.to_uppercase(), container.to_uppercase(), number.to_string())
}

/// A Pod with the containers `main` and `helper`.
fn pod(name: &str) -> Manifest {
    let logging = |part| {
        container(
            part,
            &format!("for n in $(seq {LOG_LENGTH}); do echo \"{}\"; done; {STAY}", log_line(name, part, "$n")),
        )
    };
    object("v1", "Pod", name).with_spec(json!({"containers": (["main", "helper"].map(logging))}))
}

fn last_line(pod: &str, container: &str) -> String {
    log_line(pod, container, LOG_LENGTH)
}

/// A sandbox whose app has the Pods `cart` and `web`, beside a stranger's Pod.
fn sandbox_with_pods() -> Sandbox {
    let sandbox = Sandbox::on_node();
    sandbox.kube.create(pod("stranger"));
    sandbox.deploy("shop", pod("cart") + pod("web"));
    sandbox
}

/// Deploys `pods`, and holds the deploy up until it has shown each of `lines`.
#[track_caller]
fn deploy_until_shown(sandbox: &Sandbox, pods: Manifest, flags: &str, lines: &[String]) -> Outcome {
    let mut run = sandbox.deploy_with(pods + object("v1", "Service", "awaited").kapp("exists", ""), flags).spawn();
    for line in lines {
        run.wait_for(line);
    }
    sandbox.kube.create(service("awaited"));
    run.finish().exits_with(0)
}

#[test]
#[ignore = "needs tests/with-node"]
fn the_last_ten_lines_of_each_container_are_shown_with_a_tag() {
    let sandbox = sandbox_with_pods();

    sandbox
        .appctl("logs -a shop")
        .succeeds()
        .stdout_has(&format!("web > main | {}\n", last_line("web", "main")))
        .stdout_has(&format!("cart > helper | {}\n", log_line("cart", "helper", LOG_LENGTH - 9)))
        .never_mentions(&log_line("cart", "helper", LOG_LENGTH - 10))
        .never_mentions("STRANGER");
}

#[test]
#[ignore = "needs tests/with-node"]
fn pods_containers_and_lines_can_be_chosen_and_the_tag_dropped() {
    let sandbox = sandbox_with_pods();

    let shown = sandbox.appctl("logs -a shop -m w% -c %elper --lines 1 --container-tag=false").succeeds();

    let lines: Vec<&str> = shown.stdout.lines().filter(|line| line.contains('<')).collect();
    assert_eq!(lines, [last_line("web", "helper")]);
}

#[test]
#[ignore = "needs tests/with-node"]
fn following_can_start_from_the_first_line_and_picks_up_new_pods() {
    let sandbox = sandbox_with_pods();
    sandbox.appctl("logs -a shop --lines -1").fails().stderr_has("follow");

    let mut following = sandbox.appctl("logs -a shop -f --lines -1").spawn();
    following.wait_for(&log_line("web", "main", 1));
    sandbox.deploy_with(pod("late"), "--patch").succeeds();

    following.wait_for(&last_line("late", "main"));
}

#[test]
#[ignore = "needs tests/with-node"]
fn a_deploy_shows_the_logs_of_pods_that_ask_for_it() {
    let sandbox = Sandbox::on_node();
    let pods = |age: &str| -> Manifest {
        let annotated = ["for-new", "for-existing", "for-new-or-existing"].into_iter();
        annotated.map(|when| pod(&format!("{age}-{when}")).kapp("deploy-logs", when)).collect::<Manifest>()
            + pod(&format!("{age}-empty")).kapp("deploy-logs", "")
            + pod(&format!("{age}-plain"))
    };
    sandbox.deploy("shop", pods("old"));
    let shown = ["old-for-existing", "old-for-new-or-existing", "new-for-new", "new-empty", "new-for-new-or-existing"];

    let mut deployed =
        deploy_until_shown(&sandbox, pods("old") + pods("new"), "", &shown.map(|pod| last_line(pod, "main")));

    for silent in ["old-for-new", "old-empty", "old-plain", "new-for-existing", "new-plain"] {
        deployed = deployed.never_mentions(&last_line(silent, "main"));
    }
}

#[test]
#[ignore = "needs tests/with-node"]
fn a_pod_can_name_the_containers_whose_logs_a_deploy_shows() {
    let sandbox = Sandbox::on_node();
    let pod = pod("web").kapp("deploy-logs", "").kapp("deploy-logs-container-names", "absent,helper");

    deploy_until_shown(&sandbox, pod, "", &[last_line("web", "helper")]).never_mentions(&last_line("web", "main"));
}

#[test]
#[ignore = "needs tests/with-node"]
fn flags_turn_a_deploys_logs_on_for_all_pods_or_off() {
    let sandbox = Sandbox::on_node();

    let asking = pod("quiet").kapp("deploy-logs", "");
    sandbox.deploy_with(asking, "--logs=false").succeeds().never_mentions("<QUIET");

    deploy_until_shown(&sandbox, pod("plain"), "--logs-all", &[last_line("plain", "main")]);
}

#[test]
#[ignore = "needs tests/with-node"]
fn following_covers_init_containers_and_restarts() {
    let sandbox = Sandbox::on_node();
    sandbox.deploy("shop", pod("first"));
    let mut following = sandbox.appctl("logs -a shop -f --lines 1").spawn();
    following.wait_for(&last_line("first", "main"));
    let script = format!(
        "echo run >>/runs/count; echo RUN-$(wc -l </runs/count); echo more; [ $(wc -l </runs/count) = 2 ] || exit 1; {STAY}"
    );
    let web = running("Deployment", "web", &script, json!({"volumeMounts": [{"name": "runs", "mountPath": "/runs"}]}))
        .with_pod_spec(json!({"initContainers": [container("prepare", "echo PREPARED")], "volumes": [{"name": "runs", "emptyDir": {}}]}));

    sandbox.deploy_with(web, "--patch --wait=false").succeeds();

    for line in ["> prepare | PREPARED", "RUN-1", "RUN-2"] {
        following.wait_for(line);
    }
    assert_eq!(following.so_far().stdout.matches("RUN-1").count(), 1);
}

#[test]
#[ignore = "needs tests/with-node"]
fn the_pods_of_an_adopted_workload_are_found_through_their_owners() {
    let sandbox = Sandbox::on_node();
    let web = running("Deployment", "web", &format!("echo SERVING; {STAY}"), json!({}));
    sandbox.kube.create_by_hand(web.clone() + pod("stranger").labelled("app", "web"));
    sandbox.deploy_with(web, "--adopt").succeeds();

    sandbox.appctl("inspect -a shop --tree").succeeds().mentions(&["ReplicaSet", "Pod"]).never_mentions("stranger");
    sandbox.appctl("logs -a shop").succeeds().stdout_has("SERVING").never_mentions("STRANGER");
    sandbox.appctl("logs -a shop -f").spawn().wait_for("SERVING");
}

#[test]
#[ignore = "needs tests/with-node"]
fn logs_fails_if_it_could_read_none() {
    let sandbox = sandbox_with_pods();
    let lister = sandbox.user_with_role("[{apiGroups: [''], resources: [pods, configmaps], verbs: [get, list]}]");

    sandbox.appctl_as(&lister, "logs -a shop").fails().stderr_has("pods/log");
    sandbox.appctl("logs -a shop -c absent").fails().stderr_has("no log to read");
}
