//! One thread's sums, and the events that change its state. This is a hot path: it locks and
//! allocates only as a slice ends, within a guard.
//!
//! The thread that opens an outermost region *leads* it. All that happens until the join counts for that
//! region, nested ones too. A worker cannot tell a barrier from the wait for the next region, so it
//! counts only its work, and the reader takes the rest from the leader's times.
//!
//! Even reading the clock is too much for a region of a microsecond. So once a region has been short for many
//! runs in a row, it is *thinned*: most runs go by unseen, and the reader scales up the others.

use std::cell::Cell;
use std::ptr::NonNull;

use laggard_format::team::TeamState::{Locked, Outside, Waiting, Working};
use laggard_format::team::{MAX_REGIONS, RegionSums, SKIPPED_RUNS, Slice, TeamState};

use super::Status;
use crate::guard::shielded;
use crate::{clock, sys};

/// A slice lasts this long for each byte that the one before took: a few milliseconds at first…
const FIRST_MICROSECONDS_PER_BYTE: u64 = 40;
/// …and longer by as much again each time that this many bytes have been written…
const BYTES_PER_STEP: u64 = 16 << 10;
/// …until the thread writes about as much here as it does in samples.
const MAX_MICROSECONDS_PER_BYTE: u64 = 320;
/// A thread's last slice may never be written, so this is the most that the reader lacks while there is room.
const MAX_SLICE_MICROSECONDS: u64 = 100_000;
/// What a slice costs in the file beside its own bytes.
const FRAMING_BYTES: u64 = 16;
/// Waking a sleeping thread and being woken by it takes up to this long, in a virtual machine.
const BRIEF_MICROSECONDS: u64 = 150;
/// Locks that are taken more often than once in this time are not all timed…
const FREQUENT_LOCK_MICROSECONDS: u64 = 2;
/// …but one in this many. It is a prime, so that it does not keep step with a loop over several.
const LOCK_STRIDE: u32 = 13;
/// Timing a run of this length adds about 1% to it, and a shorter one is short…
const SHORT_RUN_MICROSECONDS: u64 = 10;
/// …and a region is thinned after this many in a row.
const MIN_SHORT_RUNS: i32 = 64;
/// A run is long from this many times that length on. Less may be an interrupt, and only takes as many runs
/// off the count.
const MIN_LONG_RUN: i32 = 10;
/// After a long run, a region needs this many more short ones for each that would fit in it. So one whose
/// long runs matter is never thinned.
const RUNS_PER_LONG_RUN: i32 = 200;
/// It keeps that product in range.
const MAX_LENGTH: u64 = 1 << 20;

/// What to do about the next run of a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    /// Time it.
    Timed,
    /// Time it as one that stands for those that are skipped.
    Thinned,
    /// Let it go by.
    Skipped,
}

/// What a leader remembers of a region's runs.
#[derive(Clone, Copy)]
struct Streak {
    /// How many have been short, less the penalties for longer ones.
    short_runs: i32,
    /// How many more go by unseen.
    skips: u32,
    has_run: bool,
}

/// How a [`Member`] tells time, and where its slices go.
#[derive(Clone, Copy)]
pub struct Pace {
    /// The rate of the clock.
    pub ticks_per_millisecond: u64,
    /// Takes encoded slices. It is called shielded.
    pub post: fn(&[u8]),
    /// How long a slice of these bytes must last under the size limit.
    pub least_microseconds: fn(u64) -> u64,
}

impl Pace {
    fn ticks_in(self, microseconds: u64) -> u64 {
        microseconds * self.ticks_per_millisecond / 1000
    }
}

/// The timing of a thread's locks.
#[derive(Default)]
struct Locks {
    held: Cell<u32>,
    /// How many more are taken before one is timed, and how many that one stands for.
    untimed: Cell<u32>,
    stride: Cell<u32>,
    /// When the present wait began, if it is timed.
    asked: Cell<Option<u64>>,
    last_timed: Cell<u64>,
    /// The ticks of waiting in the present stretch.
    waited: Cell<u64>,
}

/// The sums of the present slice. All zeroes are an empty table, so only its used pages take memory.
struct Table {
    count: Cell<usize>,
    /// The first `count` are the regions whose sums are not zero.
    used: [Cell<u16>; MAX_REGIONS],
    sums: [Cell<RegionSums>; MAX_REGIONS],
    /// These last from slice to slice.
    streaks: [Cell<Streak>; MAX_REGIONS],
}

