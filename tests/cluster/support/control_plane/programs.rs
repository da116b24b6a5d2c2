//! Finds the Kubernetes programs, and installs them if they are nowhere to be found.

use std::env;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::Command;

const DEFAULT_VERSION: &str = "1.34.3";

const HOW_TO_GET: &str = "Install micromamba (https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html), \
    which then fetches the Kubernetes programs by itself. Or put etcd, kube-apiserver, kube-controller-manager and \
    kubectl on PATH, or in the folder that KUBE_BIN names.";

/// The path of `etcd`, `kube-apiserver`, `kube-controller-manager`, `kubectl` or `helm`.
///
/// It comes from `$KUBE_BIN`; else from `PATH`, if a control plane is there and `$KUBE_VERSION` is unset; else from
/// conda-forge, by way of a cache folder.
pub fn program(name: &str) -> io::Result<PathBuf> {
    if let Some(folder) = env::var_os("KUBE_BIN") {
        let path = std::path::absolute(Path::new(&folder).join(name))?;
        return if path.is_file() { Ok(path) } else { Err(missing(&format!("{} (from KUBE_BIN)", path.display()))) };
    }
    let version = env::var("KUBE_VERSION").ok();
    // A lone kubectl on PATH may be of any version, so PATH counts only if the server is there too.
    if version.is_none()
        && on_path("kube-apiserver").is_some()
        && let Some(path) = on_path(name)
    {
        return Ok(path);
    }
    Ok(install(version.as_deref().unwrap_or(DEFAULT_VERSION))?.join(name))
}

fn on_path(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(name)).find(|path| path.is_file())
}

/// Helm 3, beside the newer one that [`program`] finds. It comes from `$HELM_3`, or else from conda-forge.
#[allow(dead_code, reason = "the demo and the benchmark include this file too")]
pub fn helm_3() -> io::Result<PathBuf> {
    match env::var_os("HELM_3") {
        Some(path) => std::path::absolute(path),
        None => Ok(fetch("helm3", &["helm"], &["kubernetes-helm=3.19.0"])?.join("helm")),
    }
}

/// Installs `version` unless it is cached, and returns the folder that holds its programs.
fn install(version: &str) -> io::Result<PathBuf> {
    let folder = if version == DEFAULT_VERSION { "kube-bin".into() } else { format!("kube-bin-{version}") };
    let [server, client] = ["server", "client"].map(|part| format!("kubernetes-{part}={version}"));
    let programs = ["etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "helm"];
    fetch(&folder, &programs, &[&server, &client, "etcd", "kubernetes-helm"])
}

fn fetch(folder: &str, programs: &[&str], packages: &[&str]) -> io::Result<PathBuf> {
    let cache = env::home_dir().unwrap_or_else(env::temp_dir).join(".cache");
    let (prefix, bin) = (cache.join(folder), cache.join(folder).join("bin"));

    // Other threads and processes must not use a half-finished installation.
    fs::create_dir_all(&cache)?;
    let lock = File::create(cache.join("kube-bin.lock"))?;
    lock.lock()?;
    if programs.iter().all(|name| bin.join(name).is_file()) {
        return Ok(bin);
    }

    let micromamba = on_path("micromamba")
        .or_else(|| env::var_os("MAMBA_EXE").map(PathBuf::from))
        .ok_or_else(|| missing(&format!("{} or micromamba", programs.join(", "))))?;
    eprintln!("Installing {} from conda-forge into {}", packages.join(", "), prefix.display());
    let output = Command::new(micromamba)
        .args(["create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"])
        .arg(&prefix)
        .args(packages)
        .output()?;
    if !output.status.success() {
        let cause = String::from_utf8_lossy(&output.stderr);
        return Err(io::Error::other(format!("micromamba could not install {}:\n{cause}", packages.join(", "))));
    }
    Ok(bin)
}

fn missing(what: &str) -> io::Error {
    io::Error::new(ErrorKind::NotFound, format!("cannot find {what}. {HOW_TO_GET}"))
}
