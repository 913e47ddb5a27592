//! What is wrong, if anything, with the way in which one file is used.
//!
//! An operation costs a fixed time and a time for each byte. No remedy for small operations removes
//! the second part, so what can be avoided is their time less that of their bytes in large pieces.

use laggard_model::files::Operation::{self, *};
use laggard_model::files::{Operations, Tally};

/// In pieces up to this size, the fixed time of an operation matters on any file system.
const MAX_SMALL_BYTES: u64 = 16 << 10;
/// A file is opened for too little if it moves less than this for each open or stat…
const MIN_BYTES_PER_OPEN: u64 = 64 << 10;
/// …and has no more reads and writes than this for each, or else spends less time in them.
const MAX_TRANSFERS_PER_OPEN: u64 = 8;
/// A sync after this many bytes is that of a checkpoint, and its time that of the data.
const MIN_BYTES_PER_SYNC: u64 = 256 << 10;
/// A library that moves this many times the bytes that it was asked for reads and writes the gaps too.
const MIN_SIEVING_FACTOR: f64 = 1.5;

pub(crate) const TRANSFERS: [Operation; 8] =
    [TinyRead, SmallRead, MediumRead, LargeRead, TinyWrite, SmallWrite, MediumWrite, LargeWrite];
pub(crate) const INDEPENDENT: [Operation; 2] = [IndependentRead, IndependentWrite];
pub(crate) const COLLECTIVE: [Operation; 2] = [CollectiveRead, CollectiveWrite];
const MPI_TRANSFERS: [Operation; 4] =
    [IndependentRead, IndependentWrite, CollectiveRead, CollectiveWrite];
const MPI_MANAGEMENT: [Operation; 2] = [SharedOpen, OtherMpi];

/// A way of using files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Habit {
    /// Many small reads or writes.
    SmallOperations,
    /// Each rank by itself reads or writes small pieces all over a file that they share.
    Independent,
    /// Many opens and stats, with little data for each.
    Storm,
    /// A sync after every little write.
    Syncs,
    /// Many calls that only reach a stream's buffer.
    Buffered,
    /// One rank or a few move the data in large pieces, and the others wait.
    Serial,
    /// Large pieces, or nothing is known of how.
    Bulk,
}

/// A file's habit, and what that costs.
pub(super) struct Verdict {
    pub habit: Habit,
    pub avoidable_seconds: f64,
}

/// Whether a file's time is mostly in calls of MPI-IO.
pub(super) fn is_through_mpi(operations: &Operations) -> bool {
    let time =
        operations.of(&MPI_TRANSFERS).time.saturating_add(operations.of(&MPI_MANAGEMENT).time);
    time > operations.time() / 2
}

/// Judges the operations that so many `ranks` made on one file.
pub(super) fn judge(operations: &Operations, ranks: usize, seconds_per_byte: f64) -> Verdict {
    let all = operations.of(&Operation::ALL).seconds();
    let beyond_bytes =
        |some: Tally| (some.seconds() - some.bytes as f64 * seconds_per_byte).max(0.0);
    let small = beyond_bytes(small_operations(operations));
    let metadata = operations.of(&[Open, Close, Stat, SharedOpen, OtherMpi]).seconds();
    let syncs = operations.of(&[Sync]);
    let written = operations.of(&Operation::WRITES).bytes;
    let independent = operations.of(&INDEPENDENT);
    let in_gaps = sieving_factor(operations).map_or(0.0, |factor| 1.0 - 1.0 / factor);
    let independent = beyond_bytes(independent).max(in_gaps * independent.seconds());

    let (habit, avoidable_seconds) =
        if ranks > 1 && is_in_pieces(operations) && independent > all / 4.0 {
            (Habit::Independent, independent)
        } else if syncs.seconds() > all / 2.0 && written / syncs.count.max(1) < MIN_BYTES_PER_SYNC {
            (Habit::Syncs, syncs.seconds())
        } else if is_opened_for_little(operations, metadata > all / 2.0) {
            (Habit::Storm, metadata + small)
        } else if small > all / 2.0 {
            (Habit::SmallOperations, small)
        } else {
            (Habit::Bulk, all)
        };
    Verdict { habit, avoidable_seconds }
}

/// The small reads and writes, as the program asks for them. A call of MPI-IO is as small as the pieces
/// that the library makes of it.
pub(crate) fn small_operations(operations: &Operations) -> Tally {
    let through_mpi = is_through_mpi(operations);
    let classes = if through_mpi { &MPI_TRANSFERS[..] } else { &TRANSFERS };
    let is_cut_up = through_mpi && has_small_system_calls(operations);
    let tallies = classes.iter().map(|&class| operations.of(&[class]));
    let small = tallies.filter(|tally| is_cut_up || tally.mean_bytes() <= MAX_SMALL_BYTES);
    small.fold(Tally::default(), Tally::plus)
}

fn has_small_system_calls(operations: &Operations) -> bool {
    let transfers = operations.of(&TRANSFERS);
    transfers.count > 0 && transfers.mean_bytes() <= MAX_SMALL_BYTES
}

/// Whether most reads and writes begin elsewhere than where the last one ended.
pub(crate) fn is_scattered(operations: &Operations) -> bool {
    operations.of(&[Jump]).count > operations.of(&TRANSFERS).count / 2
}

/// The bytes that the library moved for each that MPI-IO was asked for, if that is notably many.
pub(crate) fn sieving_factor(operations: &Operations) -> Option<f64> {
    let asked = operations.of(&MPI_TRANSFERS).bytes;
    let factor = operations.of(&TRANSFERS).bytes as f64 / asked as f64;
    (asked > 0 && factor >= MIN_SIEVING_FACTOR).then_some(factor)
}

/// Whether a file that ranks opened together is used in pieces with gaps between them.
fn is_in_pieces(operations: &Operations) -> bool {
    let has_small_pieces = has_small_system_calls(operations) && is_scattered(operations);
    operations.of(&[SharedOpen]).count > 0
        && (has_small_pieces || sieving_factor(operations).is_some())
}

fn is_opened_for_little(operations: &Operations, is_mostly_metadata: bool) -> bool {
    let opens = operations.of(&[Open, Stat]).count;
    let transfers = operations.of(&TRANSFERS);
    opens > 0
        && transfers.bytes / opens < MIN_BYTES_PER_OPEN
        && (is_mostly_metadata || transfers.count / opens <= MAX_TRANSFERS_PER_OPEN)
}
