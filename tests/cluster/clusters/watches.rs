//! Watches that a large cluster can afford.

use std::thread;
use std::time::Duration;

use itertools::Itertools;

use crate::support::client::text;
use crate::support::manifests::{ALL_RIGHTS, Manifest, config_map, deployment};
use crate::support::{Sandbox, eventually};

#[test]
fn a_stuck_delete_lists_nothing_again_and_keeps_to_its_namespaces() {
    let sandbox = Sandbox::new();
    let places = (0..4).map(|_| sandbox.neighbour()).collect_vec();
    sandbox.deploy(
        "shop",
        places.iter().map(|place| deployment("web").in_namespace(&place.namespace)).collect::<Manifest>(),
    );
    let pod = places[0].kube.await_pods(1).remove(0);
    places[0].kube.add_finalizer("Pod", &pod);
    let user = sandbox.user_with_cluster_role(ALL_RIGHTS);
    let requests = || {
        let all = sandbox
            .requests_by(&user)
            .into_iter()
            .map(|event| format!("{} {}", text(&event["verb"]), text(&event["requestURI"])));
        all.filter(|request| !request.contains("apps.k14s.io")).collect_vec()
    };

    let delete = sandbox.appctl_as(&user, "delete -a shop -y").spawn();
    eventually("only the Pod remains", || {
        places.iter().flat_map(|place| place.kube.names("Pod")).count() == 1
            && places[0].kube.is_terminating("Pod", &pod)
    });
    thread::sleep(Duration::from_secs(4));
    let before = requests().len();
    thread::sleep(Duration::from_secs(25));

    let all = requests();
    let (watches, others): (Vec<_>, Vec<_>) = all[before..].iter().partition(|request| request.starts_with("watch"));
    assert!(
        watches.len() == 1 && others.len() <= 9 && others.iter().all(|request| !request.contains("/pods")),
        "{watches:#?} {others:#?}"
    );
    let mut watches = all.iter().filter(|request| request.starts_with("watch"));
    assert!(watches.all(|watch| watch.contains("allowWatchBookmarks") && watch.contains("/namespaces/")), "{all:#?}");
    places[0].kube.clear_finalizers("Pod", &pod);
    delete.finish().exits_with(0);
}

#[test]
fn a_server_that_retires_its_connections_goes_unnoticed() {
    let sandbox = Sandbox::private();
    sandbox.plane().start_api_server_with("--goaway-chance 0.02").unwrap();
    let input: Manifest = (0..400).map(|index| config_map(&format!("c{index}"))).collect();

    for outcome in [sandbox.deploy("shop", input), sandbox.delete_app("shop", "")] {
        let output = outcome.output().to_lowercase();
        assert!(["retry", "error", "warning"].iter().all(|word| !output.contains(word)), "{outcome}");
    }
    sandbox.assert_nothing_deployed();
}
