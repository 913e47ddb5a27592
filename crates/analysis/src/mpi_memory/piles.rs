//! Unexpected messages that pile up in the library.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use laggard_model::Run;
use laggard_model::mpi_memory::AllocationOrigin;
use laggard_workers::Workers;
use rustc_hash::FxHashSet;

use super::backlog::{self, Backlog};
use super::buffering::{self, Verdict};
use super::{Accounted, describe_call, finding, remedies};
use crate::{Finding, describe_bytes};

/// A pile is worth a word from so many bytes and messages on.
const LEAST_BYTES: u64 = 4 << 20;
const LEAST_MESSAGES: u64 = 100;
/// How many of the ranks that grew most are always looked at.
const FIRST_LOOK: usize = 8;
/// No library spends more on a waiting message than twice its size and this.
const OVERHEAD: u64 = 32 << 10;
/// No library takes larger messages without a handshake, nor has a limit that goes lower.
const EAGER_SIZES: (u64, u64) = (128, 256 << 10);

/// What a rank took in calls that can take messages in or queue them, and its largest origin.
fn growth<'a>(run: &Run, rank: &'a Accounted) -> Option<(u64, &'a AllocationOrigin)> {
    let makes_objects = |origin: &AllocationOrigin| {
        let name = run.tree.name(origin.path);
        ["MPI_Type", "MPI_Group", "MPI_Info", "MPI_Init"].iter().any(|own| name.starts_with(own))
    };
    let parts: Vec<_> = rank.growth().filter(|part| !makes_objects(part.0)).collect();
    let bytes = parts.iter().map(|part| part.1).sum();
    let (largest, _) = parts.into_iter().max_by_key(|part| part.1)?;
    (bytes >= LEAST_BYTES).then_some((bytes, largest))
}

/// The ranks whose growth is explained by waiting messages, the largest first.
#[derive(Default)]
pub(super) struct Piles {
    holders: Vec<(u32, Backlog)>,
    /// An eager limit that is too low for the first one's messages, and what it would do.
    remedy: Option<(u64, Verdict)>,
}

/// The longest that the library itself said its queue of unexpected messages was, and from whom.
fn queue_length(rank: &Accounted) -> Option<(u64, Option<u32>)> {
    let is_queue = |name: &str| name.contains("unexpected") && name.ends_with("length");
    let queue = rank.memory.variables.iter().find(|variable| is_queue(&variable.name))?;
    Some((queue.peak, queue.peer))
}

/// A rank that has grown, by how much, and its largest origin.
type Grown<'a> = (Accounted<'a>, (u64, &'a AllocationOrigin));

fn grown<'a>(run: &Run, ranks: &'a [Accounted<'a>]) -> Vec<Grown<'a>> {
    ranks.iter().filter_map(|rank| Some((*rank, growth(run, rank)?))).collect()
}

/// This is collective, and `ranks` are this process's.
pub(super) fn survey(run: &Run, ranks: &[Accounted], workers: &Workers) -> Piles {
    let own = grown(run, ranks).iter().map(|case| (case.0.rank(), case.1.0)).collect::<Vec<_>>();
    let mut grown = workers.all_gather(own).concat();
    grown.sort_by_key(|case| Reverse(case.1));
    // Following every message takes long, so the others are looked at only if these have a pile.
    let (first, others) = grown.split_at(grown.len().min(FIRST_LOOK));
    let mut holders = piles(run, ranks, first, workers);
    let Some(&(_, worst)) = holders.first() else { return Piles::default() };
    holders.extend(piles(run, ranks, others, workers));
    let limit = (worst.bytes / 2).checked_ilog2().map(|power| 1 << power);
    // A message's header counts towards the limit too.
    let check = |limit| (limit, buffering::check(run, limit - EAGER_SIZES.0 / 2, workers));
    Piles { holders, remedy: limit.filter(|&limit| limit >= EAGER_SIZES.0).map(check) }
}

pub(super) fn find(run: &Run, ranks: &[Accounted], piles: &Piles) -> Vec<Finding> {
    tell(run, ranks, piles)
        .or_else(|| tell_from_variables(ranks, &grown(run, ranks)))
        .into_iter()
        .collect()
}

/// Those of the ranks, each given with its growth, for which waiting messages explain that.
fn piles(
    run: &Run,
    own: &[Accounted],
    grown: &[(u32, u64)],
    workers: &Workers,
) -> Vec<(u32, Backlog)> {
    if grown.is_empty() {
        return Vec::new();
    }
    // A pile is at the receiver, or at a sender whose messages cannot leave.
    let mut wanted = FxHashSet::default();
    for rank in grown.iter().filter_map(|case| by_number(own, case.0)) {
        let sends = rank.process.threads.iter().flat_map(|thread| &thread.sends);
        wanted.extend(sends.map(|send| send.envelope.peer.0).chain([rank.rank()]));
    }
    let wanted: FxHashSet<u32> = workers.all_gather(wanted).into_iter().flatten().collect();
    let backlogs = backlog::find(run, |rank| wanted.contains(&rank), workers);
    let mut by_sender = BTreeMap::<u32, &Backlog>::new();
    for backlog in backlogs.values() {
        let largest = by_sender.entry(backlog.sender).or_insert(backlog);
        *largest = if backlog.from_sender > largest.from_sender { backlog } else { largest };
    }
    let pile = |&(holder, bytes): &(u32, u64)| {
        let explains = |backlog: &&Backlog| {
            let each = 2 * backlog.bytes.min(EAGER_SIZES.1) + OVERHEAD;
            backlog.messages >= LEAST_MESSAGES && bytes <= backlog.messages.saturating_mul(each)
        };
        let both = [backlogs.get(&holder), by_sender.get(&holder).copied()];
        Some((holder, *both.into_iter().flatten().find(explains)?))
    };
    grown.iter().filter_map(pile).collect()
}

fn by_number<'a>(ranks: &[Accounted<'a>], rank: u32) -> Option<Accounted<'a>> {
    ranks.binary_search_by_key(&rank, Accounted::rank).ok().map(|index| ranks[index])
}

