//! Time in file I/O.

use laggard_analysis::blame::Manner;
use laggard_diagnose::Conclusion;
use laggard_diagnose::rules::file_io::{Activity, FileIo, Habit};
use laggard_units::{describe_bytes, describe_seconds, describe_share};

use super::delay::{name_ranks, when};
use super::launchers::mca_parameter;
use super::places::{describe_place, describe_site};
use super::{Wording, gain};
use crate::words::{count, grouped_count};

/// From this share on, the time is simply said to be in one function.
const ONE_FUNCTION_SHARE: f64 = 0.9;

pub(super) fn word(io: &FileIo, conclusion: &Conclusion) -> Wording {
    let function = &io.place.function.name;
    let place = match io.function_share {
        ONE_FUNCTION_SHARE.. => format!(" in {function}"),
        share => format!(", {} of it in {function}", describe_share(share)),
    };
    let activity = io.activity.as_ref();
    let wording = Wording::new(format!(
        "{} ({} of all ranks' time) is spent {}{place}{}.",
        describe_seconds(conclusion.seconds),
        describe_share(io.share),
        doing(io, conclusion),
        gain::clause(remedy(io), conclusion),
    ))
    .detail(who(io, conclusion))
    .details(activity.and_then(|activity| how(io, activity)))
    .details(io.when.and_then(when).map(str::to_owned))
    .details(describe_place(&io.place))
    .advice(advice(io))
    .at(&io.place);
    Wording { spent: Some(Manner::Io), ..wording }
}

/// What follows "is spent".
fn doing(io: &FileIo, conclusion: &Conclusion) -> String {
    let Some(activity) = &io.activity else {
        return match io.habit {
            Habit::Buffered => "in many small calls that read or write a stream's buffer".into(),
            _ => "reading or writing files".into(),
        };
    };
    let Activity { transfers, independent, collective, .. } = *activity;
    let (noun, verb, preposition) =
        if activity.is_writing { ("write", "writing", "to") } else { ("read", "reading", "from") };
    let files = name_files(activity);
    let pieces = |adjective: &str, number: u64, bytes: u64| {
        let operations = grouped_count(number, &format!("{adjective}{noun}"));
        format!("on {operations} of {} {preposition} {files}", describe_size(bytes))
    };
    let volume = match io.is_through_mpi {
        true => describe_bytes(independent.plus(collective).bytes),
        false => describe_bytes(transfers.bytes),
    };
    match io.habit {
        Habit::Independent if activity.sieving_factor.is_some() || is_cut_up(activity) => {
            pieces("independent ", independent.count, independent.mean_bytes())
        }
        Habit::Independent => {
            pieces("small independent ", independent.count, activity.typical_bytes)
        }
        Habit::SmallOperations
            if io.is_through_mpi && (transfers.count == 0 || is_cut_up(activity)) =>
        {
            let calls = independent.plus(collective);
            let adjective = if collective.count > independent.count { "collective " } else { "" };
            pieces(adjective, calls.count, calls.mean_bytes())
        }
        Habit::SmallOperations => pieces("small ", transfers.count, activity.typical_bytes),
        Habit::Storm => format!("on {} of {files}", name_lookups(activity)),
        Habit::Syncs => format!("on {} of {files}", grouped_count(activity.syncs, "sync")),
        Habit::Serial => {
            format!(
                "by {} alone, {verb} {volume} {preposition} {files}",
                name_ranks(&conclusion.ranks)
            )
        }
        Habit::Bulk | Habit::Buffered => format!("{verb} {volume} {preposition} {files}"),
    }
}

/// Whether the MPI library makes several system calls of each call.
fn is_cut_up(activity: &Activity) -> bool {
    activity.transfers.count / 2 > activity.independent.plus(activity.collective).count
}

fn describe_size(bytes: u64) -> String {
    if bytes < 1000 { count(bytes, "byte") } else { describe_bytes(bytes) }
}

/// "out.dat and 3 other files", without folders.
fn name_files(activity: &Activity) -> String {
    let name = activity.path.rsplit('/').next().filter(|name| *name != "*");
    let others = match activity.other_paths {
        _ if activity.has_groups => " and many other files".to_owned(),
        0 => String::new(),
        others => format!(" and {}", grouped_count(others as u64, "other file")),
    };
    name.map_or("many files".to_owned(), |name| format!("{name}{others}"))
}

fn name_lookups(activity: &Activity) -> String {
    let kinds = [(activity.opens, "open"), (activity.stats, "stat")];
    let kinds = kinds.into_iter().filter(|&(number, _)| number > 0);
    kinds.map(|(number, noun)| grouped_count(number, noun)).collect::<Vec<_>>().join(" and ")
}

