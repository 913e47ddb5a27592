//! Adds up the summaries of the slices. Only the first worker's sums are filled.

use laggard_model::{CallTree, Run};
use laggard_workers::Workers;

use super::eras::Eras;
use super::estimate::{self, Scatter};
use super::lineage::Lineage;
use super::plan::{Cut, Plan, Stratum};
use super::step::Outcome;
use super::victims::Victims;
use crate::WaitKind;
use crate::delays::{Chains, Cost, TimeAxis, Waiting};
use crate::passes::{MatchCounts, Summary};
use crate::profile::PathTime;
use crate::rows::merge_rows;
use crate::sample::Matches;
use crate::waits::is_chance;

pub(super) fn merge_times(rows: &mut Vec<PathTime>) {
    merge_rows(
        rows,
        |row| (row.rank, row.path),
        |sum, row| sum.time = sum.time.saturating_add(row.time),
    );
}

/// By rank first.
pub(super) fn merge_costs(rows: &mut Vec<Cost>) {
    merge_rows(
        rows,
        |row| (row.rank, row.path, row.kind, row.obstruction),
        |sum, row| {
            sum.short_term += row.short_term;
            sum.long_term += row.long_term;
        },
    );
}

fn merge_waiting(rows: &mut Vec<Waiting>) {
    merge_rows(
        rows,
        |row| (row.rank, row.path, row.kind),
        |sum, row| {
            sum.time += row.time;
            sum.wrong_order += row.wrong_order;
            sum.indirect += row.indirect;
            sum.propagating += row.propagating;
            sum.propagating_to_messages += row.propagating_to_messages;
        },
    );
}

pub(super) struct Sums {
    /// Of the slices so far. What is no sum is the last one's.
    summary: Option<Summary>,
    sample: Matches,
    counts: MatchCounts,
    eras: Eras,
    lineage: Lineage,
    is_complete: bool,
    axis: TimeAxis,
    strata: Vec<Stratum>,
    scatter: Scatter,
    victims: Victims,
    /// The profile as it was recorded, where there are strata.
    unweighted: Vec<PathTime>,
}

impl Sums {
    pub fn new(run: &Run, plan: &Plan) -> Sums {
        Sums {
            summary: None,
            sample: Matches::none(),
            counts: MatchCounts::default(),
            eras: Eras::new(&run.tree),
            lineage: Lineage::default(),
            is_complete: run.complete,
            axis: TimeAxis::new(plan.spans.main),
            strata: plan.strata.clone(),
            scatter: Scatter::default(),
            victims: Victims::default(),
            unweighted: Vec::new(),
        }
    }

    pub fn add(&mut self, cut: &Cut, tree: &CallTree, outcome: Outcome<(Summary, Chains)>) {
        let (mut new, chains) = outcome.result;
        self.counts.add_slice(&outcome.counts, cut, self.is_complete);
        self.lineage.add(chains.branches, cut.weight);
        if cut.stratum.is_some() {
            self.victims.add(&chains.links, cut.weight);
        }
        self.eras.add(cut.era, &mut new.delays.costs, chains.links, cut.weight);
        new.delays.symptoms.retain(|row| (row.cause_path as usize) < tree.path_count());
        new.sample.take().into_iter().for_each(|matches| self.sample.append(matches));
        if !self.strata.is_empty() {
            self.unweighted.extend(&new.usage.profile);
            merge_times(&mut self.unweighted);
            estimate::scale(&mut new, cut.weight);
        }
        if let Some(index) = cut.stratum {
            let Stratum { window, whole } = self.strata[index];
            self.scatter.add(index, &self.strata, &new.delays);
            if window != whole {
                new.delays.history.spread_over(self.axis, window, whole);
            }
        }
        if let Some(earlier) = self.summary.take() {
            add_earlier(&mut new, earlier);
        }
        self.summary = Some(new);
    }

