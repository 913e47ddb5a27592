//! A job that stands still: a deadlock, or a hang on a rank that may yet come.

use laggard_diagnose::rules::deadlock::{Deadlock, Mistake, Shape};
use laggard_diagnose::rules::hang::Hang;
use laggard_diagnose::{
    Awaited, BlockedCall, Conclusion, Divergence, NearMiss, Origin, Party, PartyState, Whereabouts,
};
use laggard_model::describe_ranks;
use laggard_model::resources::ThreadState;
use laggard_units::describe_seconds;

use super::places::{describe_frame, describe_site};
use super::{Topic, Wording, python};
use crate::words::{capitalise, count};

pub(super) fn word_deadlock(deadlock: &Deadlock) -> Wording {
    let time = describe_seconds(deadlock.waited_seconds);
    let mut wording = match &deadlock.shape {
        Shape::Cycle { ranks, calls } => cycle(ranks, calls, &time),
        Shape::DeadEnd { waiter, call, absent, whereabouts } => {
            let fate = match deadlock.mistake {
                Mistake::UncaughtException => "has ended with an exception",
                _ => "will never come",
            };
            Wording::new(format!(
                "Deadlock: rank {waiter} has waited {time} for rank {absent}, which {fate}."
            ))
            .blocked_call(call)
            .whereabouts(*absent, whereabouts)
        }
    };
    if !deadlock.also_held_up.is_empty() {
        let ranks = describe_ranks(&deadlock.also_held_up);
        wording = wording.detail(format!("Also held up: {ranks}."));
    }
    let afterthought = match &deadlock.shape {
        Shape::DeadEnd { whereabouts, .. } if **whereabouts == Whereabouts::ScriptEnded => {
            python::ABORT_ON_EXIT
        }
        _ => "",
    };
    wording
        .advice(format!("{}{afterthought}", advice(deadlock.mistake)))
        .source(deadlock.source.as_ref())
        .topic(Topic::Deadlock)
}

pub(super) fn word_hang(hang: &Hang, conclusion: &Conclusion) -> Wording {
    Wording::new(format!(
        "The job stands still at {}, which has kept {} waiting for {}.",
        describe_ranks(&conclusion.ranks),
        describe_ranks(&hang.waiting_ranks),
        describe_seconds(hang.waited_seconds),
    ))
    .whereabouts(hang.absent, &hang.whereabouts)
    .blocked_call(&hang.call)
    .advice(match *hang.whereabouts {
        Whereabouts::Raised { .. } => python::ABORT_ON_EXCEPTION,
        _ => {
            "If the rank is making progress there, the job only needs more time. Otherwise look there \
             for an endless loop, a lock, or I/O that does not return."
        }
    })
    .source(hang.call.site.source.as_ref())
}

/// What a party of the picture does, as a sentence.
pub(crate) fn describe_party(party: &Party) -> String {
    match &party.state {
        PartyState::Waiting(call) => describe_call(call),
        PartyState::Elsewhere(whereabouts) => describe_whereabouts(party.ranks[0], whereabouts),
    }
}

fn cycle(ranks: &[u32], calls: &[BlockedCall], time: &str) -> Wording {
    let who = describe_ranks(ranks);
    let wording = Wording::new(match ranks.len() {
        1 => format!("Deadlock: {who} has waited {time} for itself."),
        _ => format!("Deadlock: {who} have waited {time} for one another, in a cycle."),
    });
    let untold = ranks.len() - calls.len();
    (calls.iter().fold(wording, Wording::blocked_call))
        .details((untold > 0).then(|| format!("The cycle goes on through {untold} more.")))
}

fn advice(mistake: Mistake) -> &'static str {
    match mistake {
        Mistake::CollectivesDiffer => {
            "Make all ranks of the communicator, window or file call the same collectives in the \
             same order, also those with nothing to contribute: look for one inside a condition, or \
             in a loop whose count differs between ranks."
        }
        Mistake::CommunicatorsDiffer => {
            "Have all ranks pass the same communicator. If each is meant to call on both, have all \
             do so in the same order."
        }
        Mistake::LockHeld => {
            "Unlock the window before waiting for other ranks. Where a rank needs several locks, \
             have all take them in the same order."
        }
        Mistake::EpochsDiffer => {
            "Check that each MPI_Win_start has an MPI_Win_post on its targets, and each of those an \
             MPI_Win_complete on its origins. A rank that does both must post before it starts, and \
             complete before it waits."
        }
        Mistake::UncaughtException => python::ABORT_ON_EXCEPTION,
        Mistake::UnmatchedMessage => {
            "Check that each message has one send and one receive, with the same tag and \
             communicator."
        }
        Mistake::AllSendFirst => {
            "A send may block until it is received, and large ones do. Use MPI_Sendrecv, or post \
             the receives first with MPI_Irecv."
        }
        Mistake::ReceiveFirst => {
            "Check the peers and tags, and let one side send before it receives; MPI_Sendrecv does \
             both safely."
        }
    }
}

impl Wording {
    fn blocked_call(self, call: &BlockedCall) -> Wording {
        let wording = self.detail(describe_call(call)).naming(&call.site.caller);
        // In a cycle, the next call has the same divergence from the other side.
        let sentence = describe_divergence(call).filter(|own| !wording.details.contains(own));
        wording.details(sentence)
    }

    fn whereabouts(mut self, rank: u32, whereabouts: &Whereabouts) -> Wording {
        match whereabouts {
            Whereabouts::InCall(site) => self = self.naming(&site.caller),
            Whereabouts::OutsideMpi { frame: Some(frame), .. } => {
                self.names_offset |= frame.is_offset();
            }
            _ => {}
        }
        self.detail(describe_whereabouts(rank, whereabouts))
    }
}

