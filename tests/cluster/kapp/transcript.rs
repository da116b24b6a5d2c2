//! A recorded kapp session, replayed command by command. Each output is a snapshot, and what scripts rely on is also
//! asserted as kapp printed it.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;
use serde_json::json;

use crate::support::kapp_sample::{V1, V2};
use crate::support::{Outcome, Sandbox, eventually};

/// Values that differ from run to run.
const FILTERS: [(&str, &str); 7] = [
    (r"127\.0\.0\.1:\d+", "127.0.0.1:PORT"),
    (r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", "YYYY-MM-DDThh:mm:ssZ"),
    (r"\b\d{19}\b", "LABEL"),
    (r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", "UID"),
    (r#"resourceVersion: ["']\d+["']"#, "resourceVersion: VERSION"),
    // The first keeps the columns of a table in line.
    (r"\b(\d\ds|\ds ) ", "AGE "),
    (r"\b\d+s\b", "AGE"),
];

static CLOCK: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\d{1,2}:\d\d:\d\d[AP]M: ").unwrap());
/// Progress that depends on what happened to be ready at the time.
static PASSING_PROGRESS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"TIME: (---- (applying|waiting on) \d|ongoing: | )").unwrap());
static GENERATED_NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\b(web|shop-change)-[b-df-hj-np-tv-z2-9]{5,10}(-[b-df-hj-np-tv-z2-9]{5})?\b").unwrap()
});
static PADDING: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(\S)  +").unwrap());

/// Takes out what no filter can: the order of concurrent work, and the order and width of generated names.
fn stabilised(output: &str) -> String {
    let timeless = CLOCK.replace_all(output, "TIME: ");
    let mut output = timeless.lines().filter(|line| !PASSING_PROGRESS.is_match(line)).join("\n");
    if GENERATED_NAME.is_match(&output) {
        output = PADDING.replace_all(&GENERATED_NAME.replace_all(&output, "$1-GENERATED"), "$1 | ").into_owned();
    }
    let is_unordered =
        |line: &str| (line.contains("TIME: ") && !line.contains("----")) || line.contains("web-GENERATED");
    let mut lines: Vec<&str> = output.lines().collect();
    for unordered in lines.chunk_by_mut(|line, next| is_unordered(line) && is_unordered(next)) {
        unordered.sort_unstable();
    }
    lines.join("\n")
}

/// The session needs a cluster of its own, for the namespace `default` and for `list -A`.
struct Session(Sandbox);

impl Session {
    fn start() -> Self {
        let sandbox = Sandbox::private();
        sandbox.write("v1.yaml", V1);
        sandbox.write("v2.yaml", V2);
        Self(sandbox)
    }

    #[track_caller]
    fn run(&self, snapshot: &str, args: &str, code: i32) -> Outcome {
        let outcome = self.0.appctl(args).env("KUBECONFIG", self.0.plane().admin_kubeconfig()).run().exits_with(code);
        let stderr: String = outcome.stderr.lines().flat_map(|line| ["[stderr] ", line, "\n"]).collect();
        let shown = stabilised(&format!("$ appctl {args}\n{}{stderr}[exit {code}]", outcome.stdout));
        insta::with_settings!({filters => FILTERS, omit_expression => true, prepend_module_to_snapshot => false}, {
            insta::assert_snapshot!(snapshot, shown);
        });
        outcome
    }
}

#[test]
fn a_recorded_kapp_session_gives_the_same_results() {
    let session = Session::start();
    deploy_first_version(&session);
    preview_second_version(&session);
    deploy_second_version(&session);
    list_and_inspect(&session);
    show_history_and_label(&session);
    delete(&session);
}

