//! `logs`, and the logs that a deploy shows.

use crate::support::manifests::{Manifest, object, service};
use crate::support::mock_node::{LOG_LENGTH, MockNode, log_line};
use crate::support::{Outcome, Sandbox};

fn last_line(pod: &str, container: &str) -> String {
    log_line(pod, container, LOG_LENGTH)
}

/// A sandbox whose app has the Pods `cart` and `web`, beside a stranger's Pod.
fn sandbox_with_pods() -> (Sandbox, MockNode) {
    let sandbox = Sandbox::new();
    let node = MockNode::start(&sandbox);
    sandbox.kube.create(node.pod("stranger"));
    sandbox.deploy("shop", node.pod("cart") + node.pod("web"));
    (sandbox, node)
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
fn the_last_ten_lines_of_each_container_are_shown_with_a_tag() {
    let (sandbox, _node) = sandbox_with_pods();

    sandbox
        .appctl("logs -a shop")
        .succeeds()
        .stdout_has(&format!("web > main | {}\n", last_line("web", "main")))
        .stdout_has(&format!("cart > helper | {}\n", log_line("cart", "helper", LOG_LENGTH - 9)))
        .never_mentions(&log_line("cart", "helper", LOG_LENGTH - 10))
        .never_mentions("STRANGER");
}

#[test]
fn pods_containers_and_lines_can_be_chosen_and_the_tag_dropped() {
    let (sandbox, _node) = sandbox_with_pods();

    let shown = sandbox.appctl("logs -a shop -m w% -c %elper --lines 1 --container-tag=false").succeeds();

    let lines: Vec<&str> = shown.stdout.lines().filter(|line| line.contains('<')).collect();
    assert_eq!(lines, [last_line("web", "helper")]);
}

#[test]
fn following_can_start_from_the_first_line_and_picks_up_new_pods() {
    let (sandbox, node) = sandbox_with_pods();
    sandbox.appctl("logs -a shop --lines -1").fails().stderr_has("follow");

    let mut following = sandbox.appctl("logs -a shop -f --lines -1").spawn();
    following.wait_for(&log_line("web", "main", 1));
    sandbox.deploy_with(node.pod("late"), "--patch").succeeds();

    following.wait_for(&last_line("late", "main"));
}

#[test]
fn a_deploy_shows_the_logs_of_pods_that_ask_for_it() {
    let sandbox = Sandbox::new();
    let node = MockNode::start(&sandbox);
    let pods = |age: &str| -> Manifest {
        let annotated = ["for-new", "for-existing", "for-new-or-existing"].into_iter();
        annotated.map(|when| node.pod(&format!("{age}-{when}")).kapp("deploy-logs", when)).collect::<Manifest>()
            + node.pod(&format!("{age}-empty")).kapp("deploy-logs", "")
            + node.pod(&format!("{age}-plain"))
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
fn a_pod_can_name_the_containers_whose_logs_a_deploy_shows() {
    let sandbox = Sandbox::new();
    let node = MockNode::start(&sandbox);
    let pod = node.pod("web").kapp("deploy-logs", "").kapp("deploy-logs-container-names", "absent,helper");

    deploy_until_shown(&sandbox, pod, "", &[last_line("web", "helper")]).never_mentions(&last_line("web", "main"));
}

#[test]
fn flags_turn_a_deploys_logs_on_for_all_pods_or_off() {
    let sandbox = Sandbox::new();
    let node = MockNode::start(&sandbox);

    let asking = node.pod("quiet").kapp("deploy-logs", "");
    sandbox.deploy_with(asking, "--logs=false").succeeds().never_mentions("<QUIET");

    deploy_until_shown(&sandbox, node.pod("plain"), "--logs-all", &[last_line("plain", "main")]);
}
