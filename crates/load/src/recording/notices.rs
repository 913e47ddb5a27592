//! Says what a recording lacks.

use laggard_format::meta::Note;
use laggard_model::{Ending, Notice, describe_ranks};
use laggard_workers::Workers;

use super::rank::Replayed;

/// For each note of the probe: the notice's code, and what follows "On ranks …".
const NOTES: [(Note, &str, &str); 8] = [
    (
        Note::Summary,
        "summary_only",
        "only totals and samples were kept (--summary), so waiting cannot be traced to its causes. \
         Record without --summary for that.",
    ),
    (
        Note::SizeLimit,
        "size_limit",
        "the recording reached its size limit. Call totals are exact for the whole run, but waiting \
         and its causes cover only the time before. Raise the limit with --max-size.",
    ),
    (
        Note::SlowDisk,
        "slow_disk",
        "the file system did not keep up, so detail was given up. Call totals are exact for the \
         whole run, but waiting covers only the time before. Record to a faster folder with -o.",
    ),
    (
        Note::Fault,
        "probe_fault",
        "the probe met a fault of its own and stopped recording. Please report it.",
    ),
    (
        Note::NoSampling,
        "no_sampling",
        "stacks were not sampled, so delays are placed between calls and not in functions. Sampling \
         needs perf events or Linux 5.10, and SIGURG unblocked; --sampling timer forces it.",
    ),
    (
        Note::Sessions,
        "mpi_sessions",
        "the program uses MPI sessions, whose calls are counted but not matched.",
    ),
    (
        Note::OtherWorlds,
        "spawned_processes",
        "the program spawned or connected to other processes. Those are not part of this report, \
         and waiting for them counts as time in MPI.",
    ),
    (Note::Unknown, "unknown_note", "the probe left a note that only a newer Laggard can read."),
];

/// The notices, and whether no rank is missing. Only the first process knows either.
pub(super) fn about(ranks: &[Replayed], world_size: u32, workers: &Workers) -> (Vec<Notice>, bool) {
    let mut notices = Vec::new();
    let mut add = |code, concerned: &dyn Fn(&Replayed) -> bool, text: &str| {
        let concerned: Vec<u32> =
            ranks.iter().filter(|rank| concerned(rank)).map(|rank| rank.process.rank.0).collect();
        let concerned = workers.gather(concerned);
        if !concerned.is_empty() {
            notices.push(Notice::new(code, format!("On {} {text}", describe_ranks(&concerned))));
        }
    };
    add(
        "incomplete",
        &|rank| rank.process.ending != Ending::Finished,
        "the recording stops before the end of MPI_Finalize: the job died, is still running, or \
         could no longer write. The figures cover the time until then.",
    );
    let damage = workers.all_gather(ranks.iter().find_map(|rank| rank.damage.clone()));
    if let Some(damage) = damage.into_iter().flatten().next() {
        let text =
            format!("the file is read only up to a fault ({damage}). What came later is missing.");
        add("damaged_file", &|rank| rank.damage.is_some(), &text);
    }
    for (note, code, text) in NOTES {
        add(code, &|rank| rank.notes.contains(&note), text);
    }
    add(
        "recording_paused",
        &|rank| rank.was_paused,
        "the program paused recording with MPI_Pcontrol. That time and its calls are left out.",
    );
    let is_explained = |rank: &Replayed| {
        rank.notes.contains(&Note::Sessions) || rank.notes.contains(&Note::OtherWorlds)
    };
    add(
        "unknown_communicator",
        &|rank| rank.unplaced > 0 && !is_explained(rank),
        "some calls use a communicator whose making was not seen. Waiting in them counts as time in MPI.",
    );

    let present = workers.gather(ranks.iter().map(|rank| rank.process.rank.0).collect());
    let mut present = present.into_iter().peekable();
    let missing: Vec<u32> =
        (0..world_size).filter(|rank| present.next_if_eq(rank).is_none()).collect();
    let is_whole = missing.is_empty() || !workers.is_first();
    if !is_whole {
        let message = format!(
            "Nothing is recorded of {}, so waiting for that part of the job is not seen. If the \
             folder is on each node's own disk, copy all rank-N.laggard files into one. If those \
             ranks have none, the probe did not reach them: put `laggard record` after the launcher.",
            describe_ranks(&missing)
        );
        notices.push(Notice::new("missing_ranks", message));
    }
    (notices, is_whole)
}
