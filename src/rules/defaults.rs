//! The rules that hold when no `Config` says more. The default order is in `plan::order`.

use itertools::iproduct;
use serde_json::{Value, json};

use super::{CONFIG_API_VERSION, annotations};
use crate::object::kinds::{self, Kind};

/// The default rules as a `Config` document.
#[cfg(any(feature = "cli", test))]
pub fn default_config() -> Value {
    let mut config = common_rules();
    json_patch::merge(&mut config, &template_rules());
    config
}

/// They are most of the defaults by size, and only an app with versioned objects needs them.
pub(super) fn template_rules() -> Value {
    json!({"templateRules": [template_rule(kinds::CONFIG_MAP, &CONFIG_MAP_USES), template_rule(kinds::SECRET, &SECRET_USES)]})
}

pub(super) fn common_rules() -> Value {
    // With its ConfigMap driver, Helm keeps the user's values here.
    let helm_labels = json!({"hasLabelMatcher": {"keys": ["owner", "name", "status", "version"]}});
    let helm_record = json!({"path": ["data", "release"], "resourceMatchers": [helm_labels]});
    let masks = [&MASKED.map(|section| rule(section, &[kinds::SECRET]))[..], &[helm_record]].concat();
    json!({
        "apiVersion": CONFIG_API_VERSION,
        "kind": "Config",
        "rebaseRules": [{
            "paths": [["data", ".dockerconfigjson"], ["metadata", "annotations", "secretgen.carvel.dev/status"]],
            "type": "copy",
            "sources": ["existing", "new"],
            "resourceMatchers": [{"andMatcher": {"matchers": [
                {"anyMatcher": {"matchers": of_kinds(&[kinds::SECRET])}},
                annotated("secretgen.carvel.dev/image-pull-secret"),
                {"notMatcher": {"matcher": annotated(annotations::DISABLE_SECRETGEN_RULES)}},
            ]}}],
        }],
        "ownershipLabelRules": [
            default_rule("spec.template.metadata.labels", kinds::WORKLOADS),
            default_rule("spec.jobTemplate.spec.template.metadata.labels", &[kinds::CRON_JOB]),
            default_rule("spec.volumeClaimTemplates.*.metadata.labels", &[kinds::STATEFUL_SET]),
        ],
        "labelScopingRules": [
            default_rule("spec.selector", &[kinds::SERVICE]),
            default_rule("spec.selector.matchLabels", kinds::WORKLOADS),
        ],
        "diffMaskRules": masks,
        "changeGroupBindings": [
            group("crds", &[kinds::CRD]),
            group("crds-{crd-group}-{crd-kind}", &[kinds::CRD]),
            group("namespaces", &[kinds::NAMESPACE]),
            group("namespaces-{name}", &[kinds::NAMESPACE]),
            group("storage-class", &[kinds::STORAGE_CLASS]),
            group("storage", kinds::STORAGE),
            group("rbac-roles", kinds::ROLES),
            group("rbac-role-bindings", kinds::BINDINGS),
            group("rbac", &[kinds::ROLES, kinds::BINDINGS].concat()),
            group("serviceaccount", &[kinds::SERVICE_ACCOUNT]),
            group("kapp-controller-app", &[kinds::CARVEL_APP]),
            group("kapp-controller-packageinstall", &[kinds::PACKAGE_INSTALL]),
            group("pod-related", kinds::POD_RELATED),
        ],
        "expendableResources": [
            {"resourceMatchers": of_kinds(&[("", "Event"), ("events.k8s.io", "Event"), ("coordination.k8s.io", "Lease")])},
            {"resourceMatchers": PER_NAMESPACE.map(|(kind, name)| json!({"kindNameMatcher": {"kind": kind, "name": name}}))},
            {"resourceMatchers": OPENSHIFT_PULL_SECRETS.map(annotated)},
            {"resourceMatchers": of_kinds(REPORTS)},
            {"resourceMatchers": [{"kindNameMatcher": {"kind": "ResourceQuota", "name": "gke-resource-quotas"}}]},
            {"resourceMatchers": DERIVED.iter().map(derived).collect::<Value>()},
            {"resourceMatchers": [{"andMatcher": {"matchers": [
                {"anyMatcher": {"matchers": (["np-default", "np-default-allow-all", "hn-nodes"].map(|name| json!({"kindNameMatcher": {"kind": "NetworkPolicy", "name": name}})))}},
                labelled("cattle.io/creator"),
            ]}}]},
        ],
    })
}