/// A thread that takes part in parallel regions.
pub struct Member {
    /// It is never [`Locked`], which is a part of working.
    state: Cell<TeamState>,
    region: Cell<u16>,
    /// How many regions it has opened and not yet closed.
    depth: Cell<u32>,
    leads: Cell<bool>,
    /// The region that it leads, as it was planned, and when that began.
    planned: Cell<u16>,
    forked: Cell<u64>,
    /// When the present stretch of one state began, and the present slice.
    since: Cell<u64>,
    slice_start: Cell<u64>,
    slice_end: Cell<u64>,
    written: Cell<u64>,
    locks: Locks,
    brief: u64,
    frequent: u64,
    short: u64,
    pace: Pace,
    status: &'static Status,
    table: NonNull<Table>,
}

impl Member {
    /// `None` if there are too many, or there is no memory.
    pub fn new(pace: Pace) -> Option<Member> {
        let status = Status::take()?;
        let Some(table) = sys::map(size_of::<Table>()) else {
            status.give_back();
            return None;
        };
        let now = clock::now().0;
        Some(Member {
            state: Cell::new(Outside),
            region: Cell::new(0),
            depth: Cell::new(0),
            leads: Cell::new(false),
            planned: Cell::new(0),
            forked: Cell::new(now),
            since: Cell::new(now),
            slice_start: Cell::new(now),
            slice_end: Cell::new(now),
            written: Cell::new(0),
            locks: Locks::default(),
            brief: pace.ticks_in(BRIEF_MICROSECONDS),
            frequent: pace.ticks_in(FREQUENT_LOCK_MICROSECONDS),
            short: pace.ticks_in(SHORT_RUN_MICROSECONDS).max(1),
            pace,
            status,
            table: table.cast(),
        })
    }

