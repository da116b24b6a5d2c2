//! Finds and reads the kubeconfig by kubectl's rules, where kube's own differ.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig};

use super::error::chain;
use super::{ConnectError, ConnectOptions};

/// Where the kubeconfig is.
#[derive(Clone, Default)]
pub enum KubeconfigSource {
    /// The files in `KUBECONFIG`, else `~/.kube/config`, else the Pod's service account.
    #[default]
    Default,
    /// This file.
    File(PathBuf),
    /// This text.
    Yaml(String),
}

pub(super) async fn load(options: &ConnectOptions) -> Result<(Config, Option<Intercept>), ConnectError> {
    let (mut config, proxy) = match read(&options.kubeconfig)? {
        Some(kubeconfig) => select(kubeconfig, options.context.as_deref()).await?,
        None if options.context.is_none() && std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() => {
            let config = Config::incluster()
                .map_err(|error| ConnectError::new("Using the Pod's service account", chain(&error)))?;
            let proxy = proxy_for(&config.cluster_url, None);
            (config, proxy)
        }
        None => return Err(ConnectError::new("No kubeconfig found", "set KUBECONFIG, or pass --kubeconfig FILE")),
    };
    let user = &mut config.auth_info;
    if options.impersonate.is_some() {
        user.impersonate.clone_from(&options.impersonate);
    }
    if !options.impersonate_groups.is_empty() {
        user.impersonate_groups = Some(options.impersonate_groups.clone());
    }
    // kube rereads a token file as it rotates, but would send a final line break as part of the token.
    let padded = user
        .token_file
        .as_ref()
        .and_then(|file| std::fs::read_to_string(file).ok())
        .filter(|token| token.trim() != token);
    if let Some(token) = padded {
        user.token = Some(token.trim().into());
    }
    Ok((config, proxy))
}

/// `None` if there is no kubeconfig at all. A broken one is an error.
fn read(source: &KubeconfigSource) -> Result<Option<Kubeconfig>, ConnectError> {
    let paths: Vec<PathBuf> = match source {
        KubeconfigSource::Yaml(yaml) => {
            return Kubeconfig::from_yaml(yaml).map(Some).map_err(|error| unreadable("--kubeconfig-yaml", &error));
        }
        KubeconfigSource::File(path) => return read_file(path).map(Some),
        KubeconfigSource::Default => match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
            Some(list) => {
                let existing: Vec<PathBuf> = std::env::split_paths(&list).filter(|path| may_exist(path)).collect();
                if existing.is_empty() {
                    return Err(ConnectError::new(
                        format!("Reading kubeconfig {}", list.display()),
                        "KUBECONFIG names no file that exists",
                    ));
                }
                existing
            }
            None => std::env::home_dir()
                .map(|home| home.join(".kube/config"))
                .filter(|path| may_exist(path))
                .into_iter()
                .collect(),
        },
    };
    paths.iter().try_fold(None, |earlier: Option<Kubeconfig>, path| {
        let merged = earlier.unwrap_or_default().merge(read_file(path)?);
        merged.map(Some).map_err(|error| unreadable(&path.display().to_string(), &error))
    })
}

fn may_exist(path: &Path) -> bool {
    path.try_exists().unwrap_or(true)
}

fn read_file(path: &Path) -> Result<Kubeconfig, ConnectError> {
    let mut kubeconfig =
        Kubeconfig::read_from(path).map_err(|error| unreadable(&path.display().to_string(), &error))?;
    kubeconfig.current_context.take_if(|context| context.is_empty());
    Ok(kubeconfig)
}

fn unreadable(name: &str, error: &kube::config::KubeconfigError) -> ConnectError {
    // The parser goes on to quote the lines around the error, which may hold a token.
    ConnectError::new(format!("Reading kubeconfig {name}"), chain(error).lines().next().unwrap_or_default())
}

async fn select(
    mut kubeconfig: Kubeconfig,
    context: Option<&str>,
) -> Result<(Config, Option<Intercept>), ConnectError> {
    let Some(name) = context.or(kubeconfig.current_context.as_deref()).map(str::to_owned) else {
        return Err(ConnectError::new("The kubeconfig has no current context", "pass --kubeconfig-context NAME"));
    };
    let failed = |cause: String| ConnectError::new(format!("Using kubeconfig context '{name}'"), cause);
    let chosen = kubeconfig.contexts.iter().find(|named| named.name == name).and_then(|named| named.context.clone());
    let chosen =
        chosen.ok_or_else(|| failed("there is no such context; `kubectl config get-contexts` lists them".into()))?;
    let mut stated_proxy = None;
    if let Some(cluster) = kubeconfig
        .clusters
        .iter_mut()
        .find(|named| named.name == chosen.cluster)
        .and_then(|named| named.cluster.as_mut())
    {
        stated_proxy = cluster.proxy_url.take().filter(|url| !url.is_empty());
        if let Some(server) = cluster.server.as_mut().filter(|server| !server.contains("://")) {
            server.insert_str(0, "https://");
        }
    }
    let options = KubeConfigOptions { context: Some(name.clone()), ..KubeConfigOptions::default() };
    let config = Config::from_custom_kubeconfig(kubeconfig, &options).await.map_err(|error| failed(chain(&error)))?;
    let proxy = proxy_for(&config.cluster_url, stated_proxy.as_deref());
    if stated_proxy.is_some() && proxy.is_none() {
        return Err(failed("its proxy-url is not an http, https or socks5 URL".into()));
    }
    Ok((config, proxy))
}

fn proxy_for(server: &Uri, stated: Option<&str>) -> Option<Intercept> {
    match stated {
        Some(url) => Matcher::builder().all(url).build_strict().ok()?.intercept(server),
        None if is_loopback(server) => None,
        None => Matcher::from_env().intercept(server),
    }
}

pub(super) fn is_loopback(server: &Uri) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}
