//! Many runs on one app at once.

use itertools::Itertools;
use serde_json::Value;

use crate::support::Sandbox;
use crate::support::client::text;
use crate::support::manifests::{Manifest, secret};

/// Each version shares three objects with the others and has two of its own. All are marked with its number.
fn names_in(version: &str) -> [String; 5] {
    [format!("own-{version}-a"), format!("own-{version}-b"), "shared-a".into(), "shared-b".into(), "shared-c".into()]
}

fn app(version: &str) -> Manifest {
    names_in(version).iter().map(|name| secret(name, version)).collect::<Manifest>().labelled("version", version)
}

#[test]
fn eight_racing_runs_leave_the_result_of_exactly_one() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", app("before"));
    assert_eq!(sandbox.kube.plain_secrets(), names_in("before"));
    let commands = (0..8).map(|run| {
        if run % 4 == 1 {
            return sandbox.appctl("delete -a app -y");
        }
        let file = sandbox.write(&format!("{run}.yaml"), app(&run.to_string()));
        sandbox.appctl("deploy -a app -y -f").arg(file)
    });
    let commands = commands.collect_vec();

    let runs = commands.into_iter().map(|command| command.spawn()).collect_vec();
    for running in runs {
        running.finish().exits_with(0);
    }

    let left = sandbox.kube.list("Secret");
    if sandbox.record("app").is_none() {
        assert_eq!(left, Vec::<Value>::new(), "a delete came last");
        assert_eq!(sandbox.kube.names("ConfigMap"), ["kube-root-ca.crt"]);
        return;
    }
    let members = left.iter().filter(|object| object["type"] == "Opaque");
    let versions = members.map(|object| text(&object["metadata"]["labels"]["version"])).dedup().collect_vec();
    let [winner] = versions[..] else { panic!("not the objects of one run: {versions:?}") };
    assert_ne!(winner, "before");
    assert_eq!(sandbox.kube.plain_secrets(), names_in(winner));
    assert_eq!(sandbox.lock("app"), None);
    sandbox.appctl(&format!("diff -a app -f {winner}.yaml --diff-exit-status")).run().exits_with(2);
}
