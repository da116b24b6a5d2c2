//! The sweep proves nothing unless the proxy does the harm that it claims, so that is checked with kubectl.

use crate::support::Running;
use crate::support::Sandbox;
use crate::support::fault_proxy::{Call, Fault, FaultProxy, Verb};

const CONFIG_MAPS: &str = "/api/v1/namespaces/$NS/configmaps";

fn start(sandbox: &Sandbox, verb: Verb, fault: Fault, args: &str) -> (FaultProxy, Running) {
    let call = Call { path: sandbox.kube.expand(CONFIG_MAPS), verb, repeat: 0 };
    let proxy = FaultProxy::start(sandbox.plane(), Some((call, fault)));
    let running = sandbox.kubectl(args).env("KUBECONFIG", proxy.kubeconfig(sandbox)).spawn();
    (proxy, running)
}

#[test]
fn a_fault_comes_before_or_after_the_write() {
    let sandbox = Sandbox::new();
    let create = |name, fault| start(&sandbox, Verb::Write("POST".into()), fault, &format!("create configmap {name}"));

    for (name, fault, code, is_written) in [
        ("lost-request", Fault::LostRequest, 1, false),
        ("lost-reply", Fault::LostReply, 1, true),
        ("failed", Fault::Status(500), 1, false),
        ("retried", Fault::Status(429), 0, true),
    ] {
        let (_proxy, running) = create(name, fault);
        running.finish().exits_with(code);
        assert_eq!(sandbox.kube.exists("ConfigMap", name), is_written, "{name}");
    }

    let (proxy, mut running) = create("killed", Fault::Kill);
    running.wait_until("the write is made", || proxy.awaits_kill());
    assert!(sandbox.kube.exists("ConfigMap", "killed"));
    assert_eq!(running.kill().code, None);
}

#[test]
fn a_watch_ends_expires_or_goes_silent() {
    let sandbox = Sandbox::new();
    let watch = |fault| start(&sandbox, Verb::Watch, fault, &format!("get --raw {CONFIG_MAPS}?watch=1"));

    let (_proxy, ended) = watch(Fault::WatchEnds);
    assert_eq!(ended.finish().exits_with(0).stdout, "");

    let (_proxy, expired) = watch(Fault::WatchExpires);
    assert_eq!(expired.finish().json()["object"]["code"], 410);

    let (proxy, mut silent) = watch(Fault::WatchGoesSilent);
    silent.wait_until("it watches", || proxy.calls().iter().any(|call| call.verb == Verb::Watch));
    let killed = silent.kill();
    assert_eq!((killed.code, killed.stdout.as_str()), (None, ""));
}
