//! Makes the short timelines that the next slice starts from.
//!
//! Before the margin, only *pinned* segments stay: those that an operation or a synchronisation still
//! refers to. Each stretch between two of them becomes one segment, whose sample distribution is the
//! stretch's profile. Its waiting is in there too, under the path of its [era](super::eras).

use laggard_model::{
    Activity, DistributionId, Epoch, PathId, Probe, SampleDistribution, Segment, Timeline,
};

use super::rank::{Folded, RankState, ThreadState};
use super::settled::{Dropped, Settled};
use super::syncs::{self, LastSyncs};
use crate::delays::CausedWait;
use crate::partition::{Partition, Zones, main_path};
use crate::profile::Profile;
use crate::waits::{SyncPoint, Synchronisation, Wait};

/// Leaves each thread with its [`Folded`] timeline.
pub(super) fn all(
    partition: &Partition,
    ranks: &mut [RankState],
    settled: &Settled,
    synchronisation: &Synchronisation,
    caused: &[CausedWait],
) {
    let mut states: Vec<&mut ThreadState> =
        ranks.iter_mut().flat_map(|rank| &mut rank.threads).collect();
    let mut operations = Vec::new();
    let mut last_syncs = Vec::new();
    for ((thread, state), dropped) in partition.threads().zip(&states).zip(&settled.threads) {
        let mut staying = staying_operations(partition.timeline(thread), state, dropped);
        let pinned = pinned_segments(&mut staying, state, &[]);
        last_syncs.push(LastSyncs::new(pinned, state.zones.next_folded));
        operations.push(staying);
    }
    syncs::offer_all(partition, synchronisation, caused, &mut last_syncs);

    let mut profile = Profile::new(partition.definitions.tree);
    for (thread, (operations, last_syncs)) in
        partition.threads().zip(operations.into_iter().zip(last_syncs))
    {
        let state = &mut *states[thread as usize];
        let folder = Folder {
            former: partition.timeline(thread),
            state,
            waits: &synchronisation.waits.all[synchronisation.waits.of(thread)],
            first_era: partition.definitions.first_era(),
            profile: &mut profile,
            timeline: operations,
        };
        state.folded = Some(folder.fold(last_syncs.into_points()));
    }
}

/// A timeline with no segments yet. The open operations are left to the next piece.
fn staying_operations(former: &Timeline, state: &ThreadState, dropped: &Dropped) -> Timeline {
    let is_recent = |segment: Segment| segment.0 >= state.zones.next_folded;
    let mut staying = Timeline::default();
    let sends = former.sends.iter().zip(&dropped.sends);
    let sends = sends.filter(|&(send, &goes)| !goes && !state.is_open(send.start, send.completion));
    staying.sends.extend(sends.map(|(send, _)| send));

    let mut receive_indices = Vec::new();
    for ((receive, &goes), index) in former.receives.iter().zip(&dropped.receives).zip(0..) {
        if !goes && !state.is_open(receive.start, receive.completion) {
            staying.receives.push(*receive);
            receive_indices.push(index);
        }
    }
    for probe in former.probes.iter().filter(|probe| is_recent(probe.segment)) {
        let receive = receive_indices.binary_search(&probe.receive);
        staying.probes.extend(receive.map(|place| Probe { receive: place as u32, ..*probe }));
    }

    let collectives = former.collectives.iter().zip(&dropped.collectives);
    let collectives =
        collectives.filter(|&(own, &goes)| !goes && !state.is_open(own.start, own.completion));
    staying.collectives.extend(collectives.map(|(own, _)| own));

    let mut gone_peers = dropped.epoch_peers.clone();
    gone_peers.sort_unstable();
    for (epoch, index) in former.epochs.iter().zip(0..) {
        let mut peers = epoch.peers.clone();
        peers.retain(|&peer| gone_peers.binary_search(&(index, peer)).is_err());
        let is_over = peers.is_empty() && state.is_old(epoch.open, epoch.close);
        if !is_over && !state.is_open(epoch.open, epoch.close) {
            staying.epochs.push(Epoch { peers, ..*epoch });
        }
    }
    for (&(segment, skipped), &gone) in former.skipped.iter().zip(&dropped.skipped) {
        let left = skipped.count() - gone;
        staying.skipped.extend((left > 0).then_some((segment, skipped.with_count(left))));
    }
    staying.accesses.extend(former.accesses.iter().filter(|access| is_recent(access.segment)));
    staying.locks.extend(former.locks.iter().filter(|epoch| is_recent(epoch.close)));

    let pinned = pinned_segments(&mut staying, state, &[]);
    let stays = |call: &&Segment| is_recent(**call) || pinned.binary_search(&call.0).is_ok();
    staying.calls_with_gaps.extend(former.calls_with_gaps.iter().filter(stays));
    staying
}

