//! Waiting for ranks that were in the way: they made no progress, or held a window lock.
//!
//! Such waiting is told apart from delays, since its remedy is another. But a rank that computes for
//! longer than its partner also leaves their messages standing, and progress would then gain nothing. So
//! where a replay says that, the waiting counts as a delay after all.

use laggard_analysis::{Summary, WaitKind, seconds};
use laggard_predict::{Saving, Savings};

/// An obstruction is looked into from this share of all ranks' time on.
const MIN_SHARE: f64 = 0.02;
/// Progress is the remedy if it saves this share of the average rank's waiting for it.
const MIN_SAVED_SHARE: f64 = 0.2;

/// A kind of obstruction that has a remedy of its own.
#[derive(Clone, Copy)]
pub(crate) struct Curable {
    pub kind: WaitKind,
    /// What that would save, if a replay can tell.
    pub saving: Option<Saving>,
}

pub(super) fn curable(summary: &Summary, savings: &Savings) -> Vec<Curable> {
    let ranks = &summary.usage.ranks;
    let all_time: f64 = ranks.iter().map(|rank| rank.thread_time as f64).sum();
    let mut curable = Vec::new();
    for kind in [WaitKind::NoProgress, WaitKind::WindowLock] {
        let rows = summary.delays.waiting.iter().filter(|row| row.kind == kind as u32);
        let waiting: f64 = rows.map(|row| row.time).sum();
        if waiting <= MIN_SHARE * all_time {
            continue;
        }
        let saving = savings.of_curing(kind);
        let least = MIN_SAVED_SHARE * seconds(waiting) / ranks.len() as f64;
        if kind == WaitKind::WindowLock || saving.is_none_or(|saving| saving.seconds >= least) {
            curable.push(Curable { kind, saving });
        }
    }
    curable
}
