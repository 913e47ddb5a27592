//! A thread's stream of MPI calls.
//!
//! A call is an enter, then what its arguments say, then what its results say, then a leave. The
//! first half is written before the library runs, so a stream that ends there shows the call that
//! the thread is blocked in. Handles and ranks are as the application used them: the probe keeps
//! no table of requests or communicators, and the reader resolves them.
//!
//! [`Codec`] turns the records into bytes and back.

use serde::{Deserialize, Serialize};

pub use crate::call_codec::{Codec, MAX_REMEMBERED_CALLS, RESTART_TAG, Repeat, RepeatWriter};
use crate::wire::{Field, Sink, StreamState, codes, fixed_records, records};
use crate::{Handle, Malformed, Ticks};

/// `MPI_ANY_SOURCE` or `MPI_ANY_TAG`, and the root of a collective that has none.
pub const ANY: i32 = -1;
/// `MPI_PROC_NULL`.
pub const NO_RANK: i32 = -2;
/// `MPI_ROOT`.
pub const THIS_RANK: i32 = -3;

/// A power of two that any one [`Event`] or enter fits in.
pub const MAX_EVENT_BYTES: usize = 64;

codes! {
    /// Who depends on whom in a collective operation.
    Pattern {
        /// `MPI_Init`.
        0 => Init,
        /// `MPI_Finalize`.
        1 => Finalize,
        /// A barrier.
        2 => Barrier,
        /// Every rank depends on all.
        3 => AllToAll,
        /// Every rank depends on the root.
        4 => OneToAll,
        /// The root depends on all.
        5 => AllToOne,
        /// Each rank depends on the lower ones.
        6 => Scan,
        /// Each rank depends on its neighbours.
        7 => Neighbourhood,
        /// Creating or freeing a communicator or window.
        8 => Management,
        /// `MPI_Win_fence`.
        9 => Fence,
        /// Collective I/O.
        10 => FileIo,
        /// Each rank may depend on any, but not always on all: counts may be 0.
        11 => AllToSome,
    }
}

codes! {
    /// What a one-sided call does to its target.
    WindowAction {
        /// It puts, gets, accumulates or swaps.
        0 => Transfer,
        /// It asks for a lock that others may hold too.
        1 => SharedLock,
        /// It asks for a lock that nobody else may hold.
        2 => ExclusiveLock,
        /// It completes its transfers and gives up its lock.
        3 => Unlock,
        /// It completes its transfers.
        4 => Flush,
        /// `MPI_Win_start`, whose targets are known only once it has returned.
        5 => Start,
    }
}

codes! {
    /// How much the probe keeps of a thread's calls.
    Mode {
        /// Every call.
        0 => Detail,
        /// `MPI_Pcontrol(0)`: only what later calls need to be matched rightly.
        1 => Paused,
        /// Only [totals](crate::meta::Total).
        2 => Totals,
        /// Totals, and as in a pause what later calls need: between two windows of detail, and in a
        /// summary. Calls that are written all the same are in the totals too.
        3 => Counted,
    }
}

