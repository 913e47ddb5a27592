//! The matrix of messages from rank to rank, with only the pairs that have any.

use bytemuck::{Pod, Zeroable};
use laggard_model::Process;
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::Serialize;

/// The point-to-point messages from one rank to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema, Pod, Zeroable)]
#[repr(C)]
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

/// The rows of these senders.
pub(crate) fn matrix(processes: &[Process]) -> Vec<MessageRow> {
    let mut rows: Vec<MessageRow> = Vec::new();
    let mut places = FxHashMap::default();
    for process in processes {
        let (from, start) = (process.rank.0, rows.len());
        // The last two receivers' rows, which are enough for a ring.
        let mut recent = [(u32::MAX, 0); 2];
        for send in process.threads.iter().flat_map(|thread| &thread.sends) {
            let to = send.envelope.peer.0;
            let place = recent.iter().find(|known| known.0 == to).map(|known| known.1);
            let place = place.unwrap_or_else(|| {
                let place = *places.entry(to).or_insert_with(|| {
                    rows.push(MessageRow { from, to, count: 0, bytes: 0 });
                    rows.len() - 1
                });
                recent = [(to, place), recent[0]];
                place
            });
            let row = &mut rows[place];
            (row.count, row.bytes) = (row.count + 1, row.bytes.saturating_add(send.bytes));
        }
        rows[start..].iter().for_each(|row| _ = places.remove(&row.to));
        rows[start..].sort_unstable_by_key(|row| row.to);
    }
    rows
}
