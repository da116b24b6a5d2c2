//! A value is not shown where it is misplaced, nor where admission quotes it.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::support::deploy_manifests::{config, setting};
use crate::support::manifests::{Manifest, config_map, secret, yaml};
use crate::support::{Sandbox, eventually};

const READ: &str = "[{apiGroups: ['*'], resources: ['*'], verbs: [get, list]}]";

#[test]
fn a_misplaced_value_is_an_error_that_does_not_show_it() {
    let sandbox = Sandbox::new();
    let reviewer = sandbox.user_with_role(READ);
    for rest in [
        "metadata:\n  name: db\n  stringData:\n    password: hunter2",
        "metadata:\n  name: db\n  password: hunter2",
        "metadata:\n  name: db\n    hunter2",
        "metadata: {name: db, hunter2}",
        "metadata: {name: db, labels: {a: b, hunter2}}",
        "metadata: {name: db, annotations: {stringData: {password: hunter2}}}",
        "metadata: {name: db, annotations: {stringData: hunter2}}",
        "metadata: {name: db, finalizers: [{password: hunter2}]}",
        "metadata: {name: db}\ntype:\n  stringData:\n    password: hunter2",
        "metadata: {name: db}\ntype: Opaque\n  password=hunter2",
        "metadata: {name: db}\ntype:\n  password:hunter2",
        "  hunter2\nmetadata: {name: db}",
        "metadata: {name: db}\nimmutable: hunter2",
        "metadata: {name: db}\nstringData: {password:hunter2}",
        "metadata: {name: db}\nstringData: {password hunter2}",
        "metadata: {name: db}\nstringData: {password: my,hunter2}",
        "metadata: {name: db}\nstringData:\n  password=hunter2: x",
        "metadata: {name: db}\nstringData: {password: hunter2",
        "metadata: {name: db}\nstringData: {password: *hunter2}",
        "metadata: {name: db}\nstringData:\n  password: !hunter2!x y",
        "metadata: {name: db}\nstringData:\n  password: \"\\hunter2\"",
    ] {
        sandbox.write("secret.yaml", format!("apiVersion: v1\nkind: Secret\n{rest}\n"));
        for command in [sandbox.appctl_as(&reviewer, "diff -o markdown"), sandbox.appctl("deploy -y -c")] {
            command
                .arg("--app=shop")
                .arg("--file=secret.yaml")
                .fails()
                .stderr_has("secret.yaml:")
                .never_mentions("hunter2");
        }
    }
    sandbox.assert_nothing_deployed();
}

/// A policy on the sandbox's Secrets that quotes a part of the stored password.
fn quoting_policy(operation: &str, action: &str) -> Manifest {
    let name = format!("$NS-{}", operation.to_lowercase());
    yaml(&format!(
        r#"
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{name: {name}}}
spec:
  matchConstraints: {{resourceRules: [{{apiGroups: [""], apiVersions: [v1], operations: [{operation}], resources: [secrets]}}]}}
  validations: [{{expression: "false", messageExpression: "'starts with ' + string(oldObject.data.password).substring(0, 8)"}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{name: {name}}}
spec:
  policyName: {name}
  validationActions: [{action}]
  matchResources: {{namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: $NS}}}}}}
"#
    ))
}

#[test]
fn what_admission_says_about_a_secret_is_neither_shown_nor_stored() {
    let (sandbox, quoted) = (Sandbox::new(), BASE64_STANDARD.encode("old-pa"));
    sandbox.deploy("shop", secret("login", "old-password"));
    sandbox.kube.create(quoting_policy("UPDATE", "Warn") + quoting_policy("DELETE", "Deny"));
    eventually("the policy holds", || {
        sandbox.kubectl("delete secret login --dry-run=server").run().output().contains(&quoted)
    });

    sandbox
        .diff(secret("login", "new"), "-o markdown")
        .mentions(&["-update", "--diff-mask=false"])
        .never_mentions(&quoted);
    sandbox.appctl("delete -a shop -y").fails().mentions(&["secret/login", "-delete"]).never_mentions(&quoted);
    sandbox.appctl("delete -a shop -y --diff-mask=false").fails().stderr_has(&quoted);

    assert!(!json!(sandbox.kube.list("ConfigMap")).to_string().contains("starts with"));
}

#[test]
fn a_message_does_not_depend_on_the_value() {
    let sandbox = Sandbox::new();
    let reviewer = sandbox.user_with_role(READ);
    let plan_for = |password| {
        sandbox.write("shop.yaml", secret("postgres", password));
        sandbox.appctl_as(&reviewer, "diff -a shop -f shop.yaml -o markdown").succeeds().stdout_has("forbidden").stdout
    };

    assert_eq!(plan_for("postgres"), plan_for("s3cr3t"));
}

#[test]
fn a_deploy_masks_what_the_record_remembers() {
    let sandbox = Sandbox::new();
    let masks = config(
        "diffMaskRules: [{path: [data], resourceMatchers: [{kindNameMatcher: {kind: ConfigMap, name: private}}]}]",
    );
    sandbox.deploy("shop", setting("private", "hunter1") + masks);

    sandbox
        .deploy_with(setting("private", "hunter2") + config("waitRules: []"), "-c --patch")
        .succeeds()
        .never_mentions("hunter");
    sandbox.deploy_with(setting("private", "hunter3"), "-c").succeeds().never_mentions("hunter");
    sandbox.deploy_with(config_map("other"), "-c").succeeds().stdout_has("value not shown").never_mentions("hunter");
}
