//! Tests through `read` and `parse`. The integration tests compare scalars with kubectl itself.

mod limits;
mod objects;
mod properties;
mod sources;
mod syntax;

use serde_json::Value;

use super::{Document, Source, parse, read};

fn config_map(name: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n")
}

fn text_source(text: &str) -> Source {
    Source::Text { name: "app.yaml".to_owned(), text: text.to_owned() }
}

#[track_caller]
fn values(text: &str) -> Vec<Value> {
    parse("app.yaml", text).unwrap().into_iter().map(|document| document.value).collect()
}

#[track_caller]
fn lines(text: &str) -> Vec<usize> {
    parse("app.yaml", text).unwrap().iter().map(|document| document.origin.line).collect()
}

#[track_caller]
fn parse_error(text: &str) -> String {
    parse("app.yaml", text).map(|documents| documents.len()).unwrap_err().to_string()
}

async fn read_names(sources: &[Source]) -> Vec<String> {
    let name = |document: &Document| document.value["metadata"]["name"].as_str().unwrap().to_owned();
    read(sources).await.unwrap().iter().map(name).collect()
}

async fn read_errors(sources: &[Source]) -> Vec<String> {
    read(sources).await.map(|documents| documents.len()).unwrap_err().iter().map(ToString::to_string).collect()
}

async fn read_error(source: Source) -> String {
    let mut errors = read_errors(&[source]).await;
    assert_eq!(errors.len(), 1, "{errors:?}");
    errors.remove(0)
}

#[track_caller]
fn assert_mentions(message: &str, parts: &[&str]) {
    for part in parts {
        assert!(message.contains(part), "{part:?} is missing from: {message}");
    }
}
