//! What the MPI library holds memory for, and what gives it back.

use laggard_diagnose::rules::memory::large_allocation::LargeAllocation;
use laggard_diagnose::rules::memory::leak::Leak;
use laggard_diagnose::rules::memory::peer_state::PeerState;
use laggard_diagnose::rules::memory::queue::Queue;
use laggard_diagnose::rules::memory::queue_by_counter::QueueByCounter;
use laggard_diagnose::rules::memory::shared_buffers::SharedBuffers;
use laggard_diagnose::rules::memory::{MemoryFinding, MemoryUse};
use laggard_diagnose::{Conclusion, ObjectKind, Setting, WithoutBuffering};
use laggard_model::describe_ranks;
use laggard_units::describe_bytes;

use super::launchers::{mca_parameter, variable};
use super::places::describe_site;
use super::{Topic, Wording};
use crate::words::count;

pub(super) fn word(finding: &MemoryFinding, conclusion: &Conclusion) -> Wording {
    let rank = finding.rank;
    let wording = match &finding.usage {
        MemoryUse::Queue(usage) => queue(usage, rank),
        MemoryUse::QueueByCounter(usage) => queue_by_counter(usage, rank),
        MemoryUse::Leak(usage) => leak(usage, rank),
        MemoryUse::LargeAllocation(usage) => large_allocation(usage, rank),
        MemoryUse::SharedBuffers(usage) => shared_buffers(usage, rank),
        MemoryUse::PeerState(usage) => peer_state(usage, rank),
    };
    let others: Vec<u32> = conclusion.ranks.iter().copied().filter(|&own| own != rank).collect();
    let also =
        (!others.is_empty()).then(|| format!("The same goes for {}.", describe_ranks(&others)));
    wording
        .details(also)
        .source(finding.site().and_then(|site| site.source.as_ref()))
        .topic(Topic::MpiMemory)
        .naming(conclusion.finding.function())
}

/// How to give a control variable its new value.
pub(super) fn describe_setting(setting: &Setting) -> String {
    let Setting { name, current, advised, launcher } = setting;
    let now = current.map(|current| format!(" (now {current})")).unwrap_or_default();
    match setting.is_mca_parameter() {
        true => mca_parameter(*launcher, name, &advised.to_string()) + &now,
        false => variable(name, &advised.to_string()) + &now,
    }
}

fn queue_headline(sender: Option<u32>, grown_bytes: u64, rank: u32) -> Wording {
    Wording::new(format!(
        "Unexpected messages{} piled up in the MPI library and took {} on rank {rank}.",
        sender.map(|sender| format!(" from rank {sender}")).unwrap_or_default(),
        describe_bytes(grown_bytes),
    ))
}

fn own_count(messages: u64) -> String {
    format!("The library's own count reached {messages}.")
}

fn queue(queue: &Queue, rank: u32) -> Wording {
    let Queue { receiver, sender, messages, from_sender, message_bytes, .. } = *queue;
    let part =
        (from_sender < messages).then(|| format!(", {from_sender} of them by rank {sender}"));
    let site = queue.site.as_ref().map(|site| format!(", from {}", describe_site(site)));
    queue_headline(Some(sender), queue.grown_bytes, rank)
        .detail(format!(
            "Up to {messages} were sent before rank {receiver} posted their receives{}, with \
             {message_bytes} bytes each{}.",
            part.unwrap_or_default(),
            site.unwrap_or_default(),
        ))
        .details(queue.counted_messages.map(own_count))
        .advice(advice_on_queue(queue))
}

fn advice_on_queue(queue: &Queue) -> String {
    let Queue { receiver, sender, .. } = *queue;
    let in_code = format!(
        "post the receives on rank {receiver} earlier, or make every 100th send an MPI_Ssend so \
         that rank {sender} cannot run ahead"
    );
    let Some((setting, outcome)) = &queue.lower_limit else {
        return format!("No known eager limit helps with these messages: {in_code}.");
    };
    let effect = match queue.is_blocking {
        true => "so that the sender waits for the receiver",
        false => "so that only the messages' headers wait",
    };
    let lower = format!("Lower the eager limit with {}, {effect}.", describe_setting(setting));
    match outcome {
        WithoutBuffering::Safe => format!(
            "{lower} That deadlocks a program that relies on buffering; this run does not. \
             Or {in_code}."
        ),
        WithoutBuffering::Unknown => format!(
            "{lower} That deadlocks a program that relies on buffering, which this recording \
             cannot rule out. Or {in_code}."
        ),
        WithoutBuffering::Deadlock { sender: from, receiver: to } => format!(
            "Post the receives on rank {receiver} earlier, with MPI_Irecv. Do not lower the eager \
             limit: the program relies on buffering, and with its messages in this order would \
             deadlock in a send from rank {from} to rank {to}."
        ),
    }
}

