//! Counts the input against its limits.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::Value;

use super::error::Problem;
use super::limits::{MAX_ALIAS_BYTES, MAX_INPUT_BYTES, MAX_OBJECTS, MAX_PARSED_BYTES};

/// What one call has used so far of the limits that its sources share.
#[derive(Default)]
pub(super) struct Budget {
    input: AtomicUsize,
    objects: AtomicUsize,
    parsed: AtomicUsize,
    aliases: AtomicUsize,
}

impl Budget {
    pub fn spend_input(&self, bytes: usize) -> Result<(), Problem> {
        spend(&self.input, bytes, MAX_INPUT_BYTES, Problem::TooManyBytes)
    }

    pub fn spend_objects(&self, count: usize) -> Result<(), Problem> {
        spend(&self.objects, count, MAX_OBJECTS, Problem::TooManyObjects)
    }
}

fn spend(used: &AtomicUsize, amount: usize, limit: usize, problem: Problem) -> Result<(), Problem> {
    let total = used.fetch_add(amount, Ordering::Relaxed).saturating_add(amount);
    if total > limit { Err(problem) } else { Ok(()) }
}

/// Estimates the memory of the values that one thread builds. It reports in batches, so that threads do not contend.
pub(super) struct Meter<'a> {
    budget: &'a Budget,
    total: usize,
    reported: usize,
}

impl<'a> Meter<'a> {
    const BATCH: usize = 16 * 1024;
    /// A B-tree sets aside room for eleven entries at a time.
    const MAP_NODE: usize = 11 * (size_of::<String>() + size_of::<Value>());

    pub fn new(budget: &'a Budget) -> Self {
        Self { budget, total: 0, reported: 0 }
    }

    pub fn total(&self) -> usize {
        self.total
    }

    /// Counts `value` itself, without the values inside it.
    pub fn count(&mut self, value: &Value) -> Result<(), Problem> {
        let heap = match value {
            Value::String(text) => text.len(),
            Value::Object(map) if !map.is_empty() => Self::MAP_NODE,
            _ => 0,
        };
        self.add(size_of::<Value>() + heap)
    }

    pub fn count_key(&mut self, key: &str) -> Result<(), Problem> {
        self.add(size_of::<String>() + key.len())
    }

    /// Counts the copy that an alias makes.
    pub fn count_alias(&mut self, bytes: usize) -> Result<(), Problem> {
        spend(&self.budget.aliases, bytes, MAX_ALIAS_BYTES, Problem::AliasExpansion)?;
        self.add(bytes)
    }

    pub fn add(&mut self, bytes: usize) -> Result<(), Problem> {
        self.total += bytes;
        if self.total - self.reported < Self::BATCH {
            return Ok(());
        }
        let batch = self.total - std::mem::replace(&mut self.reported, self.total);
        spend(&self.budget.parsed, batch, MAX_PARSED_BYTES, Problem::TooMuchMemory)
    }
}
