//! Where each piece of output goes, in each output mode.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use console::{Style, Term};
use itertools::Itertools;
use parking_lot::{Mutex, MutexGuard};
use serde::Serialize;
use serde_json::{Value, json};

use super::fitted::wrap;
use super::markdown::{self, Report};
use super::notes::{Section, Tone};
use super::{Table, document, one_line, printable, table};
use crate::cli::exit::Outcome;
use crate::cli::flags::{Format, Global};
use crate::object::escape::escape_controls;

/// How a command wants its output treated.
#[derive(Clone, Copy, Default)]
pub struct Manner {
    /// It shows a plan, and is decorated even in a pipe.
    pub changes_things: bool,
    /// Its stdout is the graph alone.
    pub draws_graph: bool,
    /// Its stdout is meant for another program, so it is never decorated.
    pub is_verbatim: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Mode {
    #[default]
    Text,
    KappJson,
    /// stdout gets one JSON document, and stderr the text.
    Json,
    /// stdout gets Markdown or a graph, and stderr the text.
    Artifact,
}

/// kapp leaves a blank line between any two pieces of output, unless both flow.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Piece {
    Paragraph,
    Flow,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "PascalCase")]
struct KappJson {
    tables: Option<Vec<table::KappTable>>,
    blocks: Option<Vec<String>>,
    lines: Option<Vec<String>>,
}

#[derive(Default)]
struct State {
    last: Option<Piece>,
    kapp: KappJson,
    document: Option<Value>,
    /// Why the output could not be written.
    loss: Option<io::Error>,
    server: String,
    context: Option<String>,
    /// For Markdown: the plans so far, and the app that the command is about.
    reports: Vec<Report>,
    subject: Option<String>,
    /// In kapp's JSON mode, the text that a prompt has to show first.
    unshown: String,
}

#[derive(Default)]
pub struct Ui {
    program: String,
    mode: Mode,
    is_decorated: bool,
    /// Set if the text goes to a terminal, which gets forms of its own in place of kapp's.
    width: Option<usize>,
    has_colour: bool,
    shows_warnings: bool,
    columns: Vec<String>,
    pub format: Option<Format>,
    state: Mutex<State>,
}

impl Ui {
    pub fn new(program: &str, global: &Global, manner: Manner) -> Self {
        let mode = match global.output {
            Some(Format::Json) => Mode::Json,
            _ if global.json => Mode::KappJson,
            Some(Format::Markdown) => Mode::Artifact,
            None if manner.draws_graph => Mode::Artifact,
            None => Mode::Text,
        };
        let is_terminal = mode == Mode::Text && io::stdout().is_terminal();
        let screen = match mode {
            Mode::Text => Some(Term::stdout()),
            Mode::Json | Mode::Artifact => Some(Term::stderr()),
            Mode::KappJson => None,
        };
        let wants_colour = global.color && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let is_forced = std::env::var("FORCE_COLOR").is_ok_and(|value| value == "1") && mode == Mode::Text;
        Self {
            program: program.to_owned(),
            mode,
            is_decorated: mode == Mode::KappJson
                || (!manner.is_verbatim && (is_terminal || global.tty.unwrap_or(manner.changes_things))),
            width: screen.filter(Term::is_term).map(|screen| screen.size().1.into()),
            has_colour: wants_colour && (is_forced || (is_terminal && console::colors_enabled())),
            shows_warnings: global.warnings,
            columns: global.column.clone(),
            format: global.output,
            state: Mutex::default(),
        }
    }

