//! The matrix of messages from rank to rank, with only the pairs that have any.

use bytemuck::{Pod, Zeroable};
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::Serialize;

use crate::partition::Partition;
use crate::sample::starting_in;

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

/// The rows of this partition's senders.
pub(crate) fn matrix(partition: &Partition) -> Vec<MessageRow> {
    let mut rows: Vec<MessageRow> = Vec::new();
    let mut row_of_receiver = FxHashMap::default();
    for (process, first_thread) in partition.processes() {
        let from = process.rank.0;
        let first_row = rows.len();
        // The last two receivers with their rows, which for a ring saves all look-ups.
        let mut recent = [(u32::MAX, 0); 2];
        let threads = process.threads.iter().zip(first_thread..);
        let counted = threads.flat_map(|(timeline, thread)| {
            &timeline.sends
                [starting_in(&timeline.sends, |send| send.start, &partition.zones(thread).counted)]
        });
        for send in counted {
            let to = send.envelope.peer.0;
            let index = match recent.iter().find(|&&(receiver, _)| receiver == to) {
                Some(&(_, index)) => index,
                None => {
                    let index = *row_of_receiver.entry(to).or_insert_with(|| {
                        rows.push(MessageRow { from, to, count: 0, bytes: 0 });
                        rows.len() - 1
                    });
                    recent = [(to, index), recent[0]];
                    index
                }
            };
            let row = &mut rows[index];
            row.count += 1;
            row.bytes = row.bytes.saturating_add(send.bytes);
        }
        // Clearing the map would take as long for each rank as for the one with the most receivers.
        for row in &rows[first_row..] {
            row_of_receiver.remove(&row.to);
        }
        rows[first_row..].sort_unstable_by_key(|row| row.to);
    }
    rows
}