fn tell(run: &Run, ranks: &[Accounted], piles: &Piles) -> Option<Finding> {
    let &(holder, backlog) = piles.holders.first()?;
    let holder = by_number(ranks, holder)?;
    let (bytes, origin) = growth(run, &holder)?;
    let Backlog { receiver, sender, messages, from_sender, .. } = backlog;
    let mut message = format!(
        "Unexpected messages from rank {sender} piled up in the MPI library and took {} on rank {}. \
         Up to {messages} were sent before rank {receiver} posted their receives",
        describe_bytes(bytes),
        holder.rank(),
    );
    if from_sender < messages {
        message += &format!(", {from_sender} of them by rank {sender}");
    }
    message += &format!(", with {} bytes each", backlog.bytes);
    let call = backlog.call.map(|path| {
        let call = AllocationOrigin { path: path, ..AllocationOrigin::default() };
        call
    });
    if let Some(call) = &call {
        message += &format!(", from {}", describe_call(&run.tree, call));
    }
    message += ".";
    if let Some((length, _)) = queue_length(&holder).filter(|queue| queue.0 >= LEAST_MESSAGES) {
        message += &format!(" The library's own count reached {length}.");
    }

    let in_code = format!(
        "post the receives on rank {receiver} earlier, or make every 100th send an MPI_Ssend so \
         that rank {sender} cannot run ahead"
    );
    let other = if holder.rank() == receiver { sender } else { receiver };
    let control =
        remedies::eager_limit(holder, by_number(ranks, other), origin.library(), backlog.bytes);
    let advice = match control.zip(piles.remedy) {
        None => format!("No eager limit helps with these messages: {in_code}."),
        Some((control, (limit, verdict))) => {
            let effect = match backlog.is_blocking {
                true => "so that the sender waits for the receiver",
                false => "so that only the messages' headers wait",
            };
            let lower = format!("Lower the eager limit with {}, {effect}.", control.set_to(limit));
            match verdict {
                Verdict::Safe => format!(
                    "{lower} That deadlocks a program that relies on buffering; this run does not. \
                     Or {in_code}."
                ),
                Verdict::Unknown => format!(
                    "{lower} That deadlocks a program that relies on buffering, which this \
                     recording cannot rule out. Or {in_code}."
                ),
                Verdict::Deadlock(from, to) => format!(
                    "Post the receives on rank {receiver} earlier, with MPI_Irecv. Do not lower the \
                     eager limit: the program relies on buffering, and with its messages in this \
                     order would deadlock in a send from rank {from} to rank {to}."
                ),
            }
        }
    };
    let holders = piles.holders.iter().map(|pile| pile.0).collect();
    let call = call.as_ref().map(|call| (&run.tree, call));
    Some(finding((message, advice), holder.rank(), holders, call))
}

/// Without the messages, as with `--summary`, the library's own count still shows a pile.
fn tell_from_variables(ranks: &[Accounted], grown: &[Grown]) -> Option<Finding> {
    let long = grown.iter().filter_map(|&(rank, (bytes, origin))| {
        Some((rank, bytes, origin, queue_length(&rank).filter(|queue| queue.0 >= LEAST_MESSAGES)?))
    });
    let (rank, bytes, origin, (length, sender)) = long.clone().rev().max_by_key(|case| case.1)?;
    let message = format!(
        "Unexpected messages{} piled up in the MPI library and took {} on rank {}. The library's \
         own count reached {length}.",
        sender.map(|sender| format!(" from rank {sender}")).unwrap_or_default(),
        describe_bytes(bytes),
        rank.rank(),
    );
    let sender = sender.and_then(|sender| by_number(ranks, sender));
    let control = remedies::eager_limit(rank, sender, origin.library(), 0);
    let advice = format!(
        "Post the receives earlier. A recording of these messages, without --summary or a size \
         limit, also tells how far to lower {}, and whether that would deadlock.",
        control.map_or("the eager limit", |control| control.name),
    );
    Some(finding((message, advice), rank.rank(), long.map(|case| case.0.rank()).collect(), None))
}
