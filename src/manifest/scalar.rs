//! What a YAML scalar means to kubectl.
//!
//! kubectl resolves scalars by go-yaml's reading of YAML 1.1, prints the result as JSON, and parses that again.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use itertools::Itertools;
use serde_json::Value;
use serde_saphyr::granit_parser::Tag;

use super::error::Problem;

const STANDARD_TAGS: &str = "tag:yaml.org,2002:";

/// A scalar whose type is known. It has yet to become a value or a key, which follow different rules.
#[derive(Clone)]
pub(super) enum Scalar<'a> {
    Null,
    Bool(bool),
    Int(i64),
    /// An integer that only `u64` can hold, and that kubectl rounds as it would a float.
    Large(u64),
    Float(f64),
    Text(Cow<'a, str>),
    /// The merge key, `<<`.
    Merge,
}

impl<'a> Scalar<'a> {
    pub fn resolve(text: Cow<'a, str>, is_plain: bool, tag: Option<&Tag>) -> Result<Self, Problem> {
        let Some(tag) = tag else {
            return Ok(if is_plain { Self::plain(text) } else { Self::Text(text) });
        };
        match (tag.suffix_in_namespace(STANDARD_TAGS).as_deref(), Self::plain(text.clone())) {
            (Some("null"), scalar @ Self::Null)
            | (Some("bool"), scalar @ Self::Bool(_))
            | (Some("int"), scalar @ (Self::Int(_) | Self::Large(_)))
            | (Some("float"), scalar @ Self::Float(_))
            | (Some("merge"), scalar @ Self::Merge) => Ok(scalar),
            (Some("float"), Self::Int(value)) => Ok(Self::Float(value as f64)),
            (Some("null"), _) => Err(Problem::TagMismatch("null")),
            (Some("bool"), _) => Err(Problem::TagMismatch("bool")),
            (Some("int"), _) => Err(Problem::TagMismatch("int")),
            (Some("float"), _) => Err(Problem::TagMismatch("float")),
            (Some("binary"), _) => binary(&text).map(|text| Self::Text(text.into())).ok_or(Problem::Binary),
            _ => Ok(Self::Text(text)),
        }
    }

    fn plain(text: Cow<'a, str>) -> Self {
        match text.as_ref() {
            "" | "~" | "null" | "Null" | "NULL" => Self::Null,
            "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => Self::Bool(true),
            "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => Self::Bool(false),
            ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Self::Float(f64::INFINITY),
            "-.inf" | "-.Inf" | "-.INF" => Self::Float(f64::NEG_INFINITY),
            ".nan" | ".NaN" | ".NAN" => Self::Float(f64::NAN),
            "<<" => Self::Merge,
            other => Self::numeric(other).unwrap_or(Self::Text(text)),
        }
    }

    fn numeric(text: &str) -> Option<Self> {
        match text.bytes().next()? {
            b'0'..=b'9' | b'+' | b'-' => {}
            // go-yaml ignores underscores anywhere, except in a number that starts with a point.
            b'.' if underscores_separate_digits(text) => {}
            _ => return None,
        }
        let digits: Cow<str> = if text.contains('_') { text.replace('_', "").into() } else { text.into() };
        // Rust also reads `+inf` and `-nan`, and rounds `1e999` to infinity. All of those are text to kubectl.
        Self::integer(&digits).or_else(|| digits.parse().ok().filter(|value: &f64| value.is_finite()).map(Self::Float))
    }

    /// Reads an integer literal of Go, where a leading zero means octal.
    fn integer(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (radix, digits) = match unsigned.split_at_checked(2) {
            Some(("0x" | "0X", digits)) => (16, digits),
            Some(("0o" | "0O", digits)) => (8, digits),
            Some(("0b" | "0B", digits)) => (2, digits),
            _ if unsigned.starts_with('0') => (8, unsigned),
            _ => (10, unsigned),
        };
        if digits.starts_with(['+', '-']) {
            // go-yaml lets a sign follow this one prefix.
            return i64::from_str_radix(text.strip_prefix("0b")?, 2).ok().map(Self::Int);
        }
        let magnitude = u64::from_str_radix(digits, radix).ok()?;
        let value = if text.starts_with('-') { -i128::from(magnitude) } else { i128::from(magnitude) };
        i64::try_from(value).ok().map(Self::Int).or((text == unsigned).then_some(Self::Large(magnitude)))
    }

    pub fn into_value(self) -> Result<Value, Problem> {
        Ok(match self {
            Self::Null => Value::Null,
            Self::Bool(value) => value.into(),
            Self::Int(value) => value.into(),
            Self::Large(value) => number(value as f64),
            Self::Float(value) if value.is_finite() => number(value),
            Self::Float(_) => return Err(Problem::NotFinite),
            Self::Text(text) => Value::String(compact(text)),
            Self::Merge => "<<".into(),
        })
    }

    /// JSON keys are strings, so kubectl prints the others: `on` becomes `true` and `0x10` becomes `16`.
    pub fn into_key(self) -> Result<String, Problem> {
        Ok(match self {
            Self::Null | Self::Large(_) => return Err(Problem::UnusableKey),
            Self::Bool(value) => value.to_string(),
            Self::Int(value) => value.to_string(),
            Self::Float(value) => float_key(value as f32),
            Self::Text(text) => compact(text),
            Self::Merge => "<<".to_owned(),
        })
    }
}

/// Go prints a whole float without a point, so that kubectl sends `1.0` and `1e3` as integers.
pub(super) fn number(value: f64) -> Value {
    let printed = value.to_string();
    printed.parse::<i64>().map(Value::from).or_else(|_| printed.parse::<u64>().map(Value::from)).unwrap_or(value.into())
}

fn underscores_separate_digits(text: &str) -> bool {
    let is_digit = |character: char| character.is_ascii_digit();
    text.split('_').tuple_windows().all(|(left, right)| left.ends_with(is_digit) && right.starts_with(is_digit))
}

/// Prints as Go's `%g` does, but for YAML's names of the values that are not finite.
fn float_key(value: f32) -> String {
    let scientific = format!("{value:e}");
    match scientific.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((_, -4..6)) => value.to_string(),
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None if value.is_nan() => ".nan".to_owned(),
        None if value > 0.0 => ".inf".to_owned(),
        None => "-.inf".to_owned(),
    }
}

/// Refuses bytes that are not UTF-8, where kubectl would silently replace them.
fn binary(text: &str) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok()?).ok()
}

/// The parser's buffers grow by doubling, and these strings last for the whole run.
fn compact(text: Cow<str>) -> String {
    let mut text = text.into_owned();
    text.shrink_to_fit();
    text
}
