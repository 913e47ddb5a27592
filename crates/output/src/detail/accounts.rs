//! Every cost by call path and rank, in one list.

use laggard_analysis::teams::{ThreadWaits, teams};
use laggard_analysis::{CostHistory, Span, Summary, WaitKind};
use laggard_model::{Nanos, Run};
use rustc_hash::FxHashMap;

use super::groups::Grouping;
use super::places::Subjects;
use super::state::stuck_in;
use super::{Measure, State};

#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub measure: Measure,
    pub path: u32,
    pub rank: u32,
    pub seconds: f64,
}

#[derive(Default)]
pub(super) struct Accounts {
    pub entries: Vec<Entry>,
    /// From the end of `MPI_Init` to the start of `MPI_Finalize`.
    pub main: Span,
    /// When in the main part the delays were.
    pub history: Option<CostHistory>,
    /// Each rank's seconds of waiting that fall before that.
    early_waiting: Vec<(u32, f64)>,
}

impl Accounts {
    pub fn new(run: &Run, subjects: &Subjects, summary: &Summary) -> Self {
        let Summary { usage, delays, .. } = summary;
        let mut entries = Vec::new();
        let mut add = |measure, path, rank, nanos: f64| {
            entries.extend((nanos > 0.0).then_some(Entry {
                measure,
                path,
                rank,
                seconds: nanos / 1e9,
            }))
        };
        let state = |path: u32| subjects.states[path as usize];
        let place = |rank| run.processes.partition_point(|process| process.rank.0 < rank);

        // Where totals were kept in place of detail, they say what the unrecorded time was.
        let mut known = Vec::new();
        for process in &run.processes {
            let rank = process.rank.0;
            for &(path, time) in &process.undetailed {
                add(Measure::State(state(path.0)), path.0, rank, time as f64);
            }
            known.push(process.undetailed.iter().map(|row| row.1 as f64).sum::<f64>());
            for thread in &process.threads {
                let Some(path) = stuck_in(&run.tree, process, thread) else { continue };
                let &[.., enter, end] = &thread.times[..] else { continue };
                let time: Nanos = end.min(usage.window.end) - enter.max(usage.window.start);
                add(Measure::State(State::Stuck), path.0, rank, time as f64);
            }
        }
        // The other threads of a recording add their work, and take back what their main one borrowed.
        let mut borrowed = FxHashMap::default();
        for (process, team) in teams(run) {
            let rank = process.rank.0;
            for &(path, time) in &team.work {
                add(Measure::State(state(path.0)), path.0, rank, time as f64);
            }
            borrowed.extend(team.borrowed.iter().map(|&(path, time)| ((rank, path.0), time)));
        }
        let of_threads = ThreadWaits::of(run, summary);
        for row in &of_threads.waiting {
            add(Measure::Wait(WaitKind::from_code(row.kind)), row.path, row.rank, row.time);
        }
        for row in &usage.profile {
            let mut time = (row.time - borrowed.remove(&(row.rank, row.path)).unwrap_or(0)) as f64;
            if state(row.path) == State::Unrecorded {
                let known = &mut known[place(row.rank)];
                (time, *known) = (time - *known, (*known - time).max(0.0));
            }
            add(Measure::State(state(row.path)), row.path, row.rank, time);
        }
        let mut early: Vec<f64> = usage.ranks.iter().map(|rank| -rank.waiting as f64).collect();
        for row in &delays.waiting {
            add(Measure::Wait(WaitKind::from_code(row.kind)), row.path, row.rank, row.time);
            early[place(row.rank)] += row.time;
        }
        for row in delays.costs.iter().chain(&of_threads.costs) {
            add(Measure::DelayCost, row.path, row.rank, row.short_term + row.long_term);
        }
        for row in &delays.critical_path {
            add(Measure::CriticalPath, row.path, row.rank, row.time as f64);
        }
        let early = run.processes.iter().zip(early).map(|(own, time)| (own.rank.0, time / 1e9));
        Accounts {
            entries,
            main: usage.window,
            history: Some(delays.history.clone()),
            early_waiting: early.collect(),
        }
    }

    /// Each group's seconds in each state, within the main part as the efficiencies are.
    pub fn split(&self, grouping: &Grouping) -> Vec<[f64; State::ALL.len()]> {
        let mut split = vec![[0.0; State::ALL.len()]; grouping.groups.len()];
        let all = self.entries.iter().filter_map(|e| Some((e.rank, e.measure.state()?, e.seconds)));
        let early = self.early_waiting.iter().map(|&(rank, time)| (rank, State::Waiting, -time));
        for (rank, state, seconds) in all.chain(early) {
            if let Some(group) = grouping.of(rank) {
                let sum: &mut f64 = &mut split[group][state as usize];
                *sum = (*sum + seconds).max(0.0);
            }
        }
        split
    }
}
