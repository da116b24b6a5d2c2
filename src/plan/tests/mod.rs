//! The planner without a cluster: a [`World`] gives it a snapshot, and answers its questions from a few lists.

mod deploy;
mod guards;
mod hooks;
mod order;
mod properties;
mod removal;
mod updates;

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::fields::Ownership;
use super::*;
use crate::error::Error;
use crate::manifest;
use crate::object::json::entries;
use crate::object::{ApiError, ApiErrorKind, Decoded, GroupKind, Resource, Selector, Survey, from_yaml, keys};

/// The API version and kind of all that the world serves, and whether it is namespaced.
const KINDS: &[(&str, &str, bool)] = &[
    ("v1", "ConfigMap", true),
    ("v1", "Endpoints", true),
    ("v1", "Namespace", false),
    ("v1", "PersistentVolume", false),
    ("v1", "PersistentVolumeClaim", true),
    ("v1", "Pod", true),
    ("v1", "ResourceQuota", true),
    ("v1", "Secret", true),
    ("v1", "Service", true),
    ("v1", "ServiceAccount", true),
    ("apps/v1", "Deployment", true),
    ("apps/v1", "ReplicaSet", true),
    ("apps/v1", "StatefulSet", true),
    ("autoscaling/v1", "HorizontalPodAutoscaler", true),
    ("coordination.k8s.io/v1", "Lease", true),
    ("rbac.authorization.k8s.io/v1", "Role", true),
    ("rbac.authorization.k8s.io/v1", "RoleBinding", true),
    ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", false),
    ("apiextensions.k8s.io/v1", "CustomResourceDefinition", false),
    ("example.com/v1", "Widget", true),
];

/// A manifest in the namespace `default`. As a live object, its UID is `Kind/name`.
pub(crate) fn object(kind: &str, name: &str) -> Object {
    let (api_version, _, namespaced) =
        KINDS.iter().find(|known| known.1 == kind).unwrap_or(&("example.com/v1", "", true));
    let object = Object::new(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}));
    if *namespaced { object.within("default") } else { object }
}

pub(crate) fn crd(kind: &str) -> Object {
    let plural = format!("{}s", kind.to_lowercase());
    let spec = format!("group: example.com, scope: Namespaced, names: {{kind: {kind}, plural: {plural}}}");
    let spec = format!("spec: {{{spec}, versions: [{{name: v1, served: true}}]}}");
    object("CustomResourceDefinition", &format!("{plural}.example.com")).with(&spec)
}

impl Object {
    /// Merges YAML into it.
    pub(crate) fn with(self, yaml: &str) -> Self {
        self.merged(from_yaml(yaml).value())
    }

    pub(crate) fn annotated(self, key: &str, value: &str) -> Self {
        self.merged(&json!({"metadata": {"annotations": {key: value}}}))
    }

    fn labelled(self, key: &str, value: &str) -> Self {
        self.merged(&json!({"metadata": {"labels": {key: value}}}))
    }

    fn within(self, namespace: &str) -> Self {
        self.merged(&json!({"metadata": {"namespace": namespace}}))
    }

    fn member_of(self, app: &str) -> Self {
        let identity = self.identity();
        self.labelled(keys::APP, app).annotated(keys::IDENTITY, &identity)
    }

    fn owned_by(self, owner: &Self, controller: bool) -> Self {
        let (api_version, kind) = (owner.api_version(), &owner.kind().kind);
        let new = json!({"apiVersion": api_version, "kind": kind, "name": owner.name(), "uid": owner.short(), "controller": controller});
        let all: Value =
            crate::object::json::items(&self.metadata()["ownerReferences"]).iter().cloned().chain([new]).collect();
        self.merged(&json!({"metadata": {"ownerReferences": all}}))
    }

    fn terminating(self) -> Self {
        self.with("metadata: {deletionTimestamp: '2027-01-01T00:00:00Z'}")
    }

    fn merged(mut self, patch: &Value) -> Self {
        self.edit(|value| json_patch::merge(value, patch));
        self
    }

    fn short(&self) -> String {
        format!("{}/{}", self.kind().kind, self.name())
    }

    /// As the server stores it after `manager` has applied it. Lists count as atomic.
    fn stored(&self, manager: &str) -> Self {
        fn fields(value: &Value) -> Value {
            entries(value).map(|(key, child)| (format!("f:{key}"), fields(child))).collect()
        }
        let mut owned = fields(self.value());
        json_patch::merge(
            &mut owned,
            &json!({"f:apiVersion": null, "f:kind": null, "f:metadata": {"f:name": null, "f:namespace": null}}),
        );
        let entry =
            json!({"manager": manager, "operation": "Apply", "apiVersion": self.api_version(), "fieldsV1": owned});
        let uid = Some(self.uid().to_owned()).filter(|uid| !uid.is_empty()).unwrap_or(self.short());
        let stored =
            self.clone().merged(&json!({"metadata": {"uid": uid, "resourceVersion": "2", "managedFields": [entry]}}));
        serde_json::from_str::<Decoded>(&stored.value().to_string()).unwrap().into_object()
    }
}

