//! Finds the operations that no later slice needs.
//!
//! Operations match by their places in an order, such as that of a channel. Dropping the same places on
//! all sides leaves the rest matched as before. A place is *settled*, and dropped, if the operations in it
//! are [old](super::rank::ThreadState::is_old) on all sides. A send whose receive is still to come stays.
//!
//! A rank that has ended or is missing will never fill its further places, so those count as old there.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use laggard_model::{CommId, Envelope, EpochSide, Rank};
use rustc_hash::FxHashMap;

use super::rank::RankState;
use crate::matching::order::{
    self, CollectiveList, EpochList, Item, OrderedList, ReceiveList, SendList,
};
use crate::matching::{OperationId, PairCounts};
use crate::partition::Partition;

/// Places in an order, in ascending ranges that do not overlap.
type Places = Vec<Range<u64>>;

/// The lists of a timeline that have an order.
const SENDS: u32 = 0;
const RECEIVES: u32 = 1;
const EXPOSURES: u32 = 2;
const ACCESSES: u32 = 3;
const COLLECTIVES: u32 = 4;

/// One rank's side of an order.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
struct SideKey {
    list: u32,
    rank: u32,
    comm: u32,
    peer: u32,
    tag: u32,
}

impl SideKey {
    /// Of a channel.
    fn other_side(self) -> SideKey {
        SideKey { list: self.list ^ 1, rank: self.peer, peer: self.rank, ..self }
    }
}

struct Side {
    key: SideKey,
    count: u64,
    /// At first those that are old here, and then those that are settled.
    places: Places,
    /// From this place on, the other side will never have an operation.
    unanswered: u64,
}

/// What has a place in an order.
#[derive(Clone, Copy)]
enum Holder {
    Recorded(OperationId),
    /// An entry of [`Timeline::skipped`](laggard_model::Timeline::skipped).
    Skipped(OperationId),
}

/// An old operation, or some skipped ones.
struct Candidate {
    side: u32,
    first_place: u64,
    holder: Holder,
}

/// Old places, as they are told to the worker of the other side.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(4))]
struct OldPlaces {
    start: u64,
    end: u64,
    /// The side that is told.
    key: SideKey,
}

/// The operations of one thread that go.
#[derive(Default)]
pub(super) struct Dropped {
    /// By index.
    pub sends: Vec<bool>,
    pub receives: Vec<bool>,
    pub collectives: Vec<bool>,
    /// How many of each entry.
    pub skipped: Vec<u64>,
    /// The index of an epoch, and one of its peers.
    pub epoch_peers: Vec<(u32, Rank)>,
}

pub(super) struct Settled {
    /// For each thread of the partition.
    pub threads: Vec<Dropped>,
    /// For each of its ranks, how many go on each communicator.
    pub collectives: Vec<Vec<(CommId, u64)>>,
    /// Of those that go, on all workers.
    pub messages: PairCounts,
    pub epochs: PairCounts,
}

#[derive(Default)]
struct Orders {
    sides: Vec<Side>,
    index_of_key: FxHashMap<SideKey, u32>,
    /// The last side that was asked for, which is often the next one too.
    last: u32,
    candidates: Vec<Candidate>,
}

/// All workers must call this together.
pub(super) fn find(partition: &Partition, ranks: &[RankState]) -> Settled {
    let mut orders = Orders::default();
    orders.add_all(partition, ranks);
    let running = partition.processes.iter().zip(ranks).filter(|(_, state)| !state.has_ended);
    let running: Vec<u32> = running.map(|(process, _)| process.rank.0).collect();
    let running = partition.workers.all_gather_lists(&running);
    let is_running = |rank: u32| running.binary_search(&rank).is_ok();
    orders.settle_channels(partition, is_running);
    orders.settle_collectives(partition, is_running);
    orders.into_settled(partition)
}

