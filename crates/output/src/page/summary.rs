//! The first screen: the verdict, the findings, where the time went and the efficiencies.

use laggard_analysis::tables::Efficiency;
use laggard_units::{describe_seconds, describe_share};
use maud::{Markup, html};

use super::text::{marked, percent, plural};
use super::verdict::verdict;
use super::{findings, standstill};
use crate::detail::{Detail, State};
use crate::wording::OFFSETS_HINT;
use crate::{Report, Topic};

/// More would push the findings off the first screen. The rest are a click away.
const OPEN_NOTICES: usize = 3;
/// Nobody would read on.
const MAX_NOTICES: usize = 40;
/// Up to this many groups of ranks have room for a labelled bar each. More get columns.
const MAX_BARS: usize = 6;

type Split = [f64; State::ALL.len()];

pub(super) fn first_screen(report: &Report, detail: &Detail) -> Markup {
    let is_hung = detail.standstill.is_some();
    let (verdict, is_told) = verdict(report, is_hung);
    html! {
        h1 #verdict { (verdict) }
        (notices(report))
        div .summary {
            div #findings .column {
                @if let Some(hang) = &detail.standstill { (standstill::figure(hang)) }
                @if !is_hung { (findings::stopped(report, true)) }
                (findings::list(report, detail, is_told))
                // Of a deadlock, the picture says all that the stacks would.
                @if is_hung { (findings::stopped(report, report.findings[0].topic != Topic::Deadlock)) }
            }
            div .column {
                @if report.has_no_mpi() { (usage(report)) } @else {
                    (time(report, detail))
                    (efficiency(&report.efficiency))
                }
            }
        }
    }
}

fn notices(report: &Report) -> Markup {
    let mut notes: Vec<&str> = report.notices.iter().map(|notice| &*notice.message).collect();
    let has_offsets = report.findings.iter().any(|finding| finding.names_offset);
    if has_offsets && !report.explains_offsets() {
        notes.push(OFFSETS_HINT);
    }
    let (open, rest) = notes.split_at(notes.len().min(OPEN_NOTICES));
    let notice = |note: &str| html! { p .notice { strong { "Note: " } (marked(note, None)) } };
    html! {
        @if !notes.is_empty() {
            aside #notices aria-label="Notices" {
                @for note in open { (notice(note)) }
                @if !rest.is_empty() {
                    details {
                        summary { (plural(rest.len() as u64, "more note")) }
                        @for note in rest.iter().take(MAX_NOTICES) { (notice(note)) }
                        (findings::rest(rest.len(), MAX_NOTICES))
                    }
                }
            }
        }
    }
}

/// A state's class in the styles, and its name.
fn describe(state: State, report: &Report) -> (&'static str, &'static str) {
    match state {
        State::Computing => ("computing", "Computing"),
        State::Gpu => ("gpu", "Waiting for a GPU"),
        State::OffCpu => ("off_cpu", "I/O, sleep or no CPU"),
        State::Mpi if report.undetailed.is_empty() => ("mpi", "Other MPI time"),
        State::Mpi => ("mpi", "MPI, with unmeasured waiting"),
        State::Waiting => ("waiting", "Waiting for others"),
        State::Stuck => ("stuck", "In a call that never returned"),
        State::Unrecorded => ("unrecorded", "Not recorded"),
    }
}

fn bar(split: &Split, report: &Report) -> Markup {
    let total: f64 = split.iter().sum();
    html! {
        @for (state, seconds) in State::ALL.into_iter().zip(split).filter(|part| *part.1 > 0.0) {
            i class=(describe(state, report).0) style={ "flex-basis:" (percent(seconds / total)) } {}
        }
    }
}

fn time(report: &Report, detail: &Detail) -> Markup {
    let all: Split = std::array::from_fn(|at| detail.split.iter().map(|split| split[at]).sum());
    let total: f64 = all.iter().sum();
    let states = State::ALL.into_iter().zip(all).filter(|part| part.1 > 0.0005 * total);
    let groups = || detail.groups.iter().zip(&detail.split);
    let main = report.efficiency.seconds;
    html! {
        section #time .card {
            h2 { "Where the time went" }
            @if total > 0.0 {
                div .bar .whole aria-hidden="true" { (bar(&all, report)) }
                table .shares {
                    @for (state, seconds) in states {
                        @let (class, label) = describe(state, report);
                        tr {
                            th scope="row" { i class={ "swatch " (class) } {} (label) }
                            td { (describe_seconds(seconds)) }
                            td { strong { (describe_share(seconds / total)) } }
                        }
                    }
                }
                @if let [first, .., last] = &detail.groups[..] {
                    @if detail.groups.len() <= MAX_BARS {
                        div .bars aria-hidden="true" {
                            @for (group, split) in groups() {
                                span { (group.label) } div .bar { (bar(split, report)) }
                            }
                        }
                    } @else {
                        div .columns aria-hidden="true" {
                            @for (group, split) in groups() { div title=(group.label) { (bar(split, report)) } }
                        }
                        p .ends .aside { span { (first.label) } span { (last.label) } }
                    }
                }
            } @else {
                p { "Nothing was recorded after start-up." }
            }
            @if main > 0.0 && report.has_short_main_part() {
                p .aside { "This covers the " (describe_seconds(main)) " after start-up"
                    @if report.run.complete { " and before MPI_Finalize" } "." }
            }
        }
    }
}

fn efficiency(efficiency: &Efficiency) -> Markup {
    let figures = [
        (efficiency.parallel, "Efficiency", "The average rank’s share of time outside MPI"),
        (efficiency.load_balance, "Load balance", "Its work, against that of the busiest rank"),
        (efficiency.communication, "Communication", "The busiest rank’s share outside MPI"),
    ];
    html! {
        section #efficiency .card aria-label="Efficiency" {
            @for (share, label, meaning) in figures {
                div {
                    h3 { (label) }
                    strong { (share.map_or("unknown".to_owned(), describe_share)) }
                    div .meter aria-hidden="true" { i style={ "width:" (percent(share.unwrap_or(0.0))) } {} }
                    p .aside { (meaning) }
                }
            }
        }
    }
}

fn usage(report: &Report) -> Markup {
    html! {
        section #usage .card {
            h2 { "What it used" }
            table .shares {
                @for (label, text) in crate::placement::usage(report) {
                    tr { th scope="row" { (label) } td { (text) } }
                }
            }
        }
    }
}
