//! What the governor cost.

use laggard_analysis::seconds;
use laggard_model::PathId;

use super::{Candidate, Finding};
use crate::code::FunctionKind;
use crate::evidence::Evidence;
use crate::evidence::calls::Calls;
use crate::evidence::hosts::from_micros;

/// The run had a governor.
#[derive(Clone, Debug, PartialEq)]
pub enum Governed {
    /// It never limited a rank.
    NeverLimited,
    /// It did.
    Limited(Limited),
}

/// How a governor held a run back. Times are summed over ranks unless they say otherwise.
#[derive(Clone, Debug, PartialEq)]
pub struct Limited {
    /// The sensitivity that it was given.
    pub sensitivity: f64,
    /// The longest that any one rank had a limit.
    pub longest_seconds: f64,
    /// The time lost while the kernel paced sockets.
    pub paced_seconds: f64,
    /// The time in which sends waited their turn.
    pub spaced_seconds: f64,
    /// The waiting of other ranks that this caused.
    pub waiting_seconds: f64,
}

pub(super) fn find(evidence: &Evidence) -> Option<Candidate> {
    let accounts: Vec<_> = (evidence.run.resources.iter())
        .filter_map(|rank| Some((rank.rank, rank.governed?)))
        .collect();
    let (_, first) = accounts.first()?;
    let limited = accounts.iter().filter(|(_, account)| account.limited > 0);
    let ranks: Vec<u32> = limited.map(|&(rank, _)| rank).collect();
    if ranks.is_empty() {
        let finding = Finding::Governed(Governed::NeverLimited);
        return Some(Candidate { finding, ranks, seconds: 0.0, gain: None });
    }
    let limited = Limited {
        sensitivity: first.sensitivity,
        longest_seconds: from_micros(accounts.iter().map(|(_, own)| own.limited).max()),
        paced_seconds: accounts.iter().map(|(_, own)| from_micros(Some(own.paced))).sum(),
        spaced_seconds: accounts.iter().map(|(_, own)| from_micros(Some(own.spaced))).sum(),
        waiting_seconds: waiting_for_holds(&evidence.calls),
    };
    // Pacing counts twice, since what one rank sends late, another gets late.
    let lost = 2.0 * limited.paced_seconds + limited.spaced_seconds + limited.waiting_seconds;
    Some(Candidate {
        finding: Finding::Governed(Governed::Limited(limited)),
        ranks,
        seconds: lost.min(evidence.calls.efficiency.total_seconds),
        gain: Some(evidence.calls.gain_of_sparing(lost)),
    })
}

fn waiting_for_holds(calls: &Calls) -> f64 {
    let is_hold = |path| FunctionKind::of(calls.tree, PathId(path)) == FunctionKind::GovernorHold;
    let holds = calls.summary.delays.costs.iter().filter(|row| is_hold(row.path));
    seconds(holds.map(|row| row.short_term + row.long_term).sum())
}
