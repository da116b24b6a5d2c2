//! Text from users and the cluster, made safe to show.

use std::borrow::Cow;

/// Whether a terminal or a YAML parser may do more with the character than show it.
pub fn is_control(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// Escapes in a JSON text the control characters that JSON itself allows.
pub fn escape_controls(json: String) -> String {
    let is_unescaped = |character: char| character > '~' && is_control(character);
    if !json.contains(is_unescaped) {
        return json;
    }
    json.chars().map(|c| if is_unescaped(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() }).collect()
}

/// Escapes what a terminal would act on, except line breaks and tabs.
#[cfg(any(feature = "cli", test))]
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_become_escapes() {
        assert_eq!(printable("a\u{1b}[2J\r\n\u{9b}\u{202e}é"), "a\\u{1b}[2J\\r\n\\u{9b}\\u{202e}é");
        assert_eq!(one_line("a\nb\tc"), "a\\nb\\tc");
    }
}
