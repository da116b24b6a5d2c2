//! Holds the proof that an object is unchanged to the answer of the server's dry run, over random edits and drift.

use appctl::{App, DeployOptions, DiffOptions, Operation, RunOptions, manifest};
use fastrand::Rng;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::library::app_in;
use crate::support::Sandbox;
use crate::support::manifests::{WIDGET, crd_version, deployment, object, widget, widget_crd};

const ROUNDS: usize = 60;

/// A kind, and for some places in it the values that they may take. Null leaves the place out.
struct Subject {
    kind: &'static str,
    base: Value,
    places: Vec<(&'static str, Value)>,
    /// Merge patches by which someone else changes it.
    drifts: Value,
}

fn subjects() -> Vec<Subject> {
    let pods = json!({"metadata": {"labels": {"run": "it"}}, "spec": {"containers": [{"name": "main", "image": "example/app:1"}]}});
    let field = |more: Value| json!([{"name": "A", "valueFrom": {"fieldRef": more}}]);
    vec![
        Subject {
            kind: "Deployment",
            base: json!({"apiVersion": "apps/v1", "spec": {"paused": true, "selector": {"matchLabels": {"run": "it"}}, "template": pods}}),
            places: vec![
                ("/spec/replicas", json!([null, 0, 1])),
                ("/spec/template/spec/hostNetwork", json!([null, false])),
                ("/spec/template/spec/automountServiceAccountToken", json!([null, false, true])),
                ("/spec/template/spec/nodeSelector", json!([null, {}, {"a": "1"}, {"a": "1", "b": "2"}])),
                ("/spec/template/spec/containers/0/args", json!([null, [], ["x"], ["x", "y"]])),
                (
                    "/spec/template/spec/containers/0/resources",
                    json!([null, {}, {"limits": {"cpu": 0.5}}, {"limits": {"cpu": "500m"}}, {"limits": {"cpu": 1}}]),
                ),
                (
                    "/spec/template/spec/containers/0/env",
                    json!([
                        null, [], [{"name": "A", "value": ""}], field(json!({"fieldPath": "metadata.name"})),
                        [{"name": "A", "value": "1"}, {"name": "B", "value": "2"}], [{"name": "B", "value": "2"}, {"name": "A", "value": "1"}],
                    ]),
                ),
            ],
            drifts: json!([{"spec": {"replicas": 2}}, {"spec": {"template": {"spec": {"nodeSelector": {"c": "3"}}}}}, {"spec": {"template": {"spec": {"automountServiceAccountToken": null}}}}]),
        },
        Subject {
            kind: "Service",
            base: json!({"apiVersion": "v1", "spec": {"ports": [{"name": "a", "port": 80}]}}),
            places: vec![
                ("/spec/selector", json!([null, {"a": "1"}, {"a": "1", "b": "2"}])),
                ("/spec/ports/0/protocol", json!([null, "TCP", "UDP"])),
                ("/spec/ports/0/targetPort", json!([null, 80, "http"])),
            ],
            drifts: json!([{"spec": {"selector": {"c": "3"}}}, {"spec": {"sessionAffinity": "ClientIP"}}]),
        },
        Subject {
            kind: "NetworkPolicy",
            base: json!({"apiVersion": "networking.k8s.io/v1", "spec": {"podSelector": {}}}),
            places: vec![
                (
                    "/spec/ingress",
                    json!([null, [], [{}], [{"ports": [{"port": 80}]}], [{"ports": [{"port": 80, "protocol": "UDP"}]}]]),
                ),
                ("/spec/podSelector/matchLabels", json!([null, {"a": "1"}])),
            ],
            drifts: json!([{"spec": {"ingress": null}}, {"spec": {"podSelector": {"matchLabels": {"c": "3"}}}}]),
        },
        Subject {
            kind: "ConfigMap",
            base: json!({"apiVersion": "v1"}),
            places: vec![
                ("/data", json!([null, {}, {"a": "1"}, {"a": "1000m"}, {"a": "1", "b": ""}])),
                ("/metadata/labels", json!([null, {"team": "x"}])),
                ("/metadata/finalizers", json!([null, ["example.com/a"], ["example.com/a", "example.com/b"]])),
            ],
            drifts: json!([{"data": {"a": "drifted"}}, {"data": {"a": null}}, {"data": {"c": "3"}}, {"metadata": {"labels": {"team": null}}}]),
        },
        Subject {
            kind: WIDGET,
            base: json!({"apiVersion": "$NS.example.com/v1", "spec": {"size": 1}}),
            places: vec![
                ("/spec/list", json!([null, [], [{"a": 1}], [{"a": 1, "b": 0}]])),
                ("/spec/map", json!([null, {}, {"a": false}, {"a": {"b": "1"}}])),
            ],
            drifts: json!([{"spec": {"size": 2}}, {"spec": {"map": {"c": 3}}}, {"spec": {"list": [{"a": 1, "c": 3}]}}]),
        },
    ]
}

impl Subject {
    fn edit(&self, manifest: &mut Value, random: &mut Rng) {
        let (place, values) = random.choice(&self.places).unwrap();
        let (parent, key) = place.rsplit_once('/').unwrap();
        let parent = manifest.pointer_mut(parent).unwrap().as_object_mut().unwrap();
        match random.choice(values.as_array().unwrap()).unwrap() {
            Value::Null => parent.remove(key),
            value => parent.insert(key.to_owned(), value.clone()),
        };
    }
}

#[test]
fn skipping_the_dry_run_never_changes_the_plan() {
    let (sandbox, runtime) = (Sandbox::new(), Runtime::new().unwrap());
    sandbox.kube.create(widget_crd());
    sandbox.kube.await_served(WIDGET);
    let (app, subjects, mut random) = (app_in(&sandbox, &runtime), subjects(), Rng::with_seed(1));
    let first = |subject: &Subject| {
        let mut manifest = json!({"kind": subject.kind.rsplit('/').next(), "metadata": {"name": "it"}});
        json_patch::merge(&mut manifest, &subject.base);
        manifest
    };
    let mut manifests: Vec<Value> = subjects.iter().map(first).collect();
    let mut found_unchanged = 0;

    for round in 0..ROUNDS {
        let input = sandbox.kube.expand(&json!({"items": manifests}).to_string());
        let [with_shortcut, without] = [true, false].map(|trust| runtime.block_on(plan(&app, &input, trust)));
        assert_eq!(diffs(&with_shortcut), diffs(&without), "round {round}: {input}");
        found_unchanged += subjects.len() - without.plan().changes.len();
        runtime.block_on(with_shortcut.run(&RunOptions::default())).unwrap();

        for (subject, manifest) in subjects.iter().zip(&mut manifests) {
            match random.u8(0..4) {
                0 => drop(sandbox.kube.patch(
                    subject.kind,
                    "it",
                    random.choice(subject.drifts.as_array().unwrap()).unwrap().clone(),
                )),
                1 => {}
                _ => subject.edit(manifest, &mut random),
            }
        }
    }
    assert!((ROUNDS..4 * ROUNDS).contains(&found_unchanged), "both answers have to be common, got {found_unchanged}");
}

#[test]
fn drift_in_an_empty_value_or_a_free_form_map_is_undone() {
    let sandbox = Sandbox::new();
    sandbox.kube.create(widget_crd());
    sandbox.kube.await_served(WIDGET);
    let volumes = |volume: Value| json!({"template": {"spec": {"volumes": [volume]}}});
    let mut cases = vec![
        (
            "Deployment",
            deployment("it"),
            volumes(json!({"name": "scratch", "emptyDir": {}})),
            volumes(json!({"name": "scratch", "persistentVolumeClaim": {"claimName": "other"}})),
        ),
        (
            "PodDisruptionBudget",
            object("policy/v1", "PodDisruptionBudget", "it"),
            json!({"minAvailable": 1, "selector": {}}),
            json!({"selector": null}),
        ),
    ];
    let in_a_widget = [
        (json!({}), json!(null)),
        (json!([]), json!(null)),
        (json!({"tag": "1.10"}), json!({"tag": "1.1"})),
        (json!({"verify": false}), json!({"verify": null})),
        (json!({"replicas": 0}), json!({"replicas": null})),
    ];
    let widgets = in_a_widget.map(|(value, drift)| (json!({"size": 1, "value": value}), json!({"value": drift})));
    cases.extend(widgets.map(|(spec, drift)| (WIDGET, widget("it"), spec, drift)));

    for (kind, manifest, spec, drift) in cases {
        let manifest = manifest.with_spec(spec);
        sandbox.deploy_with(&manifest, "--wait=false").succeeds();
        let deployed = sandbox.kube.spec(kind, "it");
        sandbox.kube.patch(kind, "it", json!({"spec": drift}));

        sandbox.appctl("drift -a shop").succeeds().has_line_with(&["it", kind.rsplit('/').next().unwrap(), "spec."]);
        sandbox.deploy_with(&manifest, "--wait=false").succeeds();

        assert_eq!(sandbox.kube.spec(kind, "it"), deployed, "{manifest}");
        sandbox.diff(&manifest, "--wait=false").mentions(&["0 update"]);
    }
}

#[test]
fn an_empty_value_that_an_operator_drops_is_no_drift() {
    let sandbox = Sandbox::new();
    sandbox.kube.create(widget_crd());
    sandbox.kube.await_served(WIDGET);
    let manifest = widget("it").with_spec(json!({"size": 1, "resources": {}, "tolerations": []}));
    sandbox.deploy("shop", &manifest);

    let rewrite = json!({"metadata": {"labels": {"seen": "yes"}}, "spec": {"resources": null, "tolerations": null}});
    sandbox.kube.patch_as("operator", WIDGET, "it", rewrite);

    sandbox.appctl("drift -a shop --diff-exit-status").run().exits_with(2);
    sandbox.assert_up_to_date(manifest);
}

#[test]
fn a_custom_resource_with_a_field_that_its_schema_lacks_can_be_adopted() {
    let sandbox = Sandbox::new();
    let mut version = crd_version("v1", true, true);
    let spec = json!({"type": "object", "properties": {"size": {"type": "integer"}}});
    version["schema"]["openAPIV3Schema"]["properties"]["spec"] = spec;
    sandbox.kube.create(widget_crd().with_spec(json!({"versions": [version]})));
    sandbox.kube.await_served(WIDGET);
    let sized = |size: u8| widget("it").with_spec(json!({"size": size, "unknown": "x"}));
    sandbox.write("first.yaml", sized(1));
    sandbox.kubectl("apply --validate=false -f first.yaml").succeeds();

    sandbox.deploy_with(sized(2), "--adopt --validate=warn").succeeds();

    assert_eq!(sandbox.kube.spec(WIDGET, "it"), json!({"size": 2}));
    sandbox.diff(sized(2), "--validate=warn").mentions(&["0 update"]);
}

#[test]
fn a_custom_resource_gets_a_new_null_and_an_emptied_list_in_one_deploy() {
    let sandbox = Sandbox::new();
    let keyed = json!({
        "type": "array", "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"],
        "items": {"type": "object", "required": ["name"], "properties": {"name": {"type": "string"}}},
    });
    let spec = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": {"parts": keyed}});
    let mut version = crd_version("v1", true, true);
    version["schema"]["openAPIV3Schema"]["properties"]["spec"] = spec;
    sandbox.kube.create(widget_crd().with_spec(json!({"versions": [version]})));
    sandbox.kube.await_served(WIDGET);

    for spec in [json!({"parts": [{"name": "a"}]}), json!({"parts": []}), json!({"parts": [], "limit": null})] {
        let manifest =
            json!({"apiVersion": "$NS.example.com/v1", "kind": "Widget", "metadata": {"name": "it"}, "spec": spec});

        sandbox.deploy("shop", &manifest);

        assert_eq!(sandbox.kube.spec(WIDGET, "it"), spec);
        sandbox.assert_up_to_date(manifest);
    }
}

async fn plan(app: &App, input: &str, trust_last_applied: bool) -> Operation {
    let mut options = DeployOptions::default();
    (options.trust_last_applied, options.changes.wait) = (trust_last_applied, false);
    app.plan_deploy(manifest::parse("input", input).unwrap(), &options)
        .await
        .unwrap_or_else(|error| panic!("{error}\n{input}"))
}

fn diffs(operation: &Operation) -> Vec<String> {
    let plan = operation.plan();
    let mut options = DiffOptions::default();
    options.context = Some(0);
    plan.changes.iter().map(|change| format!("{}\n{}", change.object, change.diff(&plan.rules, options))).collect()
}
