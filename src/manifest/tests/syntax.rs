use serde_json::json;

use super::{assert_mentions, config_map, lines, parse_error, values};

#[test]
fn scalars_and_keys_follow_yaml_1_1() {
    let text = "mode: 0644\nflag: off\nbig: 1_000\nwhole: 1e3\nquoted: 'yes'\nmax: 9223372036854775807\non: 1\n0x10: ~";
    let expected = json!({
        "mode": 420, "flag": false, "big": 1000, "whole": 1000, "quoted": "yes", "max": i64::MAX, "true": 1, "16": null,
    });
    assert_eq!(values(text), [expected]);
}

#[test]
fn empty_documents_are_skipped_and_the_others_know_their_first_line() {
    assert_eq!(
        lines("# licence\n---\n\n---\n# Source: a.yaml\na: 1\n--- # c\nnull\n---#c\nb: 2\n...\nc: 3\n---"),
        [6, 10, 12]
    );
    assert!(values("").is_empty());
}

#[test]
fn dashes_inside_a_scalar_do_not_end_the_document() {
    assert_eq!(values("a: |\n  ---\n  b\nc: \"d\n----\"\n"), [json!({"a": "---\nb\n", "c": "d ----"})]);
}

#[test]
fn a_directive_stays_with_its_document() {
    let text = "a: 1\n...\n%TAG !s! tag:yaml.org,2002:\n# c\n---\nb: !s!int '2'\n";
    assert_eq!(values(text), [json!({"a": 1}), json!({"b": 2})]);
}

#[test]
fn windows_line_ends_do_not_reach_values() {
    assert_eq!(values("a: |\r\n  b\r\n  c\r\n---\r\nd: e\r\n"), [json!({"a": "b\nc\n"}), json!({"d": "e"})]);
}

#[test]
fn concatenated_files_may_each_have_a_byte_order_mark() {
    for joint in ["---\n\u{feff}", "\u{feff}---\n", "---\u{feff}\n", "\u{feff}# c\n---\n", "\u{feff}"] {
        assert_eq!(values(&format!("\u{feff}a: 1\n{joint}a: 2\n")), [json!({"a": 1}), json!({"a": 2})], "{joint:?}");
    }
}

#[test]
fn json_objects_may_follow_one_another() {
    let text = "{\n\t\"a\": 1.0\n}\n{\"b\": \"\\ud83d\\ude00\\/\"}\u{feff}{\"c\": []}\n---\nd: 4\n";
    assert_eq!(values(text), [json!({"a": 1}), json!({"b": "😀/"}), json!({"c": []}), json!({"d": 4})]);
    assert_eq!(lines(text), [1, 4, 4, 6]);
}

#[test]
fn what_only_starts_like_json_is_read_as_yaml() {
    assert_eq!(values("{\"a\": yes, b: 010}"), [json!({"a": true, "b": 8})]);
    assert_eq!(values("{\"a\": 1} # comment"), [json!({"a": 1})]);
}

#[test]
fn the_first_merged_mapping_wins_over_earlier_keys_but_not_later_ones() {
    let text = "p: &p {a: 1, b: 1, c: 1}\nq: &q {b: 2, d: 2}\nmerged: {a: 0, <<: [*p, *q], c: 0}";
    assert_eq!(values(text)[0]["merged"], json!({"a": 1, "b": 1, "c": 0, "d": 2}));
}

#[test]
fn list_items_know_their_own_lines() {
    assert_eq!(lines("before: [1, 2]\nitems:\n- a: [1]\n  items: [2]\n# c\n- b: 2\nafter: [3]\nkind: List\n"), [3, 6]);
    assert_eq!(lines("{\"a\": 1}\n{\"items\": [\n{\"a\": 1},\n\n{\"b\":\n2}]}\n{\"c\": 3}"), [1, 3, 5, 7]);
}

#[test]
fn items_of_a_typed_list_inherit_its_type() {
    let items = values("apiVersion: v1\nkind: SecretList\nitems: [{}, {kind: Other}]");
    assert_eq!(items, [json!({"apiVersion": "v1", "kind": "Secret"}), json!({"kind": "Other"})]);
}

#[test]
fn a_named_object_with_items_is_not_a_list() {
    assert_eq!(values("kind: Basket\nmetadata: {name: a}\nitems: [1, 2]")[0]["items"], json!([1, 2]));
    assert_eq!(values("kind: RoleList\nmetadata: {name: a}\nitems: [1, 2]"), [1, 2]);
}

#[test]
fn an_empty_list_holds_nothing() {
    assert!(values("kind: List\nitems: []\n---\nkind: List\nitems: null").is_empty());
}

#[test]
fn a_forgotten_separator_does_not_hide_an_object() {
    assert_mentions(&parse_error(&(config_map("a") + &config_map("b"))), &["app.yaml:7:", "---"]);
    let (list, config) = ("kind: List\nitems: [{kind: A}]\n", "kind: Config\n");
    let both = r#"{"kind": "A", "metadata": {}, "kind": "A", "metadata": {}}"#;
    let in_list = [format!("kind: List\nitems: [{both}]"), format!("{list}items: []")];
    for joined in
        [list.repeat(2), config_map("a") + list, config_map("a") + config, both.to_owned()].iter().chain(&in_list)
    {
        assert_mentions(&parse_error(joined), &["---"]);
    }
    assert_eq!(values("kind: A\nkind: A"), [json!({"kind": "A"})]);
}

#[test]
fn one_page_of_a_list_does_not_pass_for_all_of_it() {
    let page = |token: &str| format!("kind: List\nmetadata: {{continue: '{token}'}}\nitems: [{{kind: A}}]");
    assert_mentions(&parse_error(&page("more")), &["app.yaml:1:", "metadata.continue"]);
    assert_eq!(values(&page("")).len(), 1);
}

#[test]
fn errors_name_the_line_and_the_cause_but_never_the_content() {
    for (broken, cause) in [
        ("password: hunter2: x", "not allowed"),
        ("password: \"hunter2", "quote"),
        ("password: @hunter2", "character"),
        ("password: *hunter2", "anchor"),
        ("password: &hunter2 [*hunter2]", "cycle"),
        ("password: !!int hunter2", "!!int"),
        ("password: !!binary hunter2", "base64"),
        ("password: {{ hunter2 }}", "template"),
        ("password: hunter2\0", "NUL"),
        ("password: .inf", "infinity"),
        ("<<: hunter2", "merge"),
        ("~: hunter2", "null"),
        ("\u{feff}{\"password\": \"hunter2\" \"a\": 1}", "JSON"),
    ] {
        let message = parse_error(&format!("a: 1\n---\n{broken}"));
        assert_mentions(&message, &["app.yaml:3:", cause]);
        assert!(!message.contains("hunter2") && !message.contains('@'), "{message}");
    }
}

#[test]
fn slips_in_pasted_text_are_named() {
    for (text, slip) in [
        ("```yaml\na: 1\n```", "Markdown"),
        ("a:\u{a0}1\nb: 2", "no-break space"),
        ("// note\n{\n  \"a\": 1\n}", "comment"),
        ("a: 1\n{{- if .Values.b }}\nb: 2", "template"),
    ] {
        assert_mentions(&parse_error(text), &[slip]);
    }
}

#[test]
fn the_first_error_of_a_long_file_is_the_one_reported() {
    let filler = "a: 1\n---\n".repeat(5000);
    assert_mentions(&parse_error(&format!("{filler}a: .nan\n---\n{filler}a: .nan\n")), &["app.yaml:10001:"]);
}
