//! Finds and reads the kubeconfig by kubectl's rules, where kube's own differ.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use kube::Config;
use kube::config::{Kubeconfig, KubeconfigError};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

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

pub(super) fn load(options: &ConnectOptions) -> Result<(Config, Option<Intercept>), ConnectError> {
    let (mut config, proxy) = match read(&options.kubeconfig)? {
        Some(kubeconfig) => select(kubeconfig, options.context.as_deref())?,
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

fn unreadable(name: &str, error: &KubeconfigError) -> ConnectError {
    // The parser goes on to quote the lines around the error, which may hold a token.
    ConnectError::new(format!("Reading kubeconfig {name}"), chain(error).lines().next().unwrap_or_default())
}

/// kube's own conversion also reads the proxy variables, and fails on forms that kubectl accepts.
fn select(kubeconfig: Kubeconfig, context: Option<&str>) -> Result<(Config, Option<Intercept>), ConnectError> {
    let Some(name) = context.or(kubeconfig.current_context.as_deref()) else {
        return Err(ConnectError::new("The kubeconfig has no current context", "pass --kubeconfig-context NAME"));
    };
    let failed = |cause: String| ConnectError::new(format!("Using kubeconfig context '{name}'"), cause);
    let context = kubeconfig.contexts.into_iter().find(|named| named.name == name).and_then(|named| named.context);
    let context =
        context.ok_or_else(|| failed("there is no such context; `kubectl config get-contexts` lists them".into()))?;
    let cluster =
        kubeconfig.clusters.into_iter().find(|named| named.name == context.cluster).and_then(|named| named.cluster);
    let cluster =
        cluster.ok_or_else(|| failed(format!("its cluster '{}' is not in the kubeconfig", context.cluster)))?;
    let user = kubeconfig.auth_infos.into_iter().find(|named| Some(&named.name) == context.user.as_ref());

    let mut config =
        Config::new(server_of(&cluster).ok_or_else(|| failed("its cluster's server is not a URL".into()))?);
    config.root_cert = authorities_of(&cluster)
        .map_err(|error| failed(format!("its certificate authority cannot be read: {error}")))?;
    config.auth_info = user.and_then(|named| named.auth_info).unwrap_or_default();
    if let Some(plugin) = config.auth_info.exec.as_mut().filter(|plugin| plugin.provide_cluster_info) {
        plugin.cluster = Some((&cluster).try_into().map_err(|error: KubeconfigError| failed(chain(&error)))?);
    }
    if let Some(namespace) = context.namespace.filter(|namespace| !namespace.is_empty()) {
        config.default_namespace = namespace;
    }
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
    config.disable_compression = cluster.disable_compression == Some(true);
    config.tls_server_name = cluster.tls_server_name.filter(|name| !name.is_empty());
    let stated_proxy = cluster.proxy_url.filter(|url| !url.is_empty());
    match proxy_for(&config.cluster_url, stated_proxy.as_deref()) {
        None if stated_proxy.is_some() => Err(failed("its proxy-url is not an http, https or socks5 URL".into())),
        proxy => Ok((config, proxy)),
    }
}

fn server_of(cluster: &kube::config::Cluster) -> Option<Uri> {
    let server = cluster.server.as_deref().filter(|server| !server.is_empty())?;
    if server.contains("://") { server.parse() } else { format!("https://{server}").parse() }.ok()
}

/// `None` leaves it to the system's authorities.
fn authorities_of(cluster: &kube::config::Cluster) -> Result<Option<Vec<Vec<u8>>>, tower::BoxError> {
    let [data, file] = [&cluster.certificate_authority_data, &cluster.certificate_authority]
        .map(|field| field.as_deref().filter(|text| !text.is_empty()));
    let pem = match (data, file) {
        (Some(data), _) => BASE64_STANDARD.decode(data.split_whitespace().collect::<String>())?,
        (None, Some(file)) => std::fs::read(file).map_err(|error| format!("{file}: {error}"))?,
        (None, None) => return Ok(None),
    };
    Ok(Some(CertificateDer::pem_slice_iter(&pem).map(|der| der.map(|der| der.to_vec())).collect::<Result<_, _>>()?))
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
