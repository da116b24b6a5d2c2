//! Versioned objects: a change makes `name-ver-N+1`, and references follow.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::Value;

use super::fields::Ownership;
use super::render::Renderer;
use super::snapshot::{ask, gather};
use super::{LiveObjects, Manifest, Question, Request, Snapshot, Unplanned};
use crate::diff::{strip_bookkeeping, to_yaml, visible};
use crate::error::Problem;
use crate::manifest;
use crate::object::json::{put, take, text};
use crate::object::{Object, ObjectId, keys};
use crate::rules::Rules;
use crate::rules::annotations::{EXPLICIT_REF, KEEP_ORIGINAL, LAST_RENEWED, VERSIONED};

#[derive(Default)]
pub(super) struct Versions {
    /// Earlier versions that are not to be pruned.
    pub retained: HashSet<ObjectId>,
    /// The version that each new one follows, under the new one's name.
    pub predecessors: HashMap<ObjectId, Object>,
    /// The version that each has after the deploy, under the name in its manifest.
    pub current: HashMap<ObjectId, u64>,
}

struct Series {
    /// With the name from the manifest.
    template: Manifest,
    /// Oldest first.
    live: Vec<(u64, Object)>,
    current: u64,
}

/// Whether a manifest calls for a new version.
enum Verdict {
    Same,
    /// It differs from this latest version only by what the server makes of it.
    SameOnceAdmitted(Object),
    /// With the time of its last renewal, if it has one.
    New(Option<String>),
}

impl Series {
    fn name(&self) -> String {
        format!("{}-ver-{}", self.template.object.name(), self.current)
    }

    fn current_if_live(&self) -> Option<&Object> {
        self.live.last().filter(|(number, _)| *number == self.current).map(|(_, object)| object)
    }

    fn instantiate(&self, all: &[Series], rules: &Rules) -> Result<Manifest, Problem> {
        let mut wanted = self.template.clone();
        wanted.object.edit(|value| put(value, &["metadata", "name"], self.name()));
        let identity = wanted.object.identity();
        wanted.object.edit(|value| put(value, &["metadata", "annotations", keys::IDENTITY], identity));
        rewrite_references(&mut wanted, all, rules)?;
        Ok(wanted)
    }
}

/// Gives each versioned object in `wanted` its name, and rewrites the references to it.
/// An object that `is_selected` rejects gets no new version.
pub(super) fn resolve(
    wanted: &mut Vec<Manifest>,
    snapshot: &Snapshot,
    request: &Request,
    renderer: &Renderer<'_>,
    is_selected: impl Fn(&Object) -> bool,
) -> Result<Versions, Unplanned> {
    let (live, asks_server) = (&snapshot.live, request.deploy().is_some_and(|options| options.server_dry_run));
    // In a backup the names already carry their versions, and the references to them do too.
    let is_versioned =
        |one: &Manifest| one.object.has_annotation(VERSIONED) && one.is_written() && one.restore.is_none();
    let mut all: Vec<Series> = wanted.iter().filter(|one| is_versioned(one)).map(|one| series_of(one, live)).collect();
    if all.is_empty() {
        return Ok(Versions::default());
    }
    // A new version changes whatever refers to it, which may itself be versioned.
    let pinned = request.recall().filter(|recall| recall.is_compared).map(|recall| &recall.versions);
    for series in &mut all {
        series.current =
            pinned.and_then(|versions| versions.get(series.template.object.id())).copied().unwrap_or(series.current);
    }
    let mut settled = pinned.is_some();
    while !settled {
        settled = true;
        let judge = |series: &Series| {
            let Some(latest) = series.current_if_live() else { return Ok(Verdict::Same) };
            let desired = renderer.render(&series.instantiate(&all, renderer.rules)?, Some(latest), &[]);
            Ok(if !is_selected(&desired) || !(latest.is_terminating() || differs(&desired, latest, renderer.rules)) {
                Verdict::Same
            } else if asks_server
                && !latest.is_terminating()
                && is_admitted_as(&desired, latest, series.current + 1, snapshot)?
            {
                Verdict::SameOnceAdmitted(latest.clone())
            } else {
                Verdict::New(desired.annotation(LAST_RENEWED).map(str::to_owned))
            })
        };
        for (verdict, series) in gather(all.iter().map(judge))?.into_iter().zip(&mut all) {
            match verdict {
                Verdict::Same => {}
                // An update with the manifest's own values would undo what a webhook did when it was created.
                Verdict::SameOnceAdmitted(latest) => series.template.object.edit(|value| {
                    for section in
                        ["data", "binaryData"].into_iter().filter(|section| latest.value()[section].is_object())
                    {
                        put(value, &[section], latest.value()[section].clone());
                    }
                }),
                Verdict::New(renewed) => {
                    (series.current, settled) = (series.current + 1, false);
                    if let Some(time) = renewed.filter(|_| series.template.directives.renew_after.is_some()) {
                        series
                            .template
                            .object
                            .edit(|value| put(value, &["metadata", "annotations", LAST_RENEWED], time));
                    }
                }
            }
        }
    }

    wanted.retain(|one| !is_versioned(one) || one.object.has_annotation(KEEP_ORIGINAL));
    wanted.iter_mut().try_for_each(|one| rewrite_references(one, &all, renderer.rules))?;
    let mut versions = Versions::default();
    for series in &all {
        let current = series.instantiate(&all, renderer.rules)?;
        let mut earlier = series.live.iter().rev().filter(|(number, _)| *number < series.current).peekable();
        if let (None, Some((_, previous))) = (series.current_if_live(), earlier.peek()) {
            versions.predecessors.insert(current.object.id().clone(), for_comparison(previous, &current.object));
        }
        let kept = series.template.directives.versions_kept.saturating_sub(1);
        versions.retained.extend(earlier.take(kept).map(|(_, object)| object.id().clone()));
        versions.current.insert(series.template.object.id().clone(), series.current);
        wanted.push(current);
    }
    Ok(versions)
}

