//! Where the collectives of two ranks first differ.
//!
//! The call in which a rank stands need not be the faulty one. A library may take one rank's fence for
//! another's `MPI_Win_free`, so that the job stops only a call later. So the last few collectives of the
//! two ranks are compared, number by number.

use laggard_model::{CallPlace, CommId, MpiClass, MpiFunction, PastCollective, Process, Run};

use crate::code::{CallSite, Function};

/// How another rank's collectives differ from those of a rank that waits for it.
#[derive(Clone, Debug, PartialEq)]
pub enum Divergence {
    /// It has made the same call on another communicator, window or file.
    OtherCommunicator {
        /// Where the waiting rank's was made.
        own: Origin,
        /// Where the other's was.
        theirs: Origin,
    },
    /// One of the two has left a call out.
    Skipped {
        /// That rank.
        rank: u32,
        /// The call.
        call: CallSite,
        /// The call that it made in that place.
        instead: CallSite,
    },
    /// They made different calls in one place of the order.
    Replaced {
        /// That place, counted from 1.
        number: u64,
        /// The waiting rank's.
        own: CallSite,
        /// The other's.
        theirs: CallSite,
    },
    /// It has made the same call, but not as often.
    FewerCalls {
        /// How many collectives the waiting rank has entered there.
        own: u64,
        /// How many the other has.
        theirs: u64,
    },
}

/// Where a communicator, a window or a file comes from.
#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    /// It is `MPI_COMM_WORLD`.
    World,
    /// This call made it.
    Made(CallSite),
    /// The input does not say.
    Unknown,
}

/// A rank's last few collectives on one communicator.
struct History<'a> {
    process: &'a Process,
    calls: Vec<&'a PastCollective>,
}

impl<'a> History<'a> {
    fn new(process: &'a Process, comm: CommId) -> Self {
        let calls = process.last_calls.collectives.iter().filter(|past| past.comm == comm);
        History { process, calls: calls.collect() }
    }

    fn place(&self, number: u64) -> Option<&'a CallPlace> {
        let past = self.calls.iter().find(|past| past.number == number)?;
        Some(place_of(self.process, past))
    }

    fn count(&self) -> Option<u64> {
        self.calls.last().map(|past| past.number)
    }

    /// The first number up to `last` under which the two made calls that do not go together.
    fn first_mismatch(&self, other: &History, last: u64) -> Option<u64> {
        let mut numbers = self.calls.iter().map(|past| past.number).filter(|&own| own <= last);
        numbers.find(|&number| {
            let both = self.place(number).zip(other.place(number));
            both.is_some_and(|(own, theirs)| {
                !MpiFunction::are_interchangeable(&own.call, &theirs.call)
            })
        })
    }

    /// The first number up to `last` whose call this rank has left out: before it the two agree, and
    /// then it is one call ahead.
    fn first_skipped(&self, other: &History, last: u64) -> Option<u64> {
        let mut numbers = self.calls.iter().map(|past| past.number).filter(|&own| own <= last);
        numbers.find(|&number| {
            let before = self.place(number - 1);
            let agreed = number == 1 || before.is_some() && before == other.place(number - 1);
            let own = self.place(number);
            agreed
                && other.place(number).is_some_and(|theirs| Some(theirs) != own)
                && own == other.place(number + 1)
        })
    }

    fn skipped(&self, other: &History, number: u64) -> Option<Divergence> {
        Some(Divergence::Skipped {
            rank: self.process.rank.0,
            call: site(other.place(number)?),
            instead: site(self.place(number)?),
        })
    }
}

fn place_of<'a>(process: &'a Process, past: &PastCollective) -> &'a CallPlace {
    &process.last_calls.places[past.place as usize]
}

pub(super) fn site(place: &CallPlace) -> CallSite {
    CallSite {
        call: place.call.clone(),
        caller: place.caller.as_ref().map(Function::of_frame),
        source: place.caller.as_ref().and_then(|caller| caller.source.clone()),
    }
}

