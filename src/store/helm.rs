//! Helm's records of its releases, in Secrets or in ConfigMaps.

use std::collections::BTreeSet;
use std::io::Read;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use futures::future::join_all;
use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::record::config_maps;
use super::revisions::secrets;
use crate::cluster::{Cluster, Detail, Guard, Mode, Query};
use crate::error::Error;
use crate::manifest;
use crate::object::json::text;
use crate::object::{ApiError, ApiErrorKind, Object, Resource, Selector, keys, kinds};
use crate::plan::ReleaseRevision;

/// The most that one record may unpack to.
const LARGEST: u64 = 64 << 20;
const PROGRESS: &str = "appctl/state";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    version: u64,
    info: Option<Info>,
    manifest: String,
    hooks: Option<Vec<StoredHook>>,
    chart: Option<Chart>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Info {
    status: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StoredHook {
    kind: String,
    name: String,
    manifest: String,
    last_run: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Chart {
    files: Option<Vec<File>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct File {
    name: String,
    data: Option<String>,
}

/// How far the delete of a release has come. It is kept on the newest record.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ReleaseProgress {
    /// The tokens of the hooks that have succeeded.
    pub done: BTreeSet<String>,
    pub departing: Vec<String>,
}

impl ReleaseProgress {
    pub fn on(record: &Object) -> Self {
        record.annotation(PROGRESS).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }

    pub async fn save(&self, cluster: &Cluster, record: &Object) -> Result<(), ApiError> {
        let patch = json!({"metadata": {"annotations": {PROGRESS: json!(self).to_string()}}});
        cluster.merge(&resource_of(record), record, patch, Guard::Same(record), Mode::Real).await.map(drop)
    }
}

fn resource_of(record: &Object) -> Arc<Resource> {
    if record.is(kinds::SECRET) { secrets() } else { config_maps() }
}

/// Which records are meant.
#[derive(Clone, Copy)]
pub(crate) enum Records<'a> {
    All,
    Of(&'a str),
    /// Those that the app with this label value has hidden from Helm.
    TakenBy(&'a str),
}

/// In order of release and revision. A caller may have the right to one driver's kind only, if that has any.
pub(crate) async fn release_records(
    cluster: &Cluster,
    namespace: &str,
    which: Records<'_>,
    detail: Detail,
) -> Result<Vec<Object>, ApiError> {
    let selector = match which {
        Records::All => Selector::equal("owner", "helm").and(Selector::exists("name")),
        Records::Of(name) => Selector::equal("owner", "helm").and(Selector::equal("name", name)),
        Records::TakenBy(label) => {
            Selector::equal("owner", keys::FIELD_MANAGER).and(Selector::equal(keys::TAKEN_BY, label))
        }
    };
    let list = async |resource| {
        cluster.list(&Query::new(&resource, namespace, detail).labelled(&selector)).await.map(|listing| listing.objects)
    };
    let found = match tokio::join!(list(secrets()), list(config_maps())) {
        (Ok(one), Ok(other)) => [one, other].concat(),
        (Ok(found), Err(error)) if error.is(ApiErrorKind::Forbidden) => found,
        (Err(error), Ok(found)) if error.is(ApiErrorKind::Forbidden) && !found.is_empty() => found,
        (Err(error), _) | (_, Err(error)) => return Err(error),
    };
    let key = |record: &Object| {
        Some((
            record.namespace().to_owned(),
            record.label("name")?.to_owned(),
            record.label("version")?.parse::<u64>().ok()?,
        ))
    };
    Ok(found.into_iter().filter(|record| key(record).is_some()).sorted_by_cached_key(key).collect())
}

/// The records with only their metadata, and what they held.
pub(crate) async fn read_release(
    cluster: &Cluster,
    namespace: &str,
    name: &str,
) -> Result<(Vec<Object>, Vec<ReleaseRevision>), Error> {
    let records = release_records(cluster, namespace, Records::Of(name), Detail::Full).await;
    let records = records.map_err(Error::while_doing(format!("Reading the Helm release '{name}'")))?;
    let revision = |record: &Object| {
        decode(record).map_err(|cause| Error::Record(format!("The Helm record {record} is damaged ({cause}), so the release's objects are not known: restore it, or delete it to go by the other revisions")))
    };
    let revisions = records.par_iter().map(revision).collect::<Result<_, _>>()?;
    Ok((records.into_iter().map(Object::into_metadata).collect(), revisions))
}

/// The newest revision of each release that is not uninstalled, with its record. What cannot be read is left out.
pub(crate) async fn live_releases(
    cluster: &Cluster,
    namespace: &str,
    is_wanted: impl Fn(&Object) -> bool,
) -> Result<Vec<(Object, ReleaseRevision)>, ApiError> {
    let records = release_records(cluster, namespace, Records::All, Detail::Metadata).await?;
    let newest = records.iter().rev().unique_by(|record| (record.namespace(), record.label("name")));
    let read = async |record: &Object| {
        let whole = cluster.get(&resource_of(record), record.id()).await.ok()??;
        Some((record.clone(), decode(&whole).ok()?))
    };
    let live = newest.filter(|record| record.label("status") != Some("uninstalled") && is_wanted(record));
    Ok(join_all(live.map(read).collect_vec()).await.into_iter().flatten().collect())
}

/// No cause quotes the record, which holds the user's values.
fn decode(record: &Object) -> Result<ReleaseRevision, &'static str> {
    let base64 = |bytes: &[u8]| BASE64_STANDARD.decode(bytes).map_err(|_| "it is not base64");
    let data = text(&record.value()["data"]["release"]).as_bytes();
    let mut bytes = if record.is(kinds::SECRET) { base64(&base64(data)?)? } else { base64(data)? };
    if bytes.starts_with(&[0x1f, 0x8b]) {
        let packed = std::mem::take(&mut bytes);
        GzDecoder::new(&packed[..]).take(LARGEST + 1).read_to_end(&mut bytes).map_err(|_| "it cannot be unpacked")?;
    }
    if bytes.len() as u64 > LARGEST {
        return Err("it unpacks to more than 64 MiB");
    }
    let stored = serde_json::from_slice::<Stored>(&bytes)
        .ok()
        .filter(|stored| stored.version > 0)
        .ok_or("it is not a release")?;
    let objects_in = |yaml: &str| {
        manifest::parse("release", yaml)
            .map(|documents| documents.into_iter().map(|document| Object::new(document.value)))
    };
    let manifests = stored.hooks.iter().flatten().map(|hook| &hook.manifest).chain([&stored.manifest]);
    let objects: Vec<Object> =
        manifests.map(|yaml| objects_in(yaml)).flatten_ok().try_collect().map_err(|_| "its manifest cannot be read")?;
    let files = stored
        .chart
        .iter()
        .flat_map(|chart| chart.files.iter().flatten())
        .filter(|file| file.name.starts_with("crds/"));
    let crds = files
        .filter_map(|file| objects_in(&String::from_utf8(base64(file.data.as_ref()?.as_bytes()).ok()?).ok()?).ok())
        .flatten();
    Ok(ReleaseRevision {
        succeeded: stored
            .hooks
            .iter()
            .flatten()
            .filter(|hook| hook.last_run["phase"] == "Succeeded")
            .map(|hook| (hook.kind.clone(), hook.name.clone()))
            .collect(),
        number: stored.version,
        status: stored.info.unwrap_or_default().status,
        crds: crds.filter(|crd| crd.is(kinds::CRD)).map(|crd| crd.name().to_owned()).collect(),
        objects: objects
            .into_iter()
            .filter(|object| !object.kind().kind.is_empty() && object.metadata().is_object())
            .collect(),
    })
}