/// Of one version of a versioned object, the name in its manifest and its number.
pub(crate) fn version_of(object: &Object) -> Option<(ObjectId, u32)> {
    let (name, number) = object.name().rsplit_once("-ver-").filter(|_| object.has_annotation(VERSIONED))?;
    Some((ObjectId { name: name.to_owned(), ..object.id().clone() }, number.parse().ok()?))
}

pub(super) fn is_version(object: &Object) -> bool {
    version_of(object).is_some()
}

fn for_comparison(previous: &Object, next: &Object) -> Object {
    let mut previous = previous.clone();
    previous.edit(|value| {
        put(value, &["metadata", "name"], next.name());
        if value["type"] == "Opaque" && next.value()["type"].is_null() {
            take(value, &["type"]);
        }
    });
    previous
}

fn series_of(template: &Manifest, live: &LiveObjects) -> Series {
    let base = template.object.id();
    let number =
        |id: &ObjectId| id.name.strip_prefix(&base.name)?.strip_prefix("-ver-")?.parse::<u32>().ok().map(u64::from);
    let mut live: Vec<(u64, Object)> = (live.iter())
        .filter(|(id, _)| id.kind == base.kind && id.namespace == base.namespace)
        .filter_map(|(id, object)| Some((number(id)?, object.clone())))
        .collect();
    live.sort_by_key(|(number, _)| *number);
    Series { template: template.clone(), current: live.last().map_or(1, |(number, _)| *number), live }
}

/// Whether a new version would come out as `latest` has, since a webhook changes it or the server drops a field.
fn is_admitted_as(desired: &Object, latest: &Object, next: u64, snapshot: &Snapshot) -> Result<bool, Unplanned> {
    let (Some(resource), Some((base, _))) = (snapshot.catalog.resource_of(desired), version_of(desired)) else {
        return Ok(false);
    };
    let renamed = |object: &Object, name: &str| {
        let mut object = object.clone();
        object.edit(|value| {
            strip_bookkeeping(value);
            take(value, &["status"]);
            put(value, &["metadata", "name"], name);
        });
        object
    };
    let admitted = ask!(snapshot, Question::Admit(Arc::clone(resource), renamed(desired, &format!("{}-ver-{next}", base.name))) => Object);
    Ok(
        matches!(admitted, Ok(Some(admitted)) if !differs(&renamed(admitted, latest.name()), latest, &snapshot.app.rules)),
    )
}

fn differs(desired: &Object, live: &Object, rules: &Rules) -> bool {
    let ownership = Ownership::of(live, desired, rules);
    // An object from a backup of the first release has lost the annotation, and nothing else.
    let content = |object: &Object| {
        let mut content = visible(object, rules);
        put(&mut content, &["metadata", "annotations", VERSIONED], "");
        content
    };
    !ownership.proves_unchanged() && content(&ownership.predict()) != content(live)
}

fn rewrite_references(holder: &mut Manifest, all: &[Series], rules: &Rules) -> Result<(), Problem> {
    let namespace = holder.object.namespace().to_owned();
    for rule in rules.template_rules() {
        let targets: Vec<&Series> =
            all.iter().filter(|series| rule.resource_matchers.matches(&series.template.object)).collect();
        if targets.is_empty() {
            continue;
        }
        let redirect = |reference: &mut Value, name_key: &str| {
            let found =
                targets.iter().find(|series| refers_to(reference, name_key, &namespace, &series.template.object));
            found.map(|series| put(reference, &[name_key], series.name())).is_some()
        };
        for place in &rule.affected_resources.object_references {
            if place.resource_matchers.matches(&holder.object) {
                let name_key = place.name_key.as_deref().unwrap_or("name");
                holder
                    .object
                    .edit(|value| place.path.for_each_mut(value, |reference| _ = redirect(reference, name_key)));
            }
        }
        for (key, mut reference) in explicit_references(holder)? {
            if redirect(&mut reference, "name") {
                holder.object.edit(|value| put(value, &["metadata", "annotations", &key], to_yaml(&reference)));
            }
        }
    }
    Ok(())
}

fn explicit_references(holder: &Manifest) -> Result<Vec<(String, Value)>, Problem> {
    let parse = |(key, yaml): (&str, &str)| {
        let reference =
            manifest::parse(key, yaml).ok().and_then(|mut documents| documents.pop()).map(|document| document.value);
        let complete = reference
            .filter(|reference| ["apiVersion", "kind", "name"].iter().all(|field| reference[field].is_string()));
        let reference = complete
            .ok_or_else(|| holder.problem(format!("annotation {key} must be YAML with apiVersion, kind and name")))?;
        Ok((key.to_owned(), reference))
    };
    holder.object.annotation_family(EXPLICIT_REF).map(parse).collect()
}

fn refers_to(reference: &Value, name_key: &str, holder_namespace: &str, target: &Object) -> bool {
    let agrees = |field: &str, actual: &str| reference[field].as_str().is_none_or(|stated| stated == actual);
    let namespace = reference["namespace"].as_str().unwrap_or(holder_namespace);
    text(&reference[name_key]) == target.name()
        && (namespace == target.namespace() || namespace.is_empty() || target.namespace().is_empty())
        && agrees("kind", &target.kind().kind)
        && agrees("apiVersion", target.api_version())
}
