//! The tables of functions, threads, files and MPI calls.

use laggard_diagnose::tables::ThreadRow;
use laggard_units::{describe_bytes, describe_seconds, describe_share};
use maud::{Markup, html};

use super::findings::rest;
use super::text::{name, percent};
use crate::detail::{CallTotal, Detail};
use crate::files::{self, FileSum};
use crate::words::grouped;
use crate::{Report, budget};

/// The other rows are a click away…
const OPEN_ROWS: usize = 10;
/// …as far as anyone would read.
const MAX_ROWS: usize = 100;
/// A thread that ran for less than this share of the run is a helper of no interest.
const MIN_BUSY_SHARE: f64 = 0.01;

fn table<T>(headings: &[&str], rows: &[T], cells: impl Fn(&T) -> Markup) -> Markup {
    let part = |rows: &[T]| {
        html! {
            div .wide {
                table .figures {
                    tr { @for heading in headings { th .gauge[heading.is_empty()] { (heading) } } }
                    @for row in rows { tr { (cells(row)) } }
                }
            }
        }
    };
    let shown = &rows[..rows.len().min(MAX_ROWS)];
    let (open, more) = shown.split_at(shown.len().min(OPEN_ROWS));
    html! {
        (part(open))
        @if !more.is_empty() {
            details { summary { "The next " (more.len()) } (part(more)) (rest(rows.len(), MAX_ROWS)) }
        }
    }
}

pub(super) fn calls(detail: &Detail) -> Markup {
    let cells = |call: &CallTotal| {
        html! {
            th scope="row" { code { (name(&call.function)) } }
            td { (grouped(call.count)) }
            td { (describe_seconds(call.seconds)) }
            td { @if call.bytes_sent > 0 { (describe_bytes(call.bytes_sent)) } }
        }
    };
    html! { div #calls .card { (table(&["Function", "Calls", "Time", "Sent"], &detail.calls, cells)) } }
}

pub(super) fn functions(report: &Report) -> Option<Markup> {
    let spots: Vec<_> = report.hot_spots.iter().filter(|spot| spot.is_function).collect();
    let rows = table(&["Function", "In itself", "Of all time", "With its calls"], &spots, |spot| {
        html! {
            th scope="row" {
                code { (name(&spot.function)) } (budget::describe_manner(spot.manner))
                @if let Some(source) = &spot.source {
                    span .source title=(name(source)) { (name(&crate::layout::in_file(Some(source)))) }
                }
            }
            td { (describe_seconds(spot.own_seconds)) }
            td { (describe_share(spot.own_seconds / report.budget.total_seconds)) }
            td { (describe_seconds(spot.seconds)) }
        }
    });
    (!spots.is_empty()).then(|| html! { div .card { (rows) } })
}

/// There is no table where each rank has one busy thread.
pub(super) fn threads(report: &Report) -> Option<Markup> {
    let length = report.run.wall_seconds;
    let on_cpu = |thread: &ThreadRow| thread.user_seconds + thread.system_seconds;
    let is_busy = |thread: &&ThreadRow| on_cpu(thread) >= MIN_BUSY_SHARE * length;
    let busy: Vec<&ThreadRow> = report.threads.iter().filter(is_busy).collect();
    let rows = table(&["Thread", "", "On a CPU", "Without a CPU", "On locks"], &busy, |thread| {
        html! {
            th scope="row" { "Rank " (thread.rank) ": " (name(&thread.name)) span .source { " (" (thread.tid) ")" } }
            td .gauge { i .computing style={ "width:" (percent(on_cpu(thread) / length)) } {} }
            td { (describe_seconds(on_cpu(thread))) }
            td { (describe_seconds(thread.runqueue_seconds)) }
            td { (describe_seconds(thread.lock_seconds)) }
        }
    });
    let has_team = busy.windows(2).any(|pair| pair[0].rank == pair[1].rank);
    has_team.then(|| html! { div .card { (rows) } })
}

pub(super) fn files(report: &Report) -> Option<Markup> {
    let sums = files::by_time(report);
    let transfers = |count: u64, bytes: u64| {
        html! { @if count > 0 { (grouped(count)) span .source { " (" (describe_bytes(bytes)) ")" } } }
    };
    let headings = ["File", "Ranks", "Time", "Reads", "Writes", "Opens", "Syncs"];
    let rows = table(&headings, &sums, |FileSum { row, ranks, .. }| {
        html! {
            th scope="row" { code { (name(&row.path)) } }
            td { (grouped(*ranks)) }
            td { (describe_seconds(row.seconds)) }
            td { (transfers(row.reads, row.bytes_read)) }
            td { (transfers(row.writes, row.bytes_written)) }
            td { (grouped(row.opens)) }
            td { (grouped(row.syncs)) }
        }
    });
    (!sums.is_empty()).then(|| html! { div .card { (rows) } })
}
