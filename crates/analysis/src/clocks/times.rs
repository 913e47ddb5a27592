//! Reads the times of messages, and rewrites the times of a rank.

use laggard_model::{Ending, Nanos, Process, Segment};

use crate::matching::OperationId;
use crate::partition::Partition;
use crate::span::Span;

/// When a send went out.
#[inline]
pub(super) fn sent(partition: &Partition, send: OperationId) -> Nanos {
    let timeline = partition.timeline(send.thread);
    let message = &timeline.sends[send.index as usize];
    timeline.enter(message.start) + Nanos::from(message.inset)
}

/// From the enter of the call that completed a receive, if any did, until the message had arrived.
#[inline]
pub(super) fn receiving(partition: &Partition, receive: OperationId) -> Option<Span> {
    let timeline = partition.timeline(receive.thread);
    let message = &timeline.receives[receive.index as usize];
    (message.completion != Segment::NONE).then(|| Span {
        start: timeline.enter(message.completion),
        end: timeline.leave(message.completion) - Nanos::from(message.inset),
    })
}

/// Maps every time of a rank, and keeps each thread's times in order. All threads get the same map,
/// since they share a clock.
pub(super) fn retime(process: &mut Process, mut map: impl FnMut(Nanos) -> Nanos) {
    for timeline in process.shown_timelines_mut() {
        let times = &mut timeline.times;
        for collective in &mut timeline.collectives {
            let enter = times[collective.start.index()];
            collective.begin_after = (map(enter + collective.begin_after) - map(enter)).max(0);
            if collective.completion != Segment::NONE {
                let leave = times[collective.completion.index() + 1];
                collective.end_before = (map(leave) - map(leave - collective.end_before)).max(0);
            }
        }
        let mut latest = Nanos::MIN;
        for time in times {
            latest = latest.max(map(*time));
            *time = latest;
        }
    }
    for stream in &mut process.gpu_streams {
        let mut latest = Nanos::MIN;
        for time in stream.work.iter_mut().flat_map(|work| [&mut work.start, &mut work.end]) {
            latest = latest.max(map(*time));
            *time = latest;
        }
    }
    if let Ending::Stopped { time, .. } = &mut process.ending {
        *time = map(*time);
    }
}
