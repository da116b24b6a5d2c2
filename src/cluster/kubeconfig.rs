//! Finds and reads the kubeconfig by kubectl's rules, where kube's own differ.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use http::Uri;
use http::uri::Scheme;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use kube::Config;
use kube::config::{Kubeconfig, KubeconfigError};

use super::credentials::{Source, StoredUser};
use super::reasons::chain;
use super::{ConnectOptions, authorities::authorities};
use crate::error::ConnectError;
use crate::setting;

/// Where the kubeconfig is.
#[derive(Clone, Default)]
#[non_exhaustive]
pub enum KubeconfigSource {
    /// The files in `KUBECONFIG`, else `~/.kube/config`, else the Pod's service account.
    #[default]
    Default,
    /// This file.
    File(PathBuf),
    /// This text.
    Yaml(String),
    /// What the caller has loaded or built already. It has no contexts to choose from.
    Config(Box<Config>),
}

impl KubeconfigSource {
    /// The names of its contexts.
    ///
    /// # Errors
    /// If it cannot be read.
    pub fn contexts(&self) -> Result<Vec<String>, ConnectError> {
        Ok(self.parts()?.into_iter().flat_map(|part| part.content.contexts).map(|context| context.name).collect())
    }

    fn parts(&self) -> Result<Vec<Part>, ConnectError> {
        match self {
            Self::Config(_) => Ok(Vec::new()),
            Self::Yaml(yaml) => {
                let content =
                    Kubeconfig::from_yaml(yaml).map_err(|error| unreadable(setting::KUBECONFIG_YAML, &error))?;
                Ok(vec![Part { file: None, content }])
            }
            Self::File(file) => Ok(vec![read_file(file.clone())?]),
            Self::Default => default_files()?.into_iter().map(read_file).collect(),
        }
    }
}

/// A cluster, the way to it, and who to be there.
pub(super) struct Destination {
    pub config: Config,
    pub proxy: Option<Intercept>,
    pub credentials: Option<Source>,
    pub context: Option<String>,
}

impl Destination {
    fn new(mut config: Config, proxy_url: Option<&str>, stored: Option<StoredUser>) -> Result<Self, String> {
        let server = &config.cluster_url;
        if server.authority().is_some_and(|authority| authority.as_str().contains('@')) {
            return Err("its cluster's server has credentials in its URL; move them to the user".into());
        }
        let proxy = match proxy_url.filter(|url| !url.is_empty()) {
            Some(url) => {
                let proxy = Matcher::builder().all(url).build_strict().ok().and_then(|all| all.intercept(server));
                Some(proxy.ok_or("its proxy-url is not an http, https or socks5 URL")?)
            }
            None if is_loopback(server) => None,
            None => Matcher::from_env().intercept(server),
        };
        if server.scheme() != Some(&Scheme::HTTPS) {
            // As in kubectl, credentials travel only over TLS.
            let user = std::mem::take(&mut config.auth_info);
            config.auth_info.impersonate = user.impersonate;
            config.auth_info.impersonate_uid = user.impersonate_uid;
            config.auth_info.impersonate_groups = user.impersonate_groups;
            config.auth_info.impersonate_user_extra = user.impersonate_user_extra;
        }
        Ok(Self { credentials: Source::take_from(&mut config.auth_info, stored)?, config, proxy, context: None })
    }
}

pub(super) fn load(options: &ConnectOptions) -> Result<Destination, ConnectError> {
    let context = options.context.as_deref();
    let mut destination = match &options.kubeconfig {
        KubeconfigSource::Config(config) => {
            let proxy = config.proxy_url.as_ref().map(Uri::to_string);
            let given = Destination::new((**config).clone(), proxy.as_deref(), None);
            let given = context.map_or(given, |name| Err(format!("it has no contexts, so '{name}' cannot be chosen")));
            given.map_err(|cause| ConnectError::new("Using the given kube::Config", cause))?
        }
        source => match source.parts()? {
            parts if !parts.is_empty() => select(&parts, context)?,
            _ if context.is_none() && std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() => in_cluster()?,
            _ => {
                return Err(ConnectError::new(
                    "No kubeconfig found",
                    format!("set KUBECONFIG, or pass {}", setting::KUBECONFIG),
                ));
            }
        },
    };
    let user = &mut destination.config.auth_info;
    if options.impersonate.is_some() {
        user.impersonate.clone_from(&options.impersonate);
    }
    if !options.impersonate_groups.is_empty() {
        user.impersonate_groups = Some(options.impersonate_groups.clone());
    }
    Ok(destination)
}

fn in_cluster() -> Result<Destination, ConnectError> {
    let failed = |cause: String| {
        let cause = format!("{cause}; mount its token (automountServiceAccountToken), or set KUBECONFIG");
        ConnectError::new("Using the Pod's service account", cause)
    };
    let mut config = Config::incluster().map_err(|error| failed(chain(&error)))?;
    let stated = std::env::var("POD_NAMESPACE").ok().filter(|namespace| !namespace.is_empty());
    config.default_namespace = stated.unwrap_or_else(|| config.default_namespace.trim().to_owned());
    Destination::new(config, None, None).map_err(failed)
}

/// One of the kubeconfigs that are merged.
struct Part {
    file: Option<PathBuf>,
    content: Kubeconfig,
}

