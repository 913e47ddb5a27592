//! What kind of cause a delay is, what to do about it, and what that would save.
//!
//! The [`Nature`] follows from the [`Pattern`] of the waits and the [`Roles`] of the ranks. The
//! [`Advice`] follows from that, from [`When`] it acts, and from how its time is spent. Each advice is
//! priced by a replay of the run with that very remedy.

use laggard_analysis::blame::{Manner, Overhead};
use laggard_analysis::budget::BudgetItem;
use laggard_analysis::{WaitKind, seconds};
use laggard_model::PathId;
use laggard_predict::{Remedy, Savings, Work};

use super::amounts::largest;
use super::calls::Calls;
use super::causes::Cause;
use super::causes::excess::{Excess, mean_over};
use super::no_cpu;
use super::pattern::Pattern;
use super::roles::Roles;
use super::when::When;
use crate::Gain;

/// A program that computes for less than this share of the time that it sleeps is a model of another,
/// and its sleeps stand for work.
const MAX_COMPUTING_IN_A_MODEL: f64 = 0.1;
/// It is no advice to make a function more than this many times as fast.
const MAX_ADVISED_SPEED_UP: f64 = 5.0;

/// What kind of cause a delay is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nature {
    /// Some ranks or threads spend longer in the function.
    Uneven,
    /// All of the late ranks' functions are longer by about one factor.
    WholeRank,
    /// The late rank changes from step to step.
    Moving,
    /// One rank or thread runs it while the rest idle.
    Serial,
    /// The ranks run different programs or functions, so work cannot move.
    Role,
    /// The work is equal, but the ranks take turns.
    Order,
}

impl Nature {
    /// Its stable name for scripts.
    pub fn code(self) -> &'static str {
        match self {
            Nature::Uneven => "uneven",
            Nature::WholeRank => "whole_rank",
            Nature::Moving => "moving",
            Nature::Serial => "serial",
            Nature::Role => "role",
            Nature::Order => "order",
        }
    }
}

/// What to do about a delay.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Advice {
    /// Spread the work evenly.
    Balance {
        /// The gain if it is the same work done more slowly, and that is cured.
        gain_if_slower_seconds: f64,
    },
    /// Spread it anew as the run goes on.
    BalanceDynamically {
        /// The gain of one fixed redistribution.
        static_gain_seconds: f64,
    },
    /// The late ranks have hosts to themselves, which may be slow.
    CheckHosts,
    /// Synchronise less often, so that the imbalance evens out.
    SynchroniseLess,
    /// Have all ranks do a part of it.
    Share,
    /// Do it while the other ranks work, or make it faster.
    Overlap,
    /// Make the slow role faster, or give it more ranks.
    SpeedUpRole {
        /// By how much the function must be faster to keep pace.
        factor: f64,
        /// The most that another ratio of ranks could gain, if all work could be divided freely.
        ratio_gain_seconds: f64,
    },
    /// Give the slow role more of the ranks.
    ChangeRatio,
    /// Let the ranks work at the same time.
    StopTakingTurns,
    /// Send what others need, or hand out the next task, before this work.
    SendFirst,
    /// Start the longest tasks first.
    LongestTaskFirst,
    /// Remove the sleep.
    RemoveSleep,
    /// Write binary data and not text.
    WriteBinary,
    /// Have all ranks do a part of the I/O.
    ShareIo,
    /// Find what blocks the thread.
    Unblock,
    /// Reuse memory, and make fewer system calls.
    AvoidKernel,
    /// Put the work in a parallel region.
    UseThreads,
    /// Give the threads work while the GPU has some, or call its runtime less.
    OverlapGpu,
    /// Start the GPU's runtime while other work goes on.
    OverlapGpuSetUp,
    /// Give the threads work while one of them communicates.
    OverlapCommunication,
    /// Share a loop more evenly among threads.
    BalanceThreads,
    /// Make the MPI call do less.
    CommunicateLess,
    /// Give each rank a core.
    ProvideCpus,
    /// Have all ranks collect their garbage in the same step.
    CollectTogether,
    /// Spare Python this work.
    AvoidOverhead(Overhead),
}

