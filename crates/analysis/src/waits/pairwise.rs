//! Waiting of one call for one other: in messages, one-sided epochs and neighbourhoods.

use laggard_model::{Nanos, Segment};
use rustc_hash::FxHashMap;

use super::{Found, Waits};
use crate::WaitKind;
use crate::exchange::Exchange;
use crate::matching::{End, Links};
use crate::partition::{Call, Partition};

/// When the message of each receive was sent, or `Nanos::MAX`.
pub(super) struct SendTimes {
    times: Vec<Nanos>,
    /// Where each thread's receives begin.
    starts: Vec<usize>,
}

/// Whether a call that need not block was still under way when `other` began.
fn spans(call: Call, other: Call) -> bool {
    call.enter < other.enter && other.enter < call.leave
}

pub(super) fn messages<E: Exchange>(
    partition: &Partition<E>,
    links: &Links,
    found: &mut Found,
) -> SendTimes {
    let send = |end: End| &partition.timeline(end.thread).sends[end.index as usize];
    let receive = |end: End| &partition.timeline(end.thread).receives[end.index as usize];
    let mut starts = Vec::new();
    let mut receives = 0;
    // A message can be probed many times, but only the first probe waits for it.
    let mut probes = FxHashMap::default();
    for thread in partition.threads() {
        let timeline = partition.timeline(thread);
        starts.push(receives);
        receives += timeline.receives.len();
        probes.extend(timeline.probes.iter().rev().map(|p| ((thread, p.receive), p.segment)));
    }
    let mut times = vec![Nanos::MAX; receives];

    let started = |end: End| partition.call(end.thread, send(end).start);
    links.forward(&partition.exchange, started, |end, sender| {
        let message = receive(end);
        times[starts[end.thread as usize] + end.index as usize] = sender.enter;
        if message.blocks && message.completion != Segment::NONE {
            let call = partition.call(end.thread, message.completion);
            found.offer_pair(WaitKind::LateSender, call, sender);
        }
        if let Some(&probe) = probes.get(&(end.thread, end.index)) {
            found.offer_pair(WaitKind::LateSender, partition.call(end.thread, probe), sender);
        }
    });

    let posted = |end: End| partition.call(end.thread, receive(end).start);
    links.backward(&partition.exchange, posted, |end, receiver| {
        let message = send(end);
        if message.blocks && message.completion != Segment::NONE {
            let call = partition.call(end.thread, message.completion);
            if spans(call, receiver) {
                found.offer_pair(WaitKind::LateReceiver, call, receiver);
            }
        }
    });
    SendTimes { times, starts }
}

impl SendTimes {
    /// Marks the late senders after which the rank receives a message that was sent earlier.
    pub fn mark_wrong_order<E: Exchange>(&self, partition: &Partition<E>, waits: &mut Waits) {
        // Each receive's completing call and send time; then the earliest send from there on.
        let mut later: Vec<(Nanos, Nanos)> = Vec::new();
        for (process, first) in partition.processes() {
            let threads = first..first + process.threads.len() as u32;
            let own =
                waits.starts[first as usize] as usize..waits.starts[threads.end as usize] as usize;
            if own.is_empty() {
                continue;
            }
            later.clear();
            for (timeline, thread) in process.threads.iter().zip(threads) {
                let sent = &self.times[self.starts[thread as usize]..];
                let all = timeline.receives.iter().zip(sent);
                let done = all.filter(|(message, _)| message.completion != Segment::NONE);
                later.extend(
                    done.map(|(message, &sent)| (timeline.enter(message.completion), sent)),
                );
            }
            if !later.is_sorted_by_key(|receive| receive.0) {
                later.sort_unstable();
            }
            for at in (1..later.len()).rev() {
                later[at - 1].1 = later[at - 1].1.min(later[at].1);
            }
            let (mut next, mut thread) = (0, u32::MAX);
            for wait in waits.all[own].iter_mut().filter(|wait| wait.kind == WaitKind::LateSender) {
                let enter = partition.timeline(wait.thread).enter(Segment(wait.segment));
                if std::mem::replace(&mut thread, wait.thread) != wait.thread {
                    next = later.partition_point(|receive| receive.0 <= enter);
                }
                next += later[next..].iter().take_while(|receive| receive.0 <= enter).count();
                wait.wrong_order = later.get(next).is_some_and(|r| r.1 < enter + wait.time);
            }
        }
    }
}

pub(super) fn epochs<E: Exchange>(partition: &Partition<E>, links: &Links, found: &mut Found) {
    let epoch = |end: End| &partition.timeline(end.thread).epochs[end.index as usize];
    let open = |end: End| partition.call(end.thread, epoch(end).open);
    let close = |end: End| {
        let close = epoch(end).close;
        (close != Segment::NONE).then(|| partition.call(end.thread, close))
    };
    // A library may block in either call of the access epoch until the target has posted.
    links.forward(&partition.exchange, open, |end, post| {
        for call in [Some(open(end)), close(end)].into_iter().flatten() {
            if spans(call, post) {
                found.offer_pair(WaitKind::LatePost, call, post);
            }
        }
    });
    let completed = |end| close(end).unwrap_or(Call { enter: Nanos::MIN, ..open(end) });
    links.backward(&partition.exchange, completed, |end, complete| {
        if let Some(call) = close(end) {
            found.offer_pair(WaitKind::EarlyWait, call, complete);
        }
    });
}

pub(super) fn neighbours<E: Exchange>(partition: &Partition<E>, links: &Links, found: &mut Found) {
    let collective = |end: End| &partition.timeline(end.thread).collectives[end.index as usize];
    let started = |end: End| partition.call(end.thread, collective(end).start);
    links.forward(&partition.exchange, started, |end, neighbour| {
        let collective = collective(end);
        if collective.blocks && collective.completion != Segment::NONE {
            let call = partition.call(end.thread, collective.completion);
            // A neighbour that sends nothing need not be waited for.
            if neighbour.enter <= call.leave {
                found.offer_pair(WaitKind::WaitAtNeighbourhood, call, neighbour);
            }
        }
    });
}
