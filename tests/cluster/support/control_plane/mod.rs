//! A throwaway real control plane on loopback: etcd, kube-apiserver and kube-controller-manager.
//!
//! Unless a node is added, there is no kubelet or scheduler, so Pods stay Pending until someone writes their status. Services get loopback
//! addresses and webhooks resolve through endpoints, so nothing dials off the machine.
//!
//! This module needs no other, so that examples and benchmarks can include it by `#[path]`.

mod credentials;
pub mod programs;
mod supervisor;

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use base64::prelude::{BASE64_STANDARD, Engine};
use credentials::Credentials;
pub use credentials::{AUDITED_GROUP, Authority, User};
pub use programs::program;
use reqwest::header::{AUTHORIZATION, HeaderMap};
use serde_json::{Value, json};
use supervisor::{Folder, Server};

const START_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Default)]
pub struct Options {
    /// Record the requests of the admin and the unprivileged users, for [`ControlPlane::audit_events_with`].
    pub audit: bool,
}

/// A running control plane. Its processes and files go away when it is dropped, or when this process ends in any way.
pub struct ControlPlane {
    options: Options,
    credentials: Credentials,
    users_taken: AtomicUsize,
    etcd_port: u16,
    port: u16,
    api_server: Mutex<Option<Server>>,
    other_servers: Vec<Server>,
    /// Last, since dropping it waits for the servers to end.
    folder: Folder,
}

