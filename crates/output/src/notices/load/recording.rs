//! What is amiss on some ranks of a recording.

use laggard_model::mpi_memory::Blind;
use laggard_model::{Note, RecordingProblem, describe_ranks};

use crate::notices::ReportNotice;

/// A notice's code, and its message after "On ranks 0-3".
type CodeAndText = (&'static str, &'static str);

pub(super) fn word(problem: &RecordingProblem, ranks: &[u32]) -> ReportNotice {
    let ranks = describe_ranks(ranks);
    let (code, text) = match problem {
        RecordingProblem::Missing => return missing(&ranks),
        RecordingProblem::Unreadable { fault } => return unreadable(&ranks, fault),
        RecordingProblem::UnmatchedAfterDamage => (
            "unmatched_after_damage",
            "any calls after the damage are counted, but cannot be matched with the other ranks'. Waiting \
             in them or for them counts as time in MPI.",
        ),
        RecordingProblem::Damaged { fault } => return damaged(&ranks, fault),
        RecordingProblem::UnsampledThreads { count, tids } => {
            return unsampled(&ranks, *count, tids);
        }
        RecordingProblem::ThreadsFromSamples => (
            "threads_from_samples",
            "the OpenMP runtime did not tell of its regions and barriers, so the threads' figures are \
             estimated from samples, and the runtime's overhead counts as imbalance. That is so with a \
             runtime that is linked statically, has no OMPT or has another tool.",
        ),
        RecordingProblem::Incomplete => (
            "incomplete",
            "the recording stops before the end of MPI_Finalize: the job died, is still running, \
             or could no longer write. The figures cover the time until then.",
        ),
        RecordingProblem::Paused => (
            "recording_paused",
            "the program paused recording with MPI_Pcontrol. That time and its calls are left \
             out.",
        ),
        RecordingProblem::UnknownCommunicator => (
            "unknown_communicator",
            "some calls use a communicator whose making was not seen. Waiting in them counts as \
             time in MPI.",
        ),
        RecordingProblem::Noted(note) => noted(*note),
        RecordingProblem::MemoryUnseen(blind) => memory_unseen(*blind),
    };
    ReportNotice::new(code, format!("On {ranks} {text}"))
}

fn missing(ranks: &str) -> ReportNotice {
    let message = format!(
        "Nothing is recorded of {ranks}, so waiting for that part of the job is not seen. If the \
         folder is on each node's own disk, copy each node's into a subfolder of one. If those \
         ranks have none, the probe did not reach them: put `laggard record` after the launcher."
    );
    ReportNotice::new("missing_ranks", message)
}

fn damaged(ranks: &str, fault: &str) -> ReportNotice {
    let message = format!(
        "On {ranks} the file is damaged or cut short ({fault}). What is sound in it was read, and the \
         rest is missing."
    );
    ReportNotice::new("damaged_file", message)
}

fn unreadable(ranks: &str, fault: &str) -> ReportNotice {
    let message = format!(
        "On {ranks} the file is damaged at its start ({fault}), so waiting for that part of the job \
         is not seen. If it is a copy, copy it again."
    );
    ReportNotice::new("damaged_file", message)
}

fn unsampled(ranks: &str, count: usize, tids: &[u32]) -> ReportNotice {
    let tids: Vec<String> = tids.iter().map(u32::to_string).collect();
    let message = format!(
        "On {ranks}, {count} of the threads could not be sampled (the first have the ids {}), so their \
         time goes to the functions of the others. Before Linux 5.10 each needs a file descriptor, and \
         Laggard takes an eighth of those at most: raise `ulimit -n` and `ulimit -i`.",
        tids.join(", ")
    );
    ReportNotice::new("unsampled_threads", message)
}

