//! What it would save if transfers went on by themselves, or if window locks were always free.

use laggard_analysis::WaitKind;

use super::{Saving, SavingBasis, Savings, Work};
use crate::work;

/// The windows stand for the run if they have at least this share of the waiting that their length
/// leads one to expect.
const MIN_WAITING_IN_WINDOWS: f64 = 0.25;

impl Savings<'_> {
    /// What it would save if one kind of [obstruction](WaitKind::is_obstruction) never occurred. `None`
    /// if the replayed part of the run has too little of it to tell.
    pub fn of_curing(&self, kind: WaitKind) -> Option<Saving> {
        let sample = self.sample()?;
        let gain = sample.gain_of_curing(&[kind], None);
        if sample.is_whole() {
            return Some(self.saving(gain, SavingBasis::Replay));
        }
        let matches = self.summary.sample.as_ref()?;
        let obstructions = matches.obstructions.iter().filter(|own| own.kind() == kind);
        let in_windows: f64 = obstructions.map(|own| (own.end - own.start) as f64).sum();
        let rows = self.summary.delays.waiting.iter().filter(|row| row.kind == kind as u32);
        let in_run: f64 = rows.map(|row| row.time).sum();
        let covered: f64 = matches.windows.iter().map(|window| window.length() as f64).sum();
        let expected = in_run * covered / sample.main.length() as f64;
        (in_windows > MIN_WAITING_IN_WINDOWS * expected)
            .then(|| self.saving(gain * in_run / in_windows, SavingBasis::Windows))
    }

    /// The share of what the late ranks would save by not doing some work, that is left to save once
    /// these obstructions are cured. `None` if there is nothing to save, or no replay.
    pub fn share_left_after(&self, cured: &[WaitKind], work: &Work) -> Option<f64> {
        let sample = self.sample()?;
        let graph = &sample.graph;
        let times = sample.time_in(work);
        let mut shorter = work::recorded(graph);
        for lane in graph.lanes.iter().filter(|lane| work.is_late(sample.rank(lane))) {
            for step in lane.steps_after_work() {
                shorter[step as usize] = (shorter[step as usize] - times[step as usize]).max(0);
            }
        }
        let alone = sample.gain_of_curing(&[], Some(shorter.clone()));
        let left = sample.gain_of_curing(cured, Some(shorter)) - sample.gain_of_curing(cured, None);
        (alone > 0.0).then(|| left / alone)
    }
}