/// In order.
fn pinned_segments(
    operations: &mut Timeline,
    state: &ThreadState,
    syncs: &[SyncPoint],
) -> Vec<u32> {
    let mut pinned: Vec<u32> = state.open.iter().map(|segment| segment.0).collect();
    pinned.extend(syncs.iter().map(|point| point.segment));
    operations.for_each_segment(|segment| pinned.push(segment.0));
    pinned.retain(|&segment| segment < state.zones.next_folded);
    pinned.sort_unstable();
    pinned.dedup();
    pinned
}

struct Folder<'a> {
    former: &'a Timeline,
    state: &'a ThreadState,
    /// Those that are not yet folded.
    waits: &'a [Wait],
    first_era: u32,
    /// It is empty between uses.
    profile: &'a mut Profile,
    timeline: Timeline,
}

impl Folder<'_> {
    fn fold(mut self, mut syncs: Vec<SyncPoint>) -> Folded {
        let Folder { former, state, .. } = self;
        let margin = state.zones.next_folded;
        let pinned = pinned_segments(&mut self.timeline, state, &syncs);
        let mut places = Vec::with_capacity(pinned.len());
        let mut done = 0;
        for &segment in &pinned {
            self.add_stretch(done, segment, None);
            places.push(self.timeline.activities.len() as u32);
            done = segment + 1;
            self.add_stretch(segment, done, main_path(former, Segment(segment)));
        }
        self.add_stretch(done, margin, None);

        let mut timeline = self.timeline;
        let folded = timeline.activities.len() as u32;
        timeline.times.extend_from_slice(&former.times[margin as usize..]);
        timeline.activities.extend_from_slice(&former.activities[margin as usize..]);

        let place_of_bound = |bound: u32| bound.checked_sub(margin).map_or(0, |own| folded + own);
        let place = |segment: u32| match segment {
            u32::MAX => segment,
            _ if segment >= margin => place_of_bound(segment),
            _ => places[pinned.partition_point(|&earlier| earlier < segment)],
        };
        timeline.for_each_segment(|segment| segment.0 = place(segment.0));
        syncs.iter_mut().for_each(|point| point.segment = place(point.segment));
        let counted = place_of_bound(state.zones.counted.end);
        Folded {
            timeline,
            zones: Zones { folded, counted: counted..counted, next_folded: folded },
            open: state.open.iter().map(|segment| Segment(place(segment.0))).collect(),
            syncs,
            era_ends: state.era_ends.map(place_of_bound),
        }
    }

    /// Adds one segment for those from `first` up to `end`, if there are any. The path of a `call`
    /// stays its [`main_path`].
    fn add_stretch(&mut self, first: u32, end: u32, call: Option<PathId>) {
        if first == end {
            return;
        }
        let count = self.waits.partition_point(|wait| wait.segment < end);
        let waits = self.waits.split_off(..count).unwrap_or_default();
        self.profile.add_segments(self.former, first as usize..end as usize, waits);
        self.profile.expand_samples(self.former);
        let mut era = 0;
        for wait in waits {
            era +=
                self.state.era_ends[era..].iter().position(|&end| wait.segment < end).unwrap_or(0);
            self.profile.add_path(self.first_era + era as u32, wait.time);
        }

        let mut times = Vec::from_iter(call.map(|path| (path, 0)));
        self.profile.drain(|path, time| match times.first_mut() {
            Some(first) if first.0 == PathId(path) => first.1 = time,
            _ => times.push((PathId(path), time)),
        });
        let activity = match call {
            Some(path) if times.len() == 1 => Activity::from(path),
            _ => {
                let total = times.iter().map(|&(_, time)| time as f64).sum::<f64>().max(1.0);
                let shares =
                    times.into_iter().map(|(path, time)| (path, (time as f64 / total) as f32));
                let id = self.state.distributions + self.timeline.distributions.len();
                self.timeline.distributions.push(SampleDistribution { shares: shares.collect() });
                DistributionId(id as u32).into()
            }
        };
        self.timeline.begin(self.former.times[first as usize], activity);
    }
}