fn noted(note: Note) -> CodeAndText {
    match note {
        Note::Summary => (
            "summary_only",
            "only totals and samples were kept (--summary), so waiting cannot be traced to its \
             causes. Record without --summary for that.",
        ),
        Note::SizeLimit => (
            "size_limit",
            "the recording neared its size limit, and from then on single calls were kept only in \
             windows. Call totals are exact for the whole run. For all detail, raise --max-size.",
        ),
        Note::NoRoom => (
            "size_exhausted",
            "the size limit left no room even for short windows of detail. Call totals are exact for \
             the whole run, but waiting, its causes and hangs are known only for the time before. \
             Raise the limit with --max-size.",
        ),
        Note::Uncounted => (
            "messages_uncounted",
            "one thread completed receives from any source that another had posted, while calls were \
             only counted. Later messages may be paired wrongly. Record without --summary, and with \
             a larger --max-size.",
        ),
        Note::SlowDisk => (
            "slow_disk",
            "the file system did not keep up, so detail was given up. Call totals are exact for \
             the whole run, but waiting covers only the time before. Record to a faster folder \
             with -o.",
        ),
        Note::Fault => (
            "probe_fault",
            "the probe met a fault of its own and stopped recording. Please report it.",
        ),
        Note::Exhausted => (
            "probe_exhausted",
            "the process had no memory or no thread left for the probe, which stopped recording. \
             Raise `ulimit -v` or `ulimit -u`.",
        ),
        Note::Interrupted => (
            "probe_interrupted",
            "a signal handler of the program interrupted the probe and never returned to it, so \
             the probe stopped recording.",
        ),
        Note::NoSampling => (
            "no_sampling",
            "stacks were not sampled, so delays are placed between calls and not in functions. \
             Sampling needs perf events or Linux 5.10 (5.16 on AArch64); --sampling timer \
             forces it.",
        ),
        Note::ManyThreads => (
            "unsampled_threads",
            "the program started over 100 threads a second for long, or had over 1,024. Those past \
             these limits were not sampled, and how well the threads are used is not judged.",
        ),
        Note::Sessions => (
            "mpi_sessions",
            "the program uses MPI sessions, whose calls are counted but not matched.",
        ),
        Note::OtherWorlds => (
            "spawned_processes",
            "the program spawned or connected to other processes. Those are not part of this \
             report, and waiting for them counts as time in MPI.",
        ),
        Note::UnknownPython => (
            "unknown_python",
            "the Python interpreter's frames could not be read, so its own functions are named in \
             place of the script's. Use a release of CPython from 3.9 to 3.14.",
        ),
        Note::TooMuchPython => (
            "python_code_limit",
            "the program ran more Python code than the probe can name (about 50,000 functions, or \
             16 MiB of names and lines). What came later is called [unknown code].",
        ),
        Note::Unknown => {
            ("unknown_note", "the probe left a note that only a newer Laggard can read.")
        }
    }
}

fn memory_unseen(blind: Blind) -> CodeAndText {
    match blind {
        Blind::Heap => (
            "mpi_heap_unseen",
            "the MPI library's heap is not in its memory figures: an allocator that is linked \
             into the program, preloaded before Laggard or installed by UCX gets the calls first. \
             Link it as a shared library, or name it in LD_PRELOAD when you start laggard.",
        ),
        Blind::Mappings => (
            "mpi_mappings_unseen",
            "the MPI library maps memory in a way that Laggard does not see, as with \
             UCX_MEM_MMAP_HOOK_MODE=reloc. The shared segments from MPI_Init are in its memory \
             figures, but other mappings may be missing.",
        ),
        Blind::Overflow => (
            "mpi_memory_overflow",
            "the probe had no memory left for its tables, so the MPI library's figures are too \
             low.",
        ),
        Blind::New => (
            "mpi_new_unseen",
            "what the MPI library allocates with C++ new may be missing from its memory figures, \
             as an allocator such as jemalloc or tcmalloc answers those calls itself. Record once \
             without that allocator to see all of it.",
        ),
        Blind::Unknown => (
            "unknown_note",
            "the MPI library's memory figures have a gap that only a newer Laggard can name.",
        ),
    }
}
