//! How a message names a setting: by its flag with the `cli` feature, and otherwise by the library's option.

const fn named(flag: &'static str, option: &'static str) -> &'static str {
    if cfg!(feature = "cli") { flag } else { option }
}

pub const ADOPT: &str = named("--adopt", "DeployOptions::adopt");
pub const ALLOW_CLUSTER: &str = named("--allow-cluster", "AllowedScopes::cluster");
pub const ALLOW_EMPTY: &str = named("--dangerous-allow-empty-list-of-resources", "DeployOptions::allow_empty");
pub const ALLOW_NAMESPACE: &str = named("--allow-ns", "AllowedScopes::namespaces");
pub const APP: &str = named("-a", "the app name");
pub const BACKUP: &str = named("--backup", "DeleteOptions::backup");
pub const CONTEXT: &str = named("--kubeconfig-context NAME", "ConnectOptions::context");
pub const DELETE_VOLUMES: &str = named("--delete-volumes", "Consent::volumes");
pub const IGNORE_FAILING_APIS: &str = named("--dangerous-ignore-failing-api-services", "ignore_failing_apis");
pub const INPUT: &str = named("-f", "the input");
pub const KUBECONFIG: &str = named("--kubeconfig FILE", "KubeconfigSource::File");
pub const KUBECONFIG_YAML: &str = named("--kubeconfig-yaml", "KubeconfigSource::Yaml");
pub const MAP_NAMESPACE: &str = named("--map-ns", "Placement::map");
pub const NAMESPACE: &str = named("-n", "App::new");
pub const NEW_NAME: &str = named("--new-name or --new-namespace", "name or namespace");
pub const NO_WAIT: &str = named("--wait=false", "ChangeOptions::wait = false");
pub const OTHER_APPS: &str = named("--dangerous-override-ownership-of-existing-resources", "Consent::other_apps");
pub const RECORD_LABELS: &str = named("--labels", "DeployOptions::record_labels");
pub const REQUEST_TIMEOUT: &str = named("--request-timeout", "ConnectOptions::request_timeout");
pub const RESTORE: &str = named("appctl deploy -a NAME -f FILE", "a deploy of this file");
pub const RETRY_TIMEOUT: &str = named("--apply-timeout", "RunOptions::retry_timeout");
pub const SKIP_DRY_RUN: &str = named("--server-dry-run=false", "DeployOptions::server_dry_run = false");
pub const TIMEOUT: &str = named("--wait-timeout", "RunOptions::timeout");
pub const UNMASKED: &str = named("--diff-mask=false", "ConnectOptions::reveal_secrets");
pub const VALIDATE: &str = named("--validate=warn", "Validation::Warn");
pub const WAKE_CONTROLLERS: &str = named("--wake-controllers", "DeleteOptions::wake_controllers");
pub const EXCEPT: &str = named("--except", "DeployOptions::except with");
pub const MESSAGE: &str = named("--message", "DeployOptions::message");
pub const REVISION: &str = named("--to N", "a revision's number");
pub const FROM_HELM: &str = named("--from-helm", "DeployOptions::from_helm with");
pub const NO_HOOKS: &str = named("--hooks=false", "ChangeOptions::hooks = false");
pub const NAMED_APPS: &str = named("--dangerous-ownership-override-allowed-apps", "DeployOptions::adopt_from with");
pub const DELETE_LABELLED: &str = named("--apply-ignored", "ChangeOptions::delete_labelled");
