//! Text from users and the cluster, made safe to show.

use std::borrow::Cow;

use jiff::Timestamp;

use crate::object::json::is_control;

/// Escapes what a terminal would act on, except line breaks and tabs.
pub fn printable(text: &str) -> Cow<'_, str> {
    escaped(text, |character| is_control(character) && !matches!(character, '\n' | '\t'))
}

/// Escapes line breaks and tabs too, so that the text cannot pass for another line or column.
pub fn one_line(text: &str) -> Cow<'_, str> {
    escaped(text, is_control)
}

fn escaped(text: &str, is_unsafe: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.contains(&is_unsafe) {
        return text.into();
    }
    text.chars().map(|c| if is_unsafe(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// How long ago, in the largest unit that fits.
pub fn age(since: Option<Timestamp>) -> String {
    let Some(since) = since else { return String::new() };
    let seconds = Timestamp::now().duration_since(since).as_secs().max(0);
    let units = [(365 * 86_400, 'y'), (86_400, 'd'), (3600, 'h'), (60, 'm')];
    let (length, unit) = units.into_iter().find(|(length, _)| seconds >= *length).unwrap_or((1, 's'));
    format!("{}{unit}", seconds / length)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_become_escapes() {
        assert_eq!(printable("a\u{1b}[2J\r\n\u{9b}\u{202e}é"), "a\\u{1b}[2J\\r\n\\u{9b}\\u{202e}é");
        assert_eq!(one_line("a\nb\tc"), "a\\nb\\tc");
    }
}
