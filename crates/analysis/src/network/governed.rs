//! What the governor cost.

use laggard_model::network::HELD;
use laggard_model::{Run, describe_ranks};

use crate::{Finding, Report, describe_seconds};

/// The finding of a governed run. It takes the place of the delay that its holds would be.
pub(super) fn find(run: &Run, report: &mut Report) -> Option<Finding> {
    let accounts = || run.resources.iter().filter_map(|rank| Some((rank.rank, rank.governed?)));
    let sensitivity = accounts().next()?.1.sensitivity;
    report.findings.retain(|finding| finding.function.as_deref() != Some(HELD));
    let limited = accounts().filter(|(_, account)| account.limited > 0);
    let ranks: Vec<u32> = limited.map(|(rank, _)| rank).collect();
    if ranks.is_empty() {
        return Some(Finding {
            kind: "governed",
            message: "The governor never held this run back.".into(),
            advice: "It acts only while a rank keeps a congested link busy.".into(),
            ..Finding::default()
        });
    }
    let seconds = |micros: u64| micros as f64 / 1e6;
    let longest = accounts().map(|(_, account)| account.limited).max().map_or(0.0, seconds);
    let paced: f64 = accounts().map(|(_, account)| seconds(account.paced)).sum();
    let spaced: f64 = accounts().map(|(_, account)| seconds(account.spaced)).sum();
    let costs =
        report.delays.iter().filter(|row| row.path.last().is_some_and(|name| **name == *HELD));
    let waiting = costs.fold(0.0, |sum, row| sum + row.short_term_seconds + row.long_term_seconds);

    let mut message = format!(
        "The governor held {} back for about {}{}. It limited the rate of sending during {} of the run, \
         at a sensitivity of {}.",
        describe_ranks(&ranks),
        describe_seconds(paced + spaced),
        if ranks.len() > 1 { " in all" } else { "" },
        describe_seconds(longest),
        (sensitivity * 100.0).round() / 100.0,
    );
    if paced > 0.0 {
        message += &format!(
            " For {} the kernel paced sockets, which shows as time in MPI; that is measured against the \
             best rate that each reached, so it includes what other jobs would have taken anyway.",
            describe_seconds(paced)
        );
    }
    if spaced > 0.0 {
        message += &format!(
            " For {} sends waited their turn, which made other ranks wait for {}.",
            describe_seconds(spaced),
            describe_seconds(waiting)
        );
    }
    Some(Finding {
        kind: "governed",
        message,
        advice:
            "This time is not the program's: it keeps the network's queues short for other jobs. \
                 A higher --sensitivity is held back less."
                .into(),
        ranks,
        // What a paced rank sends late, another gets late.
        seconds: (2.0 * paced + spaced + waiting).min(report.efficiency.total_seconds),
        ..Finding::default()
    })
}