fn deploy_first_version(session: &Session) {
    session
        .run("01_deploy", "deploy -a shop -f v1.yaml -y", 0)
        .stdout_has(&format!("Target cluster '{}'\n\nChanges\n\n", session.0.plane().url()))
        .stdout_has("Namespace  Name            Kind         Age  Op      Op st.  Wait to    Rs  Ri  \n")
        .stdout_has("(cluster)  shop-reader     ClusterRole  -    create  -       reconcile  -   -  \n")
        .stdout_has("^          settings-ver-1  ConfigMap    -    create  -       reconcile  -   -  \n")
        .stdout_has("Op:      6 create, 0 delete, 0 update, 0 noop, 0 exists\nWait to: 6 reconcile, 0 delete, 0 noop\n")
        .stdout_has("M: create clusterrole/shop-reader (rbac.authorization.k8s.io/v1) cluster\n")
        .stdout_has("M: ok: reconcile deployment/web (apps/v1) namespace: default\n")
        .stdout_has("M: ---- waiting complete [6/6 done] ----\n\nSucceeded\n");

    session
        .run("02_no_changes", "deploy -a shop -f v1.yaml --diff-run --diff-exit-status", 2)
        .stdout_has("Op:      0 create, 0 delete, 0 update, 0 noop, 0 exists\n")
        .stderr_has("appctl: Error: Exiting after diffing with no pending changes (exit status 2)");
}

fn preview_second_version(session: &Session) {
    let preview = |snapshot, flags, code| session.run(snapshot, &format!("deploy -a shop -f v2.yaml {flags}"), code);

    preview("03_diff", "--diff-run -c --diff-exit-status", 3)
        .stdout_has("@@ create configmap/settings-ver-2 (v1) namespace: default @@\n")
        .stdout_has("  2     -   colour: blue\n      2 +   colour: green\n  3,  3     size: small\n")
        .stdout_has("@@ update configmap/keepsake (v1) namespace: default @@\n")
        .stdout_has("  3     -   spare: goes in v2\n")
        .stdout_has("-   password: <-- value not shown (#1)\n")
        .stdout_has("+   password: <-- value not shown (#2)\n")
        .stdout_has("+             name: settings-ver-2\n")
        .stdout_has("@@ delete clusterrole/shop-reader (rbac.authorization.k8s.io/v1) cluster @@\n")
        .stdout_has("Op:      1 create, 1 delete, 3 update, 0 noop, 0 exists\nWait to: 4 reconcile, 1 delete, 0 noop\n")
        .stderr_has("appctl: Error: Exiting after diffing with pending changes (exit status 3)");

    let bare = "--diff-run -c --diff-summary=false --diff-line-numbers=false --tty=false --filter-kind Deployment";
    preview("04_bare_diff", bare, 0)
        .stdout_has("-         image: example/web:1\n")
        .stdout_has("+         image: example/web:2\n")
        .never_mentions("@@")
        .never_mentions("Succeeded");

    preview("05_changes_yaml", "--diff-run --diff-changes-yaml --diff-summary=false --filter-kind Secret", 0)
        .stdout_has("---\n# update: secret/login (v1) namespace: default\napiVersion: v1\n")
        .stdout_has("  password: <-- value not shown (#1)\n");

    let as_json = preview("06_diff_json", "--diff-run --json --filter-kind ConfigMap -c", 0);
    assert_eq!(as_json.operations(), ["update keepsake", "create settings-ver-2"]);
    assert_eq!(as_json.column("reconcile_state"), ["ok", ""]);
    assert_eq!(as_json.json()["Tables"][0]["Notes"][0], "Op:      1 create, 0 delete, 1 update, 0 noop, 0 exists");
    assert_eq!(as_json.json()["Lines"][1], "@@ create configmap/settings-ver-2 (v1) namespace: default @@\n");
    assert_eq!(as_json.json()["Blocks"].as_array().map(Vec::len), Some(2));

    preview("07_unanswered_prompt", "--filter-kind Secret", 1)
        .stdout_has("Continue? [yN]: ")
        .stderr_has("appctl: Error: ");

    session
        .run("08_ownership_error", "deploy -a other -f v1.yaml -y --filter-kind Service", 1)
        .stderr_has("appctl: Error: Ownership errors:\n")
        .stderr_has(
            "- Resource 'service/web (v1) namespace: default' is already associated with a different app 'shop'",
        );
}

