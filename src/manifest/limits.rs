//! Limits that keep a mistaken or hostile input from using up memory, the stack or the user's patience.

use std::time::Duration;

pub(super) const MIB: usize = 1 << 20;

/// The most bytes that all sources may hold together: 256 MiB.
pub const MAX_INPUT_BYTES: usize = 256 * MIB;

/// The most documents and list items that all sources may hold together.
pub const MAX_OBJECTS: usize = 100_000;

/// The most mappings and sequences that may lie inside one another, aliases included.
///
/// `serde_json` reads 128 levels, and the API server's replies wrap an object in a few more.
pub const MAX_DEPTH: usize = 100;

/// The most memory, by estimate, that aliases may add to all sources together: 100 MiB.
pub const MAX_ALIAS_BYTES: usize = 100 * MIB;

/// The most memory, by estimate, that all documents may take once parsed: 2 GiB.
///
/// Real manifests grow about tenfold, but a text made of tiny mappings can grow a hundredfold.
pub const MAX_PARSED_BYTES: usize = 2048 * MIB;

/// How long the download of one URL may take in all.
pub const URL_TIMEOUT: Duration = Duration::from_secs(60);