/// Who spends the time, and who waits for that.
fn who(io: &FileIo, conclusion: &Conclusion) -> String {
    let ranks = name_ranks(&conclusion.ranks);
    let Some(waiting) = io.waiting_seconds.map(describe_seconds) else {
        return format!("That is on {ranks}.");
    };
    let site = io.symptoms.as_ref().and_then(|symptoms| symptoms.sites.first());
    let site = site.map(|site| format!(", at {}", describe_site(site))).unwrap_or_default();
    match io.habit {
        Habit::Serial => {
            format!("The other ranks take no part, so it causes {waiting} of waiting{site}.")
        }
        _ => format!("That is on {ranks}, and causes {waiting} of waiting on other ranks{site}."),
    }
}

/// What else the counts say.
fn how(io: &FileIo, activity: &Activity) -> Option<String> {
    let noun = if activity.is_writing { "write" } else { "read" };
    if io.habit == Habit::Storm {
        let missing = activity.missing;
        return (missing > 0)
            .then(|| format!("{} found no file.", grouped_count(missing, "look-up")));
    }
    if let Some(factor) = activity.sieving_factor {
        return Some(format!(
            "The MPI library moves {factor:.1} times the data, since it also reads and writes the gaps \
             between the pieces (data sieving)."
        ));
    }
    (io.is_through_mpi && is_cut_up(activity) && io.habit != Habit::Bulk).then(|| {
        format!(
            "The MPI library cuts them into {} of {}.",
            grouped_count(activity.transfers.count, noun),
            describe_size(activity.typical_bytes)
        )
    })
}

/// The remedy that is priced, as the subject of "would save".
fn remedy(io: &FileIo) -> &'static str {
    match io.habit {
        Habit::SmallOperations | Habit::Buffered => "larger pieces",
        Habit::Independent => "contiguous blocks or collective I/O",
        Habit::Storm => "fewer of them",
        Habit::Syncs => "syncing only once",
        Habit::Serial => "sharing it out",
        Habit::Bulk => "avoiding it",
    }
}

fn advice(io: &FileIo) -> String {
    let activity = io.activity.as_ref();
    let is_writing = activity.is_none_or(|activity| activity.is_writing);
    let is_scattered = activity.is_some_and(|activity| activity.is_scattered);
    let merging = io.unmerged_under.map(|launcher| mca_parameter(launcher, "fcoll", "vulcan"));
    let merging = merging
        .map(|setting| format!(" On two ranks, Open MPI merges pieces only with {setting}."));
    let merging = merging.unwrap_or_default();
    let is_collective =
        activity.is_some_and(|own| own.collective.count > own.independent.count && is_cut_up(own));
    match io.habit {
        Habit::SmallOperations if is_collective => format!(
            "Give each rank one contiguous block of the file. Or have the library merge the pieces: \
             the hints romio_cb_write and romio_cb_read set to enable, or Open MPI's fcoll.{merging}"
        ),
        Habit::Independent => format!(
            "Give each rank one contiguous block of the file. Or use collective I/O, which merges the \
             pieces: MPI_File_{}_all with a file view, H5FD_MPIO_COLLECTIVE in HDF5, `with \
             dataset.collective` in h5py. With pieces of a few bytes, that gains less.{merging}",
            if is_writing { "write" } else { "read" }
        ),
        Habit::SmallOperations if io.is_through_mpi || is_scattered => {
            "Lay the data out so that each rank's part is contiguous in the file, and move it in a few \
             large calls, through a buffer in memory."
                .into()
        }
        Habit::SmallOperations if is_writing => {
            "Collect the data in a buffer and write it in pieces of a megabyte or more. With a stream, \
             do not flush after each line (fflush, std::endl, flush), and enlarge its buffer (setvbuf)."
                .into()
        }
        Habit::SmallOperations => {
            "Read pieces of a megabyte or more into a buffer, and take the items from there. With a \
             stream, enlarge its buffer (setvbuf)."
                .into()
        }
        Habit::Buffered => {
            "Pass whole arrays to each call, not single items. The time is on the CPU, so the disk is \
             not at fault."
                .into()
        }
        Habit::Storm => {
            "Open each file once, keep it open and buffer what is written. Remember what a stat or a \
             small file said. Put many small files into one."
                .into()
        }
        Habit::Syncs => "Sync only where data must outlive a crash, such as after a checkpoint.".into(),
        Habit::Serial => {
            "Have each rank read or write its own part (MPI-IO, parallel HDF5, or a file a rank), move \
             it to a background thread, or read and write less."
                .into()
        }
        Habit::Bulk if io.is_through_mpi => {
            "Read or write less, or less often. On a parallel file system, stripe the file over more \
             servers (the hint striping_factor)."
                .into()
        }
        Habit::Bulk => {
            "Read or write less, less often and in larger pieces; flush and sync only where it is \
             needed; or move it to a background thread or a faster file system."
                .into()
        }
    }
}