    /// For reporting that the arguments make no sense, in the format that they seem to ask for.
    pub fn for_unparsed(program: &str, arguments: &[OsString]) -> Self {
        let line = arguments.iter().map(|argument| format!("{} ", argument.to_string_lossy())).collect::<String>();
        let has = |spellings: &[&str]| spellings.iter().any(|spelling| line.contains(&format!(" {spelling} ")));
        let asks_for = |name: &str| {
            ["-o ", "-o", "-o=", "--output ", "--output="].iter().any(|flag| has(&[&format!("{flag}{name}")]))
        };
        let (mode, format) = match () {
            () if asks_for("json") => (Mode::Json, None),
            () if asks_for("markdown") => (Mode::Artifact, Some(Format::Markdown)),
            () if has(&["--json", "--json=true"]) => (Mode::KappJson, None),
            () => (Mode::Text, None),
        };
        Self { program: program.to_owned(), mode, format, ..Self::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// A reader that has gone away must not stop a run half-way, so a failed write is only noted.
    fn write(&self, state: &mut State, text: &str) {
        let written = match self.mode {
            Mode::Text => print(text),
            Mode::KappJson => return state.unshown.push_str(text),
            Mode::Json | Mode::Artifact => io::stderr().write_all(text.as_bytes()),
        };
        state.loss = state.loss.take().or(written.err());
    }

    fn put(&self, piece: Piece, text: &str) {
        let mut state = self.state();
        let is_apart = self.is_decorated && state.last.is_some_and(|last| (last, piece) != (Piece::Flow, Piece::Flow));
        state.last = Some(piece);
        self.write(&mut state, &if is_apart { format!("\n{text}") } else { text.to_owned() });
    }

    pub fn is_closed(&self) -> bool {
        self.state().loss.is_some()
    }

    /// A reader that leaves has all that it wanted, but a full disk must not pass for a saved plan.
    pub fn lost_output(&self) -> Option<String> {
        self.state().loss.as_ref().filter(|error| error.kind() != io::ErrorKind::BrokenPipe).map(ToString::to_string)
    }

    /// Whether a person is watching stdout.
    pub fn is_live(&self) -> bool {
        self.mode == Mode::Text && io::stdout().is_terminal() && std::env::var("TERM").is_ok_and(|term| term != "dumb")
    }

    pub fn is_terminal(&self) -> bool {
        self.width.is_some()
    }

    pub fn has_chosen_columns(&self) -> bool {
        !self.columns.is_empty()
    }

    /// Each line keeps its indentation.
    fn wrapped(&self, text: &str) -> String {
        let Some(width) = self.width else { return text.to_owned() };
        text.split('\n').map(|line| wrap(line.trim_start(), line.len() - line.trim_start().len(), width)).join("\n")
    }

    pub fn is_kapp_json(&self) -> bool {
        self.mode == Mode::KappJson
    }

    /// `text` must be printable already.
    pub fn paint(&self, style: &Style, text: &str) -> String {
        if self.has_colour && !text.is_empty() {
            style.apply_to(text).force_styling(true).to_string()
        } else {
            text.to_owned()
        }
    }

    /// A paragraph that only decorated output has.
    pub fn line(&self, text: &str) {
        self.decoration(Piece::Paragraph, text, &Style::new());
    }

    /// A line of a running commentary that only decorated output has.
    pub fn flow(&self, text: &str, style: &Style) {
        self.decoration(Piece::Flow, text, style);
    }

    fn decoration(&self, piece: Piece, text: &str, style: &Style) {
        let text = printable(text);
        if self.mode == Mode::KappJson {
            let line = if piece == Piece::Flow { format!("{text}\n") } else { text.to_string() };
            self.state().kapp.lines.get_or_insert_default().push(line);
        }
        if self.is_decorated {
            self.put(piece, &format!("{}\n", self.paint(style, &self.wrapped(&text))));
        }
    }

    /// Content that all output has. It must be printable already.
    pub fn block(&self, text: &str) {
        if self.mode == Mode::KappJson {
            self.state().kapp.blocks.get_or_insert_default().push(text.to_owned());
        }
        if self.mode != Mode::Json {
            self.put(Piece::Flow, text);
        }
    }

    pub fn table(&self, table: Table) -> Outcome {
        let table = table.showing(&self.columns)?;
        if let Some(width) = self.width.filter(|_| self.is_decorated) {
            self.put(Piece::Paragraph, &table.fitted(width, |style, line| self.paint(style, line)));
        } else if self.is_decorated {
            self.put(Piece::Paragraph, &table.decorated(|style, line| self.paint(style, line)));
        } else if self.mode == Mode::Text {
            self.put(Piece::Paragraph, &table.plain());
        }
        if self.mode == Mode::KappJson {
            self.state().kapp.tables.get_or_insert_default().push(table.for_kapp_json());
        }
        Ok(())
    }

    /// What must not be missed: a paragraph if there are any, and otherwise on stderr.
    pub fn notice(&self, text: &str) {
        if self.is_decorated { self.line(text) } else { self.aside(text) }
    }

    pub(super) fn section(&self, Section { title, tone, entries }: &Section) {
        let entries = |mark: &str| entries.iter().map(|entry| format!("\n{mark} {}", one_line(entry))).join("");
        match tone {
            Tone::Command if self.is_terminal() => self.put(Piece::Paragraph, &format!("{title}:{}\n", entries(" "))),
            // The mark stands out where there is no colour.
            Tone::Danger if self.is_terminal() => {
                self.decoration(Piece::Paragraph, &format!("! {title}:{}", entries("!")), &Style::new().red().bold())
            }
            _ => self.notice(&format!("{title}:{}", entries(" "))),
        }
    }

    /// A line on stderr.
    pub fn aside(&self, text: &str) {
        let _ = writeln!(io::stderr(), "{}", printable(text));
    }

    pub fn warn(&self, text: &str) {
        let line = format!("Warning: {}", one_line(text));
        match (self.shows_warnings, self.is_decorated) {
            (true, true) => self.flow(&line, &Style::new().yellow()),
            (true, false) => self.aside(&line),
            (false, _) => {}
        }
    }

    pub fn announce_cluster(&self, server: &str, context: Option<&str>) {
        let named = context.filter(|_| self.is_terminal()).map(|context| format!(" (context '{}')", one_line(context)));
        self.line(&format!("Target cluster '{server}'{}", named.unwrap_or_default()));
        let mut state = self.state();
        (state.server, state.context) = (server.to_owned(), context.map(str::to_owned));
    }

    pub fn announce_app(&self, name: &str, namespace: &str) {
        self.state().subject = Some(markdown::subject(name, namespace));
    }

    /// Asks whether to do what `request` says. Anything but a terminal gets kapp's question.
    pub fn prompt(&self, request: &str) {
        let question = &if self.is_terminal() {
            let State { server, context, .. } = &*self.state();
            let place = context.as_ref().map_or(format!("on {server}"), |context| format!("in context '{context}'"));
            let (request, end) = (one_line(request), format!("{}? [yN]: ", one_line(&place)));
            let gap = if Some(request.len() + end.len() + 2) > self.width { '\n' } else { ' ' };
            format!("{}{gap}{end}", self.wrapped(&request))
        } else {
            "Continue? [yN]: ".to_owned()
        };
        if !self.is_decorated {
            self.aside(&format!("Target cluster '{}'", self.state().server));
            let _ = io::stderr().write_all(question.as_bytes());
            return;
        }
        self.put(Piece::Paragraph, question);
        let _ = io::stderr().write_all(std::mem::take(&mut self.state().unshown).as_bytes());
    }

    /// Adds a plan to the Markdown that is printed at the end. One that is made again takes the place of the old one.
    pub(super) fn report(&self, report: Report) {
        let reports = &mut self.state().reports;
        reports.pop_if(|last| last.subject == report.subject);
        reports.push(report);
    }

    pub fn note_applied(&self) {
        let state = &mut *self.state();
        state.reports.last_mut().into_iter().for_each(|report| report.is_applied = true);
        state.document.iter_mut().for_each(|document| document["applied"] = true.into());
    }

    /// Markdown or a graph. It must be printable already.
    pub fn artifact(&self, text: &str) {
        if let Err(error) = print(text) {
            self.state().loss = Some(error);
        }
    }

    /// Sets the document that `-o json` prints at the end.
    pub fn document(&self, kind: &str, fields: impl FnOnce() -> Value) {
        if self.mode == Mode::Json {
            let document = document::new(kind, fields());
            self.state().document = Some(document);
        }
    }

    pub fn take_document(&self) -> Option<Value> {
        self.state().document.take()
    }

    /// Prints how the command ended.
    pub fn finish(&self, outcome: Outcome) -> ExitCode {
        match &outcome {
            Ok(()) => self.line("Succeeded"),
            Err(exit) if self.mode == Mode::KappJson => {
                self.line(&format!("{}: Error: {}", self.program, exit.message))
            }
            Err(exit) => {
                if self.is_decorated {
                    self.put(Piece::Paragraph, "");
                }
                self.aside(&format!("{}: Error: {}", self.program, exit.message));
            }
        }
        let failure =
            outcome.as_ref().err().and_then(|exit| Some(json!({"code": exit.code?, "message": exit.message})));
        let mut comment = String::new();
        match self.mode {
            Mode::KappJson => {
                let document = pretty_json(&self.state().kapp, b"    ");
                self.artifact(&document);
            }
            Mode::Json => {
                let mut document = self
                    .take_document()
                    .unwrap_or_else(|| document::new(if failure.is_some() { "Error" } else { "Result" }, json!({})));
                failure.into_iter().for_each(|failure| document["error"] = failure);
                let (server, context) = {
                    let state = self.state();
                    (state.server.clone(), state.context.clone())
                };
                if !server.is_empty() {
                    document["cluster"] = json!({"server": server, "context": context});
                }
                self.artifact(&format!("{}\n", pretty_json(&document, b"  ")));
            }
            Mode::Artifact if self.format == Some(Format::Markdown) => {
                let State { reports, subject, context, server, .. } = &*self.state();
                let place = context.as_deref().or(Some(server).filter(|server| !server.is_empty()).map(String::as_str));
                let failure = outcome.as_ref().err().filter(|exit| exit.code.is_some());
                comment = markdown::comment(reports, subject.as_deref(), place, failure);
            }
            Mode::Text | Mode::Artifact => {}
        }
        if !comment.is_empty() {
            self.artifact(&comment);
        }
        if let Some(error) = self.lost_output() {
            self.aside(&format!("{}: Error: Writing the output: {error}", self.program));
            return ExitCode::FAILURE;
        }
        ExitCode::from(outcome.err().map_or(0, |exit| exit.status))
    }
}

fn print(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush())
}

fn pretty_json(value: &impl Serialize, indent: &[u8]) -> String {
    let mut serializer =
        serde_json::Serializer::with_formatter(Vec::new(), serde_json::ser::PrettyFormatter::with_indent(indent));
    let _ = value.serialize(&mut serializer);
    escape_controls(String::from_utf8_lossy_owned(serializer.into_inner()))
}
