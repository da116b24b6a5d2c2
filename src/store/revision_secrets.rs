//! The Secrets that hold a revision, and those that hold the values which a deploy overwrites.

use std::io::{BufWriter, Read};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use futures::future::try_join_all;
use itertools::Itertools;
use serde_json::{Value, json};

use super::Store;
use super::record::Record;
use super::revisions::{FORMAT, HEAD, Revision, RevisionOutcome, Revisions, VALUES_OF, secrets};
use crate::cluster::{Guard, Mode};
use crate::error::Error;
use crate::object::json::{fingerprint, put, text};
use crate::object::{ApiError, ApiErrorKind, Object, ObjectId, keys, kinds, random_suffix};
use crate::plan::Content;

/// A Secret holds at most 1 MiB.
const PART_SIZE: usize = 900 << 10;
/// Far more than any input gives. It stops a damaged revision from filling the memory.
const LARGEST: u64 = 2 << 30;

/// A revision that is ready to be written.
pub(crate) struct Packed {
    pub revision: Revision,
    bytes: Vec<u8>,
}

impl Packed {
    pub fn new(app: &Store, revision: Revision, content: &Content) -> Self {
        let mut encoder = BufWriter::with_capacity(1 << 16, GzEncoder::new(Vec::new(), Compression::new(2)));
        // Writing to memory does not fail.
        let _ = serde_json::to_writer(&mut encoder, content);
        let bytes = encoder.into_inner().ok().and_then(|encoder| encoder.finish().ok()).unwrap_or_default();
        let secret = format!("{}.revision-{}-{}", name_start(&app.name), revision.number, random_suffix());
        Self {
            revision: Revision { format: FORMAT, parts: bytes.len().div_ceil(PART_SIZE), secret, ..revision },
            bytes,
        }
    }
}

fn name_start(name: &str) -> String {
    name.chars()
        .take(200)
        .collect::<String>()
        .trim_end_matches(['.', '-'])
        .replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-")
}

fn part_name(revision: &Revision, index: usize) -> String {
    if index == 0 { revision.secret.clone() } else { format!("{}.{index}", revision.secret) }
}

/// Owned by the record, if that is in the same namespace.
fn secret_of(record: &Record, namespace: &str, name: &str, sort: &str, data: Value) -> Value {
    let labels = json!({keys::REVISION_OF: record.spec.label_value});
    let metadata =
        json!({"name": name, "namespace": namespace, "labels": labels, "ownerReferences": owners(record, namespace)});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": sort, "data": data})
}

fn owners(record: &Record, namespace: &str) -> Value {
    let owner = |stored: &Object| json!({"apiVersion": "v1", "kind": "ConfigMap", "name": stored.name(), "uid": stored.uid(), "controller": true});
    record.stored.iter().filter(|stored| stored.namespace() == namespace).map(owner).collect()
}

impl Store {
    /// One try. The first Secret is written last, so that a revision is either whole or absent.
    pub async fn store_revision(&self, record: &Record, Packed { revision, bytes }: &Packed) -> Result<(), ApiError> {
        let write = async |(index, part): (usize, &[u8])| {
            let data = json!({"part": BASE64_STANDARD.encode(part)});
            let mut secret = secret_of(record, &self.namespace, &part_name(revision, index), "appctl/revision", data);
            if index == 0 {
                put(&mut secret, &["metadata", "labels", HEAD], revision.number.to_string());
                put(&mut secret, &["metadata", "annotations", HEAD], json!(revision).to_string());
            }
            self.create_secret(&Object::new(secret)).await
        };
        try_join_all(bytes.chunks(PART_SIZE).enumerate().skip(1).map(write).collect_vec()).await?;
        write((0, &bytes[..bytes.len().min(PART_SIZE)])).await
    }

    /// One of that name comes from an earlier try.
    async fn create_secret(&self, secret: &Object) -> Result<(), ApiError> {
        match self.cluster.post(&secrets(), secret, Mode::Real).await {
            Err(error) if !error.is(ApiErrorKind::Conflict) => Err(error),
            _ => Ok(()),
        }
    }

