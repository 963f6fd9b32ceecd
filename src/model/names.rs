//! The lists of names and patterns in `reload` and `exclude` annotations.

use std::sync::Arc;

use regex_lite::{Regex, RegexBuilder};
use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Hir, HirKind};

use super::{Annotation, AnnotationNames, Problem};

/// The most entries in a list.
pub const MAX_ENTRIES: usize = 1000;
/// The most bytes in an entry.
pub const MAX_ENTRY_BYTES: usize = 1024;
/// The most bytes in a compiled pattern.
pub const MAX_PATTERN_BYTES: usize = 1 << 20;
/// Patterns above this size are rationed, or one annotation could take a gigabyte.
const LARGE_PATTERN_BYTES: usize = 16 << 10;
const MAX_LARGE_PATTERNS: usize = 4;

/// A regular expression that must match a whole name.
#[derive(Clone, Debug)]
pub struct Pattern {
    text: Box<str>,
    /// Text that every matching name has in it. Looking for it is far cheaper than running the pattern.
    required: Box<str>,
    regex: Regex,
}

impl Pattern {
    /// The entry as it was written.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// What every matching name starts with, so that most names need not be tried.
    pub fn prefix(&self) -> &str {
        match self.text.find(|c| !is_literal(c)) {
            _ if self.text.contains('|') => "",
            Some(end) if self.text[end..].starts_with(['?', '*', '{']) => &self.text[..end.saturating_sub(1)],
            end => &self.text[..end.unwrap_or(self.text.len())],
        }
    }

    /// Whether it matches all of the name.
    pub fn matches(&self, name: &str) -> bool {
        name.contains(&*self.required) && self.regex.is_match(name)
    }
}

/// The longest run of plain text that stands outside every choice and repetition, if there is one.
fn required_text(entry: &str) -> Option<Box<str>> {
    fn longest(part: &Hir) -> &[u8] {
        match part.kind() {
            HirKind::Literal(literal) => &literal.0,
            HirKind::Capture(group) => longest(&group.sub),
            HirKind::Concat(parts) => parts.iter().map(longest).max_by_key(|text| text.len()).unwrap_or_default(),
            _ => &[],
        }
    }
    let whole = ParserBuilder::new().unicode(false).utf8(false).build().parse(entry).ok()?;
    str::from_utf8(longest(&whole)).ok().filter(|text| text.is_ascii()).map(Box::from)
}

fn is_literal(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '-' || c == '_'
}

/// The entries of one annotation.
#[derive(Clone, Debug, Default)]
pub struct NameList {
    /// The entries that can be a name as they stand, sorted.
    pub names: Vec<Arc<str>>,
    /// The entries with special characters. One whose only special character is a dot is in both lists.
    pub patterns: Vec<Pattern>,
}

impl NameList {
    /// Reads a list of exact names.
    pub fn exact(annotation: Annotation, value: &str, names: &AnnotationNames, problems: &mut Vec<Problem>) -> Self {
        let mut listed: Vec<Arc<str>> =
            entries(annotation, value, names, problems).into_iter().map(Arc::from).collect();
        listed.sort_unstable();
        Self { names: listed, patterns: Vec::new() }
    }

    /// Reads a list of patterns. One that cannot be used is a problem, and the others still count.
    pub fn patterns(annotation: Annotation, value: &str, names: &AnnotationNames, problems: &mut Vec<Problem>) -> Self {
        let (mut list, mut large) = (Self::default(), 0);
        for entry in entries(annotation, value, names, problems) {
            if entry.chars().all(|c| is_literal(c) || c == '.') {
                list.names.push(entry.into());
            }
            if !entry.chars().all(is_literal) {
                match compile(entry, &mut large) {
                    Ok(regex) => {
                        let required = required_text(entry).unwrap_or_default();
                        list.patterns.push(Pattern { text: entry.into(), required, regex });
                    }
                    Err(cause) => problems.push(names.problem(annotation, entry, format!("{cause}; it is skipped"))),
                }
            }
        }
        list.names.sort_unstable();
        list.patterns.shrink_to_fit();
        list
    }

    /// Whether an entry is exactly this name.
    pub fn names(&self, name: &str) -> bool {
        self.names.binary_search_by(|listed| (**listed).cmp(name)).is_ok()
    }

    /// Whether any entry matches.
    pub fn matches(&self, name: &str) -> bool {
        self.names(name) || self.patterns.iter().any(|pattern| pattern.matches(name))
    }

    /// Whether it has no usable entry.
    pub fn is_empty(&self) -> bool {
        self.names.is_empty() && self.patterns.is_empty()
    }
}

fn entries<'a>(
    annotation: Annotation,
    value: &'a str,
    names: &AnnotationNames,
    problems: &mut Vec<Problem>,
) -> Vec<&'a str> {
    let mut all = value.split([',', '\n', '\r']).map(str::trim).filter(|entry| !entry.is_empty());
    let (long, kept): (Vec<_>, Vec<_>) =
        all.by_ref().take(MAX_ENTRIES).partition(|entry| entry.len() > MAX_ENTRY_BYTES);
    if let Some(entry) = long.first() {
        let cause = format!("an entry is limited to {MAX_ENTRY_BYTES} bytes; longer ones are skipped");
        problems.push(names.problem(annotation, entry, cause));
    }
    if let Some(entry) = all.next() {
        let cause = format!("a list is limited to {MAX_ENTRIES} entries; this one and the rest are skipped");
        problems.push(names.problem(annotation, entry, cause));
    }
    kept
}

fn compile(entry: &str, large: &mut usize) -> Result<Regex, String> {
    let build = |text: &str, limit| RegexBuilder::new(text).size_limit(limit).build();
    // Tried bare first: `a)|(b` is no pattern, yet would compile inside the anchors' group.
    if let Err(error) = build(entry, LARGE_PATTERN_BYTES) {
        if !error.to_string().contains("size limit") {
            return Err(format!("not a regular expression ({error})"));
        }
        *large += 1;
        if *large > MAX_LARGE_PATTERNS {
            return Err(format!("a list is limited to {MAX_LARGE_PATTERNS} patterns that compile to over 16 KiB"));
        }
    }
    build(&format!("^(?:{entry})$"), MAX_PATTERN_BYTES)
        .map_err(|error| format!("{error} (a pattern is limited to 1 MiB)"))
}
