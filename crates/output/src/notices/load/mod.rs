//! What loading found.

mod recording;
mod trace;

use std::ops::Range;

use laggard_model::{JobSummary, Notice, UnreadableFile, describe_ranks};

use super::ReportNotice;
use crate::words::count;

/// The most files, jobs or binaries that a notice names.
const MAX_NAMES: usize = 3;
/// The most MPI functions that it names, which is about two lines.
const MAX_FUNCTIONS: usize = 20;

pub(super) fn word(notice: &Notice) -> ReportNotice {
    match notice {
        Notice::Recording { problem, ranks } => recording::word(problem, ranks),
        Notice::Trace { problem, ranks, amount, fault } => {
            trace::word(*problem, ranks, *amount, fault.as_deref())
        }
        Notice::CallsWithoutRecords { functions } => ReportNotice::new(
            "calls_without_records",
            format!(
                "The trace does not say with whom these calls communicate: {}. Their time is \
                 counted, but waiting in them or for them is not found. `laggard run` records them.",
                functions[..functions.len().min(MAX_FUNCTIONS)].join(", ")
            ),
        ),
        Notice::CallPathsShortened { depth } => ReportNotice::new(
            "call_paths_shortened",
            format!(
                "Calls nest more than {depth} deep. Time in deeper functions counts for their \
                 caller at that depth."
            ),
        ),
        Notice::DamagedDefinitions { fault } => ReportNotice::new(
            "damaged_definitions",
            format!("Functions, ranks or communicators may be missing. {fault}."),
        ),
        Notice::NoMpiRanks => ReportNotice::new(
            "no_mpi_ranks",
            "The trace does not define MPI's ranks, so its processes are numbered in their order, \
             and waiting for messages cannot be found.",
        ),
        Notice::LocationsLeftOut { count } => ReportNotice::new(
            "locations_left_out",
            format!(
                "GPU streams and threads that belong to no MPI rank are left out ({count} in \
                 all). A rank that waits for them is not seen to wait for their work."
            ),
        ),
        Notice::UnreadableFiles(files) => unreadable_files(files),
        Notice::DamagedArchive { fault } => ReportNotice::new(
            "damaged_archive",
            format!(
                "The tar file is damaged or cut short ({fault}), and the files after that place \
                 are missing. Copy it again."
            ),
        ),
        Notice::SeveralJobs { jobs, chosen } => several_jobs(jobs, *chosen),
        Notice::NoMpi => ReportNotice::new(
            "no_mpi",
            "The program never called MPI_Init from a shared MPI library, so only its use of \
             resources is reported.",
        ),
        Notice::MissingSymbols { binaries } => ReportNotice::new(
            "missing_symbols",
            format!(
                "Functions in {} are shown as offsets, since that is missing here or was rebuilt. \
                 Run the report once where the job ran; the recording then keeps its names.",
                name_some(binaries)
            ),
        ),
        Notice::NamesNotSaved { error } => ReportNotice::new(
            "names_not_saved",
            format!(
                "Function names could not be saved in the recording ({error}), so a copy of it \
                 needs the same binaries."
            ),
        ),
        Notice::Window { seconds, absent_ranks } => window(seconds, absent_ranks),
        Notice::OperationsCutOff { operations } => ReportNotice::new(
            "operations_cut_off",
            format!(
                "The part leaves out {} whose other side lies outside it or was not recorded. \
                 Their calls are kept, and waiting in them counts as time in MPI.",
                count(*operations, "operation")
            ),
        ),
    }
}

fn unreadable_files(files: &[UnreadableFile]) -> ReportNotice {
    let files: Vec<_> =
        files.iter().map(|file| format!("{} ({})", file.name, file.error)).collect();
    ReportNotice::new("unreadable_file", format!("Left out: {}.", name_some(&files)))
}

fn several_jobs(jobs: &[JobSummary], chosen: usize) -> ReportNotice {
    let list: Vec<_> = (jobs.iter().zip(1..))
        .map(|(job, number)| format!("{number}: {} on {}", job.program, job.ranks))
        .collect();
    let message = format!(
        "The recording holds {} MPI jobs ({}). This is job {chosen}; choose another with --job.",
        jobs.len(),
        name_some(&list),
    );
    ReportNotice::new("several_jobs", message)
}

fn window(seconds: &Range<f64>, absent_ranks: &[u32]) -> ReportNotice {
    let mut message = format!(
        "Only the time from {:.6} s to {:.6} s was read, and times count from its start. Waiting \
         across its edges counts as time in MPI, and what is known only of the whole run, such as \
         its use of CPUs and memory, is left out. A run of polls may count as one call, and \
         one-sided calls have no bytes.",
        seconds.start, seconds.end,
    );
    if !absent_ranks.is_empty() {
        message += &format!(" Nothing of {} falls in that time.", describe_ranks(absent_ranks));
    }
    ReportNotice::new("window", message)
}

/// The first few of some names, and how many more there are.
fn name_some(names: &[String]) -> String {
    match names.len().saturating_sub(MAX_NAMES) {
        0 => names.join(", "),
        more => format!("{} and {more} more", names[..MAX_NAMES].join(", ")),
    }
}