fn deploy_second_version(session: &Session) {
    session
        .run("09_update", "deploy -a shop -f v2.yaml -y", 0)
        .stdout_has("M: update deployment/web (apps/v1) namespace: default\n")
        .stdout_has("M: ok: delete clusterrole/shop-reader (rbac.authorization.k8s.io/v1) cluster\n")
        .stdout_has("M: ---- applying complete [5/5 done] ----\n");

    let kube = session.0.kube.in_namespace("default");
    eventually("only the new Pod is left, and the Service has its endpoints", || {
        ["Pod", "Endpoints", "EndpointSlice"].iter().all(|kind| kube.list(kind).len() == 1)
    });
}

fn list_and_inspect(session: &Session) {
    session
        .run("10_list", "list --tty", 0)
        .stdout_has("Apps in namespace 'default'\n\nName  Namespaces  Lcs   Lca  \nshop  default     true  ")
        .stdout_has("\n1 apps\n");
    let piped = session.run("11_list_piped", "list", 0);
    assert!(piped.stdout.starts_with("shop\tdefault\ttrue\t") && piped.stdout.ends_with("\t\n"), "{piped}");
    let everywhere = session.run("12_list_json", "list -A --json", 0);
    assert_eq!([everywhere.column("namespace"), everywhere.column("last_change_successful")], [["default"], ["true"]]);
    assert_eq!(everywhere.json()["Blocks"], json!(null));

    session
        .run("13_inspect", "inspect -a shop --tty", 0)
        .stdout_has("Resources in app 'shop'\n")
        .has_line_with(&["settings-ver-1", "ConfigMap", "kapp", "ok"])
        .has_line_with(&["EndpointSlice", "cluster", "ok"])
        .stdout_has("\n11 resources\n");
    session
        .run("14_inspect_tree", "inspect -a shop -t --tty", 0)
        .has_line_with(&[" L web-", "ReplicaSet"])
        .has_line_with(&[" L.. web-", "Pod"])
        .has_line_with(&[" L web ", "Endpoints"]);
    let pods = session.run("15_inspect_json", "inspect -a shop --json --filter-kind Pod", 0);
    assert_eq!([pods.column("owner"), pods.column("reconcile_state")], [["cluster"], ["ok"]]);
}

fn show_history_and_label(session: &Session) {
    session.run("16_history", "app-change list -a shop --tty", 0).stdout_has("\n2 app changes\n");
    assert_eq!(
        session.run("17_history_json", "app-change list -a shop --json", 0).column("description"),
        [
            "update: Op: 1 create, 1 delete, 3 update, 0 noop, 0 exists / Wait to: 4 reconcile, 1 delete, 0 noop",
            "update: Op: 6 create, 0 delete, 0 update, 0 noop, 0 exists / Wait to: 6 reconcile, 0 delete, 0 noop",
        ]
    );

    let label = session.run("18_label", "label -a shop", 0);
    assert!(Regex::new(r"^kapp\.k14s\.io/app=\d{19}$").unwrap().is_match(&label.stdout), "{label}");
}

fn delete(session: &Session) {
    let partial =
        session.run("19_filtered_delete_json", "delete -a shop -y --filter-kind Secret --json", 0).stdout_has(
            "App 'shop' (namespace: default) will not be fully deleted because some resources are excluded by filters",
        );
    assert_eq!(partial.operations(), ["delete login"]);

    session
        .run("20_delete", "delete -a shop -y", 0)
        .has_line_with(&["keepsake", "delete", "orphan"])
        .stdout_has(
            "Op:      0 create, 5 delete, 0 update, 5 noop, 0 exists\nWait to: 0 reconcile, 10 delete, 0 noop\n",
        )
        .stdout_has("M: ok: delete deployment/web (apps/v1) namespace: default\n")
        .stdout_has("M: ---- waiting complete [10/10 done] ----\n");

    session
        .run("21_delete_again", "delete -a shop -y", 0)
        .stdout_has("App 'shop' (namespace: default) does not exist\n\nSucceeded\n");
}
