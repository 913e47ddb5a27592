//! The matrix of messages from rank to rank, with only the pairs that have any.

use laggard_model::Run;
use serde::Serialize;

/// The point-to-point messages from one rank to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct MessageRow {
    /// The sender.
    pub from: u32,
    /// The receiver.
    pub to: u32,
    /// How many were sent.
    pub count: u64,
    /// Their payload.
    pub bytes: u64,
}

pub(super) fn matrix(run: &Run) -> Vec<MessageRow> {
    let mut rows: Vec<MessageRow> = Vec::new();
    // Where each receiver's latest row is. Those before `start` are other senders'.
    let mut places = vec![usize::MAX; run.world_size as usize];
    for process in &run.processes {
        let (from, start) = (process.rank.0, rows.len());
        let mut add = |to: u32, bytes: u64| {
            let Some(place) = places.get_mut(to as usize) else { return };
            if !(start..rows.len()).contains(place) {
                *place = rows.len();
                rows.push(MessageRow { from, to, count: 0, bytes: 0 });
            }
            let row = &mut rows[*place];
            (row.count, row.bytes) = (row.count.saturating_add(1), row.bytes.saturating_add(bytes));
        };
        for thread in &process.threads {
            thread.sends.iter().for_each(|send| add(send.envelope.peer.0, send.bytes));
        }
        rows[start..].sort_unstable_by_key(|row| row.to);
    }
    rows
}
