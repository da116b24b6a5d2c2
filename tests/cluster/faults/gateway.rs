//! An answer that is not the API server's is never taken to mean that nothing is there.

use serde_json::json;

use crate::support::Sandbox;
use crate::support::command::Outcome;
use crate::support::fault_proxy::{Call, Fault, FaultProxy, Verb};
use crate::support::manifests::{WIDGET, namespace, secret, widget, widget_crd};

const GATEWAYS: [Fault; 7] = [
    Fault::Gateway(404, "<html>Not Found</html>"),
    Fault::Gateway(404, "404 page not found\n"),
    Fault::Gateway(404, r#"{"message": "no route matched"}"#),
    Fault::Gateway(404, r#"{"kind": "Status", "status": "Failure"}"#),
    Fault::Gateway(404, r#"{"kind": "Status", "status": "Failure", "details": {"kind": "clusters"}}"#),
    Fault::Gateway(200, r#"{"status": "ok"}"#),
    Fault::Gateway(200, r#"{"kind": "Status", "status": "Failure"}"#),
];

fn delete_behind(sandbox: &Sandbox, gateway: Fault, path: &str) -> Outcome {
    let call = Call { path: sandbox.kube.expand(path), verb: Verb::Read, repeat: 0 };
    let proxy = FaultProxy::start(sandbox.plane(), Some((call, gateway)));
    sandbox.appctl("delete -a app -y --apply-timeout 0s").env("KUBECONFIG", proxy.kubeconfig(sandbox)).fails()
}

#[test]
fn members_behind_a_gateway_without_a_route_keep_their_record() {
    let sandbox = Sandbox::new();
    sandbox.kube.create(widget_crd());
    sandbox.kube.await_served(WIDGET);
    sandbox.deploy("app", secret("login", "password") + widget("one"));

    for gateway in GATEWAYS {
        delete_behind(&sandbox, gateway, "/api/v1/namespaces/$NS/secrets").stderr_has("Secret");
        delete_behind(&sandbox, gateway, "/apis/$NS.example.com/v1/namespaces/$NS/widgets").stderr_has("Widget");
        delete_behind(&sandbox, gateway, "/api/v1/namespaces/$NS/configmaps/app.apps.k14s.io");
        delete_behind(&sandbox, gateway, "/api");
        delete_behind(&sandbox, gateway, "/api/v1/namespaces/$NS/secrets/login").stderr_has("secret/login");
        sandbox.deploy("app", secret("login", "password") + widget("one"));
    }

    assert!(sandbox.record("app").is_some() && sandbox.kube.exists("Secret", "login"));
}

#[test]
fn a_namespace_behind_a_gateway_without_a_route_is_not_taken_for_empty() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", namespace("$NS-own"));
    sandbox.kube.create(secret("strangers", "password").in_namespace("$NS-own"));

    for gateway in GATEWAYS {
        delete_behind(&sandbox, gateway, "/api/v1/secrets").stderr_has("whatever there is of Secret");
    }

    sandbox.kube.assert_alive("Namespace", "$NS-own");
}

#[test]
fn a_wrong_path_in_the_servers_url_is_not_an_empty_cluster() {
    let sandbox = Sandbox::new();
    let mut kubeconfig = sandbox.plane().kubeconfig(sandbox.plane().admin(), "$NS");
    kubeconfig["clusters"][0]["cluster"]["server"] = json!(sandbox.plane().url() + "/wrong");
    sandbox.write("kubeconfig", kubeconfig);

    for args in ["list", "app-group delete -g group -y", "app-change list -a app"] {
        sandbox.appctl(args).fails().stderr_has("check the kubeconfig's server");
    }
}
