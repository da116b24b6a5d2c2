//! kapp's tables: decorated, plain, or as JSON.

use std::collections::BTreeMap;

use console::Style;
use itertools::Itertools;
use serde::Serialize;

use super::one_line;
use crate::cli::exit::{Exit, Outcome};

#[derive(Clone, Copy)]
pub struct Column {
    pub(super) key: &'static str,
    title: &'static str,
    /// For a terminal, where kapp's title is not plain.
    pub(super) plain_title: &'static str,
    /// It holds free text, which can go below its row.
    pub(super) is_prose: bool,
    is_hidden: bool,
}

impl Column {
    pub const NAMESPACE: Self = Self::new("namespace", "Namespace");
    pub const NAME: Self = Self::new("name", "Name");
    pub const KIND: Self = Self::new("kind", "Kind");
    pub const VERSION: Self = Self::new("version", "Version").hidden(true);
    pub const AGE: Self = Self::new("age", "Age");
    pub const STATE: Self = Self::new("reconcile_state", "Rs").plainly("State");
    pub const INFO: Self = Self::new("reconcile_info", "Ri").plainly("Details").prose();

    pub const fn new(key: &'static str, title: &'static str) -> Self {
        Self { key, title, plain_title: title, is_prose: false, is_hidden: false }
    }

    pub const fn plainly(self, plain_title: &'static str) -> Self {
        Self { plain_title, ..self }
    }

    pub const fn prose(self) -> Self {
        Self { is_prose: true, ..self }
    }

    /// A hidden column shows only when `--column` names it.
    pub const fn hidden(self, is_hidden: bool) -> Self {
        Self { is_hidden, ..self }
    }
}

#[derive(Default)]
pub struct Table {
    pub title: String,
    /// What the rows are, in the plural. Empty if they are not counted.
    pub content: &'static str,
    pub columns: Vec<Column>,
    pub rows: Vec<(Style, Vec<String>)>,
    pub notes: Vec<String>,
    /// Repeat a value in the first column instead of writing `^`.
    pub repeats_first: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct KappTable {
    content: &'static str,
    header: BTreeMap<&'static str, &'static str>,
    rows: Vec<BTreeMap<&'static str, String>>,
    notes: Option<Vec<String>>,
}

impl Table {
    pub(super) fn showing(mut self, keys: &[String]) -> Outcome<Self> {
        let is_named = |column: &Column, key: &String| {
            column.key == key.to_lowercase().replace([' ', '-'], "_") || column.title.eq_ignore_ascii_case(key)
        };
        if let Some(unknown) = keys.iter().find(|key| !self.columns.iter().any(|column| is_named(column, key))) {
            let known = self.columns.iter().map(|column| column.key).join(", ");
            return Err(Exit::usage(format!("--column names the unknown column '{unknown}': use {known}")));
        }
        let is_shown =
            |one: &Column| if keys.is_empty() { !one.is_hidden } else { keys.iter().any(|key| is_named(one, key)) };
        let shown = self.columns.iter().positions(is_shown).collect_vec();
        self.columns.retain(is_shown);
        for (_, cells) in &mut self.rows {
            *cells = shown.iter().map(|index| one_line(&cells[*index]).into_owned()).collect();
        }
        Ok(self)
    }

    pub(super) fn for_kapp_json(self) -> KappTable {
        let keys = || self.columns.iter().map(|column| column.key);
        KappTable {
            content: self.content,
            header: self.columns.iter().map(|column| (column.key, column.title)).collect(),
            rows: self.rows.iter().map(|(_, cells)| keys().zip(cells.iter().cloned()).collect()).collect(),
            notes: Some(self.notes).filter(|notes| !notes.is_empty()),
        }
    }

    pub(super) fn decorated(&self, paint: impl Fn(&Style, &str) -> String) -> String {
        let mut grid = self.grid(self.repeats_first);
        grid.set_header(self.columns.iter().map(|column| column.title));
        grid.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
        let bold = Style::new().bold();
        let styles = std::iter::once(&bold).chain(self.rows.iter().map(|(style, _)| style));
        let body =
            grid.lines().zip(styles).map(|(line, style)| paint(style, &format!("{}  ", line.trim_end()))).join("\n");
        let count =
            if self.content.is_empty() { String::new() } else { format!("{} {}", self.rows.len(), self.content) };
        let paragraphs = [one_line(&self.title).into_owned(), body, self.notes.join("\n"), count];
        paragraphs.iter().filter(|paragraph| !paragraph.is_empty()).join("\n\n") + "\n"
    }

    /// Rows only, with a tab after each cell. As in the decorated form, the last column is not padded.
    pub(super) fn plain(&self) -> String {
        let mut widths = self.grid(true).column_max_content_widths();
        widths.last_mut().into_iter().for_each(|last| *last = 0);
        let pad = |(cell, width): (&String, &u16)| {
            format!("{}\t", console::pad_str(or_dash(cell), (*width).into(), console::Alignment::Left, None))
        };
        self.rows.iter().map(|(_, cells)| cells.iter().zip(&widths).map(pad).join("") + "\n").join("")
    }

    fn grid(&self, repeats_first: bool) -> comfy_table::Table {
        let mut grid = comfy_table::Table::new();
        grid.load_style(comfy_table::presets::NOTHING);
        let mut previous = None;
        for (_, cells) in &self.rows {
            let is_repeat = !repeats_first && std::mem::replace(&mut previous, cells.first()) == cells.first();
            grid.add_row(
                cells.iter().enumerate().map(|(index, cell)| if index == 0 && is_repeat { "^" } else { or_dash(cell) }),
            );
        }
        grid
    }
}

fn or_dash(cell: &str) -> &str {
    if cell.is_empty() { "-" } else { cell }
}
