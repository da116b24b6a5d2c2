//! A Secret's values go back one step, and are kept only beside it.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use serde_json::{Value, json};

use super::failing;
use crate::support::Sandbox;
use crate::support::client::text;
use crate::support::deploy_manifests::setting;
use crate::support::manifests::secret;

#[test]
fn overwritten_and_pruned_values_come_back_from_copies_in_their_own_namespace() {
    let sandbox = Sandbox::new();
    let other = sandbox.neighbour();
    let there = |name, password| secret(name, password).in_namespace(&other.namespace);
    sandbox.deploy("shop", there("login", "first-password") + there("pruned", "other-password"));
    assert!(other.kube.secrets_of("previous-values").is_empty());
    sandbox.deploy_with(there("login", "second-password") + failing(), "").fails();
    sandbox.deploy("shop", there("login", "third-password"));

    assert_eq!(
        (other.kube.secrets_of("previous-values").len(), sandbox.kube.secrets_of("previous-values").len()),
        (2, 0)
    );
    for revision in sandbox.kube.secrets_of("revision") {
        let mut content = String::new();
        GzDecoder::new(&BASE64_STANDARD.decode(text(&revision["data"]["part"])).unwrap()[..])
            .read_to_string(&mut content)
            .unwrap();
        assert!(
            content.contains("login")
                && !content.contains("-password")
                && !content.contains(&BASE64_STANDARD.encode("first-password")),
            "{content}"
        );
    }
    sandbox.roll_back("-c").succeeds().never_mentions("Zmlyc3");
    assert_eq!(["login", "pruned"].map(|name| other.kube.password(name)), ["first-password", "other-password"]);

    sandbox.delete_app("shop", "");
    assert_eq!([other.kube.names("Secret"), sandbox.kube.names("Secret")].concat(), [""; 0]);
}

#[test]
fn after_the_next_change_the_values_are_gone() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", setting("a", "1") + secret("login", "old") + secret("pruned", "x"));
    sandbox.deploy("shop", setting("a", "2") + secret("login", "new"));
    sandbox.deploy("shop", setting("a", "2") + secret("login", "new"));
    assert_eq!(sandbox.kube.secrets_of("previous-values").len(), 2);
    sandbox.deploy("shop", setting("a", "3") + secret("login", "new"));
    assert!(sandbox.kube.secrets_of("previous-values").is_empty());

    sandbox.roll_back("--to 1").fails().has_line_with(&["secret/pruned", "values are gone", "--except secret/pruned"]);
    sandbox.roll_back("--to 1 --except secret/pruned").succeeds().has_line_with(&["secret/login", "keeps the values"]);

    assert_eq!((sandbox.kube.password("login"), sandbox.kube.data("a")["key"].take()), ("new".into(), "1".into()));
}

#[test]
fn copies_can_be_turned_off() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", secret("login", "1"));
    sandbox.deploy("shop", secret("login", "2"));

    sandbox.deploy_with(secret("login", "3"), "--keep-previous-secrets=false").succeeds();

    assert!(sandbox.kube.secrets_of("previous-values").is_empty());
    sandbox.roll_back("").succeeds().stdout_has("keeps the values");
    assert_eq!(sandbox.kube.password("login"), "3");
}

#[test]
fn an_export_of_the_live_app_or_of_a_revision_can_be_deployed() {
    use std::os::unix::fs::PermissionsExt;
    let sandbox = Sandbox::new();
    let app = |value| setting("a", value) + secret("login", value);
    sandbox.deploy("shop", app("1"));
    sandbox.deploy("shop", app("2"));

    sandbox.appctl_without_writes("export -a shop --to live.yaml").exits_with(0);
    sandbox.appctl("export -a shop --revision 1 --to first.yaml").succeeds();
    sandbox.appctl("export -a shop --to first.yaml").fails().stderr_has("already exists");
    sandbox.appctl("export -a absent --to other.yaml").fails();

    assert_eq!(std::fs::metadata(sandbox.path("first.yaml")).unwrap().permissions().mode() & 0o777, 0o600);
    for (file, value) in [("first", "1"), ("live", "2")] {
        sandbox.delete_app("shop", "");
        sandbox.appctl(&format!("deploy -a shop -f {file}.yaml -y")).succeeds();
        sandbox.assert_up_to_date(app(value));
    }
}

#[test]
fn values_are_copied_although_an_earlier_release_dropped_the_marks() {
    let sandbox = Sandbox::new();
    let other = sandbox.neighbour();
    let login = |password| secret("login", password).in_namespace(&other.namespace);
    for password in ["1", "2"] {
        sandbox.deploy("shop", login(password));
    }
    let stored = sandbox.kube.annotations("ConfigMap", "shop.apps.k14s.io");
    let mut state: Value = serde_json::from_str(text(&stored["appctl/state"])).unwrap();
    state.as_object_mut().unwrap().remove("revisions");
    let patch = json!({"metadata": {"annotations": {"appctl/state": state.to_string()}}});
    sandbox.kube.patch_as("appctl", "ConfigMap", "shop.apps.k14s.io", patch);

    sandbox.deploy("shop", login("bad"));
    assert_eq!(other.kube.secrets_of("previous-values").len(), 1);
    sandbox.roll_back("").succeeds().has_line_with(&["secret/login", "may not be those of revision 2"]);
    assert_eq!(other.kube.password("login"), "2");
}

#[test]
fn a_value_that_a_person_set_is_not_passed_off_as_the_revisions() {
    let sandbox = Sandbox::new();
    for value in ["1", "2"] {
        sandbox.deploy("shop", setting("a", value) + secret("login", "old"));
    }
    sandbox.kube.patch_as("kubectl-edit", "Secret", "login", json!({"stringData": {"password": "by hand"}}));

    sandbox.roll_back("").succeeds().has_line_with(&["secret/login", "keeps the values"]);
    assert_eq!(sandbox.kube.password("login"), "by hand");
}
