//! Runs an exec credential plugin.

use std::io::IsTerminal;
use std::process::Stdio;
use std::time::Duration;

use jiff::Timestamp;
use kube::config::{ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;
use tokio::process::Command;

use super::{Certificate, Credential, Failure};
use crate::setting::REQUEST_TIMEOUT;

#[derive(Deserialize)]
struct Reply {
    status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    token: Option<String>,
    expiration_timestamp: Option<Timestamp>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
}

pub(super) async fn run(config: &ExecConfig, patience: Duration) -> Result<Credential, Failure> {
    let child = command(config).spawn().map_err(|error| {
        format!(
            "{error}; {}",
            config.install_hint.as_deref().map_or("install it, or correct the kubeconfig", str::trim)
        )
    })?;
    let output = tokio::time::timeout(patience, child.wait_with_output())
        .await
        .map_err(|_| format!("it gave no answer in {patience:?}; log in first, or raise {REQUEST_TIMEOUT}"))?
        .map_err(|error| error.to_string())?;
    if !output.status.success() {
        return Err(Failure { cause: output.status.to_string(), is_transient: true });
    }
    // The parser's message may quote the token.
    let Reply { status } = serde_json::from_slice(&output.stdout).map_err(|_| "it did not print an ExecCredential")?;
    let [token, chain, key] = [status.token, status.client_certificate_data, status.client_key_data]
        .map(|field| field.filter(|text| !text.is_empty()));
    let certificate = chain.zip(key).map(|(chain, key)| Certificate { chain, key });
    match token {
        Some(token) => Ok(Credential { certificate, ..Credential::of_token(&token, status.expiration_timestamp)? }),
        None if certificate.is_none() => Err("it gave neither a token nor a certificate with its key".into()),
        None => Ok(Credential { certificate, expiry: status.expiration_timestamp, ..Credential::default() }),
    }
}

fn command(config: &ExecConfig) -> Command {
    let interactive = config.interactive_mode != Some(ExecInteractiveMode::Never) && std::io::stdin().is_terminal();
    let mut spec = json!({"interactive": interactive});
    if config.provide_cluster_info {
        spec["cluster"] = json!(config.cluster);
    }
    let request = json!({"apiVersion": config.api_version, "kind": "ExecCredential", "spec": spec});
    let mut command = Command::new(config.command.as_deref().unwrap_or_default());
    command
        .args(config.args.iter().flatten())
        .envs(config.env.iter().flatten().filter_map(|variable| Some((variable.get("name")?, variable.get("value")?))))
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdin(if interactive { Stdio::inherit() } else { Stdio::null() })
        .stdout(Stdio::piped())
        .kill_on_drop(true);
    command
}