/// reqwest needs it before its first client.
pub fn install_crypto() {
    // This fails only if a provider is installed already.
    #[allow(deprecated, reason = "loopback needs no post-quantum key exchange")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

impl ControlPlane {
    /// Starts a control plane, and returns when its controllers are at work.
    pub fn start(options: Options) -> io::Result<Self> {
        let folder = Folder::new()?;
        let [etcd_port, peer_port, port] = free_ports()?;
        let mut plane = Self {
            options,
            credentials: Credentials::create(folder.path())?,
            users_taken: AtomicUsize::new(0),
            etcd_port,
            port,
            api_server: Mutex::new(None),
            other_servers: Vec::new(),
            folder,
        };
        fs::write(plane.admin_kubeconfig(), plane.kubeconfig(plane.admin(), "default").to_string())?;
        plane.start_etcd(peer_port)?;
        plane.start_api_server()?;
        plane.start_controllers()?;
        Ok(plane)
    }

    /// The API server's port on 127.0.0.1. Its certificate is also valid for `localhost` and `kubernetes`.
    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port())
    }

    /// A folder that goes away with the control plane.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn authority(&self) -> &Authority {
        &self.credentials.authority
    }

    /// A user with every right.
    pub fn admin(&self) -> &User {
        &self.credentials.admin
    }

    /// A user that nobody else has been given, and who has no rights until a role is bound to its name.
    pub fn new_user(&self) -> User {
        self.credentials.unprivileged[self.users_taken.fetch_add(1, Ordering::Relaxed)].clone()
    }

    /// The path of a kubeconfig for the admin, in the namespace `default`.
    pub fn admin_kubeconfig(&self) -> PathBuf {
        self.folder().join("kubeconfig")
    }

    /// A kubeconfig with one cluster, one user and one context, each named `local`.
    pub fn kubeconfig(&self, user: &User, namespace: &str) -> Value {
        let authority = BASE64_STANDARD.encode(self.authority().pem());
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "local",
            "clusters": [{"name": "local", "cluster": {"server": self.url(), "certificate-authority-data": authority}}],
            "users": [{"name": "local", "user": {"token": user.token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "local", "namespace": namespace}}],
        })
    }

    /// An HTTP client that has every right and stays out of the audit log.
    pub fn http_client(&self) -> reqwest::blocking::Client {
        install_crypto();
        let authority = reqwest::Certificate::from_pem(self.authority().pem().as_bytes()).expect("the PEM is valid");
        let bearer = format!("Bearer {}", self.credentials.system.token).parse().expect("a token is hexadecimal");
        reqwest::blocking::Client::builder()
            .tls_certs_only([authority])
            .default_headers(HeaderMap::from_iter([(AUTHORIZATION, bearer)]))
            .user_agent("harness")
            .no_proxy()
            .http1_only()
            .timeout(Duration::from_secs(90))
            .build()
            .expect("the client's settings are valid")
    }

    /// The `audit.k8s.io/v1` Events so far whose JSON holds `text`, one for each request. Needs [`Options::audit`].
    pub fn audit_events_with(&self, text: &str) -> io::Result<Vec<Value>> {
        let log = fs::read_to_string(self.folder().join("audit.log"))?;
        // The last line may still be being written.
        let lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n') && line.contains(text));
        lines.map(|line| Ok(serde_json::from_str(line)?)).collect()
    }

    /// Kills the API server. What it stored stays in etcd.
    pub fn stop_api_server(&self) {
        *self.api_server.lock().expect("no thread panics with this lock") = None;
    }

    /// Starts the API server on its usual port, killing it first if it runs, and waits until it is ready.
    pub fn start_api_server(&self) -> io::Result<()> {
        self.start_api_server_with("")
    }

    pub fn start_api_server_with(&self, flags: &str) -> io::Result<()> {
        self.stop_api_server();
        let Self { etcd_port, port, .. } = self;
        let audit = if self.options.audit { self.prepare_audit()? } else { "" };
        let args = format!(
            "--etcd-servers http://127.0.0.1:{etcd_port} --bind-address 127.0.0.1 --secure-port {port}
             --tls-cert-file server.crt --tls-private-key-file server.key --client-ca-file ca.crt
             --advertise-address 127.0.0.1 --endpoint-reconciler-type none
             --service-cluster-ip-range 127.96.0.0/16 --enable-aggregator-routing
             --token-auth-file tokens.csv --authorization-mode RBAC --allow-privileged
             --service-account-issuer https://kubernetes.default.svc
             --service-account-key-file sa.pub --service-account-signing-key-file sa.key {audit} {flags}"
        );
        let mut server = self.folder.serve("kube-apiserver", &args)?;
        self.await_path("/readyz", &mut server)?;
        *self.api_server.lock().expect("no thread panics with this lock") = Some(server);
        Ok(())
    }

    /// Writes the audit policy, and returns the API server's flags for it.
    fn prepare_audit(&self) -> io::Result<&'static str> {
        let policy = json!({
            "apiVersion": "audit.k8s.io/v1",
            "kind": "Policy",
            "omitStages": ["ResponseStarted", "ResponseComplete"],
            "rules": [{"level": "Metadata", "userGroups": [AUDITED_GROUP]}, {"level": "None"}],
        });
        fs::write(self.folder().join("audit.json"), policy.to_string())?;
        Ok("--audit-policy-file audit.json --audit-log-path audit.log --audit-log-maxsize 10000")
    }

    fn start_etcd(&mut self, peer_port: u16) -> io::Result<()> {
        let url = format!("http://127.0.0.1:{}", self.etcd_port);
        let args = format!(
            "--data-dir etcd --unsafe-no-fsync --quota-backend-bytes 8000000000
             --listen-client-urls {url} --advertise-client-urls {url} --listen-peer-urls http://127.0.0.1:{peer_port}"
        );
        self.other_servers.push(self.folder.serve("etcd", &args)?);
        Ok(())
    }

    fn start_controllers(&mut self) -> io::Result<()> {
        let kubeconfig = self.kubeconfig(&self.credentials.system, "default");
        fs::write(self.folder().join("controllers.kubeconfig"), kubeconfig.to_string())?;
        let args = "--kubeconfig controllers.kubeconfig --secure-port 0 --leader-elect=false
             --kube-api-qps 500 --kube-api-burst 1000 --service-account-private-key-file sa.key --root-ca-file ca.crt";
        let mut server = self.folder.serve("kube-controller-manager", args)?;
        self.await_path("/api/v1/namespaces/default/serviceaccounts/default", &mut server)?;
        self.other_servers.push(server);
        Ok(())
    }

    /// Adds a scheduler and a kubelet, for a process inside `tests/with-node`, which made the folder `node`.
    pub fn start_node(&mut self, node: &Path) -> io::Result<()> {
        let kubeconfig = "--kubeconfig controllers.kubeconfig";
        self.other_servers
            .push(self.folder.serve("kube-scheduler", &format!("{kubeconfig} --secure-port 0 --leader-elect=false"))?);
        let mut kubelet = self
            .folder
            .serve("kubelet", &format!("{kubeconfig} --config {}/kubelet.yaml --node-ip 10.88.0.1", node.display()))?;
        self.await_path("/api/v1/nodes/node", &mut kubelet)?;
        self.other_servers.push(kubelet);
        Ok(())
    }

    /// Waits until `server` has made a GET of `path` succeed.
    fn await_path(&self, path: &str, server: &mut Server) -> io::Result<()> {
        let (http, url) = (self.http_client(), self.url() + path);
        let deadline = Instant::now() + START_TIMEOUT;
        while !http.get(&url).send().is_ok_and(|reply| reply.status().is_success()) {
            if server.has_ended() || Instant::now() > deadline {
                let logs: Vec<String> = self.other_servers.iter().chain([&*server]).map(Server::log_tail).collect();
                return Err(io::Error::other(format!("the control plane did not come up\n{}", logs.join("\n"))));
            }
            thread::sleep(Duration::from_millis(50));
        }
        Ok(())
    }
}

fn free_ports() -> io::Result<[u16; 3]> {
    let bind = || TcpListener::bind("127.0.0.1:0");
    // All are held at once, so that they differ.
    let [first, second, third] = [bind()?, bind()?, bind()?];
    Ok([first.local_addr()?.port(), second.local_addr()?.port(), third.local_addr()?.port()])
}