/// A cluster as the planner gets to know it. The app's label has the value `ours`.
#[derive(Default)]
pub(crate) struct World {
    objects: Vec<Object>,
    /// By `Kind/name`, the status code and message with which the server answers a dry run.
    objections: HashMap<String, (u16, String)>,
    gaps: Vec<Gap>,
    record_namespace: Option<String>,
    deleted_owners: Vec<String>,
    made_by_kapp: bool,
    hooks: HookMarks,
    has_dead_backends: bool,
    denied_verb: &'static str,
    /// The questions of each round.
    rounds: parking_lot::Mutex<Vec<Vec<Question>>>,
}

impl World {
    /// The world after a deploy of these manifests.
    pub(crate) fn with_members(manifests: &[Object]) -> Self {
        let plan = Self::default().deploy(manifests, |options| options.allow_empty = true).unwrap();
        Self { objects: plan.changes.iter().map(|change| change.object.stored("appctl")).collect(), ..Self::default() }
    }

    pub(crate) fn with_record_in(self, namespace: &str) -> Self {
        Self { record_namespace: Some(namespace.to_owned()), ..self }
    }

    /// Adds objects that someone else made.
    fn and(mut self, others: &[Object]) -> Self {
        self.objects.extend(others.iter().map(|object| object.stored("someone")));
        self
    }

    /// Adds an object that a person made.
    fn and_by_hand(mut self, object: &Object) -> Self {
        self.objects.push(object.stored("kubectl-create"));
        self
    }

    /// Changes the live object `Kind/name`.
    fn editing(mut self, short: &str, edit: impl Fn(Object) -> Object) -> Self {
        let object = self.objects.iter_mut().find(|object| object.short() == short).unwrap();
        *object = edit(object.clone());
        self
    }

    fn objecting(mut self, short: &str, code: u16, message: &str) -> Self {
        self.objections.insert(short.to_owned(), (code, message.to_owned()));
        self
    }

    pub(crate) fn deploy(&self, manifests: &[Object], set: impl FnOnce(&mut DeployOptions)) -> Result<Plan, Error> {
        let mut options = DeployOptions::default();
        set(&mut options);
        let text = manifests.iter().map(|object| object.value().to_string()).join("\n");
        self.plan(&Request::deploy_of(manifest::parse("input", &text).unwrap().into(), options))
    }

    pub(crate) fn delete(&self, set: impl FnOnce(&mut DeleteOptions)) -> Result<Plan, Error> {
        let mut options = DeleteOptions::default();
        set(&mut options);
        self.plan(&Request::Delete(options))
    }

    fn plan(&self, request: &Request) -> Result<Plan, Error> {
        let snapshot = self.snapshot(request);
        let mut planner = Planner::new(Intent::new(request, &snapshot.catalog, "default", self.made_by_kapp), snapshot);
        loop {
            let questions = match planner.plan() {
                Ok(plan) => return Ok(plan),
                Err(Unplanned::Rejected(error)) => return Err(error),
                Err(Unplanned::Asks(questions)) => questions,
            };
            for question in &questions {
                let earlier = planner.snapshot.answers.insert(question.clone(), self.answer(question));
                assert!(earlier.is_none(), "{question:?} was asked twice");
            }
            self.rounds.lock().push(questions);
        }
    }

    fn snapshot(&self, request: &Request) -> Snapshot {
        let membership = Membership::new(Selector::equal(keys::APP, "ours"), "digest".into());
        let labelled = self.objects.iter().filter(|object| membership.is_labelled(object));
        let live: LiveObjects = labelled.map(|object| (object.id().clone(), object.clone())).collect();
        let (rules, survey) = match request {
            Request::Deploy(input, _) => (Arc::clone(&input.rules), Survey::default()),
            Request::Delete(_) => (Arc::new(Rules::built_in()), self.survey()),
        };
        let namespace = self.record_namespace.clone().unwrap_or("default".into());
        let record = Some(object("ConfigMap", "app.apps.k14s.io").within(&namespace).stored("appctl"));
        let (made_by_kapp, deleted_owners) = (self.made_by_kapp, self.deleted_owners.clone());
        let mut catalog = Catalog::default();
        for &(api_version, kind, namespaced) in KINDS {
            let (plural, kind) = (format!("{}s", kind.to_lowercase()), GroupKind::of(api_version, kind));
            catalog.add(Resource { kind, version: "v1".into(), plural, namespaced, stored: true, is_complete: true });
        }
        self.objects.iter().for_each(|crd| catalog.add_definition(crd));
        Snapshot {
            app: AppInfo {
                name: "app".into(),
                namespace,
                membership,
                rules,
                record,
                made_by_kapp,
                deleted_owners,
                is_being_deleted: false,
                clusters: vec!["cluster".into()],
                approval: None,
                hooks: self.hooks.clone(),
                release: None,
            },
            catalog,
            inventory: Inventory::of(live.values()),
            live,
            survey,
            answers: HashMap::new(),
            now: Timestamp::from_second(1_800_000_000).unwrap(),
        }
    }