const MASKED: [&str; 2] = ["data", "stringData"];

/// What Kubernetes, Istio and OpenShift put in every namespace.
pub(super) const PER_NAMESPACE: [(&str, &str); 8] = [
    ("ServiceAccount", "default"),
    ("ConfigMap", "kube-root-ca.crt"),
    ("ConfigMap", "istio-ca-root-cert"),
    ("ConfigMap", "istio-ca-crl"),
    ("ConfigMap", "openshift-service-ca.crt"),
    ("RoleBinding", "system:deployers"),
    ("RoleBinding", "system:image-builders"),
    ("RoleBinding", "system:image-pullers"),
];

const OPENSHIFT_PULL_SECRETS: [&str; 2] =
    ["openshift.io/internal-registry-auth-token.service-account", "openshift.io/token-secret.name"];

/// What policy engines and scanners write about other objects. Some have no owner at first.
const REPORTS: &[Kind] =
    &[("wgpolicyk8s.io", "PolicyReport"), ("openreports.io", "Report"), ("reports.kyverno.io", "EphemeralReport")];

const POLICIES: &[Kind] =
    &[kinds::NETWORK_POLICY, kinds::RESOURCE_QUOTA, kinds::LIMIT_RANGE, kinds::ROLE, kinds::ROLE_BINDING];

/// What add-ons derive from something that lives elsewhere: the kinds, and the labels or annotations of which one marks it.
const DERIVED: &[(&[Kind], &[&str])] = &[
    (
        &[kinds::ROLE_BINDING],
        &[
            "authz.cluster.cattle.io/rtb-owner-updated",
            "authz.cluster.cattle.io/rtb-owner",
            "management.cattle.io/roletemplate-aggregation",
        ],
    ),
    (&[kinds::RESOURCE_QUOTA, kinds::LIMIT_RANGE], &["resourcequota.management.cattle.io/default-resource-quota"]),
    (&[kinds::SECRET], &["management.cattle.io/project-scoped-secret-copy"]),
    (
        &[("elbv2.k8s.aws", "TargetGroupBinding")],
        &[
            "ingress.k8s.aws/stack",
            "ingress.k8s.aws/stack-name",
            "service.k8s.aws/stack-name",
            "gateway.k8s.aws.alb/stack-name",
            "gateway.k8s.aws.nlb/stack-name",
        ],
    ),
    (&[kinds::CONFIG_MAP, kinds::SECRET], &["trust.cert-manager.io/bundle", "hnc.x-k8s.io/inherited-from"]),
    (POLICIES, &["generate.kyverno.io/policy-name", "hnc.x-k8s.io/inherited-from"]),
    (&[("operators.coreos.com", "ClusterServiceVersion"), kinds::ROLE, kinds::ROLE_BINDING], &["olm.copiedFrom"]),
];

/// The places that refer to an object of one kind. `a|b` stands for both keys, `*` for every element.
struct Uses {
    pod_spec: &'static [&'static str],
    others: &'static [(Kind, &'static str)],
}

const CONFIG_MAP_USES: Uses = Uses {
    pod_spec: &[
        "containers|initContainers.*.env.*.valueFrom.configMapKeyRef",
        "containers|initContainers.*.envFrom.*.configMapRef",
        "volumes.*.configMap",
        "volumes.*.projected.sources.*.configMap",
    ],
    others: &[
        (kinds::CARVEL_APP, "spec.fetch.*.inline.pathsFrom.*.configMapRef"),
        (kinds::CARVEL_APP, "spec.template.*.ytt.inline.pathsFrom.*.configMapRef"),
        (kinds::CARVEL_APP, "spec.template.*.ytt|helmTemplate|cue.valuesFrom.*.configMapRef"),
        (kinds::PACKAGE_REPOSITORY, "spec.fetch.inline.pathsFrom.*.configMapRef"),
    ],
};