fn queue_by_counter(queue: &QueueByCounter, rank: u32) -> Wording {
    queue_headline(queue.sender, queue.grown_bytes, rank).detail(own_count(queue.messages)).advice(
        format!(
            "Post the receives earlier. A recording of these messages, without --summary or a size \
             limit, also tells how far to lower {}, and whether that would deadlock.",
            queue.eager_limit_name.unwrap_or("the eager limit"),
        ),
    )
}

fn leak(leak: &Leak, rank: u32) -> Wording {
    let held = (leak.held_bytes > 0)
        .then(|| format!(", which hold {} in the MPI library", describe_bytes(leak.held_bytes)));
    let other_sites = (leak.leaking_sites > 1)
        .then(|| format!("`laggard report --memory` lists all {} such calls.", leak.leaking_sites));
    Wording::new(format!(
        "Rank {rank} {} {} from {}{}.",
        if leak.has_finished { "leaked" } else { "had not yet freed" },
        count(leak.count, leak.kind.name()),
        describe_site(&leak.site),
        held.unwrap_or_default(),
    ))
    .detail(format!("The call path is {}.", leak.path.join(" > ")))
    .details(other_sites)
    .advice(advice_on_leak(leak.kind))
}

fn advice_on_leak(kind: ObjectKind) -> &'static str {
    match kind {
        ObjectKind::Communicator => {
            "Call MPI_Comm_free on each when it has been used, or make it once and keep it. \
             Libraries also limit their number: MPICH fails at about 2,000."
        }
        ObjectKind::Window => "Call MPI_Win_free on each, or make it once and keep it.",
        ObjectKind::Datatype => {
            "Call MPI_Type_free on each, or make it once and keep it. It may be freed as soon as \
             the operations and types that use it have been started or made."
        }
        ObjectKind::Group => "Call MPI_Group_free on each when it has been used.",
        ObjectKind::Info => "Call MPI_Info_free on each after the call that takes it.",
        ObjectKind::Operation => "Call MPI_Op_free on each, or make it once and keep it.",
        ObjectKind::Request => {
            "Complete each with MPI_Wait or a relative. Call MPI_Request_free on a persistent one, \
             and on a send whose end need not be known."
        }
    }
}

fn large_allocation(allocation: &LargeAllocation, rank: u32) -> Wording {
    let advice = if allocation.is_file_io {
        "If memory is short, read or write in smaller pieces, or lower the hint cb_buffer_size."
    } else if allocation.is_kept {
        "If memory is short, keep fewer operations open at once and post receives before their \
         messages are sent: the library keeps what it once needed."
    } else {
        "If memory is short, do the operation in several smaller pieces, from contiguous buffers: \
         the library's temporary copy is as large as its data."
    };
    Wording::new(format!(
        "The MPI library took {} on rank {rank} for {}.",
        describe_bytes(allocation.bytes),
        describe_site(&allocation.site),
    ))
    .detail(format!(
        "That is of {} at its peak, and it {}.",
        describe_bytes(allocation.peak_bytes),
        if allocation.is_kept { "kept it to the end" } else { "gave it back" },
    ))
    .advice(advice)
}

fn shared_buffers(buffers: &SharedBuffers, rank: u32) -> Wording {
    Wording::new(match buffers.silent_peers {
        Some(silent) => format!(
            "The MPI library maps {} of buffers on rank {rank} for {} on its node that it never \
             sends a message to or gets one from.",
            describe_bytes(silent * buffers.bytes_per_rank),
            count(silent, "peer"),
        ),
        None => "The MPI library's shared buffers grow with the number of ranks on a node.".into(),
    })
    .detail(format!(
        "Each rank adds {}, which all the others map: {} on {}, of which {} was ever used.",
        describe_bytes(buffers.bytes_per_rank),
        describe_bytes(buffers.bytes_per_rank * buffers.ranks),
        buffers.host,
        describe_bytes(buffers.resident_bytes),
    ))
    .advice(match &buffers.setting {
        Some(setting) => format!("Make the buffers smaller with {}.", describe_setting(setting)),
        None => "Start fewer ranks a node, with more threads each. `laggard variables shm` lists \
                 the library's settings for shared memory."
            .into(),
    })
}

fn peer_state(state: &PeerState, rank: u32) -> Wording {
    let remedy = match &state.setting {
        Some(setting) => format!(
            "Have the library connect peers when they first talk, with {}.",
            describe_setting(setting)
        ),
        None => "Use fewer ranks with more threads each.".to_owned(),
    };
    let partners = (state.partners)
        .map(|partners| format!("The rank exchanges messages with {partners} of {}.", state.peers));
    Wording::new(format!(
        "The MPI library sets {} aside on rank {rank} for its peers, which grows with the number \
         of ranks.",
        describe_bytes(state.bytes),
    ))
    .detail(format!(
        "It is in as many equal blocks as there are peers, {} a peer, so ten times the ranks would \
         take {}.",
        describe_bytes(state.bytes / state.peers),
        describe_bytes(state.bytes.saturating_mul(10)),
    ))
    .details(partners)
    .advice(format!("{remedy} `laggard compare` on runs of several sizes measures the growth."))
}