    /// Writes the revision's outcome.
    pub async fn close_revision(&self, revision: &Revision) -> Result<(), ApiError> {
        let head = Object::new(
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": revision.secret, "namespace": self.namespace}}),
        );
        let (resource, patch) = (secrets(), json!({"metadata": {"annotations": {HEAD: json!(revision).to_string()}}}));
        Self::write(ApiErrorKind::NotFound, || {
            self.cluster.merge(&resource, &head, patch.clone(), Guard::None, Mode::Urgent)
        })
        .await
    }

    pub async fn read_revision(&self, revision: &Revision) -> Result<Content, Error> {
        let damaged = |cause: &str| {
            let Revision { number, secret, .. } = revision;
            Error::Record(format!(
                "Revision {number} of app {self} is damaged ({cause}): choose another, or delete the Secret {secret} and deploy again"
            ))
        };
        if revision.outcome == RevisionOutcome::Damaged {
            return Err(damaged(&format!("its annotation {HEAD} cannot be read")));
        } else if revision.format > FORMAT {
            return Err(Error::Record(format!(
                "Revision {} of app {self} is from a newer appctl: upgrade appctl",
                revision.number
            )));
        }
        let (resource, mut bytes) = (secrets(), Vec::new());
        for indices in &(0..revision.parts).chunks(16).into_iter().map(Vec::from_iter).take(1000).collect_vec() {
            let ids = indices
                .iter()
                .map(|index| ObjectId::new(kinds::SECRET, &self.namespace, &part_name(revision, *index)))
                .collect_vec();
            let parts = try_join_all(ids.iter().map(|id| self.cluster.get(&resource, id))).await;
            for (part, id) in
                parts.map_err(Error::while_doing(format!("Reading revision {}", revision.number)))?.iter().zip(&ids)
            {
                let part = part.as_ref().ok_or_else(|| damaged(&format!("the Secret {} is missing", id.name)))?;
                bytes.extend(BASE64_STANDARD.decode(text(&part.value()["data"]["part"])).unwrap_or_default());
            }
        }
        let mut json = Vec::new();
        GzDecoder::new(&bytes[..])
            .take(LARGEST)
            .read_to_end(&mut json)
            .map_err(|_| damaged("its data cannot be unpacked"))?;
        serde_json::from_slice(&json).map_err(|_| damaged("its data is not a revision"))
    }

    /// Keeps the values that a Secret had at revision `base`. A copy that a failed deploy has made since stays.
    pub async fn copy_values(&self, record: &Record, secret: &Object, base: u64) -> Result<(), ApiError> {
        let unique = fingerprint(&format!("{}/{}", record.spec.label_value, secret.name()));
        let name = format!("{}.at-revision-{base}-{}", name_start(secret.name()), &unique[..8]);
        let mut copy =
            secret_of(record, secret.namespace(), &name, "appctl/previous-values", secret.value()["data"].clone());
        put(&mut copy, &["metadata", "labels", VALUES_OF], base.to_string());
        put(&mut copy, &["metadata", "annotations", VALUES_OF], secret.name());
        let copy = Object::new(copy);
        Self::write(ApiErrorKind::Conflict, || self.create_secret(&copy)).await
    }

    /// Hands one of these Secrets to a renamed app's record. A revision moves beside it, and a copy stays where it is.
    pub async fn pass_secret(&self, secret: &Object, to: &Record) -> Result<(), ApiError> {
        let resource = &*secrets();
        if Revisions::is_copy(secret) || secret.namespace() == to.id.namespace {
            let patch = json!({"metadata": {"ownerReferences": owners(to, secret.namespace())}});
            return Self::write(ApiErrorKind::NotFound, || {
                self.cluster.merge(resource, secret, patch.clone(), Guard::Same(secret), Mode::Real)
            })
            .await;
        }
        let Some(whole) = self.cluster.reread(resource, secret).await? else { return Ok(()) };
        let mut moved =
            secret_of(to, &to.id.namespace, whole.name(), text(&whole.value()["type"]), whole.value()["data"].clone());
        ["labels", "annotations"]
            .iter()
            .for_each(|section| put(&mut moved, &["metadata", section], whole.metadata()[section].clone()));
        self.create_secret(&Object::new(moved)).await
    }
}
