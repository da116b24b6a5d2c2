use super::{assert_mentions, config_map, read, read_error, read_errors, text_source};

#[tokio::test]
async fn a_document_must_identify_an_object() {
    for (text, expected) in [
        ("just words", ["a string", "not a Kubernetes object"]),
        ("kind: List\nitems: [null]", ["null", "not a Kubernetes object"]),
        ("kind: A\nmetadata: {name: a}", ["apiVersion", "missing"]),
        ("apiVersion: v1\nkind: ''", ["kind", "missing"]),
        ("apiVersion: v1\nkind: Config", ["metadata.name", "missing"]),
        ("apiVersion: kapp.k14s.io/v1alpha1\nkind: config", ["kind", "exactly Config"]),
        ("apiVersion: 1\nkind: A", ["apiVersion", "quote it"]),
        ("apiVersion: v1\nkind: A\nmetadata: a", ["metadata", "mapping"]),
    ] {
        assert_mentions(&read_error(text_source(text)).await, &expected);
    }
}

#[tokio::test]
async fn metadata_values_must_be_strings() {
    for (metadata, expected) in [
        ("name: 8472", ["metadata.name", "quote it"]),
        ("name: a, namespace: no", ["metadata.namespace", "quote it"]),
        ("name: a, labels: {version: 8472}", ["metadata.labels[\"version\"]", "quote it"]),
        ("name: a, annotations: {scrape: true}", ["metadata.annotations[\"scrape\"]", "quote it"]),
        ("name: a, labels: [a]", ["metadata.labels", "mapping"]),
    ] {
        let message = read_error(text_source(&format!("apiVersion: v1\nkind: A\nmetadata: {{{metadata}}}"))).await;
        assert_mentions(&message, &expected);
        assert!(!message.contains("8472"), "{message}");
    }
}

#[tokio::test]
async fn optional_metadata_may_be_absent_or_null() {
    let text = "apiVersion: kapp.k14s.io/v1alpha1\nkind: Config\n---\n\
        apiVersion: v1\nkind: A\nmetadata: {generateName: a-, namespace: , labels: , annotations: }";
    assert_eq!(read(&[text_source(text)]).await.unwrap().len(), 2);
}

#[tokio::test]
async fn the_problems_of_all_sources_are_reported_together() {
    let errors = read_errors(&[text_source("a: ["), text_source(&config_map("a")), text_source("a\n---\nb")]).await;
    let places: Vec<&str> = errors.iter().filter_map(|error| error.split(' ').next()).collect();
    assert_eq!(places, ["app.yaml:1:", "app.yaml:1:", "app.yaml:3:"]);
}