impl Orders {
    fn add_all(&mut self, partition: &Partition, ranks: &[RankState]) {
        for ((process, first_thread), state) in partition.processes().zip(ranks) {
            let rank = process.rank.0;
            let thread = |id: OperationId| &state.threads[(id.thread - first_thread) as usize];
            let is_old_skip = |id: OperationId| {
                let (segment, _) = partition.timeline(id.thread).skipped[id.index as usize];
                thread(id).is_old(segment, segment)
            };
            let of_channel = |list, Envelope { comm, peer, tag }| SideKey {
                list,
                rank,
                comm: comm.0,
                peer: peer.0,
                tag,
            };
            let of_comm =
                |comm: CommId| SideKey { list: COLLECTIVES, rank, comm: comm.0, peer: 0, tag: 0 };

            order::for_each::<SendList>(process, first_thread, |item| {
                self.add_item(
                    item,
                    is_old_skip,
                    |key| of_channel(SENDS, key),
                    |send, id| {
                        Some((send.envelope, thread(id).is_old(send.start, send.completion)))
                    },
                );
            });
            order::for_each::<ReceiveList>(process, first_thread, |item| {
                self.add_item(
                    item,
                    is_old_skip,
                    |key| of_channel(RECEIVES, key),
                    |receive, id| {
                        Some((
                            receive.envelope,
                            thread(id).is_old(receive.start, receive.completion),
                        ))
                    },
                );
            });
            order::for_each::<CollectiveList>(process, first_thread, |item| {
                self.add_item(item, is_old_skip, of_comm, |own, id| {
                    (!own.op.is_lifetime())
                        .then(|| (own.comm, thread(id).is_old(own.start, own.completion)))
                });
            });
            order::for_each::<EpochList>(process, first_thread, |item| {
                let Item::Recorded { operation: epoch, id, .. } = item else { return };
                let list = if epoch.side == EpochSide::Access { ACCESSES } else { EXPOSURES };
                for &peer in &epoch.peers {
                    let key = of_channel(list, Envelope { comm: epoch.window, peer, tag: 0 });
                    self.add(
                        key,
                        1,
                        thread(id).is_old(epoch.open, epoch.close),
                        Holder::Recorded(id),
                    );
                }
            });
        }
    }

    /// `describe` gives a recorded operation's key and whether it is old, unless it has no place.
    #[inline(always)]
    fn add_item<L: OrderedList>(
        &mut self,
        item: Item<L>,
        is_old_skip: impl Fn(OperationId) -> bool,
        side: impl Fn(L::Key) -> SideKey,
        describe: impl Fn(&L::Operation, OperationId) -> Option<(L::Key, bool)>,
    ) {
        match item {
            Item::Skipped { key, count, id } => {
                self.add(side(key), count, is_old_skip(id), Holder::Skipped(id))
            }
            Item::Recorded { operation, id, .. } => {
                if let Some((key, is_old)) = describe(operation, id) {
                    self.add(side(key), 1, is_old, Holder::Recorded(id));
                }
            }
        }
    }

    #[inline(always)]
    fn add(&mut self, key: SideKey, count: u64, is_old: bool, holder: Holder) {
        if self.sides.get(self.last as usize).is_none_or(|side| side.key != key) {
            self.last = *self.index_of_key.entry(key).or_insert_with(|| {
                self.sides.push(Side {
                    key,
                    count: 0,
                    places: Places::new(),
                    unanswered: u64::MAX,
                });
                self.sides.len() as u32 - 1
            });
        }
        let side = &mut self.sides[self.last as usize];
        let first_place = side.count;
        side.count = side.count.saturating_add(count);
        if is_old {
            match side.places.last_mut() {
                Some(last) if last.end == first_place => last.end = side.count,
                _ => side.places.push(first_place..side.count),
            }
            self.candidates.push(Candidate { side: self.last, first_place, holder });
        }
    }

    fn settle_channels(&mut self, partition: &Partition, is_running: impl Fn(u32) -> bool) {
        // The first message that a rank never took may tell why it hangs.
        let after_the_end = |count: u64| count.saturating_add(1)..u64::MAX;
        let mut outgoing = partition.workers.empty_lists();
        for side in self.sides.iter().filter(|side| side.key.list != COLLECTIVES) {
            let never = (!is_running(side.key.rank)).then(|| after_the_end(side.count));
            for Range { start, end } in side.places.iter().cloned().chain(never) {
                outgoing[partition.owner(side.key.peer)].push(OldPlaces {
                    start,
                    end,
                    key: side.key.other_side(),
                });
            }
        }
        let mut of_others = vec![Places::new(); self.sides.len()];
        for OldPlaces { start, end, key } in partition.workers.all_to_all_joined(outgoing).0 {
            if let Some(&side) = self.index_of_key.get(&key) {
                of_others[side as usize].push(start..end);
            }
        }
        for (side, mut others) in self.sides.iter_mut().zip(of_others) {
            if side.key.list == COLLECTIVES {
                continue;
            }
            if !is_running(side.key.peer) {
                others.extend(others.is_empty().then(|| after_the_end(0)));
                side.unanswered = others[others.len() - 1].start;
            }
            side.places = intersect(&side.places, &others);
        }
    }

