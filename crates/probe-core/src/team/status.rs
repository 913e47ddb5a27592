//! What each thread of the process's teams is doing now. All of it is safe in a signal handler.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicUsize};

use laggard_format::team::{MAX_PEERS, Moment, Peers, TeamState};

/// The most threads that are in teams at once.
const MAX_MEMBERS: usize = 1024;

/// They are never freed, so a thread may read another's while that one ends.
static STATUSES: [Status; MAX_MEMBERS] = [const { Status(AtomicU32::new(FREE)) }; MAX_MEMBERS];
/// The statuses from this one on have never been taken.
static USED: AtomicUsize = AtomicUsize::new(0);
const FREE: u32 = 0;

/// One thread's [`Moment`], without its peers. It has two cache lines to itself, as processors fetch
/// them in pairs.
#[repr(align(128))]
pub struct Status(AtomicU32);

impl Status {
    /// `None` if all are taken.
    pub(super) fn take() -> Option<&'static Status> {
        let outside = pack(TeamState::Outside, 0, false);
        let is_taken =
            |status: &Status| status.0.compare_exchange(FREE, outside, Acquire, Relaxed).is_ok();
        let index = STATUSES.iter().position(is_taken)?;
        USED.fetch_max(index + 1, Relaxed);
        Some(&STATUSES[index])
    }

    pub(super) fn give_back(&self) {
        self.0.store(FREE, Release);
    }

    #[inline(always)]
    pub(super) fn set(&self, state: TeamState, region: u16, holds_lock: bool) {
        self.0.store(pack(state, region, holds_lock), Relaxed);
    }

    /// How many threads have been in teams at once.
    pub fn most_taken() -> usize {
        USED.load(Relaxed)
    }

    /// What its thread is doing.
    pub fn state(&self) -> Option<TeamState> {
        Moment::unpack(self.0.load(Relaxed)).map(|moment| moment.state)
    }

    /// Its thread and some of the others. `turn` chooses which, and should differ from call to call.
    pub fn moment(&self, turn: usize) -> Option<Moment> {
        let used = Status::most_taken().max(1);
        let all = (0..used).filter_map(|step| STATUSES.get((turn % used + step) % used));
        let others = all.filter(|&other| !std::ptr::eq(other, self)).filter_map(Status::state);
        let mut peers = Peers::default();
        for state in others.take(MAX_PEERS) {
            match state {
                TeamState::Working => peers.working += 1,
                TeamState::Outside | TeamState::Waiting => peers.waiting += 1,
                TeamState::Locked => peers.locked += 1,
            }
        }
        Some(Moment { peers, ..Moment::unpack(self.0.load(Relaxed))? })
    }
}

#[inline(always)]
fn pack(state: TeamState, region: u16, holds_lock: bool) -> u32 {
    Moment { state, region, holds_lock, peers: Peers::default() }.pack()
}
