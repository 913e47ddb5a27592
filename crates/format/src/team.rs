//! What a thread does in OpenMP's parallel regions.
//!
//! A program may open a million regions a second, so none is written by itself. A thread adds up its
//! time by region, and writes those sums as a [`Slice`] every few milliseconds. Each of its samples
//! also carries a [`Moment`], which says what the other threads were doing just then.

use serde::{Deserialize, Serialize};

use crate::Malformed;
use crate::wire::{self, Sink, codes};

/// How many parallel regions and kinds of task a rank can tell apart.
pub const MAX_REGIONS: usize = 1 << REGION_BITS;
/// The most other threads that a [`Moment`] counts.
pub const MAX_PEERS: usize = 16;

/// A timed run of a [thinned](Region::is_thinned) region is followed by this many that are not. The period is a
/// prime, so that it does not keep step with the program's.
pub const SKIPPED_RUNS: u32 = 16;

const REGION_BITS: u32 = 11;
const COUNT_BITS: u32 = 5;

codes! {
    /// What a thread is doing for its team.
    TeamState {
        /// It is in no parallel region.
        0 => Outside,
        /// It runs the body of a region, or a task.
        1 => Working,
        /// It is at a barrier, or waits for tasks or for the next region.
        2 => Waiting,
        /// It waits for a lock or a critical section.
        3 => Locked,
    }
}

/// How many of a thread's peers were in each state. In a large team, only some are looked at.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Peers {
    /// Those that worked.
    pub working: u8,
    /// Those that had nothing to do.
    pub waiting: u8,
    /// Those that waited for a lock.
    pub locked: u8,
}

/// A thread and its team, as a sample was taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    /// What the thread did.
    pub state: TeamState,
    /// The region that it was in, or had last been in.
    pub region: u16,
    /// Whether it held a lock or was in a critical section.
    pub holds_lock: bool,
    /// What the others did.
    pub peers: Peers,
}

impl Moment {
    /// As 30 bits, of which the lowest is set.
    pub fn pack(self) -> u32 {
        let Peers { working, waiting, locked } = self.peers;
        let counts = u32::from(working)
            | u32::from(waiting) << COUNT_BITS
            | u32::from(locked) << (2 * COUNT_BITS);
        1 | (self.state as u32) << 1
            | u32::from(self.holds_lock) << 3
            | u32::from(self.region) << 4
            | counts << (4 + REGION_BITS)
    }

    /// The reverse. 0 is no moment.
    pub fn unpack(bits: u32) -> Option<Moment> {
        let field = |start: u32, width: u32| bits >> start & ((1 << width) - 1);
        let count = |index: u32| field(4 + REGION_BITS + index * COUNT_BITS, COUNT_BITS) as u8;
        (bits & 1 == 1).then_some(Moment {
            state: TeamState::from_code(field(1, 2).into())?,
            holds_lock: field(3, 1) == 1,
            region: field(4, REGION_BITS) as u16,
            peers: Peers { working: count(0), waiting: count(1), locked: count(2) },
        })
    }
}

/// One thread's ticks in one region. The last three are kept only by the thread that opened it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RegionSums {
    /// In its body and its tasks.
    pub work: u64,
    /// The part of `work` that is waiting for locks.
    pub locked: u64,
    /// The rest of the time from fork to join.
    pub waiting: u64,
    /// The part of `waiting` in waits so brief that they may be just the runtime's latency.
    pub brief: u64,
    /// How often it was opened.
    pub forks: u64,
}

/// A stretch of one thread's time.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Slice {
    /// The reading of the clock at its start.
    pub start: u64,
    /// Its ticks.
    pub length: u64,
    /// The regions that the thread was in.
    pub regions: Vec<(u16, RegionSums)>,
}

impl Slice {
    /// Appends it to a stream.
    pub fn put(&self, out: &mut Vec<u8>) {
        for number in [self.start, self.length, self.regions.len() as u64] {
            out.varint(number);
        }
        for &(region, RegionSums { work, locked, waiting, brief, forks }) in &self.regions {
            for number in [region.into(), work, locked, waiting, brief, forks] {
                out.varint(number);
            }
        }
    }

    /// Decodes the slice at the front of `input` and moves past it.
    pub fn get(input: &mut &[u8]) -> Result<Slice, Malformed> {
        let mut next = || wire::varint(input);
        let mut slice = Slice { start: next()?, length: next()?, regions: Vec::new() };
        for _ in 0..next()? {
            let region = u16::try_from(next()?).map_err(|_| Malformed)?;
            let sums = RegionSums {
                work: next()?,
                locked: next()?,
                waiting: next()?,
                brief: next()?,
                forks: next()?,
            };
            slice.regions.push((region, sums));
        }
        Ok(slice)
    }
}

/// A parallel region, as it was first opened.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Region {
    /// Its number in slices and moments.
    pub id: u16,
    /// The function that the compiler has made of its body, or else the place that opens it.
    pub address: u64,
    /// Whether these are the runs of a very short region that stand for others, which were not timed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_thinned: bool,
    /// When that was.
    pub ticks: u64,
    /// The stack of the thread that opened it, innermost first.
    pub frames: Vec<u64>,
}

#[test]
fn moments_and_slices_come_back() {
    let most = MAX_PEERS as u8;
    let moment = Moment {
        state: TeamState::Locked,
        region: MAX_REGIONS as u16 - 2,
        holds_lock: true,
        peers: Peers { working: 1, waiting: 0, locked: most },
    };
    assert!(moment.pack() < 1 << 30);
    assert_eq!((Moment::unpack(moment.pack()), Moment::unpack(0)), (Some(moment), None));

    let sums = RegionSums { work: u64::MAX, locked: 1, waiting: 300, brief: 2, forks: 5 };
    let slice = Slice { start: 1 << 50, length: 7, regions: vec![(9, sums)] };
    let mut bytes = Vec::new();
    slice.put(&mut bytes);
    assert_eq!(Slice::get(&mut &bytes[..]), Ok(slice));
    assert_eq!(Slice::get(&mut &bytes[..bytes.len() - 1]), Err(Malformed));
}
