use std::io;

use super::{assert_mentions, parse_error, read_error, read_errors, text_source, values};
use crate::manifest::budget::{Budget, Meter};
use crate::manifest::error::Problem;
use crate::manifest::input::read_all;
use crate::manifest::limits::MIB;
use crate::manifest::limits::{MAX_DEPTH, MAX_INPUT_BYTES, MAX_OBJECTS, MAX_PARSED_BYTES};
use crate::manifest::{Source, text};

fn nested(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

#[test]
fn nesting_is_accepted_up_to_the_limit() {
    for (open, close) in [("a: ", ""), ("{\"a\": ", "}")] {
        assert_eq!(values(&format!("{open}{}{close}", nested(MAX_DEPTH - 1))).len(), 1);
        for depth in [MAX_DEPTH, 100_000] {
            assert_mentions(&parse_error(&format!("{open}{}{close}", nested(depth))), &["depth limit"]);
        }
    }
    assert_mentions(&parse_error(&"- ".repeat(100_000)), &["depth limit"]);
}

#[test]
fn aliases_count_towards_nesting() {
    assert_mentions(
        &parse_error(&format!("a: &a {}\nb: [*a]", nested(MAX_DEPTH - 1))),
        &["app.yaml:2:", "depth limit"],
    );
}

#[test]
fn an_alias_bomb_is_refused() {
    let levels: String = (1..30).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))).collect();
    for seed in ["lol", "[]", "~"] {
        assert_mentions(&parse_error(&format!("a0: &a0 {seed}\n{levels}")), &["aliases", "limit"]);
    }
    let long_text = format!("a: &a {}\nb: [{}]", "x".repeat(MIB), "*a,".repeat(1000));
    assert_mentions(&parse_error(&long_text), &["aliases", "limit"]);
}

#[test]
fn one_anchor_may_be_used_many_times() {
    let document = values(&format!("a: &a {{app: shop}}\nb: [{}]", "*a,".repeat(5000))).remove(0);
    assert_eq!(document["b"][4999]["app"], "shop");
}

#[tokio::test]
async fn the_object_limit_spans_all_sources_and_is_reported_once() {
    let half = text_source(&format!("{{\"items\": [{}0]}}", "0,".repeat(MAX_OBJECTS / 2)));
    let errors = read_errors(&[half.clone(), half.clone(), half]).await;
    assert_eq!(errors.iter().filter(|error| error.contains("100000 objects")).count(), 1);
}

#[test]
fn an_endless_stream_is_cut_off() {
    let budget = Budget::default();
    budget.spend_input(MAX_INPUT_BYTES - 3 * MIB).unwrap();
    assert!(matches!(read_all(io::repeat(b'#'), 0, &budget), Err(Problem::TooManyBytes)));
}

#[tokio::test]
async fn an_oversized_file_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(MAX_INPUT_BYTES as u64 + 1).unwrap();
    assert_mentions(&read_error(Source::Path(file.path().into())).await, &["256 MiB"]);
}

#[test]
fn aliases_are_limited_over_all_documents() {
    let document = format!("---\na: &a {}\nb: [{}]\n", "x".repeat(MIB / 8), "*a, ".repeat(80));
    assert!(crate::manifest::parse("app.yaml", &document).is_ok());
    assert_mentions(
        &crate::manifest::parse("app.yaml", &document.repeat(11)).map(drop).unwrap_err().to_string(),
        &["aliases", "100 MiB"],
    );
}

#[test]
fn parsing_stops_when_the_values_outgrow_their_memory() {
    for (open, close) in [("a: [", "]"), ("{\"a\": [", "0]}")] {
        let budget = Budget::default();
        Meter::new(&budget).add(MAX_PARSED_BYTES - MIB).unwrap();
        let tiny_mappings = format!("{open}{}{close}", "{\"a\": 0},".repeat(2000));
        let error = text::parse(&"app.yaml".into(), &tiny_mappings, &budget).map(drop).unwrap_err();
        assert_mentions(&error.to_string(), &["memory"]);
    }
}
