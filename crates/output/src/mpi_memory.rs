//! The MPI library's memory: how much, from where, and what to change.

use std::collections::BTreeMap;
use std::io::{self, Write};

use laggard_diagnose::tables::{MemoryKind, MemoryOrigin, MemoryRow};
use laggard_units::{describe_bytes, describe_seconds};

use crate::layout::{Text, in_file};
use crate::{Report, Topic};

/// The lists are cut so that the view is about a screen long.
const MAX_RANKS: usize = 8;
const MAX_NODES: usize = 4;
const MAX_ROWS: usize = 8;
/// A call path is shown by its last names, as many as fit on a line.
const MAX_PATH_NAMES: usize = 3;

fn largest(report: &Report) -> Option<&MemoryRow> {
    report.mpi_memory.iter().rev().max_by_key(|row| row.peak_bytes)
}

/// The line of the main report.
pub(crate) fn summary(report: &Report) -> Option<String> {
    let peak = describe_bytes(largest(report)?.peak_bytes);
    let more = match report.findings.iter().any(|finding| finding.topic == Topic::MpiMemory) {
        true => "has advice",
        false => "tells why",
    };
    Some(format!("up to {peak} a rank; `laggard report --memory` {more}"))
}

/// Writes the ranks and nodes with the most MPI memory, where the largest rank's came from, and the
/// findings on it.
pub fn write_mpi_memory(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let mut page = Text::default();
    match largest(report) {
        Some(row) => {
            ranks(&mut page, report);
            origins(&mut page, row);
            variables(&mut page, row);
        }
        None => page.paragraph(
            "",
            "The input does not have the MPI library's memory. `laggard run` records it, unless \
             --no-mpi-memory is given.",
        ),
    }
    for finding in report.findings.iter().filter(|finding| finding.topic == Topic::MpiMemory) {
        page.gap();
        page.finding(finding, "", true);
    }
    for notice in report.notices.iter().filter(|notice| notice.bears_on_mpi_memory) {
        page.gap();
        page.paragraph("Note: ", &notice.message);
    }
    page.finish(&[], out)
}

fn ranks(page: &mut Text, report: &Report) {
    let mut rows: Vec<&MemoryRow> = report.mpi_memory.iter().collect();
    rows.sort_by_key(|row| std::cmp::Reverse(row.peak_bytes));
    let line = |rank: &str, cells: [String; 7]| {
        format!("{rank:>6}{}\n", cells.map(|cell| format!("{cell:>10}")).concat())
    };
    page.paragraph(
        "",
        "The MPI library's memory. Heap, mapped and resident are each at their own peak.",
    );
    let heads = ["peak", "heap", "mapped", "resident", "at start", "at end", "requested"];
    page.0 += &line("rank", heads.map(str::to_owned));
    for row in rows.iter().take(MAX_RANKS) {
        let sizes = [
            Some(row.peak_bytes),
            Some(row.peak_heap_bytes),
            Some(row.peak_mapped_bytes),
            row.peak_resident_bytes,
            Some(row.start_bytes),
            Some(row.end_bytes),
            Some(row.peak_requested_bytes),
        ];
        page.0 +=
            &line(&row.rank.to_string(), sizes.map(|size| size.map_or("-".into(), describe_bytes)));
    }
    page.more("", rows.len().saturating_sub(MAX_RANKS), "rank");
    let mut nodes: Vec<_> = report.mpi_memory_nodes.iter().collect();
    nodes.sort_by_key(|node| std::cmp::Reverse(node.peak_bytes));
    for node in nodes.iter().take(MAX_NODES) {
        let [peak, shared, used] =
            [node.peak_bytes, node.shared_bytes, node.shared_resident_bytes].map(describe_bytes);
        let host = &node.host;
        page.paragraph(
            "",
            &format!("On {host}: up to {peak}, with {shared} of shared segments ({used} used)."),
        );
    }
    page.more("", nodes.len().saturating_sub(MAX_NODES), "node");
}

fn describe_path(path: &[std::sync::Arc<str>]) -> String {
    let shown = &path[path.len().saturating_sub(MAX_PATH_NAMES)..];
    format!("{}{}", if shown.len() < path.len() { "... > " } else { "" }, shown.join(" > "))
}

fn origins(page: &mut Text, row: &MemoryRow) {
    page.gap();
    let when = describe_seconds(row.peak_seconds);
    page.paragraph("", &format!("Rank {} at its peak, {when} into the run:", row.rank));
    let size = |bytes| format!("{:>10}  ", describe_bytes(bytes));
    let held = || row.origins.iter().filter(|origin| origin.peak_bytes > 0);
    for MemoryOrigin { path, library, kind, peak_bytes, .. } in held().take(MAX_ROWS) {
        page.paragraph(
            &size(*peak_bytes),
            &format!("{} ({library}, {})", describe_path(path), kind.name()),
        );
    }
    page.more("", held().count().saturating_sub(MAX_ROWS), "origin");
    let mut libraries = BTreeMap::<&str, u64>::new();
    for origin in held().filter(|origin| origin.kind != MemoryKind::Requested) {
        let sum = libraries.entry(&origin.library).or_default();
        *sum = sum.saturating_add(origin.peak_bytes);
    }
    let mut libraries: Vec<_> = libraries.into_iter().collect();
    libraries.sort_by_key(|&(_, bytes)| std::cmp::Reverse(bytes));
    let part = |(name, bytes): &(&str, u64)| format!("{name} {}", describe_bytes(*bytes));
    let parts: Vec<String> = libraries.iter().take(MAX_ROWS).map(part).collect();
    page.paragraph("By library: ", &parts.join(", "));
    if !row.leaks.is_empty() {
        page.gap();
        page.paragraph("", "Never freed:");
    }
    for leak in row.leaks.iter().take(MAX_ROWS) {
        let line = in_file(leak.source.as_deref());
        let plural = if leak.count == 1 { "" } else { "s" };
        let text = format!("{}{plural} from {}{line}", leak.kind, describe_path(&leak.path));
        page.paragraph(&format!("{:>10}  ", leak.count), &text);
    }
    page.more("", row.leaks.len().saturating_sub(MAX_ROWS), "call");
}

fn variables(page: &mut Text, row: &MemoryRow) {
    if !row.variables.is_empty() {
        page.gap();
        page.paragraph("", "The library's own variables, at their highest:");
    }
    for variable in &row.variables {
        let peer = variable.peer.map_or(String::new(), |peer| format!(", most for rank {peer}"));
        let text = format!("{} ({}){peer}", variable.name, variable.class);
        page.paragraph(&format!("{:>10}  ", variable.peak), &text);
    }
}
