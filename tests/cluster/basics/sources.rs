//! Where `-f` reads from.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread;

use http::Response;

use crate::support::Sandbox;
use crate::support::manifests::{config_map, service_account};
use crate::support::mock_server::MockServer;

/// Answers every request on a loopback port alike, and returns a URL there.
fn serve(status: &str, body: &str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/app.yaml", listener.local_addr().unwrap());
    let reply = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}", body.len());
    thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let _end_of_request = BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            stream.write_all(reply.as_bytes()).unwrap();
        }
    });
    url
}

#[test]
fn a_folder_is_read_recursively_for_yaml_and_json_files() {
    let sandbox = Sandbox::new();
    sandbox.write("app/a.yaml", service_account("a"));
    sandbox.write("app/deep/er/b.yml", service_account("b"));
    sandbox.write("app/c.json", r#"{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "c"}}"#);
    sandbox.write("app/notes.txt", service_account("ignored"));

    sandbox.appctl("deploy -a app -f app -y").succeeds();

    assert_eq!(sandbox.kube.names("ServiceAccount"), ["a", "b", "c", "default"]);
}

#[test]
fn files_stdin_and_urls_add_up_to_one_app() {
    let sandbox = Sandbox::new();
    sandbox.write("one.yaml", service_account("file-1"));
    sandbox.write("two.txt", service_account("file-2"));
    let url = serve("200 OK", &service_account("url").to_string());

    sandbox
        .appctl(&format!("deploy -a app -f one.yaml,two.txt -f - -f {url} -y"))
        .stdin(service_account("stdin").to_string())
        .succeeds();

    assert_eq!(sandbox.kube.names("ServiceAccount"), ["default", "file-1", "file-2", "stdin", "url"]);
}

#[test]
fn manifests_on_stdin_leave_no_answer_for_the_prompt() {
    let sandbox = Sandbox::new();

    sandbox.appctl("deploy -a app -f -").stdin(config_map("settings").to_string()).fails().stderr_has("-y");

    assert_eq!(sandbox.kube.names("ConfigMap"), ["kube-root-ca.crt"]);
}

#[test]
fn a_url_that_answers_with_an_error_is_not_deployed() {
    let sandbox = Sandbox::new();
    let url = serve("404 Not Found", &config_map("settings").to_string());

    let outcome = sandbox.appctl_without_writes(&format!("deploy -a app -f {url} -y"));

    outcome.exits_with(1).stderr_has(&url).stderr_has("404");
}

#[test]
fn an_https_url_needs_a_certificate_that_the_system_trusts() {
    let sandbox = Sandbox::new();
    let server = MockServer::start(sandbox.plane().authority(), |_| Response::new(config_map("settings").to_string()));
    let deploy_trusting = |authority: String| {
        let deploy = sandbox.appctl(&format!("deploy -a app -y -f https://127.0.0.1:{}/app.yaml", server.port));
        deploy.env("SSL_CERT_FILE", sandbox.write("trusted.pem", authority))
    };

    let other = rcgen::generate_simple_self_signed(["other.example.test".to_owned()]).unwrap().cert.pem();
    deploy_trusting(other).fails().stderr_has("certificate");
    sandbox.assert_nothing_deployed();

    deploy_trusting(sandbox.plane().authority().pem()).succeeds();
    assert_eq!(sandbox.kube.plain_config_maps(), ["settings"]);
}

#[test]
fn a_suggested_command_does_not_repeat_the_credentials_in_a_url() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", config_map("old"));
    sandbox.kube.create_by_hand(config_map("strangers").owned_by(&sandbox.kube.get("ConfigMap", "old"), false));
    let url = serve("200 OK", &config_map("new").to_string()).replace("//", "//reader:hunter2@") + "?token=hunter2";

    for source in [format!("-f {url}"), format!("--file={url},{url}")] {
        let refused = sandbox.appctl(&format!("deploy -a app {source} -y")).fails();
        refused.has_line_with(&["the same command", "--collateral=keep"]).never_mentions("hunter2");
    }
}

#[test]
fn a_url_that_is_cut_at_a_comma_does_not_show_its_signature() {
    let sandbox = Sandbox::new();
    let url = serve("200 OK", &config_map("settings").to_string());

    sandbox
        .appctl(&format!("deploy -a app -y -f {url}?scope=a,b&sig=hunter2"))
        .fails()
        .stderr_has("%2C")
        .never_mentions("hunter2");

    sandbox.assert_nothing_deployed();
}