    /// `run` has its excerpts. This is collective.
    pub fn finish(mut self, run: &mut Run, plan: &Plan, workers: &Workers) -> Summary {
        let mut summary = self.summary.expect("there is a slice");
        summary.delays.unexplained += self.eras.settle(&mut summary.delays.costs);
        summary.delays.critical_path = self.lineage.into_path();
        summary.notices = self.counts.notices();
        summary.unmatched_share = self.counts.unmatched_share();
        summary.has_only_excerpts = true;
        if drop_chance_stalls(&mut summary) {
            self.sample.obstructions.retain(|own| own.kind() != WaitKind::NoProgress);
        }
        summary.delays.records.link_by_times();
        self.sample.sort();
        summary.sample = Some(self.sample).filter(|sample| !sample.windows.is_empty());
        if !plan.strata.is_empty() {
            estimate::finish(
                &mut summary,
                run,
                plan,
                self.scatter,
                &self.victims,
                self.unweighted,
                workers,
            );
        }
        summary
    }
}

fn add_earlier(sum: &mut Summary, earlier: Summary) {
    let Summary { usage, delays, messages, transfers, .. } = earlier;
    sum.usage.profile.extend(usage.profile);
    merge_times(&mut sum.usage.profile);
    sum.usage.outside.extend(usage.outside);
    merge_times(&mut sum.usage.outside);

    let own = &mut sum.delays;
    own.waiting.extend(delays.waiting);
    merge_waiting(&mut own.waiting);
    own.costs.extend(delays.costs);
    merge_costs(&mut own.costs);
    own.symptoms.extend(delays.symptoms);
    merge_rows(
        &mut own.symptoms,
        |row| (row.cause_path, row.wait_path),
        |sum, row| sum.time += row.time,
    );
    own.history.add(delays.history);
    own.unexplained += delays.unexplained;
    let later_records = std::mem::replace(&mut own.records, delays.records);
    own.records.waits.extend(later_records.waits);

    sum.messages.extend(messages);
    merge_rows(
        &mut sum.messages,
        |row| (row.from, row.to),
        |sum, row| {
            sum.count += row.count;
            sum.bytes = sum.bytes.saturating_add(row.bytes);
        },
    );
    sum.transfers.extend(transfers);
    merge_rows(
        &mut sum.transfers,
        |row| (row.path, row.operation(), row.payload()),
        |sum, row| {
            sum.count += row.count;
            sum.bytes = sum.bytes.saturating_add(row.bytes);
            sum.time = sum.time.saturating_add(row.time);
        },
    );
}

/// Whether waiting for progress is so rare that it may be chance shows only in the whole run. If it is,
/// it becomes time in MPI again.
fn drop_chance_stalls(Summary { usage, delays, .. }: &mut Summary) -> bool {
    let code = WaitKind::NoProgress as u32;
    let stalled: f64 =
        delays.waiting.iter().filter(|row| row.kind == code).map(|row| row.time).sum();
    let lives =
        usage.lifetimes.ranks.iter().map(|own| usage.whole.overlap(own.start, own.end) as f64);
    if !is_chance(stalled, lives.sum()) {
        return false;
    }
    for row in delays.waiting.extract_if(.., |row| row.kind == code) {
        usage.profile.push(PathTime { time: row.time as i64, rank: row.rank, path: row.path });
        if let Ok(place) = usage.rank_numbers.binary_search(&{ row.rank }) {
            usage.ranks[place].waiting = (usage.ranks[place].waiting - row.time as i64).max(0);
        }
    }
    merge_times(&mut usage.profile);
    delays.records.waits.retain(|wait| wait.kind != code);
    delays.costs.retain(|cost| cost.kind != code && cost.obstruction != code);
    estimate::leave_rest_unexplained(delays);
    true
}

impl MatchCounts {
    /// Before the last slice, the counts of messages and epochs are those of the settled ones.
    pub(super) fn add_slice(&mut self, more: &MatchCounts, cut: &Cut, is_complete: bool) {
        self.messages.add(more.messages);
        self.epochs.add(more.epochs);
        if cut.weight > 0.0 {
            self.collectives.whole += more.collectives.whole;
            self.collectives.contradictory += more.collectives.contradictory;
            // A member may just be beyond the horizon, as one far behind the root of a broadcast.
            if cut.is_last() || !is_complete {
                self.collectives.partial += more.collectives.partial;
            }
        }
        self.largest_offset = self.largest_offset.max(more.largest_offset);
        self.violations += more.violations;
        self.worst_violation = self.worst_violation.max(more.worst_violation);
    }
}
