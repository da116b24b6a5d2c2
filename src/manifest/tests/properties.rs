use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use super::{parse, values};
use crate::manifest::budget::{Budget, Meter};
use crate::manifest::split::Part;
use crate::manifest::yaml;

/// Pieces of YAML that tend to interact with document boundaries.
const FRAGMENTS: &[&str] = &[
    "\n",
    "\n",
    "\r\n",
    "\n---\n",
    "\n--- ",
    "\n----",
    "\n...\n",
    "%YAML 1.1\n",
    " # c",
    "  ",
    "\t",
    "- ",
    "a: ",
    "b: 1\n",
    "é",
    "0x",
    "|\n",
    "|+\n",
    ">-\n",
    "\"",
    "'",
    "[",
    "]",
    "}",
    "&a ",
    "*a",
    "<<: ",
    "!!int ",
];

fn any_value() -> impl Strategy<Value = Value> {
    let text = || prop_oneof!["\\PC{0,8}", "[-0-9_.exbno:#<~ \n]{0,6}", "(?i-u)yes|off|null|true"];
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<i32>().prop_map(|whole| Value::from(f64::from(whole) + 0.1)),
        text().prop_map(Value::from),
    ];
    scalar.prop_recursive(4, 32, 4, move |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::from),
            btree_map(text(), inner, 0..4).prop_map(Value::from_iter)
        ]
    })
}

/// Leaves out the line of a bare string: the parser places an empty block scalar at whatever follows it.
fn located(line: usize, value: Value) -> (Option<usize>, Value) {
    ((!value.is_string()).then_some(line), value)
}

fn parse_uncut(text: &str) -> Option<Vec<(Option<usize>, Value)>> {
    let mut documents = Vec::new();
    let parsed = yaml::parse(Part::whole(&"".into(), text), &mut Meter::new(&Budget::default()), &mut |root| {
        documents.extend((!root.value.is_null()).then(|| located(root.line, root.value)));
        Ok(())
    });
    parsed.ok().map(|()| documents)
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn printed_documents_are_read_back(contents in vec(any_value(), 1..4)) {
        let documents: Vec<Value> = contents.into_iter().map(|content| json!({"spec": content})).collect();
        let as_yaml: String =
            documents.iter().map(|value| format!("---\n{}", serde_saphyr::to_string(value).unwrap())).collect();
        let as_json: String = documents.iter().map(|value| format!("{value:#}")).collect();
        let as_flow: String = documents.iter().map(|value| format!("--- {value}\n")).collect();
        for text in [as_yaml.replace('\n', "\r\n"), as_yaml, as_json, as_flow] {
            prop_assert_eq!(&values(&text), &documents, "{}", text);
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded(5000))]

    #[test]
    fn cutting_between_documents_changes_nothing(fragments in vec(select(FRAGMENTS), 0..12)) {
        let text = fragments.concat();
        let cut = parse("", &text).ok().map(|documents| {
            documents.into_iter().map(|document| located(document.origin.line, document.value)).collect::<Vec<_>>()
        });
        prop_assert_eq!(cut, parse_uncut(&text), "{:?}", text);
    }
}
