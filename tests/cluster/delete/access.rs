//! What cannot be seen is never taken as absent, and few rights are enough.

use serde_json::json;

use crate::support::manifests::{
    ALL_RIGHTS, WIDGET, access, config_map, dead_api_service, deployment, secret, widget, widget_crd,
};
use crate::support::{Sandbox, eventually};

#[test]
fn a_kind_of_the_app_that_may_not_be_listed_fails_the_delete() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", config_map("settings") + secret("login", "hunter2"));
    let user = sandbox.user_with_role(
        "[{apiGroups: [''], resources: [configmaps, pods], verbs: ['*']},
          {apiGroups: [''], resources: [secrets], verbs: [get, delete]}]",
    );

    let outcome = sandbox.appctl_as(&user, "delete -a app -y").fails().stderr_has("list");

    assert!(outcome.stderr.to_lowercase().contains("secret"), "{outcome}");
    assert!(sandbox.record("app").is_some());
    sandbox.kube.assert_alive("Secret", "login");
}

#[test]
fn other_kinds_that_may_not_be_listed_are_reported_as_not_searched() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", config_map("settings"));
    let user = sandbox.user_with_role("[{apiGroups: [''], resources: [configmaps], verbs: ['*']}]");

    let plan = sandbox.appctl_as(&user, "delete -a app --diff-run -o json").succeeds().json();
    assert!(plan["unsearched"].to_string().to_lowercase().contains("secret"), "{plan:#}");

    sandbox.appctl_as(&user, "delete -a app -y").succeeds();
    assert_eq!(sandbox.kube.names("ConfigMap"), ["kube-root-ca.crt"]);
}

#[test]
fn a_role_in_one_namespace_without_watch_is_enough() {
    let sandbox = Sandbox::new();
    let user = sandbox.user_with_role(
        "[{apiGroups: ['', apps], resources: ['*'], verbs: [get, list, create, update, patch, delete]}]",
    );
    sandbox.write("app.yaml", deployment("web") + config_map("settings"));

    sandbox.appctl_as(&user, "deploy -a app -f app.yaml -y").succeeds();
    assert_eq!(sandbox.kube.get("Deployment", "web")["status"]["readyReplicas"], 1);

    sandbox.appctl_as(&user, "delete -a app -y").succeeds();
    assert_eq!(sandbox.kube.names("Pod"), [""; 0]);
    assert_eq!(sandbox.kube.names("ConfigMap"), ["kube-root-ca.crt"]);

    sandbox.appctl_as(&user, "delete -a app -y").succeeds();
}

#[test]
fn an_app_that_holds_the_callers_own_access_is_deleted_whole() {
    let sandbox = Sandbox::new();
    let user = sandbox.plane().new_user();
    sandbox.deploy("app", access("Role", "deployer", &user.name, ALL_RIGHTS) + deployment("web"));
    sandbox.await_access(&user, ALL_RIGHTS);

    sandbox.appctl_as(&user, "delete -a app -y").succeeds();

    assert_eq!(sandbox.kube.names("Pod"), [""; 0]);
    sandbox.kube.assert_gone("RoleBinding", "deployer");
    // The caller has no rights left by then, so the garbage collector takes the last step.
    eventually("the Role and the record are gone", || {
        !sandbox.kube.exists("Role", "deployer") && sandbox.kube.names("ConfigMap") == ["kube-root-ca.crt"]
    });
}

#[test]
fn an_unrelated_api_service_that_is_down_is_only_mentioned() {
    let sandbox = Sandbox::private();
    sandbox.kube.create(dead_api_service("unrelated.example.com"));
    sandbox.kube.await_unavailable("v1.unrelated.example.com");
    sandbox.deploy("app", deployment("web"));

    sandbox.delete_app("app", "").mentions(&["unrelated.example.com"]);

    sandbox.kube.assert_gone("Deployment", "web");
}

#[test]
fn an_api_service_that_is_down_and_serves_a_member_fails_the_delete() {
    let sandbox = Sandbox::private();
    sandbox.kube.create(widget_crd());
    sandbox.kube.await_served(WIDGET);
    sandbox.deploy("app", widget("unreachable") + config_map("settings"));
    // Otherwise the API server puts the group's own APIService back as it was.
    let unmanaged = json!({"metadata": {"labels": {"kube-aggregator.kubernetes.io/automanaged": "false"}}});
    sandbox.kube.apply(dead_api_service("$NS.example.com").with(unmanaged));
    sandbox.kube.await_unavailable("v1.$NS.example.com");

    // With the default timeout, which is far longer than the test's: waiting would not help.
    sandbox.appctl("delete -a app -y").fails().stderr_has(&sandbox.kube.expand("$NS.example.com"));

    assert!(sandbox.record("app").is_some());
}
