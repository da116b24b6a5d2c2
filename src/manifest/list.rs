//! Unpacks `List` documents into their items.

use serde_json::Value;

use super::budget::Budget;
use super::error::Problem;
use super::split::Part;
use super::{Document, ManifestError};

/// Takes each document as soon as it is parsed, so that a limit can stop the parser.
pub(super) type Sink<'a> = dyn FnMut(Root) -> Result<(), ManifestError> + 'a;

/// A document as written, with lines counted from the start of its part.
pub(super) struct Root {
    pub value: Value,
    pub line: usize,
    /// Where each element of a top-level `items` starts, as far as that is known.
    pub item_lines: Vec<usize>,
}

impl Root {
    /// Appends the items of a list, nothing for an empty document, or else the document itself.
    pub fn unpack(mut self, part: Part, budget: &Budget, documents: &mut Vec<Document>) -> Result<(), ManifestError> {
        let spend = |count: usize| budget.spend_objects(count).map_err(|problem| problem.at(part.origin(self.line)));
        if let Some(items) = take_items(&mut self.value) {
            if self.value["metadata"]["continue"].as_str().is_some_and(|token| !token.is_empty()) {
                return Err(Problem::PartialList.at(part.origin(self.line)));
            }
            spend(items.len())?;
            documents.extend(items.into_iter().enumerate().map(|(index, mut value)| {
                inherit_type(&mut value, &self.value);
                Document { value, origin: part.origin(self.item_lines.get(index).copied().unwrap_or(self.line)) }
            }));
        } else if !self.value.is_null() {
            spend(1)?;
            documents.push(Document { value: self.value, origin: part.origin(self.line) });
        }
        Ok(())
    }
}

fn take_items(document: &mut Value) -> Option<Vec<Value>> {
    let has_list_kind = item_kind(document).is_some();
    let has_name = ["name", "generateName"]
        .iter()
        .any(|field| document["metadata"][field].as_str().is_some_and(|name| !name.is_empty()));
    match document.get_mut("items")? {
        // A custom resource may have a field that happens to be called `items`.
        Value::Array(items) if has_list_kind || !has_name => Some(std::mem::take(items)),
        // This is how Go programs print an empty list.
        Value::Null if has_list_kind && !has_name => Some(Vec::new()),
        _ => None,
    }
}

/// `Role` for a `RoleList`, and the empty string for a plain `List`.
fn item_kind(list: &Value) -> Option<&str> {
    list["kind"].as_str()?.strip_suffix("List")
}

/// The API server leaves `apiVersion` and `kind` out of the items of a typed list, and kubectl puts them back.
fn inherit_type(item: &mut Value, list: &Value) {
    if let Value::Object(item) = item
        && !item.contains_key("kind")
        && !item.contains_key("apiVersion")
        && let Some(kind) = item_kind(list).filter(|kind| !kind.is_empty())
    {
        item.insert("apiVersion".to_owned(), list["apiVersion"].clone());
        item.insert("kind".to_owned(), kind.into());
    }
}