/// Whether a call ends its window or file, so that nothing can follow there.
fn is_final(place: &CallPlace) -> bool {
    place
        .function
        .is_some_and(|own| matches!(own.class, MpiClass::FreeWindow | MpiClass::CloseFile))
}

/// The name of the function that a rank called as this collective, if that is one of its last few.
pub(super) fn call_at(process: &Process, comm: CommId, number: u64) -> Option<&str> {
    Some(&History::new(process, comm).place(number)?.call)
}

/// Whether two ranks have called different functions for one of their collectives up to this one.
pub(super) fn have_mismatch(own: &Process, other: &Process, comm: CommId, number: u64) -> bool {
    History::new(own, comm).first_mismatch(&History::new(other, comm), number).is_some()
}

/// How `other` differs from `waiter`, which stands in the collective with this number.
pub(super) fn find(
    run: &Run,
    waiter: &Process,
    other: &Process,
    comm: CommId,
    number: u64,
) -> Option<Divergence> {
    let own = History::new(waiter, comm);
    let theirs = History::new(other, comm);
    if let Some(mismatch) = own.first_mismatch(&theirs, number) {
        return explain_mismatch(&own, &theirs, mismatch);
    }
    let stalled = own.place(number)?;
    if let Some(elsewhere) = other_communicator(run, waiter, other, comm, stalled) {
        let own = origin(waiter, comm);
        return Some(Divergence::OtherCommunicator { own, theirs: origin(other, elsewhere) });
    }
    let count = theirs.count().filter(|&count| count < number)?;
    match theirs.first_skipped(&own, count) {
        Some(skipped) => theirs.skipped(&own, skipped),
        None => {
            let has_been_there = theirs.calls.iter().any(|past| place_of(other, past) == stalled);
            has_been_there.then_some(Divergence::FewerCalls { own: number, theirs: count })
        }
    }
}

fn explain_mismatch(own: &History, theirs: &History, number: u64) -> Option<Divergence> {
    let own_place = own.place(number)?;
    let their_place = theirs.place(number)?;
    // A rank that is at its last call already has left out what the other still does.
    for (ahead, behind) in [(own, theirs), (theirs, own)] {
        if ahead.place(number).is_some_and(is_final) {
            return ahead.skipped(behind, ahead.first_skipped(behind, number).unwrap_or(number));
        }
    }
    match (own.first_skipped(theirs, number), theirs.first_skipped(own, number)) {
        (Some(skipped), None) => own.skipped(theirs, skipped),
        (None, Some(skipped)) => theirs.skipped(own, skipped),
        _ => Some(Divergence::Replaced { number, own: site(own_place), theirs: site(their_place) }),
    }
}

/// The communicator of `other`'s last collective, if that is like the `stalled` one on `comm` and lacks
/// the waiter.
fn other_communicator(
    run: &Run,
    waiter: &Process,
    other: &Process,
    comm: CommId,
    stalled: &CallPlace,
) -> Option<CommId> {
    let last = other.last_calls.collectives.last().filter(|last| last.comm != comm)?;
    let is_alike = MpiFunction::are_interchangeable(&place_of(other, last).call, &stalled.call);
    let is_member = run.communicators.get(last.comm.index())?.members.contains(&waiter.rank);
    let lacks_waiter = match History::new(waiter, last.comm).count() {
        Some(count) => count < last.number,
        // The waiter's may be too long ago to be known, but then the other would not stand in it.
        None => !other.stuck_calls.is_empty() && !super::has_finalized(other) || last.number == 1,
    };
    (is_alike && is_member && lacks_waiter).then_some(last.comm)
}

fn origin(process: &Process, comm: CommId) -> Origin {
    let last = &process.last_calls;
    match last.origins.iter().find(|&&(made, _)| made == comm) {
        Some(&(_, place)) => Origin::Made(site(&last.places[place as usize])),
        None if comm == CommId(0) => Origin::World,
        None => Origin::Unknown,
    }
}
