//! The files that took the most time.

use std::collections::BTreeMap;
use std::io::{self, Write};

use laggard_diagnose::tables::FileRow;
use laggard_units::{describe_bytes, describe_seconds};

use crate::layout::Text;
use crate::words::{grouped_count, shorten};
use crate::{Report, sanitise};

/// The list is cut so that the view is about a screen long.
const MAX_FILES: usize = 8;
const MAX_PATH_CHARS: usize = 78;

/// One file, summed over ranks.
#[derive(Default)]
pub(crate) struct FileSum<'a> {
    pub ranks: u64,
    pub row: FileRow,
    /// The rank's row with the most operations, for the typical sizes.
    busiest: Option<&'a FileRow>,
}

impl<'a> FileSum<'a> {
    fn add(&mut self, more: &'a FileRow) {
        let row = &mut self.row;
        self.ranks += 1;
        row.path.clone_from(&more.path);
        row.seconds += more.seconds;
        for (sum, amount) in [
            (&mut row.reads, more.reads),
            (&mut row.writes, more.writes),
            (&mut row.bytes_read, more.bytes_read),
            (&mut row.bytes_written, more.bytes_written),
            (&mut row.opens, more.opens),
            (&mut row.stats, more.stats),
            (&mut row.syncs, more.syncs),
        ] {
            *sum = sum.saturating_add(amount);
        }
        let transfers = |row: &FileRow| row.reads.saturating_add(row.writes);
        self.busiest = self.busiest.filter(|&own| transfers(own) >= transfers(more)).or(Some(more));
    }

    fn describe(&self) -> String {
        let row = &self.row;
        let busiest = self.busiest.unwrap_or(row);
        let mut parts = Vec::new();
        for (number, noun, bytes, typical) in [
            (row.reads, "read", row.bytes_read, busiest.typical_read_bytes),
            (row.writes, "write", row.bytes_written, busiest.typical_write_bytes),
        ] {
            let [bytes, typical] = [bytes, typical].map(describe_bytes);
            let sizes = format!("{bytes}, typically {typical}");
            parts
                .extend((number > 0).then(|| format!("{} ({sizes})", grouped_count(number, noun))));
        }
        for (number, noun) in [(row.opens, "open"), (row.stats, "stat"), (row.syncs, "sync")] {
            parts.extend((number > 0).then(|| grouped_count(number, noun)));
        }
        let time = describe_seconds(row.seconds);
        format!("{time} on {}: {}", grouped_count(self.ranks, "rank"), parts.join(", "))
    }
}

/// All files, those that took the most time first.
pub(crate) fn by_time(report: &Report) -> Vec<FileSum<'_>> {
    let mut sums = BTreeMap::<&str, FileSum>::new();
    report.files.iter().for_each(|row| sums.entry(&row.path).or_default().add(row));
    let mut sums: Vec<FileSum> = sums.into_values().collect();
    sums.sort_by(|a, b| b.row.seconds.total_cmp(&a.row.seconds));
    sums
}

/// Writes the files that took the most time, with what all ranks did to each.
pub fn write_files(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let sums = by_time(report);
    let mut page = Text::default();
    page.paragraph(
        "",
        match sums.is_empty() {
            true => "The input has no operations on files. `laggard run` records them.",
            false => "The files that took the most time. Reads and writes are system calls.",
        },
    );
    for sum in sums.iter().take(MAX_FILES) {
        page.paragraph("", &shorten(&sanitise(&sum.row.path), MAX_PATH_CHARS));
        page.paragraph("    ", &sum.describe());
    }
    page.more("", sums.len().saturating_sub(MAX_FILES), "file");
    page.finish(&[], out)
}