/// All that is concluded about one cause.
pub(crate) struct Assessment {
    pub nature: Nature,
    pub when: When,
    /// The ranks to blame, in order.
    pub ranks: Vec<u32>,
    pub advice: Advice,
    pub gain: Gain,
    /// If the advice is to avoid the work: the gain of spreading it evenly instead.
    pub gain_of_balancing: Option<Gain>,
    /// The waiting that it causes, without that of a master which is idle by design.
    pub seconds: f64,
    /// The ranks that run the work or could, the late ones included.
    pub peers: Vec<u32>,
}

/// `None` for a cause that is no loss, or a small one whose remedy would gain next to nothing.
pub(super) fn assess(calls: &Calls, savings: &Savings, cause: &Cause) -> Option<Assessment> {
    let excess = &cause.excess;
    let roles = Roles::of(calls, excess);
    let work = Work {
        paths: calls.functions.mask(&excess.paths),
        late_ranks: excess.ranks.clone(),
        peers: roles.peers.clone(),
    };
    let case =
        Case { calls, savings, cause, roles, when: When::of(calls.summary, savings, &work), work };
    let assessment = if excess.is_among_threads {
        case.among_threads()
    } else if calls.is_work(excess.paths[0]) {
        case.in_application()?
    } else {
        case.outside_application()
    };
    if cause.is_lack_of_cpu() && no_cpu::is_masters_toll(calls, assessment.seconds) {
        return None;
    }
    let is_large = cause.is_large(calls) && calls.is_much(calls.waiting_seconds());
    (assessment.gain.is_worthwhile() || is_large).then_some(assessment)
}

/// One cause, with what is needed to assess it.
struct Case<'a, 'run> {
    calls: &'a Calls<'a>,
    savings: &'a Savings<'run>,
    cause: &'a Cause,
    roles: Roles,
    work: Work,
    when: When,
}

impl Case<'_, '_> {
    fn excess(&self) -> &Excess {
        &self.cause.excess
    }

    /// Whether most of the cost is in a GPU's runtime, which more threads would not speed up.
    fn is_in_gpu_runtime(&self) -> bool {
        let mut paths = self.excess().paths.clone();
        paths.retain(|&path| self.calls.is_in_gpu_runtime(path));
        2.0 * self.calls.costs.total(&paths) > self.excess().cost
    }

    fn among_threads(&self) -> Assessment {
        let costs = self.calls.summary.delays.costs.iter();
        let own = costs.filter(|row| self.work.paths[row.path as usize]);
        let kind = largest(own.map(|row| (row.kind, row.short_term))).map(|(kind, _)| kind);
        let gain = self.calls.gain_of_sparing(seconds(self.excess().cost));
        match kind.map(WaitKind::from_code) {
            _ if self.calls.sets_up_gpu(&self.excess().paths) => {
                self.conclude(Nature::Serial, Advice::OverlapGpuSetUp, gain)
            }
            _ if self.is_in_gpu_runtime() => {
                self.conclude(Nature::Serial, Advice::OverlapGpu, gain)
            }
            _ if self.excess().manner == Manner::Mpi => {
                self.conclude(Nature::Serial, Advice::OverlapCommunication, gain)
            }
            Some(WaitKind::IdleThread) => self.conclude(Nature::Serial, Advice::UseThreads, gain),
            _ => self.conclude(Nature::Uneven, Advice::BalanceThreads, gain),
        }
    }

    /// Time in MPI, asleep between polls or without a CPU, which no other rank could take over.
    fn outside_application(&self) -> Assessment {
        let nature = if self.excess().is_steady() { Nature::Uneven } else { Nature::Moving };
        let advice = match self.cause.is_lack_of_cpu() {
            true => Advice::ProvideCpus,
            false if self.excess().manner == Manner::Sleeping => Advice::RemoveSleep,
            false => Advice::CommunicateLess,
        };
        let mut gain = self.calls.gain_on_critical_path(&self.work.paths);
        // The waiting that it causes is all that there is to gain, and at least one rank suffers that.
        gain.seconds = gain.seconds.min(seconds(self.excess().cost));
        self.conclude(nature, advice, gain)
    }

