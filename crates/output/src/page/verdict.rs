//! The whole report in one sentence.

use laggard_units::describe_share;
use maud::{Markup, html};

use super::text::{marked, name};
use crate::words::grouped_count;
use crate::{FindingRow, Report, Topic};

/// The verdict, and whether it is the first finding's own headline. That a job hung comes before
/// how it then ended.
pub(super) fn verdict(report: &Report, is_hung: bool) -> (Markup, bool) {
    if let Some(first) = report.stopped.first().filter(|_| !is_hung) {
        let how = &first.clause;
        return (marked(&format!("The job did not run to its end: {how}"), None), false);
    }
    let Some(first) = report.findings.first() else {
        let sentence = match () {
            () if report.has_no_mpi() => {
                "The program made no MPI call, and no problem shows in its use of the machine."
            }
            () if !report.run.complete => {
                "No cause of waiting stands out, but the input is incomplete."
            }
            () => "Too little was recorded to say what slows the job.",
        };
        return (html! { (sentence) }, false);
    };
    match of_delay(report, first).or_else(|| of_communication(report, first)) {
        Some(sentence) => (sentence, false),
        None => (marked(first.headline(), first.function.as_deref()), true),
    }
}

/// Where messages went unmatched, the finding's own sentence has the doubt that is due.
fn of_communication(report: &Report, finding: &FindingRow) -> Option<Markup> {
    let is_certain = finding.topic == Topic::Communication;
    let share = describe_share(finding.seconds / report.budget.total_seconds);
    is_certain.then(|| {
        html! { em { (share) " of the time goes to communication itself" } ", not to waiting for a late rank." }
    })
}

fn of_delay(report: &Report, finding: &FindingRow) -> Option<Markup> {
    let function = finding.function.as_deref().filter(|_| finding.topic == Topic::Delay)?;
    let waiting = report.waiting.explained_seconds + report.waiting.left_seconds;
    let total = report.budget.total_seconds;
    let link = match finding.seconds > 0.5 * waiting {
        true => ", mostly because of ",
        false => "; the largest cause is ",
    };
    let ranks = match finding.ranks[..] {
        [rank] => format!("rank {rank}"),
        [first, second] => format!("ranks {first} and {second}"),
        ref ranks => grouped_count(ranks.len() as u64, "rank"),
    };
    Some(html! {
        em { (describe_share(waiting / total)) " of the time is lost to waiting" }
        (link) code { (name(function)) } " on " (ranks) "."
    })
}
