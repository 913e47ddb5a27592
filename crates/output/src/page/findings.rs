//! What to change, and how ranks ended.

use laggard_units::{describe_seconds, describe_share};
use maud::{Markup, html};

use super::text::{marked, name, prose};
use crate::detail::Detail;
use crate::words::grouped_count;
use crate::{FindingRow, Report, StoppedRanks};

/// As many as fit on the first screen. The rest are a click away.
const OPEN_FINDINGS: usize = 3;
const OPEN_STOPPED: usize = 2;
/// The lists are cut where nobody would read on, so that the page stays small.
const MAX_FINDINGS: usize = 30;
const MAX_STOPPED: usize = 16;
const MAX_FRAMES: usize = 12;

/// `is_told` says that the verdict is the first finding's headline.
pub(super) fn list(report: &Report, detail: &Detail, is_told: bool) -> Markup {
    let card = |at: usize| {
        let example = detail.timeline.as_ref().and_then(|timeline| *timeline.examples.get(at)?);
        // The whole picture of a hang says all that the rest of its message does.
        let is_drawn = at == 0 && detail.standstill.as_ref().is_some_and(|hang| hang.more == 0);
        card(report, &report.findings[at], example, at == 0 && is_told, is_drawn)
    };
    let count = report.findings.len();
    html! {
        @for at in 0..count.min(OPEN_FINDINGS) { (card(at)) }
        @if count > OPEN_FINDINGS {
            details {
                summary { (grouped_count((count - OPEN_FINDINGS) as u64, "more finding")) }
                @for at in OPEN_FINDINGS..count.min(MAX_FINDINGS) { (card(at)) }
                (rest(count, MAX_FINDINGS))
            }
        }
    }
}

fn card(
    report: &Report,
    finding: &FindingRow,
    example: Option<u32>,
    is_told: bool,
    is_drawn: bool,
) -> Markup {
    let share = finding.seconds / report.budget.total_seconds;
    html! {
        article .finding .card data-kind=(finding.kind) {
            @if finding.seconds > 0.0 {
                p .cost {
                    strong { (describe_seconds(finding.seconds)) }
                    span { @if share <= 1.0 { (describe_share(share)) " of the time" } @else { "lost" } }
                }
            }
            div {
                @if !is_told { h3 { (marked(finding.headline(), finding.function.as_deref())) } }
                @if let Some(details) = finding.details().filter(|_| !is_drawn) { p { (marked(details, None)) } }
                @if !finding.advice.is_empty() {
                    p .advice { strong { "Try: " } (marked(&finding.advice, None)) }
                }
                p .more {
                    @if let Some(wait) = example {
                        button .scripted type="button" data-wait=(wait) { "Show it in the timeline" }
                    }
                    @if let Some(source) = &finding.source { code .source { (name(source)) } }
                }
            }
        }
    }
}

/// The ranks that ended early, with their stacks.
pub(super) fn stopped(report: &Report, is_open: bool) -> Markup {
    let group = |(at, group): (usize, &StoppedRanks)| {
        html! {
            details open[is_open && at < OPEN_STOPPED && !group.stack.is_empty()] {
                summary { (prose(&group.message)) }
                ol .stack {
                    @for frame in group.stack.iter().rev().take(MAX_FRAMES) {
                        li {
                            code { (name(&frame.function)) } " "
                            @if let Some(source) = &frame.source { span .source { (name(source)) } }
                        }
                    }
                }
                @if group.stack.is_empty() { p .aside { "The input does not hold the stack." } }
                (rest(group.stack.len(), MAX_FRAMES))
            }
        }
    };
    html! {
        @if !report.stopped.is_empty() {
            section #stopped .card {
                h2 { "Where the ranks stopped" }
                @for entry in report.stopped.iter().take(MAX_STOPPED).enumerate() { (group(entry)) }
                (rest(report.stopped.len(), MAX_STOPPED))
            }
        }
    }
}

/// Says how many of a list are not shown.
pub(super) fn rest(count: usize, shown: usize) -> Markup {
    html! {
        @if count > shown {
            p .aside { code { "laggard report --json" } " has " (count - shown) " more." }
        }
    }
}
