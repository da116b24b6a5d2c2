//! Finds and reads the kubeconfig by kubectl's rules, where kube's own differ.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Uri;
use http::uri::Scheme;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use itertools::Itertools;
use kube::Config;
use kube::config::{Kubeconfig, KubeconfigError};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::credentials::{Source, StoredUser};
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

/// A cluster, the way to it, and who to be there.
pub(super) struct Destination {
    pub config: Config,
    pub proxy: Option<Intercept>,
    pub credentials: Option<Source>,
}

pub(super) fn load(options: &ConnectOptions) -> Result<Destination, ConnectError> {
    let parts = read(&options.kubeconfig)?;
    let mut destination = if !parts.is_empty() {
        select(&parts, options.context.as_deref())?
    } else if options.context.is_none() && std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() {
        in_cluster()?
    } else {
        return Err(ConnectError::new("No kubeconfig found", "set KUBECONFIG, or pass --kubeconfig FILE"));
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
    let credentials = Source::take_from(&mut config.auth_info, None).map_err(failed)?;
    Ok(Destination { proxy: proxy_for(&config.cluster_url, None), config, credentials })
}

/// One of the kubeconfigs that are merged.
struct Part {
    file: Option<PathBuf>,
    content: Kubeconfig,
}

/// Empty if there is no kubeconfig at all. A broken one is an error.
fn read(source: &KubeconfigSource) -> Result<Vec<Part>, ConnectError> {
    let files = match source {
        KubeconfigSource::Yaml(yaml) => {
            let content = Kubeconfig::from_yaml(yaml).map_err(|error| unreadable("--kubeconfig-yaml", &error))?;
            return Ok(vec![Part { file: None, content }]);
        }
        KubeconfigSource::File(file) => vec![file.clone()],
        KubeconfigSource::Default => default_files()?,
    };
    files.into_iter().map(read_file).collect()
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
        return Err(ConnectError::new("The kubeconfig has no current context", "pass --kubeconfig-context NAME"));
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

    let (mut config, proxy) = route_to(&cluster).map_err(failed)?;
    if let Some(namespace) = context.namespace.filter(|namespace| !namespace.is_empty()) {
        config.default_namespace = namespace;
    }
    let mut identity = user.and_then(|(_, named)| named.auth_info.clone()).unwrap_or_default();
    if config.cluster_url.scheme() != Some(&Scheme::HTTPS) {
        // As in kubectl, credentials travel only over TLS.
        config.auth_info.impersonate = identity.impersonate;
        config.auth_info.impersonate_uid = identity.impersonate_uid;
        config.auth_info.impersonate_groups = identity.impersonate_groups;
        config.auth_info.impersonate_user_extra = identity.impersonate_user_extra;
        return Ok(Destination { config, proxy, credentials: None });
    }
    if let Some(missing) = context.user.filter(|name| !name.is_empty() && user.is_none()) {
        return Err(failed(format!("its user '{missing}' is not in the kubeconfig")));
    }
    if let Some(plugin) = identity.exec.as_mut().filter(|plugin| plugin.provide_cluster_info) {
        plugin.cluster = Some((&cluster).try_into().map_err(|error: KubeconfigError| failed(chain(&error)))?);
    }
    let stored = user.and_then(|(part, named)| Some(StoredUser { file: part.file.clone()?, name: named.name.clone() }));
    let credentials = Source::take_from(&mut identity, stored).map_err(failed)?;
    config.auth_info = identity;
    Ok(Destination { config, proxy, credentials })
}

fn route_to(cluster: &kube::config::Cluster) -> Result<(Config, Option<Intercept>), String> {
    let server = server_of(cluster).ok_or("its cluster's server is not a URL")?;
    if server.authority().is_some_and(|authority| authority.as_str().contains('@')) {
        return Err("its cluster's server has credentials in its URL; move them to the user".into());
    }
    let mut config = Config::new(server);
    config.root_cert =
        authorities(cluster.certificate_authority_data.as_deref(), cluster.certificate_authority.as_deref())
            .map_err(|error| format!("its certificate authority cannot be read: {error}"))?;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
    if config.accept_invalid_certs && config.root_cert.is_some() {
        return Err("its cluster has both a certificate authority and insecure-skip-tls-verify; remove one".into());
    }
    config.disable_compression = cluster.disable_compression == Some(true);
    config.tls_server_name = cluster.tls_server_name.clone().filter(|name| !name.is_empty());
    let stated_proxy = cluster.proxy_url.as_deref().filter(|url| !url.is_empty());
    match proxy_for(&config.cluster_url, stated_proxy) {
        None if stated_proxy.is_some() => Err("its proxy-url is not an http, https or socks5 URL".into()),
        proxy => Ok((config, proxy)),
    }
}

/// kube makes the path `""` absolute, which gives the kubeconfig's folder.
pub(super) fn is_blank_path(path: &str) -> bool {
    path.is_empty() || path.ends_with(std::path::is_separator)
}

fn server_of(cluster: &kube::config::Cluster) -> Option<Uri> {
    let server = cluster.server.as_deref().filter(|server| !server.is_empty())?;
    if server.contains("://") { server.parse() } else { format!("https://{server}").parse() }.ok()
}

/// The certificates in base64 `data`, else in `file`. `None` leaves it to the system's authorities.
pub(super) fn authorities(data: Option<&str>, file: Option<&str>) -> Result<Option<Vec<Vec<u8>>>, tower::BoxError> {
    let pem = match (data.filter(|data| !data.is_empty()), file.filter(|file| !is_blank_path(file))) {
        (Some(data), _) => BASE64_STANDARD.decode(data.split_whitespace().collect::<String>())?,
        (None, Some(file)) => std::fs::read(file).map_err(|error| format!("{file}: {error}"))?,
        (None, None) => return Ok(None),
    };
    let found: Vec<Vec<u8>> = CertificateDer::pem_slice_iter(&pem).map_ok(|der| der.to_vec()).try_collect()?;
    if found.is_empty() { Err("it holds no certificate in PEM".into()) } else { Ok(Some(found)) }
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