fn describe_call(call: &BlockedCall) -> String {
    let blockers = describe_ranks(&call.blockers);
    let awaited = match call.awaited {
        Awaited::Receive { tag } => {
            format!(" for {blockers} to receive its message with tag {tag}")
        }
        Awaited::Message { is_from_any, tag, near_miss } => {
            let sender = if is_from_any { "any rank" } else { &blockers };
            let tag = tag.map_or("any tag".into(), |tag| format!("tag {tag}"));
            let hint = match near_miss {
                Some(NearMiss::OtherCommunicator) => {
                    " (one was sent on another communicator)".into()
                }
                Some(NearMiss::OtherTag(tag)) => format!(" (one was sent with tag {tag})"),
                None => String::new(),
            };
            format!(" for a message from {sender} with {tag}{hint}")
        }
        Awaited::Collective | Awaited::MismatchedCollective if is_explained(call) => {
            format!(" for {blockers}")
        }
        Awaited::Collective => format!(", which {blockers} never entered"),
        Awaited::MismatchedCollective => {
            format!(", in whose place {blockers} called another collective or named another root")
        }
        Awaited::Unlock { target, ref locked_at } => format!(
            " for the window lock on {}, which {blockers} took with {}",
            target.map_or("all ranks".into(), |target| format!("rank {target}")),
            describe_site(locked_at)
        ),
        Awaited::Progress => format!(" for its target, {blockers}, to call MPI"),
        Awaited::Post { are_targets: true } => format!(" for {blockers} to call MPI_Win_post"),
        Awaited::Post { are_targets: false } => {
            format!(" for its targets among {blockers} to call MPI_Win_post")
        }
        Awaited::Complete => format!(" for {blockers} to call MPI_Win_complete"),
    };
    let who = capitalise(&describe_ranks(&call.ranks));
    let verb = if call.is_polling { "poll" } else { "wait" };
    let ending = if call.ranks.len() == 1 { "s" } else { "" };
    format!("{who} {verb}{ending} in {}{awaited}.", describe_site(&call.site))
}

/// Whether a divergence says what the blockers did, which may include entering this very call.
fn is_explained(call: &BlockedCall) -> bool {
    match call.divergence {
        Some((_, Divergence::Replaced { .. })) => call.awaited == Awaited::Collective,
        _ => call.divergence.is_some(),
    }
}

/// It names the lower rank first, and so reads the same from both sides.
fn describe_divergence(call: &BlockedCall) -> Option<String> {
    let (other, divergence) = call.divergence.as_ref()?;
    let waiter = call.ranks[0];
    let in_order = |own: String, theirs: String| match waiter < *other {
        true => format!("{own}, and {theirs}"),
        false => format!("{theirs}, and {own}"),
    };
    Some(match divergence {
        Divergence::OtherCommunicator { own, theirs } => format!(
            "They call it on different communicators: {}.",
            in_order(describe_origin(waiter, own), describe_origin(*other, theirs))
        ),
        Divergence::Skipped { rank, call, instead } => format!(
            "The cause is that rank {rank} skipped {}, and went on to {}.",
            describe_site(call),
            describe_site(instead)
        ),
        Divergence::Replaced { number, own, theirs } => format!(
            "They first differ at collective number {number}: {}.",
            in_order(
                format!("rank {waiter} called {}", describe_site(own)),
                format!("rank {other} called {}", describe_site(theirs))
            )
        ),
        Divergence::FewerCalls { own, theirs } => format!(
            "Rank {other} has made that call too, but less often: it has entered {} there, and \
             rank {waiter} has entered {own}.",
            count(*theirs, "collective")
        ),
    })
}

fn describe_origin(rank: u32, origin: &Origin) -> String {
    match origin {
        Origin::World => format!("rank {rank} on MPI_COMM_WORLD"),
        Origin::Made(site) => format!("rank {rank} on the one made by {}", describe_site(site)),
        Origin::Unknown => format!("rank {rank} on one of unknown origin"),
    }
}

fn describe_whereabouts(rank: u32, whereabouts: &Whereabouts) -> String {
    match whereabouts {
        Whereabouts::NotRecorded => format!("Nothing is recorded of rank {rank}."),
        Whereabouts::Finalizing => format!("Rank {rank} has gone on to MPI_Finalize."),
        Whereabouts::Raised { class, message, frame } => {
            let frame = frame.as_ref().map(|frame| format!(" in {}", describe_frame(frame)));
            let exception = python::describe_exception(class, message);
            format!(
                "Rank {rank} raised {exception}{}, and nothing caught it.",
                frame.unwrap_or_default()
            )
        }
        Whereabouts::ScriptEnded => {
            format!(
                "Rank {rank} has come to its script's end or to sys.exit, and so to MPI_Finalize."
            )
        }
        Whereabouts::Exited => format!("Rank {rank} has exited."),
        Whereabouts::InCall(site) => format!("Rank {rank} is in {}.", describe_site(site)),
        Whereabouts::OutsideMpi { state, frame } => {
            let state = match state {
                Some(ThreadState::Running) => ", computing",
                Some(ThreadState::Lock) => ", blocked on a lock",
                Some(ThreadState::Idle) => ", waiting for another thread",
                Some(ThreadState::Asleep) => ", asleep or waiting for I/O",
                Some(ThreadState::Ended) | None => "",
            };
            let frame = frame.as_ref().map(|frame| format!(", in {}", describe_frame(frame)));
            format!("Rank {rank} is outside MPI{state}{}.", frame.unwrap_or_default())
        }
    }
}