    fn survey(&self) -> Survey {
        Survey {
            objects: self.objects.clone(),
            gaps: self.gaps.clone(),
            complete: KINDS.iter().map(|(api_version, kind, _)| GroupKind::of(api_version, kind)).collect(),
            namespaces: Inventory::of(&self.objects).namespaces(),
        }
    }

    fn answer(&self, question: &Question) -> Answer {
        let find = |id: &_| self.objects.iter().find(|object| object.id() == id).cloned();
        let exists = || Err(ApiError::new(ApiErrorKind::Conflict, "already exists"));
        match question {
            Question::Create(_, object) | Question::Validate(_, object) if find(object.id()).is_some() => {
                Answer::DryRun(exists())
            }
            Question::Create(_, object) | Question::Validate(_, object) => {
                Answer::DryRun(self.admit(object).map(|()| Vec::new()))
            }
            Question::Update(_, desired, live) => {
                let after = self.admit(desired).map(|()| Ownership::of(live, desired, &Rules::built_in()).predict());
                Answer::Preview(Preview { before: live.clone(), after, warnings: Vec::new(), dropped: Vec::new() })
            }
            Question::Admit(_, object) => Answer::Object(Ok(Some(object.clone()))),
            Question::Get(_, id) => Answer::Object(Ok(find(id))),
            Question::List(resource, _) => {
                Answer::Objects(Some(self.objects.iter().filter(|one| *one.kind() == resource.kind).cloned().collect()))
            }
            Question::Surroundings(_) => Answer::Survey(self.survey()),
            Question::ReleaseOfHook(_) => Answer::Release(None),
            Question::IsRelease(..) => Answer::YesOrNo(true),
            Question::Apps => {
                let label = (keys::APP.to_owned(), "theirs".to_owned());
                Answer::Apps(vec![KnownApp { name: "other".into(), namespace: "default".into(), label }])
            }
            Question::Caller => Answer::Caller(Caller { username: "caller".into(), groups: Vec::new() }),
            Question::HasDeadBackend(_) => Answer::YesOrNo(self.has_dead_backends),
            Question::IsAllowed(verb, ..) => Answer::YesOrNo(*verb != self.denied_verb),
        }
    }

    fn admit(&self, object: &Object) -> Result<(), ApiError> {
        let Some((code, message)) = self.objections.get(&object.short()) else { return Ok(()) };
        let causes = json!([{"field": if *code == 422 { "spec" } else { "" }, "message": message}]);
        let status = json!({"message": message, "details": {"kind": message.split(' ').next(), "causes": causes}});
        Err(ApiError::from_reply(*code, status.to_string().as_bytes()))
    }
}

/// A plan on one line, or its error. `!` marks collateral, and `~` a change that was compared locally.
fn outline(plan: Result<Plan, Error>) -> String {
    let plan = match plan {
        Ok(plan) if plan.refusals.is_empty() => plan,
        Ok(plan) => return format!("refuse {}", plan.refusals.iter().map(|refusal| refusal.holder.short()).join(", ")),
        Err(error) => return format!("error: {error}"),
    };
    let changes = plan.changes.iter().map(|change| {
        let marks = [
            (change.adoption().is_some(), " adopted"),
            (change.is_collateral(), "!"),
            (change.compared_locally().is_some(), "~"),
        ];
        let marks = marks.iter().filter(|(holds, _)| *holds).map(|(_, mark)| mark).join("");
        format!("{} {}{marks}", change.action.as_str(), change.object.short())
    });
    changes.sorted().chain(plan.kept.iter().map(|kept| format!("keep {}", kept.object.short()))).join(", ")
}

/// Each row is a rule, a plan, and its outline. Of an error, a part is enough.
#[track_caller]
fn check<const N: usize>(rows: [(&str, Result<Plan, Error>, &str); N]) {
    let mismatch = |(rule, plan, expected): (&str, _, &str)| {
        let actual = outline(plan);
        let holds = expected
            .strip_prefix("error: ")
            .map_or(actual == expected, |part| actual.starts_with("error") && actual.contains(part));
        (!holds).then(|| format!("{rule}\n  expected: {expected}\n    actual: {actual}"))
    };
    let mismatches = rows.into_iter().filter_map(mismatch).join("\n");
    assert!(mismatches.is_empty(), "\n{mismatches}");
}

fn config_map(name: &str) -> Object {
    object("ConfigMap", name)
}

fn kapp(object: &Object, annotation: &str, value: &str) -> Object {
    object.clone().annotated(&format!("kapp.k14s.io/{annotation}"), value)
}

fn config(sections: &str) -> Object {
    from_yaml(&format!("{{apiVersion: kapp.k14s.io/v1alpha1, kind: Config, {sections}}}"))
}

/// A Deployment or StatefulSet whose Pods have these fields in their spec.
fn workload(kind: &str, name: &str, pod: &str) -> Object {
    let template = format!("{{metadata: {{labels: {{app: {name}}}}}, spec: {{{pod}}}}}");
    object(kind, name).with(&format!("spec: {{selector: {{matchLabels: {{app: {name}}}}}, template: {template}}}"))
}
