//! Text for a terminal of 80 columns.

use std::io::{self, Write};

use textwrap::{Options, WordSeparator, WordSplitter, WrapAlgorithm};

use crate::words::shorten;
use crate::{FindingRow, ReportNotice, sanitise};

/// The width of a terminal that nobody has resized.
const COLUMNS: usize = 80;
/// A C++ name can be pages long. The JSON documents have it whole.
const MAX_WORD_CHARS: usize = 120;
/// About half a screen.
const MAX_PARAGRAPH_CHARS: usize = 900;
/// Where figures begin, which is past the longest of their names.
const FIGURE_COLUMN: usize = 18;

#[derive(Default)]
pub(crate) struct Text(pub String);

impl Text {
    pub fn gap(&mut self) {
        self.0.push('\n');
    }

    /// Makes the text inert and wraps it. Lines after the first are indented as far as `label` reaches.
    pub fn paragraph(&mut self, label: &str, text: &str) {
        let text = sanitise(text);
        let words: Vec<_> = text.split(' ').map(|word| shorten(word, MAX_WORD_CHARS)).collect();
        let indent = " ".repeat(label.len());
        let options = Options::new(COLUMNS)
            .initial_indent(label)
            .subsequent_indent(&indent)
            .break_words(false)
            .word_separator(WordSeparator::AsciiSpace)
            .word_splitter(WordSplitter::NoHyphenation)
            .wrap_algorithm(WrapAlgorithm::FirstFit);
        self.0 += &textwrap::fill(&shorten(&words.join(" "), MAX_PARAGRAPH_CHARS), options);
        self.0.push('\n');
    }

    /// A figure after its name, in line with the others.
    pub fn figure(&mut self, name: &str, text: &str) {
        self.paragraph(&format!("{:<FIGURE_COLUMN$}", format!("{name}:")), text);
    }

    /// A finding's headline, and if `in_full`, its details and advice.
    pub fn finding(&mut self, finding: &FindingRow, label: &str, in_full: bool) {
        let indent = " ".repeat(label.len());
        self.paragraph(label, finding.headline());
        if !in_full {
            return;
        }
        if let Some(detail) = finding.details() {
            self.paragraph(&indent, detail);
        }
        if !finding.advice.is_empty() {
            self.paragraph(&format!("{indent}Try: "), &finding.advice);
        }
    }

    /// Says that `count` items of a list are not shown.
    pub fn more(&mut self, label: &str, count: usize, noun: &str) {
        if count > 0 {
            let plural = if count == 1 { "" } else { "s" };
            self.paragraph(
                label,
                &format!("`laggard report --json` has {count} more {noun}{plural}."),
            );
        }
    }

    /// Adds the notices, and writes the text.
    pub fn finish(mut self, notices: &[ReportNotice], out: &mut impl Write) -> io::Result<()> {
        if !notices.is_empty() {
            self.gap();
        }
        notices.iter().for_each(|notice| self.paragraph("Note: ", &notice.message));
        out.write_all(self.0.as_bytes())?;
        out.flush()
    }
}

/// A source line without its folders, to follow a function's name: " (halo.c:12)".
pub(crate) fn in_file(source: Option<&str>) -> String {
    let file = source.and_then(|source| source.rsplit('/').next());
    file.map_or(String::new(), |file| format!(" ({file})"))
}