    fn in_application(&self) -> Option<Assessment> {
        let pattern = Pattern::of(self.calls.run, self.calls.summary, self.savings, &self.work);
        let by_pattern =
            |nature, advice| self.conclude(nature, advice, self.price(pattern.remedy()));
        let nature = match pattern {
            Pattern::AwaitedByIdleMaster => return None,
            // No data pass between such turns, so there is nothing to send first.
            Pattern::TakingTurns
                if self.excess().manner == Manner::Python(Overhead::GarbageCollection) =>
            {
                Nature::Moving
            }
            Pattern::TakingTurns => {
                return Some(by_pattern(Nature::Order, Advice::StopTakingTurns));
            }
            Pattern::WorkBeforeSending => {
                return Some(by_pattern(Nature::Order, Advice::SendFirst));
            }
            Pattern::SlowMaster { rank } => {
                let assessment = by_pattern(Nature::Order, Advice::SendFirst);
                return Some(Assessment { ranks: vec![rank], ..assessment });
            }
            Pattern::LastLongTask { rank } => {
                let assessment = by_pattern(Nature::Uneven, Advice::LongestTaskFirst);
                return Some(Assessment { when: When::Once, ranks: vec![rank], ..assessment });
            }
            _ if self.roles.lag.is_some() => Nature::Role,
            Pattern::Moving => Nature::Moving,
            Pattern::Serial => Nature::Serial,
            Pattern::SameRanks if self.cause.is_whole_rank => Nature::WholeRank,
            Pattern::SameRanks => Nature::Uneven,
        };
        let (advice, gain) =
            self.by_manner(nature).unwrap_or_else(|| self.by_nature(nature, pattern));
        Some(self.conclude(nature, advice, gain))
    }

    /// Time that is not computing is better avoided than moved.
    fn by_manner(&self, nature: Nature) -> Option<(Advice, Gain)> {
        let manner = self.excess().manner;
        let avoiding = || match nature {
            Nature::Uneven | Nature::WholeRank => self.price(Remedy::MatchPeers),
            _ => self.price_removing(manner, &self.work.late_ranks),
        };
        match manner {
            Manner::Sleeping if sleeps_stand_for_work(self.calls) => None,
            Manner::Sleeping => Some((Advice::RemoveSleep, avoiding())),
            Manner::Kernel => Some((Advice::AvoidKernel, avoiding())),
            Manner::Blocked => Some((Advice::Unblock, avoiding().at_most())),
            Manner::Formatting => {
                Some((Advice::WriteBinary, self.price_removing(manner, &self.work.peers)))
            }
            Manner::Python(Overhead::GarbageCollection) if nature == Nature::Moving => {
                Some((Advice::CollectTogether, self.price(Remedy::Balance)))
            }
            Manner::Python(overhead) => {
                let gain = self.price_removing(manner, &self.work.peers);
                Some((Advice::AvoidOverhead(overhead), gain.at_most()))
            }
            // One disk may be behind all ranks.
            Manner::Io if nature != Nature::Role => {
                Some((Advice::ShareIo, self.price(Remedy::Balance).at_most()))
            }
            _ => None,
        }
    }

    fn by_nature(&self, nature: Nature, pattern: Pattern) -> (Advice, Gain) {
        match nature {
            Nature::Role => self.speed_up_role(),
            Nature::Moving => (Advice::SynchroniseLess, self.price(pattern.remedy())),
            Nature::Serial => self.share_or_overlap(),
            _ if matches!(self.when, When::Growing | When::Shrinking) => {
                let static_gain_seconds = self.price(Remedy::BalanceStatically).seconds;
                (Advice::BalanceDynamically { static_gain_seconds }, self.price(Remedy::Balance))
            }
            Nature::WholeRank if self.follows_hosts() => {
                (Advice::CheckHosts, self.price(Remedy::MatchPeers))
            }
            _ => {
                let gain_if_slower_seconds = self.price(Remedy::MatchPeers).seconds;
                (Advice::Balance { gain_if_slower_seconds }, self.price(Remedy::Balance))
            }
        }
    }

    /// Sharing gains nothing if the other ranks are needed elsewhere just then.
    fn share_or_overlap(&self) -> (Advice, Gain) {
        let shared = self.price(Remedy::Balance);
        match shared.is_worthwhile() || !self.cause.is_large(self.calls) {
            true => (Advice::Share, shared),
            false => (Advice::Overlap, self.price(Remedy::Remove).at_most()),
        }
    }

