//! Builds values from the events of a YAML parser, with kubectl's rules for keys, aliases and merges.

use std::collections::HashMap;
use std::ops::Range;

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{self, ErrorKind, Event, Parser, ScanError, StrInput};

use super::ManifestError;
use super::budget::Meter;
use super::error::Problem;
use super::limits::MAX_DEPTH;
use super::list::{Root, Sink};
use super::repeats::Repeats;
use super::scalar::Scalar;
use super::split::Part;

pub(super) fn parse(part: Part, meter: &mut Meter, sink: &mut Sink) -> Result<(), ManifestError> {
    let options = granit_parser::options! { emit_comments: false };
    let mut builder = Builder {
        parser: Parser::new_from_str_with_options(part.text, options),
        text: part.text,
        meter,
        line: 1,
        anchors: HashMap::new(),
        item_lines: Vec::new(),
        span: 0..0,
        bare_key: None,
    };
    while let Some(root) = builder.document().map_err(|problem| problem.at(part.origin(builder.line)))? {
        sink(root)?;
    }
    Ok(())
}

#[derive(Clone)]
enum Node<'a> {
    Scalar(Scalar<'a>),
    Collection(Value),
}

struct Anchored<'a> {
    node: Node<'a>,
    /// The memory that each copy takes.
    bytes: usize,
    height: usize,
}

struct Builder<'a, 'm, 'b> {
    parser: Parser<'a, StrInput<'a>>,
    text: &'a str,
    meter: &'m mut Meter<'b>,
    /// The line of the latest event, to which any problem is attributed.
    line: usize,
    anchors: HashMap<usize, Anchored<'a>>,
    /// The lines of the elements of the latest sequence directly below the top level.
    item_lines: Vec<usize>,
    /// Where in the text the latest event is.
    span: Range<usize>,
    /// The line of a key without a colon, as `b` is in `{password: a,b}`, in the mapping at hand or one inside it.
    bare_key: Option<usize>,
}

impl<'a> Builder<'a, '_, '_> {
    fn document(&mut self) -> Result<Option<Root>, Problem> {
        loop {
            match self.next()? {
                Event::StreamEnd { .. } => return Ok(None),
                event if event.is_node() => {
                    let line = self.line;
                    let value = self.value(event, 0)?;
                    self.anchors.clear();
                    return Ok(Some(Root { value, line, item_lines: std::mem::take(&mut self.item_lines) }));
                }
                _ => {}
            }
        }
    }

