//! The sections below the first screen. The script fills those that it draws.

use laggard_units::{describe_seconds, describe_share};
use maud::{Markup, html};

use super::text::marked;
use super::{memory, placement, tables};
use crate::Report;
use crate::detail::{Detail, Latency};

pub(super) struct Section {
    pub id: &'static str,
    /// Its name among the links.
    pub short: &'static str,
    title: &'static str,
    lead: &'static str,
    body: Markup,
}

impl Section {
    pub fn render(&self) -> Markup {
        html! {
            section .view id=(self.id) {
                h2 { (self.title) }
                p .lead { (self.lead) }
                (self.body)
            }
        }
    }
}

/// Those for which the run has anything to show.
pub(super) fn sections(report: &Report, detail: &Detail) -> Vec<Section> {
    let has_paths = !detail.profile.rows.is_empty();
    let has_calls = report.undetailed.is_empty() || !report.has_only_totals();
    let sections = [
        detail.timeline.as_ref().filter(|_| has_calls).map(|timeline| Section {
            id: "timeline",
            short: "Timeline",
            title: "Timeline",
            lead: "Click a wait to follow it back to its root cause. Drag to zoom, and with Shift to \
                   move. On a touch screen, drag to move and pinch to zoom.",
            body: timeline_body(detail.notes.iter().chain(&timeline.notes)),
        }),
        (detail.history_chart.is_some() || detail.timeline.is_some() && has_calls).then(|| Section {
            id: "course",
            short: "Over time",
            title: "Efficiency and causes over time",
            lead: "A cause that grows needs another remedy than one that is steady or comes once.",
            body: html! { div #course-charts .tiles { (needs_script()) } },
        }),
        has_paths.then(|| Section {
            id: "linked",
            short: "Call paths",
            title: "What, where and who",
            lead: "Choose a problem, then a call path, to see it by rank. Choose a rank to see \
                   only its share.",
            body: html! { (drawn("linked-lists")) (notes(&detail.profile.note)) },
        }),
        has_paths.then(|| Section {
            id: "flame",
            short: "Flame graph",
            title: "Flame graph",
            lead: "The chosen problem, with each function below its caller. Waiting is where it \
                   was suffered, and delay cost where it was caused.",
            body: drawn("flame-graph"),
        }),
        tables::functions(report).map(|body| Section {
            id: "functions",
            short: "Hot spots",
            title: "All hot spots",
            lead: "The time outside MPI by function, summed over ranks.",
            body,
        }),
        tables::threads(report).map(|body| Section {
            id: "threads",
            short: "Threads",
            title: "Threads",
            lead: "The busy threads, over their whole lives. One that waits for another often \
                   spins, and is then on a CPU too.",
            body,
        }),
        tables::files(report).map(|body| Section {
            id: "files",
            short: "Files",
            title: "Files",
            lead: "Summed over ranks, from process start to exit. Reads and writes are system calls.",
            body,
        }),
        (!detail.calls.is_empty() || detail.matrix.is_some()).then(|| Section {
            id: "messages",
            short: "Messages",
            title: "Messages and MPI calls",
            lead: "The matrix has point-to-point messages only. Both cover the whole run.",
            body: html! {
                div .tiles {
                    @if detail.matrix.is_some() { (drawn("matrix")) }
                    (tables::calls(detail))
                }
            },
        }),
        detail.latency.as_ref().map(|latency| Section {
            id: "latency",
            short: "Latency",
            title: "On a slower network",
            lead: "The run, replayed with more latency in every message.",
            body: latency_body(latency),
        }),
        (!detail.charts.is_empty()).then(|| Section {
            id: "resources",
            short: "Resources",
            title: "Resources over time",
            lead: match report.calls.is_empty() {
                false => "A rank that waits in MPI usually spins, and so keeps its CPU busy.",
                true => "The program together with the processes that it started.",
            },
            body: html! { div #charts .tiles { (needs_script()) } },
        }),
        detail.memory.as_ref().map(|held| Section {
            id: "memory",
            short: "MPI memory",
            title: "MPI memory by origin",
            lead: "What the library held at each rank’s peak. Shared memory counts on every rank \
                   that maps it.",
            body: memory::table(held),
        }),
        (!detail.nodes.is_empty()).then(|| Section {
            id: "placement",
            short: "Placement",
            title: "Placement",
            lead: "Each box is a CPU, with the ranks whose busy threads last ran there and a bar \
                   for its load. One that they share has a thick border.",
            body: nodes(report, detail),
        }),
    ];
    sections.into_iter().flatten().collect()
}

fn needs_script() -> Markup {
    html! { noscript { p .aside { "This view needs JavaScript." } } }
}

fn drawn(id: &str) -> Markup {
    html! { div .card id=(id) { (needs_script()) } }
}

/// Says what was aggregated.
fn notes<'a>(notes: impl IntoIterator<Item = &'a String>) -> Markup {
    html! { @for note in notes { p .aggregated { (marked(note, None)) } } }
}

fn timeline_body<'a>(aggregated: impl Iterator<Item = &'a String>) -> Markup {
    let buttons = [
        ("in", "Zoom in", "+"),
        ("out", "Zoom out", "-"),
        ("earlier", "Earlier", "←"),
        ("later", "Later", "→"),
        ("whole", "Zoom all out", "0"),
        ("next", "Next longest wait", "n"),
    ];
    html! {
        div .card {
            (needs_script())
            div #controls .scripted {
                div .toolbar {
                    @for (action, label, key) in buttons {
                        button type="button" data-action=(action) title={ "Key: " (key) } { (label) }
                    }
                    label { input #critical type="checkbox" checked; i .swatch .critical {} "Critical path" }
                    span #states .legend {}
                }
                canvas #lanes tabindex="0" role="application" aria-describedby="keys"
                    aria-label="The timeline of the ranks" {}
                p #keys .aside {
                    span #range {}
                    span { "Keys: + − zoom · ← → move · 0 all · n p ↑ ↓ choose a wait · Enter zoom to it. Ctrl and wheel zooms too." }
                }
                div #chain aria-live="polite" {}
            }
        }
        (notes(aggregated))
        p #closer .aggregated hidden { "For every call around the selected wait: " code #command {} }
    }
}

fn latency_body(latency: &Latency) -> Markup {
    html! {
        @if !latency.tolerances.is_empty() {
            div #curve .tiles {
                div .card {
                    h3 { "The latency that it bears" }
                    table .figures {
                        tr { th { "Slower by" } th { "With this added to every message" } }
                        @for row in &latency.tolerances {
                            tr {
                                th scope="row" { (describe_share(row.slowdown)) }
                                td { (row.added_latency_seconds.map_or("never".into(), describe_seconds)) }
                            }
                        }
                    }
                }
            }
        }
        (notes(&latency.notes))
    }
}

fn nodes(report: &Report, detail: &Detail) -> Markup {
    html! {
        div .tiles { @for &at in &detail.nodes { (placement::node(&report.nodes[at])) } }
        @if detail.nodes.len() < report.nodes.len() {
            p .aggregated {
                (detail.nodes.len()) " of the " (report.nodes.len()) " nodes are drawn, first those \
                with a rank that stands out or a CPU that is shared. "
                code { "laggard report --placement" } " lists all."
            }
        }
    }
}