    fn settle_collectives(&mut self, partition: &Partition, is_running: impl Fn(u32) -> bool) {
        /// By communicator: how many running members have any operation, and what is old on all.
        type Agreement = FxHashMap<u32, (usize, Places)>;
        let agree = |all: &mut Agreement, comm, members, places: &Places| {
            let (count, common) = all.entry(comm).or_insert_with(|| (0, places.clone()));
            *count += members;
            *common = intersect(common, places);
        };
        let members = |comm| {
            let communicator = partition.definitions.groups.communicator(CommId(comm));
            communicator.map_or(&[][..], |own| &own.members)
        };
        let is_shared =
            |side: &Side| side.key.list == COLLECTIVES && members(side.key.comm).len() > 1;

        let mut own = Agreement::default();
        for side in self.sides.iter().filter(|side| is_shared(side)) {
            let is_running = is_running(side.key.rank);
            let mut places = side.places.clone();
            places.extend((!is_running).then_some(side.count..u64::MAX));
            agree(&mut own, side.key.comm, usize::from(is_running), &places);
        }
        let mut all = Agreement::default();
        for (comm, (count, places)) in partition.workers.all_gather(own).into_iter().flatten() {
            agree(&mut all, comm, count, &places);
        }
        all.retain(|&comm, (count, _)| {
            members(comm).iter().filter(|rank| is_running(rank.0)).count() <= *count
        });
        for side in self.sides.iter_mut().filter(|side| is_shared(side)) {
            let common = all.get(&side.key.comm).map_or(&[][..], |(_, places)| places);
            side.places = intersect(&side.places, common);
        }
    }

    fn into_settled(self, partition: &Partition) -> Settled {
        let timelines = partition.threads().map(|thread| partition.timeline(thread));
        let threads = timelines.map(|timeline| Dropped {
            sends: vec![false; timeline.sends.len()],
            receives: vec![false; timeline.receives.len()],
            collectives: vec![false; timeline.collectives.len()],
            skipped: vec![0; timeline.skipped.len()],
            epoch_peers: Vec::new(),
        });
        let mut threads: Vec<Dropped> = threads.collect();
        let mut counts = [PairCounts::default(); 2];
        for Candidate { side, first_place, holder } in self.candidates {
            let Side { key, places, unanswered, .. } = &self.sides[side as usize];
            let id = match holder {
                Holder::Recorded(id)
                    if overlap(places, first_place..first_place.saturating_add(1)) > 0 =>
                {
                    id
                }
                Holder::Recorded(_) => continue,
                Holder::Skipped(id) => {
                    let count = partition.timeline(id.thread).skipped[id.index as usize].1.count();
                    let own = first_place..first_place.saturating_add(count);
                    threads[id.thread as usize].skipped[id.index as usize] = overlap(places, own);
                    continue;
                }
            };
            let dropped = &mut threads[id.thread as usize];
            match key.list {
                SENDS => dropped.sends[id.index as usize] = true,
                RECEIVES => dropped.receives[id.index as usize] = true,
                COLLECTIVES => dropped.collectives[id.index as usize] = true,
                _ => dropped.epoch_peers.push((id.index, Rank(key.peer))),
            }
            let Some(counts) = counts.get_mut(key.list as usize / 2) else { continue };
            match (matches!(key.list, SENDS | EXPOSURES), first_place >= *unanswered) {
                (true, true) => counts.spare_sources += 1,
                (false, true) => counts.spare_targets += 1,
                (false, false) => counts.matched += 1,
                (true, false) => {}
            }
        }

        let mut collectives = vec![Vec::new(); partition.processes.len()];
        for side in self.sides.iter().filter(|side| side.key.list == COLLECTIVES) {
            let process = partition.processes.partition_point(|own| own.rank.0 < side.key.rank);
            collectives[process].push((CommId(side.key.comm), overlap(&side.places, 0..u64::MAX)));
        }
        let [messages, epochs] = counts.map(|own| own.of_all_workers(partition.workers));
        Settled { threads, collectives, messages, epochs }
    }
}

/// The parts of some places that are within a range.
#[inline]
fn within(places: &[Range<u64>], range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let first = places.partition_point(|own| own.end <= range.start);
    let reaching = places[first..].iter().take_while(move |own| own.start < range.end);
    reaching.map(move |own| own.start.max(range.start)..own.end.min(range.end))
}

#[inline]
fn overlap(places: &[Range<u64>], range: Range<u64>) -> u64 {
    within(places, range).map(|own| own.end - own.start).sum()
}

fn intersect(places: &[Range<u64>], others: &[Range<u64>]) -> Places {
    others.iter().flat_map(|range| within(places, range.clone())).collect()
}