    fn next(&mut self) -> Result<Event<'a>, Problem> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => {
                (self.line, self.span) = (span.start.line(), span.byte_range().unwrap_or_default());
                Ok(event)
            }
            Some(Err(error)) => {
                self.line = error.marker().line();
                Err(syntax(&error, self.text))
            }
            None => Err(unexpected_event()),
        }
    }

    /// Builds the value that starts with `event` and lies inside `depth` collections.
    fn value(&mut self, event: Event<'a>, depth: usize) -> Result<Value, Problem> {
        let value = match self.node(event, depth)? {
            Node::Scalar(scalar) => scalar.into_value()?,
            Node::Collection(value) => value,
        };
        self.meter.count(&value)?;
        Ok(value)
    }

    fn node(&mut self, event: Event<'a>, depth: usize) -> Result<Node<'a>, Problem> {
        let before = self.meter.total();
        let (node, anchor) = match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                (Node::Scalar(Scalar::resolve(value, style.is_plain(), tag.as_deref())?), anchor_id)
            }
            Event::Alias { anchor_id, .. } => return self.alias(anchor_id, depth),
            _ if depth >= MAX_DEPTH => return Err(Problem::TooDeep),
            Event::SequenceStart { anchor_id, .. } => (Node::Collection(self.sequence(depth + 1)?), anchor_id),
            Event::MappingStart { anchor_id, .. } => (Node::Collection(self.mapping(depth + 1)?), anchor_id),
            _ => return Err(unexpected_event()),
        };
        if anchor != 0 {
            self.remember(anchor, &node, self.meter.total() - before)?;
        }
        Ok(node)
    }

    fn sequence(&mut self, depth: usize) -> Result<Value, Problem> {
        let mut items = Vec::new();
        loop {
            let event = self.next()?;
            if matches!(event, Event::SequenceEnd { .. }) {
                items.shrink_to_fit();
                return Ok(Value::Array(items));
            }
            if depth == 2 {
                self.item_lines.push(self.line);
            }
            items.push(self.value(event, depth)?);
        }
    }

    fn mapping(&mut self, depth: usize) -> Result<Value, Problem> {
        let mut map = Map::new();
        let (is_document, outer_bare_key) = (depth == 1, self.bare_key.take());
        let (mut repeats, mut item_lines) = (Repeats::new(is_document), Vec::new());
        loop {
            let event = self.next()?;
            if matches!(event, Event::MappingEnd { .. }) {
                if is_document {
                    self.item_lines = item_lines;
                }
                if let Some(line) = self.bare_key.filter(|_| map.get("kind").is_some_and(|kind| kind == "Secret")) {
                    self.line = line;
                    return Err(Problem::BareKey);
                }
                self.bare_key = outer_bare_key.or(self.bare_key).filter(|_| !is_document);
                return Ok(Value::Object(map));
            }
            let key = match self.node(event, depth)? {
                Node::Collection(_) => return Err(Problem::CollectionKey),
                Node::Scalar(Scalar::Merge) => {
                    let event = self.next()?;
                    merge(&mut map, self.value(event, depth)?)?;
                    continue;
                }
                Node::Scalar(scalar) => scalar.into_key()?,
            };
            self.meter.count_key(&key)?;
            let (key_line, after_key) = (self.line, self.text.get(self.span.end..).unwrap_or_default());
            if after_key.trim_start().starts_with([',', '}']) {
                self.bare_key = Some(key_line);
            }
            if is_document {
                self.item_lines.clear();
            }
            let event = self.next()?;
            let value = self.value(event, depth)?;
            if is_document && key == "items" {
                item_lines = std::mem::take(&mut self.item_lines);
            }
            repeats.insert(&mut map, key, value).inspect_err(|_| self.line = key_line)?;
        }
    }

    fn remember(&mut self, anchor: usize, node: &Node<'a>, inner_bytes: usize) -> Result<(), Problem> {
        let (bytes, height) = match node {
            Node::Scalar(Scalar::Text(text)) => (text.len(), 0),
            Node::Scalar(_) => (0, 0),
            Node::Collection(value) => (inner_bytes, height(value)),
        };
        self.meter.add(size_of::<Anchored>() + bytes)?;
        self.anchors.insert(anchor, Anchored { node: node.clone(), bytes, height });
        Ok(())
    }

    /// Checks the limits before it copies, so that an alias bomb is refused without being built.
    fn alias(&mut self, anchor: usize, depth: usize) -> Result<Node<'a>, Problem> {
        // The parser refuses unknown names, so an anchor that is missing here is one that is still being built.
        let anchored = self.anchors.get(&anchor).ok_or(Problem::AliasCycle)?;
        if depth + anchored.height > MAX_DEPTH {
            return Err(Problem::TooDeep);
        }
        self.meter.count_alias(anchored.bytes)?;
        Ok(anchored.node.clone())
    }
}

/// Of several merged mappings the first wins. Against the YAML specification, and as in kubectl, they also replace
/// the keys that were written before the `<<`.
fn merge(map: &mut Map<String, Value>, merged: Value) -> Result<(), Problem> {
    let sources = match merged {
        Value::Array(sources) => sources,
        source => vec![source],
    };
    for source in sources.into_iter().rev() {
        let Value::Object(source) = source else { return Err(Problem::Merge) };
        map.extend(source);
    }
    Ok(())
}

fn height(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(height).max().unwrap_or(0),
        Value::Object(map) => 1 + map.values().map(height).max().unwrap_or(0),
        _ => 0,
    }
}

fn syntax(error: &ScanError, text: &str) -> Problem {
    let cause = match error.kind() {
        ErrorKind::RecursionLimitExceeded => return Problem::TooDeep,
        // This is the only message of the parser that quotes the input.
        ErrorKind::UnexpectedCharacter { .. } => {
            "a character that is allowed only in quotes or as an escape".to_owned()
        }
        kind => kind.to_string(),
    };
    Problem::syntax("YAML", cause, text, error.marker().line(), error.marker().col() + 1)
}

/// The parser reports an error before it would break the order of events, so this only stands in for a panic.
fn unexpected_event() -> Problem {
    Problem::syntax("YAML", "the document ends too early".to_owned(), "", 1, 1)
}
