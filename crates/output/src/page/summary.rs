//! The first screen: the verdict, the findings, where the time went, the hot spots and the efficiencies.

use laggard_analysis::budget::{BudgetItem, BudgetPart};
use laggard_analysis::tables::Efficiency;
use laggard_model::{Nanos, Selection};
use laggard_units::{describe_seconds, describe_share};
use maud::{Markup, html};

use super::text::{marked, name, percent};
use super::verdict::verdict;
use super::{findings, standstill};
use crate::budget;
use crate::detail::{Detail, State};
use crate::wording::OFFSETS_HINT;
use crate::words::{capitalise, grouped_count};
use crate::{Report, Topic};

/// More would push the findings off the first screen. The rest are a click away.
const OPEN_NOTICES: usize = 3;
/// Nobody would read on.
const MAX_NOTICES: usize = 40;
/// Up to this many groups of ranks have room for a labelled bar each. More get columns.
const MAX_BARS: usize = 6;
/// A smaller share of the budget rounds to nothing.
const MIN_PART_SHARE: f64 = 0.0005;

type Split = [f64; State::ALL.len()];

pub(super) fn first_screen(report: &Report, detail: &Detail) -> Markup {
    let is_hung = detail.standstill.is_some();
    let (verdict, is_told) = verdict(report, is_hung);
    html! {
        h1 #verdict { (verdict) }
        (part(&detail.selection))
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
                    (hot_spots(report))
                    (efficiency(&report.efficiency, report.thread_efficiencies()))
                }
            }
        }
    }
}

/// Says which part of the run the views below have, unless they have all.
fn part(selection: &Selection) -> Markup {
    let moment = |nanos: Nanos| describe_seconds(nanos as f64 / 1e9);
    html! {
        @if !selection.is_whole() {
            p #part .notice {
                strong { "This page has a part of the run:" }
                @if let Some(ranks) = &selection.ranks { " ranks " (name(&ranks.to_string())) }
                @if let Some(from) = selection.from { " from " (moment(from)) }
                @if let Some(to) = selection.to { " to " (moment(to)) }
                ". The first screen is of all that was analysed."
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
                        summary { (grouped_count(rest.len() as u64, "more note")) }
                        @for note in rest.iter().take(MAX_NOTICES) { (notice(note)) }
                        (findings::rest(rest.len(), MAX_NOTICES))
                    }
                }
            }
        }
    }
}

/// A state's class in the styles.
fn class(state: State) -> &'static str {
    match state {
        State::Computing => "computing",
        State::Gpu => "gpu",
        State::OffCpu => "off_cpu",
        State::Mpi => "mpi",
        State::Waiting => "waiting",
        State::Stuck => "stuck",
        State::Unrecorded => "unrecorded",
    }
}

/// A part of the budget has the colour that its time has in the timeline.
fn class_of_item(item: BudgetItem) -> &'static str {
    use BudgetItem::*;
    match item {
        Startup | Shutdown => "outside",
        Computing | Formatting | Probe => class(State::Computing),
        WaitingForRanks | WaitingForThreads => class(State::Waiting),
        Mpi => class(State::Mpi),
        Io | Sleeping | Blocked | NoCpu => class(State::OffCpu),
        Gpu => class(State::Gpu),
        Stuck => class(State::Stuck),
        Unrecorded => class(State::Unrecorded),
        GarbageCollection | Pickling | Imports => class(State::Computing),
        Gil => class(State::OffCpu),
    }
}

fn bar(split: &Split) -> Markup {
    let total: f64 = split.iter().sum();
    html! {
        @for (state, seconds) in State::ALL.into_iter().zip(split).filter(|part| *part.1 > 0.0) {
            i class=(class(state)) style={ "flex-basis:" (percent(seconds / total)) } {}
        }
    }
}

fn time(report: &Report, detail: &Detail) -> Markup {
    let total = report.budget.total_seconds;
    let parts = report.budget.parts.iter().filter(|part| part.seconds > MIN_PART_SHARE * total);
    html! {
        section #time .card {
            h2 { "Where the time went" }
            @if total > 0.0 {
                div .bar .whole aria-hidden="true" {
                    @for part in parts.clone() {
                        i class=(class_of_item(part.name)) style={ "flex-basis:" (percent(part.seconds / total)) } {}
                    }
                }
                table .shares {
                    @for &BudgetPart { name: item, seconds } in parts {
                        tr {
                            th scope="row" {
                                i class={ "swatch " (class_of_item(item)) } {}
                                (capitalise(budget::describe_item(item, report)))
                            }
                            td { (describe_seconds(seconds)) }
                            td { strong { (describe_share(seconds / total)) } }
                        }
                    }
                }
                (ranks(report, detail))
                @if let Some(caveat) = budget::not_measured(report) { p .aside { (capitalise(caveat)) "." } }
                @if let Some(gpus) = budget::gpus(report) { p .aside { "GPUs’ time, " (gpus) "." } }
                @if let Some(waiting) = budget::waiting(report) { p .aside { "Lost to waiting: " (waiting) "." } }
            } @else {
                p { "Nothing was recorded." }
            }
        }
    }
}

/// The main part of the run, for each group of ranks.
fn ranks(report: &Report, detail: &Detail) -> Markup {
    let [first, .., last] = &detail.groups[..] else { return html! {} };
    let groups = || detail.groups.iter().zip(&detail.split);
    let main = report.efficiency.seconds;
    html! {
        @if detail.groups.len() <= MAX_BARS {
            div .bars aria-hidden="true" {
                @for (group, split) in groups() { span { (group.label) } div .bar { (bar(split)) } }
            }
        } @else {
            div .columns aria-hidden="true" {
                @for (group, split) in groups() { div title=(group.label) { (bar(split)) } }
            }
            p .ends .aside { span { (first.label) } span { (last.label) } }
        }
        @if main > 0.0 && report.has_short_main_part() {
            p .aside { "By rank, the " (describe_seconds(main)) " after start-up"
                @if report.run.complete { " and before MPI_Finalize" } "." }
        }
    }
}

fn hot_spots(report: &Report) -> Markup {
    let spots = budget::main_hot_spots(report);
    html! {
        @if !spots.is_empty() {
            section #hot-spots .card {
                h2 { "Hot spots" }
                table .shares {
                    @for spot in spots {
                        tr {
                            th scope="row" { code { (name(&spot.function)) } (budget::describe_manner(spot.manner)) }
                            td { (describe_seconds(spot.own_seconds)) }
                            td { strong { (describe_share(spot.own_seconds / report.budget.total_seconds)) } }
                        }
                    }
                }
            }
        }
    }
}

fn efficiency(efficiency: &Efficiency, of_threads: Option<(f64, f64)>) -> Markup {
    let mut figures = vec![
        (efficiency.parallel, "Outside MPI", "The average rank’s share, after start-up"),
        (efficiency.load_balance, "Load balance", "Its work, against that of the busiest rank"),
        (efficiency.communication, "Communication", "The busiest rank’s share outside MPI"),
    ];
    if let Some((threads, hybrid)) = of_threads {
        figures.push((
            Some(threads),
            "Threads",
            "The share of the time outside MPI in which they work",
        ));
        figures.push((
            Some(hybrid),
            "Efficiency",
            "The share of all threads’ time in which they work",
        ));
    }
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
