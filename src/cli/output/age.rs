//! Times as tables show them.

use jiff::Timestamp;

/// How long ago, in the largest unit that fits.
pub fn age(since: Option<Timestamp>) -> String {
    let Some(since) = since else { return String::new() };
    let seconds = Timestamp::now().duration_since(since).as_secs().max(0);
    let units = [(365 * 86_400, 'y'), (86_400, 'd'), (3600, 'h'), (60, 'm')];
    let (length, unit) = units.into_iter().find(|(length, _)| seconds >= *length).unwrap_or((1, 's'));
    format!("{}{unit}", seconds / length)
}

pub fn to_second(time: Option<Timestamp>) -> String {
    time.map_or_default(|time| format!("{time:.0}"))
}