    fn speed_up_role(&self) -> (Advice, Gain) {
        let all_work = self.calls.times.by_process(&self.calls.work_paths());
        let mean_work = all_work.iter().sum::<f64>() / all_work.len() as f64;
        let late_work = mean_over(&all_work, &self.excess().is_late).unwrap_or(0.0);
        let ratio_gain =
            Gain::estimated(seconds(late_work - mean_work), self.calls.efficiency.seconds);

        let time = self.excess().own_time();
        let factor = time / (time - self.roles.lag.unwrap_or(0.0));
        if !(1.0..=MAX_ADVISED_SPEED_UP).contains(&factor) {
            return (Advice::ChangeRatio, ratio_gain);
        }
        // The whole role gets faster, and not only those of its ranks that were last.
        let mut late_ranks = self.calls.chosen_ranks(&self.excess().runners());
        late_ranks.retain(|rank| self.work.peers.binary_search(rank).is_ok());
        let gain = self.gain(&Work { late_ranks, ..self.work.clone() }, Remedy::SpeedUp(factor));
        let ratio_gain_seconds = ratio_gain.seconds.min(gain.seconds);
        (Advice::SpeedUpRole { factor, ratio_gain_seconds }, gain)
    }

    /// Whether the late ranks are several, and just those of some of the job's hosts.
    fn follows_hosts(&self) -> bool {
        let processes = self.calls.run.processes.iter().zip(&self.excess().is_late);
        let (late, others): (Vec<_>, Vec<_>) = processes.partition(|(_, is_late)| **is_late);
        let mut late_hosts: Vec<u32> = late.iter().map(|(process, _)| process.host).collect();
        late_hosts.sort_unstable();
        late_hosts.dedup();
        late.len() > late_hosts.len()
            && others.iter().all(|(process, _)| late_hosts.binary_search(&process.host).is_err())
    }

    fn price(&self, remedy: Remedy) -> Gain {
        self.gain(&self.work, remedy)
    }

    /// The gain if these ranks spent none of the work's time in one manner.
    fn price_removing(&self, manner: Manner, ranks: &[u32]) -> Gain {
        let mut paths: Vec<PathId> = self.excess().paths.clone();
        paths.retain(|&path| self.calls.manner(path) == manner);
        let paths = self.calls.functions.mask(&paths);
        let work = Work { paths, late_ranks: ranks.to_vec(), peers: self.work.peers.clone() };
        self.gain(&work, Remedy::Remove)
    }

    fn gain(&self, work: &Work, remedy: Remedy) -> Gain {
        Gain::replayed(self.savings.of(work, remedy), self.calls.efficiency.seconds)
    }

    fn conclude(&self, nature: Nature, advice: Advice, gain: Gain) -> Assessment {
        let peers = self.roles.peers.clone();
        let avoids_work = matches!(advice, Advice::WriteBinary | Advice::AvoidKernel);
        let gain_of_balancing =
            avoids_work.then(|| self.price(Remedy::Balance)).filter(Gain::is_worthwhile);
        let ranks = self.work.late_ranks.clone();
        Assessment {
            nature,
            when: self.when,
            gain_of_balancing,
            ranks,
            advice,
            gain,
            seconds: self.lost_seconds(),
            peers,
        }
    }

    /// The cost, less its share of what an idle master waits for all the workers.
    fn lost_seconds(&self) -> f64 {
        let calls = self.calls;
        let cost = seconds(self.excess().cost);
        let Some(farm) = &calls.farm else { return cost.min(calls.waiting_seconds()) };
        let is_worker: Vec<bool> = calls.ranks().map(|rank| rank != farm.master).collect();
        let all_paths: Vec<PathId> = calls.functions.paths().collect();
        let own = mean_over(&self.excess().costs, &is_worker).unwrap_or(0.0);
        let all = mean_over(&calls.costs.by_process(&all_paths), &is_worker).unwrap_or(0.0);
        let by_design = calls.idle_by_design_seconds() * own / all.max(1.0);
        (cost - by_design).clamp(0.0, calls.waiting_seconds())
    }
}

/// Whether all ranks do next to nothing but sleep.
pub(crate) fn sleeps_stand_for_work(calls: &Calls) -> bool {
    let sleepers = calls.spending.iter().filter(|rank| {
        rank[BudgetItem::Computing] < MAX_COMPUTING_IN_A_MODEL * rank[BudgetItem::Sleeping]
    });
    2 * sleepers.count() > calls.spending.len()
}
