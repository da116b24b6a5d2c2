//! A table for a terminal: plain titles, and no line longer than the width. No name is cut short.

use console::{Alignment, Style, measure_text_width, pad_str};
use itertools::Itertools;

use super::one_line;
use super::table::{Column, Table};

const GAP: usize = 2;
/// A column that has to be wrapped keeps at least this width.
const NARROWEST: usize = 6;

/// Each line after the first is indented by two more than `indent`.
pub(super) fn wrap(text: &str, indent: usize, width: usize) -> String {
    let (first, rest) = (" ".repeat(indent), " ".repeat(indent + GAP));
    let options = textwrap::Options::new(width).initial_indent(&first).subsequent_indent(&rest);
    textwrap::fill(text, options.word_splitter(textwrap::WordSplitter::NoHyphenation))
}

struct Row {
    style: Style,
    cells: Vec<String>,
    /// The namespace, once that is a heading over its rows.
    heading: Option<String>,
    /// Free text that has moved below the row.
    below: Vec<String>,
}

struct Layout {
    columns: Vec<Column>,
    rows: Vec<Row>,
}

impl Table {
    pub(super) fn fitted(&self, width: usize, paint: impl Fn(&Style, &str) -> String) -> String {
        let row = |(style, cells): &(Style, Vec<String>)| Row {
            style: style.clone(),
            cells: cells.clone(),
            heading: None,
            below: Vec::new(),
        };
        let mut layout = Layout { columns: self.columns.clone(), rows: self.rows.iter().map(row).collect() };
        while layout.take(|layout, index| layout.rows.iter().all(|row| row.cells[index].is_empty()), |_, _| {}) {}
        while layout.widths().iter().map(|width| width + GAP).sum::<usize>() > width + GAP && layout.narrow() {}
        let count =
            if self.content.is_empty() { String::new() } else { format!("{} {}", self.rows.len(), self.content) };
        let paragraphs = [wrap(&one_line(&self.title), 0, width), layout.draw(width, paint), count];
        paragraphs.iter().filter(|paragraph| !paragraph.is_empty()).join("\n\n") + "\n"
    }
}

impl Layout {
    fn widths(&self) -> Vec<usize> {
        let widest = |(index, column): (usize, &Column)| {
            self.rows.iter().map(|row| measure_text_width(&row.cells[index])).fold(column.plain_title.len(), usize::max)
        };
        self.columns.iter().enumerate().map(widest).collect()
    }

    /// Takes out the last column that passes the test, and gives each of its cells to `keep`.
    fn take(&mut self, test: impl Fn(&Self, usize) -> bool, keep: impl Fn(&mut Row, String)) -> bool {
        let Some(index) = (0..self.columns.len()).rfind(|index| test(self, *index)) else { return false };
        self.columns.remove(index);
        for row in &mut self.rows {
            let cell = row.cells.remove(index);
            keep(row, cell);
        }
        true
    }

    /// Makes the table narrower in the way that costs the reader least. Returns whether there was one.
    fn narrow(&mut self) -> bool {
        let is = |key: &'static str| move |layout: &Self, index: usize| layout.columns[index].key == key;
        let name = self.columns.iter().filter(|column| column.key != "kind").position(|column| column.key == "name");
        let join_kind = |row: &mut Row, kind: String| {
            if let Some(name) = name.map(|index| &mut row.cells[index]) {
                // The name may follow the branch of a tree.
                let start = if name.starts_with(" L") { name.rfind(' ').map_or(0, |space| space + 1) } else { 0 };
                name.insert_str(start, &format!("{kind}/"));
            }
        };
        self.take(|layout, index| layout.columns[index].is_prose, |row, text| row.below.insert(0, text))
            || self.take(is("namespace"), |row, namespace| row.heading = Some(namespace))
            || (name.is_some() && self.take(is("kind"), join_kind))
            || self.take(is("age"), |_, _| {})
    }

    fn draw(&self, width: usize, paint: impl Fn(&Style, &str) -> String) -> String {
        let mut widths = self.widths();
        while widths.iter().map(|width| width + GAP).sum::<usize>() > width + GAP
            && let Some(widest) = widths.iter_mut().max().filter(|widest| **widest > NARROWEST)
        {
            *widest -= 1;
        }
        let lines_of = |cells: &[String], style: &Style| {
            let cells = cells.iter().zip(&widths).map(|(cell, width)| textwrap::wrap(cell, *width)).collect_vec();
            let line = |number: usize| {
                let padded = cells.iter().zip(&widths).map(|(cell, width)| {
                    pad_str(cell.get(number).map_or("", |part| part), width + GAP, Alignment::Left, None).into_owned()
                });
                paint(style, padded.collect::<String>().trim_end())
            };
            (0..cells.iter().map(Vec::len).max().unwrap_or(0)).map(line).collect_vec()
        };
        let bold = Style::new().bold();
        let mut lines = lines_of(&self.columns.iter().map(|column| column.plain_title.to_owned()).collect_vec(), &bold);
        for (heading, rows) in &self.rows.iter().chunk_by(|row| row.heading.as_deref()) {
            let heading = heading.map(|name| {
                if name == "(cluster)" { "Cluster-wide:".to_owned() } else { format!("In namespace {name}:") }
            });
            lines.extend(heading.map(|heading| paint(&bold, &wrap(&heading, 0, width))));
            for row in rows {
                lines.extend(lines_of(&row.cells, &row.style));
                lines.extend(row.below.iter().filter(|text| !text.is_empty()).map(|text| wrap(text, 2 * GAP, width)));
            }
        }
        lines.join("\n")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(200))]
        #[test]
        fn every_line_fits_and_no_name_is_lost(
            rows in prop::collection::vec(("[a-z]{1,63}", "[0-9]{1,120}", "[A-Z]{1,40}", "[a-z 語]{0,200}"), 1..5),
            width in 40..220_usize,
        ) {
            let cells = rows.iter().cloned().map(|(namespace, name, kind, info)| (Style::new(), vec![namespace, name, kind, info]));
            let columns = vec![Column::NAMESPACE, Column::NAME, Column::KIND, Column::INFO];
            let shown = Table { columns, rows: cells.collect(), ..Table::default() }.fitted(width, |_, text| text.to_owned());
            prop_assert!(shown.lines().all(|line| measure_text_width(line) <= width), "{shown}");
            prop_assert_eq!(shown.matches(char::is_numeric).join(""), rows.iter().map(|row| &row.1).join(""));
        }
    }
}
