//! Output for people: lines and tables. The colours are dropped on the way out, unless that is a terminal.

use std::fmt::Write;
use std::time::Duration;

use anstyle::{AnsiColor, Style};

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const WARN: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

/// A column is padded to this at most, so that one long name does not push every row off the screen.
const MAX_COLUMN: usize = 64;

/// A row of a table.
pub type Row = Vec<(Style, String)>;

/// A cell without colour.
pub fn cell(text: &str) -> (Style, String) {
    (PLAIN, text.into())
}

/// Text to print. All that goes in has its control characters escaped, since it may come from any object.
#[derive(Default)]
pub struct Page(String);

impl Page {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn line(&mut self, style: Style, text: &str) {
        self.put(style, &printable(text));
        self.0.push('\n');
    }

    /// An empty line, unless it would be the first or a second.
    pub fn gap(&mut self) {
        if !self.0.is_empty() && !self.0.ends_with("\n\n") {
            self.0.push('\n');
        }
    }

    /// `label: text`
    pub fn labelled(&mut self, style: Style, label: &str, text: &str) {
        self.put(style, &format!("{label}: "));
        self.line(PLAIN, text);
    }

    /// A label, and values that line up with those of other fields. Without values there is nothing.
    pub fn field(&mut self, label: &str, style: Style, values: &[String]) {
        for (index, value) in values.iter().enumerate() {
            self.put(BOLD, &format!("{:<13}", if index == 0 { format!("{label}:") } else { String::new() }));
            self.line(style, value);
        }
    }

    /// Columns as kubectl prints them. Without rows there is nothing.
    pub fn table(&mut self, header: &[&str], mut rows: Vec<Row>) {
        if rows.is_empty() {
            return;
        }
        rows.insert(0, header.iter().map(|title| (BOLD, (*title).into())).collect());
        let mut widths = vec![0; header.len()];
        for (column, (_, text)) in rows.iter_mut().flat_map(|row| row.iter_mut().enumerate()) {
            *text = printable(text);
            widths[column] = widths[column].max(text.chars().count().min(MAX_COLUMN));
        }
        for row in &rows {
            let mut padding = 0;
            for ((style, text), width) in row.iter().zip(&widths) {
                self.0.extend(std::iter::repeat_n(' ', padding));
                self.put(*style, text);
                padding = width.saturating_sub(text.chars().count()) + 3;
            }
            self.0.push('\n');
        }
    }

    fn put(&mut self, style: Style, text: &str) {
        write!(self.0, "{style}{text}{style:#}").ok();
    }
}

fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        // The second group reorders the text that follows it.
        if c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// `1 pod`, `2 pods`
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// `1h30m`, to be exact.
pub fn duration(duration: Duration) -> String {
    humantime::format_duration(duration).to_string().replace(' ', "")
}

/// `45s`, `3m20s`, `5h2m`, `3d4h`: the two largest units.
pub fn age(duration: Duration) -> String {
    match duration.as_secs() {
        s @ ..60 => format!("{s}s"),
        s @ ..3600 => format!("{}m{}s", s / 60, s % 60),
        s @ ..86400 => format!("{}h{}m", s / 3600, s / 60 % 60),
        s => format!("{}d{}h", s / 86400, s / 3600 % 24),
    }
}
