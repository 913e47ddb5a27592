//! The facts that rules read. They are derived once from the run and its measurements, and none of
//! them depends on a finding.
//!
//! | Question | Modules |
//! |---|---|
//! | Where did the time go? | [`calls`], by the application's [`functions`]; [`mpi_costs`]; [`no_cpu`], [`files`], `gpu_calls` |
//! | Which delays are one cause, and what is it called? | [`causes`], [`level`] |
//! | What kind of cause is it, and what would a remedy save? | [`nature`], from [`pattern`], `roles` and [`when`]; [`impact`] |
//! | Why do a rank's threads idle? | [`threads`] |
//! | Which waiting is for progress or a window lock? | [`obstructions`] |
//! | What happened on the machines? | [`hosts`], [`memory`], [`network`] |
//! | What was sent, and who waits for whom at the end? | [`traffic`], [`stalls`] |
//!
//! [`amounts`] and [`path_table`] are the sums that they share.

pub(crate) mod amounts;
pub(crate) mod calls;
pub(crate) mod causes;
pub(crate) mod files;
pub(crate) mod functions;
mod gpu_calls;
pub(crate) mod hosts;
pub(crate) mod impact;
pub(crate) mod level;
pub(crate) mod memory;
pub(crate) mod mpi_costs;
pub(crate) mod nature;
pub(crate) mod network;
pub(crate) mod no_cpu;
pub(crate) mod obstructions;
pub(crate) mod path_table;
pub(crate) mod pattern;
pub(crate) mod probe_cost;
mod roles;
mod routines;
pub(crate) mod stalls;
pub(crate) mod threads;
pub(crate) mod traffic;
pub(crate) mod when;

use std::rc::Rc;

use laggard_analysis::{HotSpot, Names, Summary, hot_spots};
use laggard_model::Run;
use laggard_predict::Savings;

use self::calls::Calls;
use self::causes::Cause;
use self::hosts::Host;
use self::impact::Impact;
use self::memory::RankMemory;
use self::nature::Assessment;
use self::stalls::WaitForGraph;
use self::traffic::Traffic;

/// Time without a CPU inside MPI calls distorts the time in MPI from this share of it on.
const MIN_PREEMPTED_SHARE_OF_MPI: f64 = 0.2;
/// With more than this share of the time unrecorded, it is not known what fell between calls.
const MAX_UNRECORDED_SHARE: f64 = 0.2;

/// All that is known of a run with MPI calls.
pub(crate) struct Evidence<'a> {
    pub run: &'a Run,
    /// Where the time of the calls went.
    pub calls: Calls<'a>,
    /// The causes of waiting that stand out, the costliest first.
    pub causes: Vec<AssessedCause>,
    /// The functions that hold the time, the largest first.
    pub hot_spots: Vec<HotSpot>,
    /// Prices remedies.
    pub savings: Savings<'a>,
    pub hosts: Vec<Host<'a>>,
    /// The ranks whose MPI memory was accounted for, in order.
    pub memory: Vec<RankMemory<'a>>,
    pub traffic: &'a Traffic,
    /// Who waits for whom at the end, if some call had stood long and no rank crashed.
    pub wait_for_graph: Option<WaitForGraph<'a>>,
}

/// A cause of waiting, with its nature and its remedy.
pub(crate) struct AssessedCause {
    pub cause: Cause,
    pub assessment: Assessment,
}

impl AssessedCause {
    pub fn impact(&self, calls: &Calls) -> Impact {
        Impact::of(calls, &self.cause.excess, self.assessment.seconds, &self.assessment.peers)
    }
}

impl<'a> Evidence<'a> {
    pub fn new(
        run: &'a Run,
        summary: &'a Summary,
        traffic: &'a Traffic,
        names: &'a Names<'a>,
    ) -> Evidence<'a> {
        let mut hosts = hosts::group(&run.resources);
        let savings = Savings::new(run, summary);
        let curable = obstructions::curable(summary, &savings);
        let calls = Calls::new(run, summary, names, &hosts, curable);
        let mut causes = Vec::new();
        for cause in causes::standing_out(&calls) {
            if let Some(assessment) = nature::assess(&calls, &savings, &cause) {
                causes.push(AssessedCause { cause, assessment });
            }
        }
        let late_ranks: Rc<[u32]> = late_for_lack_of_cpu(&causes).into();
        for host in &mut hosts {
            host.late_ranks = late_ranks.clone();
        }
        let open = traffic.open_operations.as_ref();
        Evidence {
            run,
            hot_spots: hot_spots(run, summary, &calls.functions.blames),
            calls,
            causes,
            savings,
            hosts,
            memory: memory::accounted(run),
            traffic,
            wait_for_graph: open.and_then(|open| WaitForGraph::new(run, open)),
        }
    }

    /// Whether no cause stands out, and there is not much waiting either.
    pub fn has_little_waiting(&self) -> bool {
        self.causes.is_empty() && !self.calls.has_much_waiting()
    }

    /// The seconds of waiting that the causes and the obstructions account for.
    pub fn explained_waiting_seconds(&self) -> f64 {
        let explained: f64 = self.causes.iter().map(|own| own.assessment.seconds).sum();
        let obstructed: f64 = self.calls.obstructed.iter().map(|own| own.seconds()).sum();
        (explained + obstructed).min(self.calls.waiting_seconds())
    }

    /// The seconds in which ranks had no CPU inside MPI calls, if there is much time in MPI and
    /// these are a notable part of it.
    pub fn notable_preemption_in_mpi(&self) -> Option<f64> {
        let efficiency = &self.calls.efficiency;
        let seconds: f64 = self.calls.preempted_in_mpi.values().sum();
        let is_notable = self.calls.has_much_mpi_time()
            && seconds >= MIN_PREEMPTED_SHARE_OF_MPI * efficiency.mpi_seconds
            && efficiency.unrecorded_seconds <= MAX_UNRECORDED_SHARE * efficiency.total_seconds;
        is_notable.then_some(seconds)
    }
}

/// The ranks whose time without a CPU made others wait, in order.
pub(crate) fn late_for_lack_of_cpu(causes: &[AssessedCause]) -> Vec<u32> {
    let preemptions = causes.iter().filter(|own| own.cause.is_lack_of_cpu());
    amounts::sorted_ranks(preemptions.flat_map(|own| own.cause.excess.ranks.iter().copied()))
}