fn default_files() -> Result<Vec<PathBuf>, ConnectError> {
    let Some(list) = std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) else {
        let in_home = std::env::home_dir().map(|home| home.join(".kube/config"));
        return Ok(in_home.into_iter().filter(|file| may_exist(file)).collect());
    };
    let existing: Vec<PathBuf> = std::env::split_paths(&list).filter(|file| may_exist(file)).collect();
    if existing.is_empty() {
        let doing = format!("Reading kubeconfig {}", list.display());
        return Err(ConnectError::new(doing, "KUBECONFIG names no file that exists"));
    }
    Ok(existing)
}

fn may_exist(path: &Path) -> bool {
    path.try_exists().unwrap_or(true)
}

fn read_file(file: PathBuf) -> Result<Part, ConnectError> {
    let content = Kubeconfig::read_from(&file).map_err(|error| unreadable(&file.display().to_string(), &error))?;
    if let Some(kind) = content.kind.as_deref().filter(|kind| !["", "Config"].contains(kind)) {
        let doing = format!("Reading kubeconfig {}", file.display());
        return Err(ConnectError::new(doing, format!("its kind is {kind}, not Config; name another file")));
    }
    Ok(Part { file: Some(file), content })
}

fn unreadable(name: &str, error: &KubeconfigError) -> ConnectError {
    // The parser goes on to quote the lines around the error, which may hold a token.
    let cause = chain(error)
        .lines()
        .next()
        .unwrap_or_default()
        .replace("set DuplicateKeyPolicy in Options if acceptable", "remove one");
    ConnectError::new(format!("Reading kubeconfig {name}"), cause)
}

/// Of entries with one name, the first counts. kube's own conversion also reads the proxy variables, and fails on forms
/// that kubectl accepts.
fn select(parts: &[Part], context: Option<&str>) -> Result<Destination, ConnectError> {
    let contents = || parts.iter().map(|part| &part.content);
    let current = contents().filter_map(|content| content.current_context.as_deref()).find(|name| !name.is_empty());
    let Some(name) = context.or(current) else {
        return Err(ConnectError::new("The kubeconfig has no current context", format!("pass {}", setting::CONTEXT)));
    };
    let failed = |cause: String| ConnectError::new(format!("Using kubeconfig context '{name}'"), cause);
    let context = (contents().flat_map(|content| &content.contexts))
        .find(|named| named.name == name)
        .and_then(|named| named.context.clone())
        .ok_or_else(|| failed("there is no such context; `kubectl config get-contexts` lists them".into()))?;
    let cluster = (contents().flat_map(|content| &content.clusters))
        .find(|named| named.name == context.cluster)
        .and_then(|named| named.cluster.clone())
        .ok_or_else(|| failed(format!("its cluster '{}' is not in the kubeconfig", context.cluster)))?;
    let user = (parts.iter().flat_map(|part| part.content.auth_infos.iter().map(move |named| (part, named))))
        .find(|(_, named)| Some(&named.name) == context.user.as_ref());

    let mut config = config_for(&cluster).map_err(failed)?;
    if let Some(namespace) = context.namespace.filter(|namespace| !namespace.is_empty()) {
        config.default_namespace = namespace;
    }
    config.auth_info = user.and_then(|(_, named)| named.auth_info.clone()).unwrap_or_default();
    let logs_in = config.cluster_url.scheme() == Some(&Scheme::HTTPS);
    if let Some(missing) = context.user.filter(|name| logs_in && !name.is_empty() && user.is_none()) {
        return Err(failed(format!("its user '{missing}' is not in the kubeconfig")));
    }
    if let Some(plugin) = config.auth_info.exec.as_mut().filter(|plugin| plugin.provide_cluster_info) {
        plugin.cluster = Some((&cluster).try_into().map_err(|error: KubeconfigError| failed(chain(&error)))?);
    }
    let stored = user.and_then(|(part, named)| Some(StoredUser { file: part.file.clone()?, name: named.name.clone() }));
    Ok(Destination {
        context: Some(name.to_owned()),
        ..Destination::new(config, cluster.proxy_url.as_deref(), stored).map_err(failed)?
    })
}

fn config_for(cluster: &kube::config::Cluster) -> Result<Config, String> {
    let mut config = Config::new(server_of(cluster).ok_or("its cluster's server is not a URL")?);
    config.root_cert =
        authorities(cluster.certificate_authority_data.as_deref(), cluster.certificate_authority.as_deref())
            .map_err(|error| format!("its certificate authority cannot be read: {error}"))?;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
    if config.accept_invalid_certs && config.root_cert.is_some() {
        return Err("its cluster has both a certificate authority and insecure-skip-tls-verify; remove one".into());
    }
    config.disable_compression = cluster.disable_compression == Some(true);
    config.tls_server_name = cluster.tls_server_name.clone().filter(|name| !name.is_empty());
    Ok(config)
}

fn server_of(cluster: &kube::config::Cluster) -> Option<Uri> {
    let server = cluster.server.as_deref().filter(|server| !server.is_empty())?;
    if server.contains("://") { server.parse() } else { format!("https://{server}").parse() }.ok()
}

pub(super) fn is_loopback(server: &Uri) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}
