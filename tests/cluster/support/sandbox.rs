//! One test's own namespace, folder and kubeconfig.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::client::{Client, eventually, text};
use super::cluster::Cluster;
use super::command::{Command, Outcome};
use super::control_plane::{ControlPlane, User, program};
use super::manifests::{access, namespace};

/// In arguments, files, YAML and object names, `$NS` stands for the sandbox's namespace. Use it to make the names of
/// cluster-wide objects unique as well.
pub struct Sandbox {
    pub namespace: String,
    /// A client for the sandbox's namespace.
    pub kube: Client,
    folder: PathBuf,
    cluster: Arc<Cluster>,
}

impl Sandbox {
    /// A sandbox on the control plane that all tests share.
    pub fn new() -> Self {
        Self::on(Cluster::shared())
    }

    /// A sandbox on a control plane of its own, for a test that disturbs the whole cluster. Hold only one at a time.
    pub fn private() -> Self {
        Self::on(Cluster::private())
    }

    /// A sandbox on the cluster with a real node, whose one image is `local/busybox:1`.
    pub fn on_node() -> Self {
        Self::on(Cluster::with_node())
    }

    /// Another sandbox on the same control plane.
    pub fn neighbour(&self) -> Self {
        Self::on(Arc::clone(&self.cluster))
    }

    fn on(cluster: Arc<Cluster>) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        // The fixed width keeps one name from being a prefix of another.
        let name = format!("test-{:04}", COUNT.fetch_add(1, Ordering::Relaxed));
        let kube = cluster.client.in_namespace(&name);
        kube.create(namespace(&name));
        eventually("the controllers have filled the namespace", || {
            kube.exists("ServiceAccount", "default") && kube.exists("ConfigMap", "kube-root-ca.crt")
        });
        let sandbox = Self { folder: cluster.plane.folder().join(&name), namespace: name, kube, cluster };
        sandbox.write("kubeconfig", sandbox.plane().kubeconfig(sandbox.plane().admin(), "$NS"));
        sandbox
    }

    pub fn plane(&self) -> &ControlPlane {
        &self.cluster.plane
    }

    /// Keeps the pod player away, so that new Pods in this namespace stay Pending until the test writes their status.
    pub fn keep_pods_pending(&self) {
        self.keep_pods_pending_in(&self.namespace);
    }

    pub fn keep_pods_pending_in(&self, namespace: &str) {
        self.cluster.pod_player.as_ref().expect("the cluster has no real node").ignore(namespace);
    }

    /// The path of a file in the folder that commands run in.
    pub fn path(&self, file: &str) -> PathBuf {
        self.folder.join(file)
    }

    /// Writes a text file, and any folders above it.
    pub fn write(&self, file: &str, content: impl ToString) -> PathBuf {
        let path = self.path(file);
        fs::create_dir_all(path.parent().expect("a file has a folder")).expect("the folder is writable");
        fs::write(&path, self.kube.expand(&content.to_string())).expect("the folder is writable");
        path
    }

    /// Runs `program` in the sandbox's folder, with nothing in its environment but HOME and the admin's KUBECONFIG.
    /// `args` is split at white space.
    pub fn command(&self, program: impl AsRef<Path>, args: &str) -> Command {
        let mut command = std::process::Command::new(program.as_ref());
        command.args(self.kube.expand(args).split_whitespace()).current_dir(&self.folder).env_clear();
        Command::new(command).env("HOME", &self.folder).env("KUBECONFIG", self.path("kubeconfig"))
    }

    pub fn appctl(&self, args: &str) -> Command {
        self.command(env!("CARGO_BIN_EXE_appctl"), args)
    }

    pub fn appctl_as(&self, user: &User, args: &str) -> Command {
        let kubeconfig = self.write(&format!("{}.kubeconfig", user.name), self.plane().kubeconfig(user, "$NS"));
        self.appctl(args).env("KUBECONFIG", kubeconfig)
    }

    pub fn kubectl(&self, args: &str) -> Command {
        self.command(program("kubectl").unwrap_or_else(|error| panic!("{error}")), args)
    }

    /// Writes `manifests` to `<app>.yaml`, deploys that, and asserts success.
    #[track_caller]
    pub fn deploy(&self, app: &str, manifests: impl ToString) -> Outcome {
        self.write(&format!("{app}.yaml"), manifests);
        self.appctl(&format!("deploy -a {app} -f {app}.yaml -y")).succeeds()
    }

    /// The ConfigMap that records `app`.
    pub fn record(&self, app: &str) -> Option<Value> {
        self.kube.find("ConfigMap", &format!("{app}.apps.k14s.io"))
    }

    /// The `key=value` label of the members of `app`.
    #[track_caller]
    pub fn app_label(&self, app: &str) -> String {
        let record = self.record(app).expect("the app has a record");
        let spec: Value = serde_json::from_str(text(&record["data"]["spec"])).expect("the spec is JSON");
        format!("{}={}", text(&spec["labelKey"]), text(&spec["labelValue"]))
    }

    /// A new user with the RBAC `rules` (a YAML list) in this namespace only.
    pub fn user_with_role(&self, rules: &str) -> User {
        self.user_with("Role", rules)
    }

    /// A new user with the RBAC `rules` (a YAML list) everywhere.
    pub fn user_with_cluster_role(&self, rules: &str) -> User {
        self.user_with("ClusterRole", rules)
    }

    fn user_with(&self, role_kind: &str, rules: &str) -> User {
        let user = self.plane().new_user();
        self.kube.create(access(role_kind, &user.name, &user.name, rules));
        self.await_access(&user, rules);
        user
    }

    /// Waits until the authorizer, which works from a cache, lets `user` do the first thing that `rules` allow.
    pub fn await_access(&self, user: &User, rules: &str) {
        let rules: Value = serde_saphyr::from_str(&self.kube.expand(rules)).expect("the rules are YAML");
        let first = |field: &str| &rules[0][field][0];
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SubjectAccessReview",
            "spec": {"user": user.name, "resourceAttributes": {
                "namespace": self.namespace,
                "group": first("apiGroups"),
                "resource": first("resources"),
                "name": first("resourceNames"),
                "verb": first("verbs"),
            }},
        });
        eventually("the role is in force", || self.kube.create(&review)["status"]["allowed"] == true);
    }

    /// The audit events of all requests that `user` has made.
    pub fn requests_by(&self, user: &User) -> Vec<Value> {
        self.plane().audit_events_with(&format!(r#""username":"{}""#, user.name)).expect("the audit log is readable")
    }
}