fixed_records! {
    /// A small record. `comm` may also be a window or a file, and ranks are relative to it.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    Event {
        /// The innermost open call returns.
        0 => Leave { time: Ticks },
        /// The call sends.
        1 => Send { comm: Handle, peer: i32, tag: i32 },
        /// The call sends, and never waits for the receiver.
        2 => BufferedSend { comm: Handle, peer: i32, tag: i32 },
        /// The call posts a receive.
        3 => Receive { comm: Handle, peer: i32, tag: i32 },
        /// The call looks for a message.
        4 => Probe { comm: Handle, peer: i32, tag: i32 },
        /// The call takes part in a collective operation.
        5 => Collective { comm: Handle, pattern: Pattern, root: i32 },
        /// The payload of the call's send, collective or one-sided transfer.
        6 => Sent { bytes: u64 },
        /// The payload that the call's collective or `MPI_Get` brings.
        7 => Received { bytes: u64 },
        /// The message that the call's receive or probe found.
        8 => Status { peer: i32, tag: i32, bytes: u64 },
        /// The call's operations go on under this request.
        9 => Request { request: Handle },
        /// The call's operation does not happen now, but at each start of this request.
        10 => Persistent { request: Handle, partitioned: bool },
        /// The call starts a persistent request.
        11 => Start { request: Handle },
        /// The call marks partitions of a send as ready.
        12 => Ready { request: Handle },
        /// The call completed a request. The status means something only for a receive.
        13 => Complete { request: Handle, peer: i32, tag: i32, bytes: u64 },
        /// The call found a request cancelled.
        14 => Cancelled { request: Handle },
        /// The call frees a request.
        15 => Release { request: Handle },
        /// The call's probe took its message out of matching, under this handle.
        16 => Matched { message: Handle },
        /// The call receives a message that a probe took.
        17 => ReceiveMatched { message: Handle },
        /// The call returned an error or was jumped out of: what its arguments say did not happen.
        18 => Failed {},
        /// The call is a poll that succeeded; it did not block.
        19 => Polled {},
        /// Stands for the call's polls that found nothing: `count` at `site`, taking `ticks` in all.
        /// The enter and leave around these records span the whole run of polls.
        20 => Polls { site: u32, count: u64, ticks: u64 },
        /// Nanoseconds off the CPU between the previous call and the next.
        21 => OffCpu { blocked: u64, preempted: u64 },
        /// The call ends the window's access epoch, or else its exposure epoch.
        22 => CloseEpoch { window: Handle, access: bool },
        /// From now on the thread's calls are kept like this.
        23 => Switch { time: Ticks, mode: Mode },
        /// This many sends were not recorded during the pause.
        24 => SkippedSends { comm: Handle, peer: i32, tag: i32, count: u64 },
        /// The same for receives.
        25 => SkippedReceives { comm: Handle, peer: i32, tag: i32, count: u64 },
        /// The same for collectives.
        26 => SkippedCollectives { comm: Handle, count: u64 },
        /// The call made a communicator, window or file with the members and topology of `parent`.
        27 => Duplicate { comm: Handle, parent: Handle },
        /// The call's operations are completed by the next `SplitEnd` on this file.
        28 => SplitBegin { file: Handle },
        /// The call ends a split collective.
        29 => SplitEnd { file: Handle },
        /// The call acts on a rank of a window, or with [`ANY`] on all.
        30 => Access { window: Handle, target: i32, action: WindowAction },
        /// The call's operation has a datatype with gaps, so the library must pack its payload.
        31 => Gaps {},
        /// This many more calls were only counted. They took `ticks`, and the probe took `probe`.
        32 => Counted { calls: u64, ticks: u64, probe: u64 },
        /// A sample was taken in this gap between two calls that were only counted.
        33 => SampledGap { before: u32, after: u32, start: Ticks, end: Ticks },
        /// The probe took this much of the gap before the next call, beside its cost for each call.
        34 => ProbeTime { ticks: u64 },
        /// From now on the probe takes this many thousandths of a tick for each call, all in the gaps.
        35 => CallCost { milliticks: u64 },
    }
}

/// World ranks at equal steps. A process outside the world is [`NO_RANK`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RankRun {
    /// The first rank.
    pub first: i32,
    /// The difference from each rank to the next.
    pub step: i32,
    /// How many ranks there are.
    pub count: u32,
}

impl RankRun {
    /// Packs ranks into runs. Equal lists give equal runs.
    pub fn pack(ranks: &[i32]) -> Vec<RankRun> {
        let mut runs: Vec<RankRun> = Vec::new();
        let mut previous = 0;
        for &rank in ranks {
            let step = rank.wrapping_sub(previous);
            match runs.last_mut() {
                Some(run) if run.count == 1 || run.step == step => {
                    run.step = step;
                    run.count += 1;
                }
                _ => runs.push(RankRun { first: rank, step: 0, count: 1 }),
            }
            previous = rank;
        }
        runs
    }

    /// The ranks of the run.
    pub fn ranks(self) -> impl Iterator<Item = i32> {
        (0..self.count).map(move |i| self.first.wrapping_add(self.step.wrapping_mul(i as i32)))
    }
}

impl Field for RankRun {
    fn put(&self, context: &mut StreamState, out: &mut impl Sink) {
        self.first.put(context, out);
        self.step.put(context, out);
        self.count.put(context, out);
    }
    fn get(context: &mut StreamState, input: &mut &[u8]) -> Result<Self, Malformed> {
        let first = i32::get(context, input)?;
        let step = i32::get(context, input)?;
        Ok(RankRun { first, step, count: u32::get(context, input)? })
    }
}

records! {
    /// A record of any length.
    #[derive(Clone, Debug, PartialEq, Eq)]
    Definition {
        /// From now on `site` is this MPI function under these addresses, innermost first. Each is
        /// inside its call instruction. Unless `whole`, the outer frames are missing.
        40 => Site { site: u32, function: String, frames: Vec<u64>, whole: bool },
        /// The call made a communicator. `remote` is empty except in an inter-communicator.
        /// `parent` is 0 unless all members passed the same one, and `tag` is [`ANY`] if none is.
        41 => Communicator {
            comm: Handle, parent: Handle, tag: i32, local: Vec<RankRun>, remote: Vec<RankRun>
        },
        /// The ranks of a communicator that this one receives from in its topology.
        42 => Neighbours { comm: Handle, sources: Vec<i32> },
        /// The call opens an access epoch, or else an exposure epoch, to these world ranks.
        43 => OpenEpoch { window: Handle, access: bool, peers: Vec<RankRun> },
    }
}

/// Anything in a stream of calls.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CallRecord {
    /// A call begins at this site and time. A callback of the application may nest one in another.
    Enter(u32, Ticks),
    /// A small record.
    Event(Event),
    /// A record of any length.
    Definition(Box<Definition>),
}
