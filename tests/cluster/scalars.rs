//! Manifests mean to appctl what they mean to kubectl. These tests ask kubectl itself, and need no server.

use std::fs;
use std::process::Command;

use itertools::Itertools;
use serde_json::{Deserializer, Value};
use tempfile::TempDir;

use crate::support::control_plane::program;

const HEADER: &str = "apiVersion: example.test/v1\nkind: Sample\nmetadata: {name: sample}\n";

/// Scalars that can be both values and keys, separated by spaces.
const WORDS: &str = "y Y yes Yes YES yEs n N no No NO on On ON oN off Off OFF true True TRUE tRue false FALSE nULL \
    0 -0 +1 007 0644 -0644 089 0o644 0O17 0x1F 0X1f -0x1F 0x 0b101 -0b101 0b-1 0b2 1_000 1__0 _1 1_ 0_644 0x_F \
    9007199254740993 9223372036854775807 -9223372036854775808 -9223372036854775809 123456789012345678901234567890 \
    1.0 1.10 1. .5 -.5 .5_0 ._5 1_000.5 -0.0 0.1234567891 1e3 1E+3 1e6 1e-5 1e-7 1e19 1e21 1e999 12e03 1e 0x1p4 \
    1.234567890123456789e18 2.2250738585072011e-308 inf +inf -nan .iNf NaN 1.2.3 1:30 190:20:30 100m 1Gi 1,000 = \
    2001-12-14 2001-12-14T21:59:43.10-05:00 'yes' \"0644\" '<<' '~' ''";

fn kubectl_reads(text: &str) -> Result<Vec<Value>, String> {
    let folder = TempDir::new().expect("a temporary folder");
    fs::write(folder.path().join("kubeconfig"), "").expect("the folder is writable");
    fs::write(folder.path().join("input"), text).expect("the folder is writable");
    let output = Command::new(program("kubectl").expect("kubectl is installed"))
        .args("--kubeconfig=kubeconfig patch --local --type=merge --patch={} --output=json --filename=input".split(' '))
        .current_dir(&folder)
        .env_clear()
        .output()
        .expect("kubectl starts");
    if !output.status.success() {
        return Err(String::from_utf8_lossy_owned(output.stderr));
    }
    Ok(Deserializer::from_slice(&output.stdout).into_iter().try_collect().expect("kubectl prints JSON"))
}

/// Compares an object for each body, all in one run of kubectl.
#[track_caller]
fn assert_read_alike(bodies: impl IntoIterator<Item = String>) {
    let bodies: Vec<String> = bodies.into_iter().collect();
    let text = bodies.iter().map(|body| format!("{HEADER}{body}")).join("\n---\n");
    let expected = kubectl_reads(&text).expect("kubectl accepts the input");
    let actual = appctl::manifest::parse("input", &text).expect("appctl accepts the input");
    for (body, (actual, expected)) in bodies.iter().zip_eq(actual.iter().zip_eq(&expected)) {
        assert_eq!(&actual.value, expected, "for {body:?}");
    }
}

#[test]
fn values_are_read_as_by_kubectl() {
    let only_values = ["", "~", "null", "Null", "<<", "9223372036854775808", "18446744073709551615"];
    assert_read_alike(WORDS.split(' ').chain(only_values).map(|word| format!("value: {word}")));
}

#[test]
fn keys_are_read_as_by_kubectl() {
    assert_read_alike(WORDS.split(' ').chain([".inf", "-.inf", ".nan"]).map(|word| format!("{word}: value")));
}

#[test]
fn every_short_run_of_number_parts_is_read_as_by_kubectl() {
    let parts = ["0", "1", "8", "_", ".", "e", "+", "-", "0x", "0b"];
    let words = (0..4).map(|_| parts).multi_cartesian_product().map(|word| word.concat());
    assert_read_alike(words.chunks(20).into_iter().map(|mut words| format!("values:\n- {}", words.join("\n- "))));
}

#[test]
fn tags_styles_and_merges_are_read_as_by_kubectl() {
    assert_read_alike(
        [
            "tags: [!!str 1, !!int '1', !!float 1, !!bool 'on', !!null '', !!binary aGk=, !custom 1, ! 1]",
            "empty: !!str\nset: !!set {a, b}\ntime: !!timestamp 2001-12-14",
            "escapes: \"\\t\\e\\x41\\u00e9\\_\\0 \\\n  b\"\nsingle: 'it''s\n\n  folded'",
            "keep: |+\n  a\n\nstrip: |-\n  a\nfolded: >\n  a\n  b\n\n   c\nindented: |2\n    a",
            "crlf: |\r\n  a\r\n  b\r\nplain: a\r\n  b\r",
            "twice: 1\ntwice: 2\n1: a\n0x1: b",
            "number: &n 0x10\nvalue: *n\n*n : key\nagain: &n other\nlater: *n",
            "p: &p {a: 1, b: 1, c: 1}\nq: &q {b: 2, d: 2}\nmerged: {a: 0, <<: [*p, *q], c: 0}\nquoted: {'<<': *p}",
            "last: |\n  no line break at the end",
        ]
        .map(str::to_owned),
    );
}

#[test]
fn json_is_read_as_by_kubectl() {
    let text = r#"{"apiVersion": "v1", "kind": "SampleList", "items": [{"metadata": {"name": "a"},
        "values": [1.0, 1e3, -0, 0.1, 1e19, 9007199254740993, 9223372036854775808, "\/\ud83d\ude00"]}]}"#
        .repeat(2);
    let documents = appctl::manifest::parse("input", &text).expect("appctl accepts the input");
    assert_eq!(Ok(documents.into_iter().map(|document| document.value).collect()), kubectl_reads(&text));
}

#[test]
fn what_kubectl_cannot_turn_into_json_is_refused() {
    for body in ["a: .inf", "a: .NaN", "~: a", "18446744073709551615: a", "[a]: b", "a: !!int b", "<<: a", "a: &a [*a]"]
    {
        let text = format!("{HEADER}{body}");
        assert!(kubectl_reads(&text).is_err(), "kubectl accepts {body:?}");
        assert!(appctl::manifest::parse("input", &text).is_err(), "appctl accepts {body:?}");
    }
}