    /// What others may read of it.
    pub fn status(&self) -> &'static Status {
        self.status
    }

    /// Whether it has opened a region that it has not yet closed.
    #[inline(always)]
    pub fn has_forked(&self) -> bool {
        self.depth.get() > 0
    }

    /// Whether it is at a barrier, or waits for tasks or for the next region.
    #[inline(always)]
    pub fn is_waiting(&self) -> bool {
        self.state.get() == Waiting
    }

    /// It is about to open a region.
    #[inline(always)]
    pub fn plan(&self, region: u16) -> Timing {
        match self.state.get() {
            Outside => self.planned.set(region),
            // It is a worker in a run that goes by unseen.
            Waiting => return Timing::Skipped,
            Working | Locked => return Timing::Timed,
        }
        let streak = self.streak().get();
        let (skips, timing) = match streak.skips.checked_sub(1) {
            _ if streak.short_runs < MIN_SHORT_RUNS => return Timing::Timed,
            Some(skips) => (skips, Timing::Skipped),
            None => (SKIPPED_RUNS, Timing::Thinned),
        };
        self.streak().set(Streak { skips, ..streak });
        timing
    }

    #[inline(always)]
    fn streak(&self) -> &Cell<Streak> {
        &self.table().streaks[usize::from(self.planned.get()) % MAX_REGIONS]
    }

    #[inline(always)]
    fn note_run(&self, length: u64) {
        let streak = self.streak().get();
        let in_short_runs = length.checked_div(self.short).unwrap_or(0).min(MAX_LENGTH) as i32;
        let short_runs = match in_short_runs {
            // The first run may start the threads, which takes milliseconds.
            _ if !streak.has_run => 1,
            0 => (streak.short_runs + 1).min(2 * MIN_SHORT_RUNS),
            ..MIN_LONG_RUN => (streak.short_runs - in_short_runs).max(streak.short_runs.min(0)),
            _ => streak.short_runs.min(-in_short_runs * RUNS_PER_LONG_RUN),
        };
        self.streak().set(Streak { short_runs, has_run: true, ..streak });
    }

    /// It opens a region.
    #[inline(always)]
    pub fn fork(&self, region: u16) {
        let is_outermost = self.state.get() == Outside;
        self.change(Waiting, if is_outermost { region } else { self.region.get() });
        self.depth.set(self.depth.get().wrapping_add(1));
        if is_outermost {
            self.leads.set(true);
            self.forked.set(self.since.get());
            self.add(|sums| sums.forks += 1);
        }
    }

    /// It goes on after the region that it opened last.
    #[inline(always)]
    pub fn join(&self) {
        let Some(depth) = self.depth.get().checked_sub(1) else { return };
        let is_outermost = depth == 0 && self.leads.get();
        self.change(if is_outermost { Outside } else { Working }, self.region.get());
        self.depth.set(depth);
        if is_outermost {
            self.leads.set(false);
            self.note_run(self.since.get().saturating_sub(self.forked.get()));
            self.locks.held.set(0);
        }
    }

    /// It begins its part of a region.
    #[inline(always)]
    pub fn begin_work(&self, region: u16) {
        self.change(Working, if self.has_forked() { self.region.get() } else { region });
    }

    /// It stops working, if it was. Says whether it was.
    #[inline(always)]
    pub fn wait(&self) -> bool {
        self.change_from(Working, Waiting)
    }

    /// It stops waiting, if it was: a barrier has opened, or it runs a task. Says whether it was.
    #[inline(always)]
    pub fn resume(&self) -> bool {
        self.change_from(Waiting, Working)
    }

    /// It asks for a lock.
    #[inline(always)]
    pub fn ask_for_lock(&self) {
        let locks = &self.locks;
        if self.state.get() != Working {
            return;
        }
        self.show(Locked);
        let untimed = locks.untimed.get().checked_sub(1);
        locks.untimed.set(untimed.unwrap_or(0));
        locks.asked.set(untimed.is_none().then(|| clock::now().0));
    }

    /// It has got that lock.
    #[inline(always)]
    pub fn take_lock(&self) {
        let locks = &self.locks;
        if self.state.get() != Working {
            return;
        }
        locks.held.set(locks.held.get().wrapping_add(1));
        self.show(Working);
        let Some(asked) = locks.asked.take() else { return };
        let now = clock::now().0;
        let waited = now.saturating_sub(asked);
        let stride = u64::from(locks.stride.get().max(1));
        // A long wait amid frequent locks is an event of its own, and stands for no others.
        let weight = if waited < self.brief { stride } else { 1 };
        locks.waited.set(locks.waited.get() + waited * weight);
        let is_frequent = now.wrapping_sub(locks.last_timed.replace(now)) < stride * self.frequent;
        locks.stride.set(if is_frequent { LOCK_STRIDE } else { 1 });
        locks.untimed.set(locks.stride.get() - 1);
    }

    /// It gives a lock back.
    #[inline(always)]
    pub fn release_lock(&self) {
        self.locks.held.set(self.locks.held.get().saturating_sub(1));
        self.show(self.state.get());
    }

    #[inline(always)]
    fn show(&self, state: TeamState) {
        self.status.set(state, self.region.get(), self.locks.held.get() > 0);
    }

    #[inline(always)]
    fn change_from(&self, from: TeamState, to: TeamState) -> bool {
        let is_in_state = self.state.get() == from;
        if is_in_state {
            self.change(to, self.region.get());
        }
        is_in_state
    }

    #[inline(always)]
    fn change(&self, state: TeamState, region: u16) {
        let now = clock::now().0;
        if now < self.slice_end.get() {
            self.end_stretch(now);
        } else {
            self.end_slice(now);
        }
        self.state.set(state);
        self.region.set(region);
        self.show(state);
    }

    #[inline(always)]
    fn end_stretch(&self, now: u64) {
        let length = now.saturating_sub(self.since.replace(now));
        match self.state.get() {
            _ if length == 0 => {}
            Working => self.add(|sums| {
                sums.work += length;
                sums.locked += self.locks.waited.take().min(length);
            }),
            Waiting if self.leads.get() => self.add(|sums| {
                sums.waiting += length;
                sums.brief += if length < self.brief { length } else { 0 };
            }),
            _ => {}
        }
    }

    /// `increase` leaves the sums of the present region other than zero.
    #[inline(always)]
    fn add(&self, increase: impl FnOnce(&mut RegionSums)) {
        let table = self.table();
        let cell = &table.sums[usize::from(self.region.get()) % MAX_REGIONS];
        let mut sums = cell.get();
        if sums.work | sums.waiting | sums.forks == 0 {
            table.used[table.count.get() % MAX_REGIONS].set(self.region.get());
            table.count.set(table.count.get() + 1);
        }
        increase(&mut sums);
        cell.set(sums);
    }

    #[inline(always)]
    fn table(&self) -> &Table {
        // SAFETY: it is mapped until the member is dropped, and zeroes are valid for it.
        unsafe { self.table.as_ref() }
    }

    /// Writes the slice. Its last stretch is one of its own, so that a long one keeps its place in time.
    #[cold]
    #[inline(never)]
    fn end_slice(&self, now: u64) {
        // If this fails, the probe has stopped, and no other slice need end.
        self.slice_end.set(u64::MAX);
        shielded(|| {
            let mut bytes = Vec::new();
            self.put_slice(self.since.get(), &mut bytes);
            self.end_stretch(now);
            self.put_slice(now, &mut bytes);
            if !bytes.is_empty() {
                (self.pace.post)(&bytes);
            }
            let size = bytes.len() as u64 + FRAMING_BYTES;
            self.written.set(self.written.get() + size);
            let per_byte = FIRST_MICROSECONDS_PER_BYTE * (1 + self.written.get() / BYTES_PER_STEP);
            let length = size * per_byte.min(MAX_MICROSECONDS_PER_BYTE);
            let length =
                length.min(MAX_SLICE_MICROSECONDS).max((self.pace.least_microseconds)(size));
            self.slice_end.set(now + self.pace.ticks_in(length));
        });
    }

    fn put_slice(&self, end: u64, bytes: &mut Vec<u8>) {
        let table = self.table();
        let start = self.slice_start.replace(end);
        let used = table.used.iter().take(table.count.take()).map(Cell::get);
        let regions: Vec<_> =
            used.map(|region| (region, table.sums[usize::from(region)].take())).collect();
        if !regions.is_empty() {
            Slice { start, length: end.saturating_sub(start), regions }.put(bytes);
        }
    }

    /// Writes what is left of its sums.
    pub fn settle(&self) {
        self.end_slice(clock::now().0);
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.status.give_back();
        // SAFETY: only this member has the table.
        unsafe { sys::unmap(self.table.as_ptr().expose_provenance(), size_of::<Table>()) };
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::collections::BTreeMap;

    use super::*;

    thread_local!(static STREAM: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });

    /// The slices that some events give, and the bytes that they take.
    fn slices_of(events: impl FnOnce(&Member)) -> (Vec<Slice>, usize) {
        let post = |bytes: &[u8]| STREAM.with_borrow_mut(|stream| stream.extend(bytes));
        let member =
            Member::new(Pace { ticks_per_millisecond: 1_000_000, post, least_microseconds: |_| 0 })
                .unwrap();
        events(&member);
        member.settle();
        let stream = STREAM.take();
        let mut input = &stream[..];
        (std::iter::from_fn(|| Slice::get(&mut input).ok()).collect(), stream.len())
    }

    #[test]
    fn nested_regions_count_for_the_outermost_and_no_time_counts_twice() {
        let (slices, bytes) = slices_of(|member| {
            for step in 0..100_000 {
                member.fork(step as u16 % 2);
                member.begin_work(0);
                member.fork(7);
                member.begin_work(7);
                member.ask_for_lock();
                member.take_lock();
                member.release_lock();
                member.wait();
                member.join();
                assert_eq!(member.status().state(), Some(Working));
                member.wait();
                member.join();
                assert_eq!(member.status().state(), Some(Outside));
            }
        });
        let mut forks = BTreeMap::<u16, u64>::new();
        for slice in &slices {
            let inside: u64 = slice.regions.iter().map(|(_, sums)| sums.work + sums.waiting).sum();
            assert!(inside <= slice.length);
            for (region, sums) in &slice.regions {
                assert!(sums.locked <= sums.work && sums.brief <= sums.waiting);
                *forks.entry(*region).or_default() += sums.forks;
            }
        }
        assert_eq!(Vec::from_iter(forks), [(0, 50_000), (1, 50_000)]);
        assert!(slices.windows(2).all(|pair| pair[0].start + pair[0].length <= pair[1].start));
        assert!(bytes < 100_000, "{bytes} bytes");
    }

    #[test]
    fn a_region_is_thinned_while_it_is_short() {
        slices_of(|member| {
            let thinned_runs = |count, length| {
                let mut thinned = 0;
                for _ in 0..count {
                    let timing = member.plan(3);
                    thinned += u32::from(timing == Timing::Thinned);
                    if timing != Timing::Skipped {
                        member.note_run(length);
                    }
                }
                thinned
            };
            assert_eq!(thinned_runs(MIN_SHORT_RUNS as u32 + 10 * (1 + SKIPPED_RUNS), 1000), 10);
            assert_eq!(thinned_runs(100, 1_000_000), 1);
            assert_eq!(thinned_runs(20_000, 1000), 0);
            assert!(thinned_runs(1000, 1000) > 0);
        });
    }

    #[test]
    fn barriers_locks_and_tasks_outside_a_region_are_nothing() {
        let (slices, _) = slices_of(|member| {
            assert!(!member.wait() && !member.resume());
            member.ask_for_lock();
            member.take_lock();
            member.join();
        });
        assert_eq!(slices, []);
    }
}
