//! An object can change between appctl's read and its write.

use serde_json::json;

use crate::support::Sandbox;
use crate::support::fault_proxy::{Call, Fault, FaultProxy, Verb};
use crate::support::manifests::{WIDGET, widget, widget_crd};
use crate::support::operator::FINALIZER;

#[test]
fn forcing_finalizers_goes_on_when_kubernetes_clears_its_own_meanwhile() {
    let sandbox = Sandbox::new();
    sandbox.kube.create(widget_crd());
    sandbox.kube.await_served(WIDGET);
    sandbox.deploy("app", widget("held"));
    sandbox.kube.add_finalizer(WIDGET, "held");
    sandbox.kube.delete(WIDGET, "held");
    let mut earlier = sandbox.kube.get(WIDGET, "held");
    earlier["metadata"]["finalizers"] = json!([FINALIZER, "foregroundDeletion"]);
    let path = sandbox.kube.expand("/apis/$NS.example.com/v1/namespaces/$NS/widgets/held");
    let read = Call { path: path.clone(), verb: Verb::Read, repeat: 0 };
    let proxy = FaultProxy::start(sandbox.plane(), Some((read, Fault::Outdated(earlier.to_string().leak()))));

    let delete = sandbox.appctl("delete -a app -y --force-finalizers-after 0s --wait-timeout 20s");
    delete.env("KUBECONFIG", proxy.kubeconfig(&sandbox)).succeeds().has_line_with(&["held", FINALIZER, "by force"]);

    sandbox.kube.assert_gone(WIDGET, "held");
    let is_patch = |call: &&Call| call.path == path && call.verb == Verb::Write("PATCH".into());
    assert_eq!(proxy.calls().iter().filter(is_patch).count(), 2, "the first patch rests on the outdated read");
}
