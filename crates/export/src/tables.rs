//! The tables of the CSV export. `docs/export.md` describes their columns.

use std::fs::File;
use std::io;
use std::path::Path;

use laggard_analysis::{MessagePair, pair_messages};
use laggard_model::{PathId, Rank, Segment, Step};

use crate::Subject;
use crate::counters::CounterPoint;
use crate::sheet::Sheet;

struct Table {
    /// Of its file.
    name: &'static str,
    /// Separated by spaces.
    columns: &'static str,
    fill: fn(&Subject, &mut Sheet) -> io::Result<()>,
}

const TABLES: &[Table] = &[
    Table {
        name: "findings.csv",
        columns: "kind ranks seconds function source message advice",
        fill: findings,
    },
    Table { name: "notices.csv", columns: "code message", fill: notices },
    Table { name: "calls.csv", columns: "function rank count seconds bytes_sent", fill: calls },
    Table { name: "waits.csv", columns: "kind function path rank seconds", fill: waits },
    Table {
        name: "delays.csv",
        columns: "kind function path rank short_term_seconds long_term_seconds",
        fill: delays,
    },
    Table { name: "critical_path.csv", columns: "function path rank seconds", fill: critical_path },
    Table {
        name: "threads.csv",
        columns: "rank tid name role cpus user_seconds system_seconds runqueue_seconds",
        fill: threads,
    },
    Table {
        name: "mpi_memory.csv",
        columns: "rank peak_bytes peak_heap_bytes peak_mapped_bytes",
        fill: mpi_memory,
    },
    Table {
        name: "files.csv",
        columns: "path rank reads writes bytes_read bytes_written opens stats syncs seconds",
        fill: files,
    },
    Table { name: "counters.csv", columns: "rank name seconds value", fill: counters },
    Table {
        name: "messages.csv",
        columns: "sender receiver communicator tag bytes sent_seconds received_seconds",
        fill: messages,
    },
    Table {
        name: "timeline.csv",
        columns: "rank thread start_seconds seconds path_id sampled",
        fill: timeline,
    },
    Table { name: "paths.csv", columns: "path_id parent_id function path file line", fill: paths },
];

/// The names of the files that [`write_tables`] makes.
pub fn table_names() -> impl Iterator<Item = &'static str> {
    TABLES.iter().map(|table| table.name)
}

/// Writes the rows of the part's ranks into a folder. `progress` gets the tables done and their
/// total.
pub fn write_tables(
    subject: &Subject,
    folder: &Path,
    progress: &(dyn Fn(u64, u64) + Sync),
) -> io::Result<()> {
    std::fs::create_dir_all(folder)?;
    for (&Table { name, columns, fill }, done) in TABLES.iter().zip(0..) {
        progress(done, TABLES.len() as u64);
        let mut sheet = Sheet::new(File::create(folder.join(name))?, columns)?;
        fill(subject, &mut sheet)?;
        sheet.finish()?;
    }
    Ok(())
}

/// The rows that are of the part's ranks.
fn chosen<'a, T>(
    subject: &'a Subject,
    rows: &'a [T],
    rank: fn(&T) -> u32,
) -> impl Iterator<Item = &'a T> {
    rows.iter().filter(move |row| subject.selection.has(Rank(rank(row))))
}

/// A path's last function, and all of them.
fn named(path: &laggard_analysis::Path) -> (Option<&str>, String) {
    (path.last().map(|name| &**name), path.join("/"))
}

/// The name that a kind or a role has in JSON.
fn code(value: impl serde::Serialize) -> io::Result<Option<String>> {
    Ok(serde_json::to_value(value)?.as_str().map(str::to_owned))
}

fn listed(numbers: &[u32]) -> String {
    numbers.iter().map(u32::to_string).collect::<Vec<_>>().join(" ")
}

fn findings(subject: &Subject, sheet: &mut Sheet) -> io::Result<()> {
    subject.report.findings.iter().try_for_each(|row| {
        let ranks = listed(&row.ranks);
        sheet.row(&[
            &row.kind,
            &ranks,
            &row.seconds,
            &row.function,
            &row.source,
            &row.message,
            &row.advice,
        ])
    })
}

fn notices(subject: &Subject, sheet: &mut Sheet) -> io::Result<()> {
    subject.report.notices.iter().try_for_each(|row| sheet.row(&[&row.code, &row.message]))
}

fn calls(subject: &Subject, sheet: &mut Sheet) -> io::Result<()> {
    chosen(subject, &subject.report.calls, |row| row.rank).try_for_each(|row| {
        sheet.row(&[&&*row.function, &row.rank, &row.count, &row.seconds, &row.bytes_sent])
    })
}

fn files(subject: &Subject, sheet: &mut Sheet) -> io::Result<()> {
    chosen(subject, &subject.report.files, |row| row.rank).try_for_each(|row| {
        sheet.row(&[
            &row.path,
            &row.rank,
            &row.reads,
            &row.writes,
            &row.bytes_read,
            &row.bytes_written,
            &row.opens,
            &row.stats,
            &row.syncs,
            &row.seconds,
        ])
    })
}

