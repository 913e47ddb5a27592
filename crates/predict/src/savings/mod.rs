//! The run time that a remedy would save, for the report's findings.
//!
//! A remedy changes the time of some [`Work`] before each step, and the run is replayed with that. The
//! report must stay quick, so of a long run only evenly spread windows are replayed. Where those cannot
//! stand for the whole, or a task farm would hand out its tasks anew, the sums of the analysis give the
//! figure.
//!
//! | Module | Job |
//! |---|---|
//! | [`remedy`] | What each remedy does to the times |
//! | [`obstructions`] | What progress, or locks that are free, would save |
//! | [`sample`] | The replayed part of the run |
//! | [`totals`] | The sums of the work, and the savings that follow from those alone |
//! | [`rhythm`] | How often the work runs, and whether ranks take turns in it |

mod obstructions;
mod remedy;
mod rhythm;
mod sample;
mod totals;

use std::cell::OnceCell;

use laggard_analysis::{Summary, seconds};
use laggard_model::{PathId, Run};

pub use self::remedy::Remedy;
pub use self::rhythm::Rhythm;
use self::sample::Sample;
pub use self::totals::Totals;
use crate::farm::Farm;
use crate::threads::CallRole;

/// A saving below this share of the run time is not given in figures.
const MIN_NOTABLE_SHARE: f64 = 0.002;

/// What a remedy applies to.
#[derive(Clone, Debug, PartialEq)]
pub struct Work {
    /// For each call path, whether it belongs. Time in MPI calls never does.
    pub paths: Vec<bool>,
    /// The ranks that are late in it, in order.
    pub late_ranks: Vec<u32>,
    /// All ranks that could take it over, the late ones too, in order.
    pub peers: Vec<u32>,
}

impl Work {
    fn is_late(&self, rank: u32) -> bool {
        self.late_ranks.binary_search(&rank).is_ok()
    }

    fn is_peer(&self, rank: u32) -> bool {
        self.is_late(rank) || self.peers.binary_search(&rank).is_ok()
    }

    /// Its paths, without those of MPI calls.
    fn paths_outside_mpi(&self, run: &Run) -> Vec<bool> {
        let is_work = |path| CallRole::of(run.tree.mpi_function(PathId(path))) == CallRole::Work;
        self.paths.iter().zip(0..).map(|(&belongs, path)| belongs && is_work(path)).collect()
    }
}

/// The run time that a remedy would save.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Saving {
    /// How much.
    pub seconds: f64,
    /// Where that figure comes from.
    pub basis: SavingBasis,
    /// Whether it is too small a share of the run to be given in figures.
    pub is_negligible: bool,
}

/// Where a [`Saving`] comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SavingBasis {
    /// A replay of the whole run.
    Replay,
    /// A replay of windows of it.
    Windows,
    /// The critical path and the ranks' totals, which give an upper bound.
    CriticalPath,
}

/// Prices any number of remedies for one run.
pub struct Savings<'a> {
    run: &'a Run,
    summary: &'a Summary,
    /// These are made for the first finding that needs them.
    sample: OnceCell<Option<Sample<'a>>>,
    farm: OnceCell<Option<Farm>>,
}

impl<'a> Savings<'a> {
    /// It costs nothing until it is asked.
    pub fn new(run: &'a Run, summary: &'a Summary) -> Self {
        Savings { run, summary, sample: OnceCell::new(), farm: OnceCell::new() }
    }

    /// The roles, if the run is a task farm.
    pub fn farm(&self) -> Option<&Farm> {
        self.farm.get_or_init(|| Farm::of(self.run, self.summary)).as_ref()
    }

    /// The sums of some work over the whole run.
    pub fn totals(&self, work: &Work) -> Totals {
        Totals::of(self.run, self.summary, work)
    }

    /// How some work is spread over the steps. `None` if the replayed windows miss it or have far too
    /// much of it, which means that it runs rarely, and if nothing could be replayed.
    pub fn rhythm(&self, work: &Work) -> Option<Rhythm> {
        let sample = self.sample()?;
        let times = sample.time_in(work);
        let bias = sample.bias(&times, self.totals(work).all);
        rhythm::can_stand_for_run(bias).then(|| Rhythm::of(sample, work, &times))
    }

    /// What a remedy for some work would save.
    pub fn of(&self, work: &Work, remedy: Remedy) -> Saving {
        let totals = self.totals(work);
        let master = self.farm().filter(|farm| work.is_late(farm.master));
        match (remedy, master) {
            (Remedy::LongestTaskFirst, _) => {
                let longest_task = self.rhythm(work).and_then(|rhythm| rhythm.last_run);
                let peers = self.farm().map_or_else(|| work.peers.clone(), Farm::task_ranks);
                let totals = self.totals(&Work { peers, late_ranks: Vec::new(), ..work.clone() });
                self.saving(totals.gain_of_packing(longest_task), SavingBasis::CriticalPath)
            }
            // With one worker that gets all tasks, the replay is exact.
            (Remedy::SendFirst, Some(farm))
                if farm.task_ranks().len() > 1 && !totals.is_only_on_working_master(farm) =>
            {
                // The replay still tells whether an idle master has an answer to bring forward.
                let replayed = self.by_replay(work, remedy, &totals);
                match replayed.filter(|saving| saving.is_negligible && !farm.master_runs_tasks) {
                    Some(nothing) => nothing,
                    None => {
                        self.saving(totals.gain_of_serving_at_once(farm), SavingBasis::CriticalPath)
                    }
                }
            }
            _ => self.by_replay(work, remedy, &totals).unwrap_or_else(|| {
                self.saving(totals.most_gain(remedy), SavingBasis::CriticalPath)
            }),
        }
    }

    fn sample(&self) -> Option<&Sample<'a>> {
        self.sample.get_or_init(|| Sample::of(self.run, self.summary)).as_ref()
    }

    fn by_replay(&self, work: &Work, remedy: Remedy, totals: &Totals) -> Option<Saving> {
        let sample = self.sample()?;
        let times = sample.time_in(work);
        if sample.is_whole() {
            return Some(self.saving(remedy.gain(sample, work, &times), SavingBasis::Replay));
        }
        let scale = sample.scale_to_run(&times, totals.all)?;
        Some(self.saving(scale * remedy.gain(sample, work, &times), SavingBasis::Windows))
    }

    fn saving(&self, nanos: f64, basis: SavingBasis) -> Saving {
        let length = self.summary.usage.window.length() as f64;
        Saving {
            seconds: seconds(nanos.clamp(0.0, length)),
            basis,
            is_negligible: nanos < MIN_NOTABLE_SHARE * length,
        }
    }
}