const SECRET_USES: Uses = Uses {
    pod_spec: &[
        "containers|initContainers.*.env.*.valueFrom.secretKeyRef",
        "containers|initContainers.*.envFrom.*.secretRef",
        SECRET_VOLUME,
        "volumes.*.projected.sources.*.secret",
        "imagePullSecrets.*",
    ],
    others: &[
        (kinds::SERVICE_ACCOUNT, "secrets|imagePullSecrets.*"),
        (kinds::CARVEL_APP, "spec.fetch.*.inline.pathsFrom.*.secretRef"),
        (kinds::CARVEL_APP, "spec.fetch.*.imgpkgBundle|http|git.secretRef"),
        (kinds::CARVEL_APP, "spec.fetch.*.helmChart.repository.secretRef"),
        (kinds::CARVEL_APP, "spec.template.*.ytt.inline.pathsFrom.*.secretRef"),
        (kinds::CARVEL_APP, "spec.template.*.ytt|helmTemplate|cue.valuesFrom.*.secretRef"),
        (kinds::CARVEL_APP, "spec.template.*.sops.pgp.privateKeySecretRef"),
        (kinds::CARVEL_APP, "spec.cluster.kubeconfigSecretRef"),
        (kinds::PACKAGE_INSTALL, "spec.values.*.secretRef"),
        (kinds::PACKAGE_INSTALL, "spec.cluster.kubeconfigSecretRef"),
        (kinds::PACKAGE_REPOSITORY, "spec.fetch.inline.pathsFrom.*.secretRef"),
    ],
};

/// The one reference that holds the name under `secretName`.
const SECRET_VOLUME: &str = "volumes.*.secret";

fn template_rule(target: Kind, uses: &Uses) -> Value {
    let pod_specs: [(&[Kind], &str); 3] = [
        (kinds::WORKLOADS, "spec.template.spec"),
        (&[kinds::CRON_JOB], "spec.jobTemplate.spec.template.spec"),
        (&[kinds::POD], "spec"),
    ];
    let in_pods =
        iproduct!(pod_specs, uses.pod_spec).map(|((holders, spec), place)| (holders, format!("{spec}.{place}")));
    let elsewhere = uses.others.iter().map(|(holder, place)| (std::slice::from_ref(holder), (*place).to_owned()));
    let references: Vec<Value> = in_pods
        .chain(elsewhere)
        .flat_map(|(holders, place)| {
            alternatives(&place).into_iter().map(move |place| {
                let mut reference = rule(&place, holders);
                if place.ends_with(SECRET_VOLUME) {
                    reference["nameKey"] = json!("secretName");
                }
                reference
            })
        })
        .collect();
    json!({"resourceMatchers": of_kinds(&[target]), "affectedResources": {"objectReferences": references}})
}

fn alternatives(place: &str) -> Vec<String> {
    match place.split('.').find(|part| part.contains('|')) {
        Some(choice) => choice.split('|').map(|key| place.replace(choice, key)).collect(),
        None => vec![place.to_owned()],
    }
}

fn rule(place: &str, kinds: &[Kind]) -> Value {
    let path: Value =
        place.split('.').map(|part| if part == "*" { json!({"allIndexes": true}) } else { json!(part) }).collect();
    Value::from_iter([("path", path), ("resourceMatchers", of_kinds(kinds))])
}

fn default_rule(place: &str, kinds: &[Kind]) -> Value {
    let mut rule = rule(place, kinds);
    rule["isDefault"] = json!(true);
    rule
}

fn group(name: &str, kinds: &[Kind]) -> Value {
    json!({"name": format!("change-groups.kapp.k14s.io/{name}"), "resourceMatchers": of_kinds(kinds)})
}

fn of_kinds(kinds: &[Kind]) -> Value {
    kinds.iter().map(|(group, kind)| json!({"apiGroupKindMatcher": {"apiGroup": group, "kind": kind}})).collect()
}

fn annotated(key: &str) -> Value {
    json!({"hasAnnotationMatcher": {"keys": [key]}})
}

fn labelled(key: &str) -> Value {
    json!({"hasLabelMatcher": {"keys": [key]}})
}

fn derived((kinds, keys): &(&[Kind], &[&str])) -> Value {
    let marks: Value = keys.iter().flat_map(|key| [labelled(key), annotated(key)]).collect();
    json!({"andMatcher": {"matchers": [{"anyMatcher": {"matchers": of_kinds(kinds)}}, {"anyMatcher": {"matchers": marks}}]}})
}
