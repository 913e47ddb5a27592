//! The facts that rules read. They are derived once from the run and its measurements, and none of
//! them depends on a finding.

pub(crate) mod amounts;
pub(crate) mod calls;
pub(crate) mod causes;
pub(crate) mod hosts;
pub(crate) mod impact;
pub(crate) mod memory;
pub(crate) mod network;
pub(crate) mod pattern;
pub(crate) mod stalls;
pub(crate) mod traffic;
pub(crate) mod when;

use std::collections::BTreeMap;
use std::rc::Rc;

use laggard_analysis::{Names, Summary};
use laggard_model::Run;

use self::calls::Calls;
use self::causes::Cause;
use self::hosts::Host;
use self::memory::RankMemory;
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
    pub causes: Vec<Cause<'a>>,
    pub hosts: Vec<Host<'a>>,
    /// The ranks whose MPI memory was accounted for, in order.
    pub memory: Vec<RankMemory<'a>>,
    pub traffic: &'a Traffic,
    /// Who waits for whom at the end, if some call had stood long and no rank crashed.
    pub wait_for_graph: Option<WaitForGraph<'a>>,
    /// Each rank's seconds without a CPU inside MPI calls.
    preempted_in_mpi: BTreeMap<u32, f64>,
}

impl<'a> Evidence<'a> {
    pub fn new(
        run: &'a Run,
        summary: &'a Summary,
        traffic: &'a Traffic,
        names: &'a Names<'a>,
    ) -> Evidence<'a> {
        let calls = Calls::new(run, summary, names);
        let mut hosts = hosts::group(&run.resources);
        let preempted_in_mpi = preempted_in_mpi(&calls, &hosts);
        let causes = causes::standing_out(&calls, &preempted_in_mpi);
        let late_ranks: Rc<[u32]> = causes::late_for_lack_of_cpu(&causes).into();
        for host in &mut hosts {
            host.late_ranks = late_ranks.clone();
        }
        let open = traffic.open_operations.as_ref();
        Evidence {
            run,
            calls,
            causes,
            hosts,
            memory: memory::accounted(run),
            traffic,
            wait_for_graph: open.and_then(|open| WaitForGraph::new(run, open)),
            preempted_in_mpi,
        }
    }

    /// Whether no cause stands out, and there is not much waiting either.
    pub fn has_little_waiting(&self) -> bool {
        self.causes.is_empty() && !self.calls.has_much_waiting()
    }

    /// The seconds in which ranks had no CPU inside MPI calls, if there is much time in MPI and
    /// these are a notable part of it.
    pub fn notable_preemption_in_mpi(&self) -> Option<f64> {
        let efficiency = &self.calls.efficiency;
        let seconds: f64 = self.preempted_in_mpi.values().sum();
        let is_notable = self.calls.has_much_mpi_time()
            && seconds >= MIN_PREEMPTED_SHARE_OF_MPI * efficiency.mpi_seconds
            && efficiency.unrecorded_seconds <= MAX_UNRECORDED_SHARE * efficiency.total_seconds;
        is_notable.then_some(seconds)
    }
}

/// Each rank's seconds without a CPU inside MPI calls: all of them, less those between calls.
fn preempted_in_mpi(calls: &Calls, hosts: &[Host]) -> BTreeMap<u32, f64> {
    let between_calls = calls.preempted_between_calls();
    let mut inside = BTreeMap::new();
    for host in hosts {
        for rank in &host.ranks {
            let Some(all) = host.main_thread_seconds_without_cpu(rank) else { continue };
            let between = between_calls.get(&rank.rank).copied().unwrap_or(0.0);
            inside.insert(rank.rank, (all - between).max(0.0));
        }
    }
    inside
}