fn waits(subject: &Subject, sheet: &mut Sheet) -> io::Result<()> {
    chosen(subject, &subject.report.waits, |row| row.rank).try_for_each(|row| {
        let (function, path) = named(&row.path);
        sheet.row(&[&code(row.kind)?, &function, &path, &row.rank, &row.seconds])
    })
}

fn delays(subject: &Subject, sheet: &mut Sheet) -> io::Result<()> {
    chosen(subject, &subject.report.delays, |row| row.rank).try_for_each(|row| {
        let (function, path) = named(&row.path);
        let kind = code(row.kind)?;
        sheet.row(&[
            &kind,
            &function,
            &path,
            &row.rank,
            &row.short_term_seconds,
            &row.long_term_seconds,
        ])
    })
}

fn critical_path(subject: &Subject, sheet: &mut Sheet) -> io::Result<()> {
    chosen(subject, &subject.report.critical_path, |row| row.rank).try_for_each(|row| {
        let (function, path) = named(&row.path);
        sheet.row(&[&function, &path, &row.rank, &row.seconds])
    })
}

fn threads(subject: &Subject, sheet: &mut Sheet) -> io::Result<()> {
    chosen(subject, &subject.report.threads, |row| row.rank).try_for_each(|row| {
        sheet.row(&[
            &row.rank,
            &row.tid,
            &row.name,
            &code(row.role)?,
            &listed(&row.cpus),
            &row.user_seconds,
            &row.system_seconds,
            &row.runqueue_seconds,
        ])
    })
}

fn mpi_memory(subject: &Subject, sheet: &mut Sheet) -> io::Result<()> {
    chosen(subject, &subject.report.mpi_memory, |row| row.rank).try_for_each(|row| {
        sheet.row(&[&row.rank, &row.peak_bytes, &row.peak_heap_bytes, &row.peak_mapped_bytes])
    })
}

fn counters(subject: &Subject, sheet: &mut Sheet) -> io::Result<()> {
    for counter in subject.counters {
        for CounterPoint { seconds, value } in &counter.points {
            sheet.row(&[&counter.rank, &counter.name, seconds, value])?;
        }
    }
    Ok(())
}

fn messages(subject: &Subject, sheet: &mut Sheet) -> io::Result<()> {
    for MessagePair { send, receive } in pair_messages(subject.run) {
        let [from, to] =
            [send, receive].map(|side| subject.run.processes[side.process as usize].rank);
        if subject.selection.has(from) || subject.selection.has(to) {
            let sender = subject.timeline(send);
            let receiver = subject.timeline(receive);
            let message = sender.sends[send.index as usize];
            let completion = receiver.receives[receive.index as usize].completion;
            let sent = subject.seconds(sender.enter(message.start));
            let received =
                (completion != Segment::NONE).then(|| subject.seconds(receiver.leave(completion)));
            let comm = message.envelope.comm.0;
            let tag = message.envelope.plain_tag();
            sheet.row(&[&from.0, &to.0, &comm, &tag, &message.bytes, &sent, &received])?;
        }
    }
    Ok(())
}

fn timeline(subject: &Subject, sheet: &mut Sheet) -> io::Result<()> {
    let tree = &subject.run.tree;
    for process in subject.selection.processes(subject.run) {
        for (thread, timeline) in process.threads.iter().enumerate() {
            // Where the thread is, since when, and whether only samples say so.
            let mut path = None;
            let mut since = 0;
            let mut is_sampled = false;
            timeline.walk(tree, |time, step| {
                // A call that took no time still has its row.
                let is_call = matches!(step, Step::End(_)) && !is_sampled;
                if let Some(PathId(id)) = path.filter(|_| time > since || is_call) {
                    let start = subject.seconds(since);
                    let length = (time - since) as f64 / 1e9;
                    sheet.row(&[&process.rank.0, &thread, &start, &length, &id, &is_sampled])?;
                }
                since = time;
                match step {
                    Step::Enter(entered) => path = Some(entered),
                    Step::Leave(left) => path = tree.parent(left),
                    Step::Begin(at) => is_sampled = timeline.activities[at.index()].path().is_err(),
                    Step::End(_) => {}
                }
                io::Result::Ok(())
            })?;
        }
    }
    Ok(())
}

fn paths(subject: &Subject, sheet: &mut Sheet) -> io::Result<()> {
    let tree = &subject.run.tree;
    (0..tree.path_count() as u32).map(PathId).try_for_each(|path| {
        let parent = tree.parent(path).map(|parent| parent.0);
        let source = tree.source(path);
        let (file, line) = source.map(|source| (source.file.as_str(), source.line)).unzip();
        let mut names: Vec<_> = tree.ancestry(path).map(|path| tree.original_name(path)).collect();
        names.reverse();
        sheet.row(&[&path.0, &parent, &tree.original_name(path), &names.join("/"), &file, &line])
    })
}
