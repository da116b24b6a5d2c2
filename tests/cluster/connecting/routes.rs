//! The way to the server: proxies, TLS and timeouts.

use std::convert::identity;
use std::io::{BufRead, BufReader};
use std::net::{Ipv4Addr, TcpListener};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use serde_json::json;

use super::{DEPLOY, assert_both_connect, assert_both_refuse, sandbox, set_cluster};
use crate::support::Sandbox;
use crate::support::manifests::config_map;
use crate::support::tunnel::Tunnel;

#[test]
fn proxy_url_tunnels_to_the_server_by_http_or_socks() {
    for (scheme, request) in [("http", "CONNECT"), ("socks5", "SOCKS")] {
        let sandbox = sandbox();
        let tunnel = Tunnel::to(sandbox.plane().port());
        // Nothing answers here, so the tunnel is the only way to the cluster.
        let silent = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let server = silent.local_addr().unwrap();
        set_cluster(&sandbox, &json!({"server": format!("https://{server}"), "proxy-url": tunnel.url(scheme)}));

        assert_both_connect(&sandbox, identity);

        assert_eq!(tunnel.requests().into_iter().dedup().collect_vec(), [format!("{request} {server}")]);
    }
}

#[test]
fn https_proxy_resolves_the_servers_name_itself() {
    for (scheme, request) in [("http", "CONNECT"), ("socks5", "SOCKS")] {
        let sandbox = sandbox();
        let tunnel = Tunnel::to(sandbox.plane().port());
        set_cluster(&sandbox, &json!({"server": "https://api.localhost:6443", "tls-server-name": "kubernetes"}));

        assert_both_connect(&sandbox, |command| {
            command.env("HTTPS_PROXY", tunnel.url(scheme)).env("NO_PROXY", "corp.test,")
        });

        assert_eq!(tunnel.requests().into_iter().dedup().collect_vec(), [format!("{request} api.localhost:6443")]);
    }
}

#[test]
fn a_large_list_from_afar_comes_compressed() {
    const SIZE: usize = 900_000;
    let sandbox = Sandbox::private();
    sandbox.deploy("app", config_map("large").with(json!({"data": {"text": "a".repeat(SIZE)}})));
    let tunnel = Tunnel::to(sandbox.plane().port());
    let far = json!({"server": "https://api.localhost:6443", "tls-server-name": "kubernetes", "proxy-url": tunnel.url("http")});
    set_cluster(&sandbox, &far);

    sandbox.appctl("diff -a app -f app.yaml --diff-exit-status").run().exits_with(2);

    assert!((1..SIZE / 3).contains(&tunnel.bytes_received()), "{} bytes", tunnel.bytes_received());
}

#[test]
fn https_proxy_is_not_used_for_a_loopback_server() {
    let sandbox = sandbox();
    let tunnel = Tunnel::to(sandbox.plane().port());

    assert_both_connect(&sandbox, |command| {
        command.env("HTTPS_PROXY", tunnel.url("http")).env("NO_PROXY", "corp.test,")
    });

    assert_eq!(tunnel.requests(), Vec::<String>::new());
}

#[test]
fn tls_server_name_is_what_the_certificate_must_match() {
    let sandbox = sandbox();

    set_cluster(&sandbox, &json!({"tls-server-name": "other.example.test"}));
    assert_both_refuse(&sandbox, identity).stderr_has("certificate");

    set_cluster(&sandbox, &json!({"tls-server-name": "kubernetes"}));
    assert_both_connect(&sandbox, identity);
}

#[test]
fn an_unknown_authority_is_refused_unless_verification_is_off() {
    let sandbox = sandbox();
    let other = rcgen::generate_simple_self_signed(["other.example.test".to_owned()]).unwrap().cert.pem();

    set_cluster(&sandbox, &json!({"certificate-authority-data": BASE64_STANDARD.encode(other)}));
    assert_both_refuse(&sandbox, identity).stderr_has("certificate");

    set_cluster(&sandbox, &json!({"certificate-authority-data": null, "insecure-skip-tls-verify": true}));
    assert_both_connect(&sandbox, identity);
}

#[test]
fn a_server_without_a_scheme_is_reached_by_https() {
    let sandbox = sandbox();
    set_cluster(&sandbox, &json!({"server": format!("127.0.0.1:{}", sandbox.plane().port())}));

    sandbox.appctl(DEPLOY).succeeds();

    assert!(sandbox.kube.exists("ConfigMap", "settings"));
}

#[test]
fn a_server_that_never_answers_is_given_up_on() {
    let sandbox = sandbox();
    let silent = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let server = silent.local_addr().unwrap().to_string();
    set_cluster(&sandbox, &json!({"server": format!("https://{server}")}));

    // Well under the default of any timeout, so only the flag can have ended it.
    let list = sandbox.appctl("list --request-timeout 1s").timeout(Duration::from_secs(25));

    list.fails().stderr_has(&server);
}

#[test]
fn credentials_are_not_sent_without_tls() {
    let sandbox = sandbox();
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    set_cluster(&sandbox, &json!({"server": format!("http://{}", listener.local_addr().unwrap())}));

    let _running = sandbox.appctl("list --as reader").spawn();

    let lines = BufReader::new(listener.accept().unwrap().0).lines().map(Result::unwrap);
    let head = lines.take_while(|line| !line.is_empty()).join("\n").to_lowercase();
    assert!(head.contains("impersonate-user: reader") && !head.contains("authorization"), "{head}");
}

#[test]
fn a_cluster_that_is_described_wrongly_is_refused_by_name() {
    let sandbox = sandbox();
    for (cluster, cause) in [
        (json!({"insecure-skip-tls-verify": true}), "insecure-skip-tls-verify"),
        (json!({"certificate-authority-data": BASE64_STANDARD.encode("text")}), "no certificate in PEM"),
    ] {
        set_cluster(&sandbox, &cluster);
        assert_both_refuse(&sandbox, identity).stderr_has(cause);
    }

    set_cluster(&sandbox, &json!({"server": sandbox.plane().url().replace("//", "//admin:hunter2@")}));
    sandbox.appctl(DEPLOY).fails().stderr_has("credentials in its URL").never_mentions("hunter2");
}
