//! What every command starts from: the flags, the environment, the terminal and a way to the cluster.

use std::cell::{Cell, RefCell};
use std::ffi::OsString;
use std::sync::Arc;

use clap::ArgMatches;
use itertools::Itertools;
use tokio_util::sync::CancellationToken;

use super::exit::{Exit, Outcome};
use super::flags::{AppFlags, Global, NamespaceFlags};
use super::output::{Ui, one_line};
use crate::cluster::{Cluster, ConnectOptions, KubeconfigSource, RequestTrace, Tracer};
use crate::{App, Error};

/// kapp's own default for `--kube-api-burst`.
const DEFAULT_BURST: u32 = 1000;

#[derive(Clone)]
pub struct Session {
    pub ui: Arc<Ui>,
    pub global: Global,
    pub cancel: CancellationToken,
    pub program: String,
    /// As they were typed.
    pub arguments: Vec<OsString>,
    pub matches: ArgMatches,
    pub reveals_secrets: bool,
    pub stdin_is_input: Cell<bool>,
    /// The last app that a command has asked for.
    pub subject: RefCell<Option<App>>,
}

/// The variable `APPCTL_<name>`, else `KAPP_<name>`.
pub fn variable(name: &str) -> Option<String> {
    ["APPCTL", "KAPP"]
        .iter()
        .find_map(|prefix| std::env::var(format!("{prefix}_{name}")).ok().filter(|value| !value.is_empty()))
}

pub fn innermost(matches: &ArgMatches) -> &ArgMatches {
    matches.subcommand().map_or(matches, |(_, inner)| innermost(inner))
}

/// A flag's value, else the variable's.
fn setting(flag: Option<&String>, name: &str) -> Option<String> {
    flag.cloned().or_else(|| variable(name))
}

impl Session {
    pub fn with_global(&self, global: Global) -> Self {
        Self { global, ..self.clone() }
    }

    /// With the context that is asked for, if any.
    pub fn kubeconfig(&self) -> (KubeconfigSource, Option<String>) {
        let global = &self.global;
        let inline = setting(global.kubeconfig_yaml.as_ref(), "KUBECONFIG_YAML");
        let context = setting(global.kubeconfig_context.as_ref(), "KUBECONFIG_CONTEXT").filter(|_| inline.is_none());
        let kubeconfig = match (inline, setting(global.kubeconfig.as_ref(), "KUBECONFIG")) {
            (Some(yaml), _) => {
                KubeconfigSource::Yaml(yaml.replace("${KAPP_KUBERNETES_SERVICE_HOST_PORT}", &service_host_port()))
            }
            (None, file) => file.map_or(KubeconfigSource::Default, |file| KubeconfigSource::File(file.into())),
        };
        (kubeconfig, context)
    }

    pub async fn connect(&self) -> Outcome<Cluster> {
        let global = &self.global;
        if global.profile.is_some() || global.profile_output.is_some() {
            return Err(Exit::usage(
                "--profile and --profile-output profile Go programs, and are not supported; --debug times each request",
            ));
        }
        let (kubeconfig, context) = self.kubeconfig();
        let names_another = global.kubeconfig.is_some() || global.kubeconfig_context.is_some();
        if matches!(kubeconfig, KubeconfigSource::Yaml(_)) && names_another {
            self.ui.aside("Warning: the inline kubeconfig (--kubeconfig-yaml, or its variable) overrides --kubeconfig and --context");
        }
        let ui = Arc::clone(&self.ui);
        let tracer: Tracer = Arc::new(move |RequestTrace { method, path, status, elapsed }| {
            let status = status.map_or("no reply".to_owned(), |status| status.to_string());
            ui.aside(&format!("{:.3}: debug: {method} {path} {status} in {elapsed:.1?}", jiff::Timestamp::now()));
        });
        let qps = global.kube_api_qps.filter(|qps| *qps > 0.0);
        let options = ConnectOptions {
            kubeconfig,
            context,
            impersonate: global.impersonate.clone(),
            impersonate_groups: global.as_group.clone(),
            request_timeout: global.request_timeout,
            rate_limit: qps.map(|qps| (qps, global.kube_api_burst.unwrap_or(DEFAULT_BURST))),
            named_namespaces_only: global.dangerous_scope_to_fallback_allowed_namespaces,
            reveal_secrets: self.reveals_secrets,
            tracer: global.debug.then_some(tracer),
        };
        let cluster = self.interruptible(async { Ok(Cluster::connect(options).await?) }).await?;
        self.ui.announce_cluster(cluster.server(), cluster.context());
        Ok(cluster)
    }

    pub fn namespace(&self, cluster: &Cluster, flags: &NamespaceFlags) -> String {
        setting(flags.namespace.as_ref(), "NAMESPACE").unwrap_or_else(|| cluster.default_namespace().to_owned())
    }

    pub fn record_namespace(&self, cluster: &Cluster, flags: &NamespaceFlags) -> String {
        flags.app_namespace.clone().unwrap_or_else(|| self.namespace(cluster, flags))
    }

    pub fn app_named(&self, cluster: &Cluster, name: &str, flags: &NamespaceFlags) -> Outcome<App> {
        self.app_in(cluster, name, &self.record_namespace(cluster, flags))
    }

    pub fn app_in(&self, cluster: &Cluster, name: &str, namespace: &str) -> Outcome<App> {
        let who = ["USER", "HOSTNAME"].iter().filter_map(|name| std::env::var(name).ok()).join("@");
        let holder = format!("{} {who} (process {})", self.program, std::process::id()).replace("  ", " ");
        self.ui.announce_app(name, namespace);
        let app = App::new(cluster, name, namespace)?.with_holder(holder).with_cancellation(self.cancel.clone());
        self.subject.replace(Some(app.clone()));
        Ok(app)
    }

    /// The flags of the command itself.
    pub fn own_matches(&self) -> &ArgMatches {
        innermost(&self.matches)
    }

    pub async fn app(&self, flags: &AppFlags) -> Outcome<App> {
        self.app_named(&self.connect().await?, &flags.app, &flags.place)
    }

    /// For work that only reads, and so can be dropped at any point.
    pub async fn interruptible<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Outcome<T> {
        Ok(self.cancel.run_until_cancelled(Box::pin(work)).await.unwrap_or(Err(Error::Cancelled))?)
    }

    /// The command as it was typed, followed by `extra`, whose flags win. One that holds a credential, or that a terminal
    /// would not show as it is, is only referred to.
    pub fn command_with(&self, extra: &str) -> String {
        let quote = |argument: &OsString| {
            let word = argument.to_str().filter(|word| one_line(word) == *word && !has_credential(word))?;
            let is_plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_=:/.,".contains(c));
            Some(if is_plain { word.to_owned() } else { shlex::try_quote(word).ok()?.into_owned() })
        };
        match self.arguments.iter().skip(1).map(quote).collect::<Option<Vec<_>>>() {
            Some(words) => format!("{} {} {extra}", super::arguments::invocation(&self.program), words.join(" ")),
            None => format!("run the same command with {extra}"),
        }
    }
}

/// Whether the argument is an inline kubeconfig, or has a URL with a user or a query.
fn has_credential(argument: &str) -> bool {
    let is_private = |(_, address): (&str, &str)| address.contains(['@', '?']);
    argument.starts_with("--kubeconfig-yaml") || argument.split_once("://").is_some_and(is_private)
}

fn service_host_port() -> String {
    let [host, port] =
        ["KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"].map(|name| std::env::var(name).unwrap_or_default());
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}
