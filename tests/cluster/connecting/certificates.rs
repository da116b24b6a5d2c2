//! A certificate is accepted exactly if kubectl accepts it. openssl makes them and serves them, since it knows more forms.

use std::net::{TcpListener, TcpStream};

use serde_json::json;

use crate::support::command::Command;
use crate::support::{Sandbox, eventually};

const RSA: &str = "rsa:2048";
const P521: &str = "ec -pkeyopt ec_paramgen_curve:P-521";
const P384: &str = "ec -pkeyopt ec_paramgen_curve:P-384";
const HERE: &str = "subjectAltName=IP:127.0.0.1";

fn openssl(sandbox: &Sandbox, args: &str) -> Command {
    sandbox.command("openssl", args).env("PATH", std::env::var_os("PATH").unwrap())
}

/// Writes `<name>.crt` and `<name>.key`. Without extensions, the certificate is of version 1.
fn issue(sandbox: &Sandbox, name: &str, key: &str, issuer: &str, extensions: &str, flags: &str) {
    openssl(sandbox, &format!("req -new -newkey {key} -nodes -keyout {name}.key -subj /CN={name} -out {name}.csr"))
        .succeeds();
    sandbox.write("extensions", extensions.replace(' ', "\n"));
    let signer =
        if issuer == name { format!("-signkey {name}.key") } else { format!("-CA {issuer}.crt -CAkey {issuer}.key") };
    let extensions = if extensions.is_empty() { "" } else { "-extfile extensions" };
    openssl(sandbox, &format!("x509 -req -in {name}.csr {signer} -days 2 {extensions} {flags} -out {name}.crt"))
        .succeeds();
    std::fs::copy(sandbox.path(&format!("{issuer}.crt")), sandbox.path(&format!("{name}.issuer"))).unwrap();
}

/// Whether kubectl and appctl each get a reply from a server that insists on a client certificate.
fn reach(sandbox: &Sandbox, server: &str, authority: &str, client: &str) -> [bool; 2] {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let _server =
        openssl(sandbox, &format!("s_server -www -accept {address} -cert {server}.crt -key {server}.key -cert_chain {server}.issuer -cipher DEFAULT@SECLEVEL=0 -Verify 1"))
            .spawn();
    eventually("the server listens", || TcpStream::connect(address).is_ok());
    let mut config = super::with_user(
        sandbox,
        json!({"client-certificate": format!("{client}.crt"), "client-key": format!("{client}.key")}),
    );
    config["clusters"][0]["cluster"] =
        json!({"server": format!("https://{address}"), "certificate-authority": format!("{authority}.crt")});
    sandbox.write("kubeconfig", config);
    [
        sandbox.kubectl("get --raw /").run().code == Some(0),
        sandbox.appctl("list").run().stderr.contains("not what a Kubernetes API server sends"),
    ]
}

#[test]
fn what_kubectl_accepts_connects_and_nothing_else() {
    let (sandbox, signs) = (Sandbox::new(), "basicConstraints=CA:TRUE");
    let serving_authority = &*format!("{signs} {HERE}");
    for (name, key, issuer, extensions, flags) in [
        ("ca", RSA, "ca", signs, ""),
        ("server", RSA, "ca", HERE, ""),
        ("client", RSA, "ca", "extendedKeyUsage=clientAuth", ""),
        ("v1", RSA, "ca", "", ""),
        ("own", RSA, "own", serving_authority, ""),
        ("own-expired", RSA, "own-expired", serving_authority, "-days -1"),
        ("own-elsewhere", RSA, "own-elsewhere", &format!("{signs} subjectAltName=IP:127.0.0.2"), ""),
        ("own-client", RSA, "own-client", &format!("{serving_authority} extendedKeyUsage=clientAuth"), ""),
        ("signing-server", RSA, "ca", serving_authority, ""),
        ("ca521", P521, "ca521", signs, ""),
        ("by521", RSA, "ca521", HERE, ""),
        ("all521", P521, "ca521", HERE, "-sha512"),
        ("ca-expired", RSA, "ca-expired", signs, "-days -1"),
        ("by-expired", RSA, "ca-expired", HERE, ""),
        ("by-leaf", RSA, "server", HERE, ""),
        ("ca384", P384, "ca384", signs, ""),
        ("by384", RSA, "ca384", HERE, "-sha512"),
        ("ca-short", "rsa:1024", "ca-short", signs, ""),
        ("by-short", RSA, "ca-short", HERE, ""),
        ("any-use", RSA, "ca", &format!("{HERE} extendedKeyUsage=anyExtendedKeyUsage"), ""),
        ("ca-clients", RSA, "ca-clients", &format!("{signs} extendedKeyUsage=clientAuth"), ""),
        ("by-clients", RSA, "ca-clients", HERE, ""),
        ("middle", RSA, "ca", signs, ""),
        ("by-middle", RSA, "middle", serving_authority, ""),
        ("idle", RSA, "ca", &format!("{signs} keyUsage=digitalSignature"), ""),
        ("by-idle", RSA, "idle", HERE, ""),
        ("ca-flat", RSA, "ca-flat", "basicConstraints=CA:TRUE,pathlen:0", ""),
        ("deep", RSA, "ca-flat", signs, ""),
        ("by-deep", RSA, "deep", HERE, ""),
        ("ca-bound", RSA, "ca-bound", &format!("{signs} nameConstraints=permitted;IP:10.0.0.0/255.0.0.0"), ""),
        ("by-bound", RSA, "ca-bound", HERE, ""),
    ] {
        issue(&sandbox, name, key, issuer, extensions, flags);
    }

    for (server, authority, client, connects) in [
        ("server", "ca", "client", true),
        ("server", "ca", "v1", true),
        ("own", "own", "client", true),
        ("server", "server", "client", true),
        ("signing-server", "ca", "client", true),
        ("by521", "ca521", "client", true),
        ("all521", "ca521", "all521", true),
        ("own", "ca", "client", false),
        ("server", "own", "client", false),
        ("signing-server", "own", "client", false),
        ("by521", "ca", "client", false),
        ("own-expired", "own-expired", "client", false),
        ("own-elsewhere", "own-elsewhere", "client", false),
        ("own-client", "own-client", "client", false),
        ("by-expired", "ca-expired", "client", false),
        ("by-leaf", "server", "client", false),
        ("by384", "ca384", "client", true),
        ("by-short", "ca-short", "client", true),
        ("any-use", "ca", "client", true),
        ("by-middle", "ca", "client", true),
        ("by-clients", "ca-clients", "client", false),
        ("by-idle", "ca", "client", false),
        ("by-deep", "ca-flat", "client", false),
        ("by-bound", "ca-bound", "client", false),
    ] {
        assert_eq!(reach(&sandbox, server, authority, client), [connects; 2], "{server} by {authority}, as {client}");
    }
}
