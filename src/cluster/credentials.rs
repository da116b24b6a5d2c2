//! Credential plugins. kube would run one up to three times at the start, which can mean three logins.

use std::io::IsTerminal;
use std::process::{Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::ConnectError;

/// A token is renewed this long before it expires, so that it does not expire on the way.
const MARGIN: SignedDuration = SignedDuration::from_secs(1);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Credential {
    token: Option<String>,
    expiration_timestamp: Option<Timestamp>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
}

pub(super) struct Plugin {
    config: ExecConfig,
    current: Mutex<Credential>,
}

impl Plugin {
    /// Runs the user's plugin, if there is one. A client certificate that it returns goes into `user`.
    pub async fn start(user: &mut AuthInfo) -> Result<Option<Self>, ConnectError> {
        let Some(config) = user.exec.take().filter(|_| user.token.is_none() && user.token_file.is_none()) else {
            return Ok(None);
        };
        let credential = run(config.clone()).await?;
        if let (Some(certificate), Some(key)) = (&credential.client_certificate_data, &credential.client_key_data) {
            user.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
            user.client_key_data = Some(BASE64_STANDARD.encode(key).into());
        }
        Ok(Some(Self { config, current: Mutex::new(credential) }))
    }

    pub async fn token(&self) -> Result<Option<String>, ConnectError> {
        let mut current = self.current.lock().await;
        let expired =
            current.expiration_timestamp.is_some_and(|expiry| expiry.duration_since(Timestamp::now()) < MARGIN);
        if expired && current.token.is_some() {
            *current = run(self.config.clone()).await?;
        }
        Ok(current.token.clone())
    }
}

async fn run(config: ExecConfig) -> Result<Credential, ConnectError> {
    let program = config.command.clone().unwrap_or_default();
    let failed = |cause: String| ConnectError::new(format!("Running the credential plugin '{program}'"), cause);
    let interactive = config.interactive_mode != Some(ExecInteractiveMode::Never) && std::io::stdin().is_terminal();
    let mut spec = json!({"interactive": interactive});
    if config.provide_cluster_info {
        spec["cluster"] = json!(config.cluster);
    }
    let mut command = Command::new(&program);
    command
        .args(config.args.iter().flatten())
        .envs(config.env.iter().flatten().filter_map(|variable| Some((variable.get("name")?, variable.get("value")?))))
        .env(
            "KUBERNETES_EXEC_INFO",
            json!({"apiVersion": config.api_version, "kind": "ExecCredential", "spec": spec}).to_string(),
        )
        .stdin(if interactive { Stdio::inherit() } else { Stdio::null() })
        .stderr(Stdio::inherit());
    let output =
        tokio::task::spawn_blocking(move || command.output()).await.map_err(|error| failed(error.to_string()))?;
    let output = output.map_err(|error| failed(format!("{error}; install it, or correct the kubeconfig")))?;
    if !output.status.success() {
        return Err(failed(output.status.to_string()));
    }
    let reply = serde_json::from_slice::<Value>(&output.stdout).unwrap_or_default();
    Credential::deserialize(&reply["status"]).map_err(|_| failed("it did not print an ExecCredential".into()))
}
