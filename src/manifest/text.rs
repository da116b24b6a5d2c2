//! Parses the text of one file, on several threads if it is long.

use std::sync::Arc;

use rayon::prelude::*;

use super::budget::{Budget, Meter};
use super::error::Problem;
use super::list::Sink;
use super::split::{Part, line_of};
use super::{Document, ManifestError, json, yaml};

/// Less text than this is not worth handing to another thread.
const BATCH_BYTES: usize = 32 * 1024;

pub(super) fn parse(file: &Arc<str>, text: &str, budget: &Budget) -> Result<Vec<Document>, ManifestError> {
    let whole = Part::whole(file, text);
    if let Some(offset) = text.find('\0') {
        return Err(Problem::Nul.at(whole.origin(line_of(text, offset))));
    }
    if text.len() <= BATCH_BYTES {
        return parse_batch(whole, budget);
    }
    let batches: Vec<Part> = whole.split(BATCH_BYTES).collect();
    // Batches differ widely in size, so each is a job of its own. All results are kept, so that the error reported is
    // the first in the file and not the first to be found.
    let parsed: Vec<Result<Vec<Document>, ManifestError>> =
        batches.into_par_iter().with_max_len(1).map(|batch| parse_batch(batch, budget)).collect();
    itertools::process_results(parsed, |batches| batches.flatten().collect())
}

fn parse_batch(batch: Part, budget: &Budget) -> Result<Vec<Document>, ManifestError> {
    let mut meter = Meter::new(budget);
    let mut documents = Vec::new();
    for part in batch.split(0).map(Part::without_prefix) {
        let before = documents.len();
        let mut parse_with = |parser: Parser| {
            documents.truncate(before);
            parser(part, &mut meter, &mut |root| root.unpack(part, budget, &mut documents))
        };
        if json::is_likely(part.text) {
            // As in kubectl, what only looked like JSON gets a second chance as a YAML flow mapping.
            parse_with(json::parse).or_else(|error| parse_with(yaml::parse).map_err(|_| error))?;
        } else {
            parse_with(yaml::parse)?;
        }
    }
    Ok(documents)
}

type Parser = fn(Part, &mut Meter, &mut Sink) -> Result<(), ManifestError>;
