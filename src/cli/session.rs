//! What every command starts from: the flags, the environment, the terminal and a way to the cluster.

use std::ffi::OsString;
use std::sync::Arc;

use clap::ArgMatches;
use itertools::Itertools;
use reqwest::Url;
use tokio_util::sync::CancellationToken;

use super::exit::{Exit, Outcome};
use super::flags::{AppFlags, Global, NamespaceFlags};
use super::output::Ui;
use crate::cluster::{Cluster, ConnectOptions, KubeconfigSource, RequestTrace, Tracer};
use crate::{App, Code, Error};

/// kapp's own default for `--kube-api-burst`.
const DEFAULT_BURST: u32 = 1000;

pub struct Session {
    pub ui: Arc<Ui>,
    pub global: Global,
    pub cancel: CancellationToken,
    pub program: String,
    pub arguments: Vec<OsString>,
    pub matches: ArgMatches,
}

/// The variable `APPCTL_<name>`, else `KAPP_<name>`.
pub fn variable(name: &str) -> Option<String> {
    ["APPCTL", "KAPP"]
        .iter()
        .find_map(|prefix| std::env::var(format!("{prefix}_{name}")).ok().filter(|value| !value.is_empty()))
}

/// A flag's value, else the variable's.
fn setting(flag: Option<&String>, name: &str) -> Option<String> {
    flag.cloned().or_else(|| variable(name))
}

impl Session {
    pub async fn connect(&self) -> Outcome<Cluster> {
        let global = &self.global;
        if global.profile.is_some() || global.profile_output.is_some() {
            return Err(Exit::usage(
                "--profile and --profile-output profile Go programs, and are not supported; --debug times each request",
            ));
        }
        let inline = setting(global.kubeconfig_yaml.as_ref(), "KUBECONFIG_YAML");
        let context = setting(global.kubeconfig_context.as_ref(), "KUBECONFIG_CONTEXT").filter(|_| inline.is_none());
        let kubeconfig = match (inline, setting(global.kubeconfig.as_ref(), "KUBECONFIG")) {
            (Some(yaml), _) => {
                KubeconfigSource::Yaml(yaml.replace("${KAPP_KUBERNETES_SERVICE_HOST_PORT}", &service_host_port()))
            }
            (None, file) => file.map_or(KubeconfigSource::Default, |file| KubeconfigSource::File(file.into())),
        };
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
            tracer: global.debug.then_some(tracer),
        };
        let cluster = self.interruptible(async { Ok(Cluster::connect(options).await?) }).await?;
        self.ui.announce_cluster(cluster.server());
        Ok(cluster)
    }

    pub fn namespace(&self, cluster: &Cluster, flags: &NamespaceFlags) -> String {
        setting(flags.namespace.as_ref(), "NAMESPACE").unwrap_or_else(|| cluster.default_namespace().to_owned())
    }

    pub fn record_namespace(&self, cluster: &Cluster, flags: &NamespaceFlags) -> String {
        flags.app_namespace.clone().unwrap_or_else(|| self.namespace(cluster, flags))
    }

    pub fn app_named(&self, cluster: &Cluster, name: &str, flags: &NamespaceFlags) -> Outcome<App> {
        let who = ["USER", "HOSTNAME"].iter().filter_map(|name| std::env::var(name).ok()).join("@");
        let holder = format!("{} {who} (process {})", self.program, std::process::id()).replace("  ", " ");
        Ok(App::new(cluster, name, &self.record_namespace(cluster, flags))?
            .with_holder(holder)
            .with_cancellation(self.cancel.clone()))
    }

    pub async fn app(&self, flags: &AppFlags) -> Outcome<App> {
        self.app_named(&self.connect().await?, &flags.app, &flags.place)
    }

    /// For work that only reads, and so can be dropped at any point.
    pub async fn interruptible<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Outcome<T> {
        Ok(self.cancel.run_until_cancelled(work).await.unwrap_or(Err(Error::Cancelled))?)
    }

    /// Asks on the terminal or the pipe, unless `-y` was given.
    pub async fn confirm(&self) -> Outcome {
        if self.ui.lost_output().is_some() {
            return Err(Exit::usage("The plan could not be shown, so it was not carried out"));
        } else if self.global.yes {
            return Ok(());
        }
        loop {
            self.ui.prompt("Continue? [yN]: ");
            let read = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()?.ok());
            let answer = self.interruptible(async { Ok(read.await.ok().flatten()) }).await?;
            match answer.map(|answer| answer.trim().to_lowercase()).as_deref() {
                Some("y" | "yes") => return Ok(()),
                Some("" | "n" | "no") => return Err(Exit::failure(Code::Refused, "Stopped")),
                Some(_) => {}
                None => {
                    return Err(Exit::usage(
                        "Asking for confirmation:\n  EOF: stdin has no answer, or -f - has used it up. Pass -y to go ahead without being asked",
                    ));
                }
            }
        }
    }

    /// The command as it was typed, with `extra` in place of any `--collateral`.
    pub fn command_with(&self, extra: &str) -> String {
        let mut words = vec![super::invocation(&self.program)];
        let mut arguments =
            self.arguments.iter().skip(1).map(|argument| without_url_secrets(&argument.to_string_lossy()));
        while let Some(argument) = arguments.next() {
            match argument.split('=').next().unwrap_or_default() {
                // An inline kubeconfig holds credentials.
                flag @ ("--collateral" | "--kubeconfig-yaml") => {
                    if flag == argument {
                        arguments.next();
                    }
                    words.extend((flag != "--collateral").then(|| format!("{flag}=...")));
                }
                _ if argument.chars().all(|c| c.is_ascii_alphanumeric() || "-_=:/.,".contains(c))
                    && !argument.is_empty() =>
                {
                    words.push(argument)
                }
                _ => words.push(shlex::try_quote(&argument).map(|quoted| quoted.into_owned()).unwrap_or_default()),
            }
        }
        format!("{} {extra}", words.join(" "))
    }
}

/// Hides the user and the query of each URL in an argument, since either may be a credential.
fn without_url_secrets(argument: &str) -> String {
    let hide = |part: &str| {
        let start = part.to_ascii_lowercase().find("http")?;
        let mut url = Url::parse(&part[start..]).ok()?;
        if !url.username().is_empty() || url.password().is_some() {
            url.set_username("...").and(url.set_password(None)).ok()?;
        }
        url.set_query(url.query().map(|_| "..."));
        Some(format!("{}{url}", &part[..start]))
    };
    argument.split(',').map(|part| hide(part).unwrap_or_else(|| part.to_owned())).join(",")
}

fn service_host_port() -> String {
    let [host, port] =
        ["KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"].map(|name| std::env::var(name).unwrap_or_default());
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}
