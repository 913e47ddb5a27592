//! A long start-up or shutdown.

use laggard_analysis::blame::{Manner, Overhead};
use laggard_diagnose::Conclusion;
use laggard_diagnose::rules::lifetime::{Holder, Phase, SlowPhase};
use laggard_units::{describe_bytes, describe_seconds};

use super::advice::WRITE_BINARY;
use super::delay::name_ranks;
use super::places::describe_place;
use super::{Wording, gain, python};
use crate::words::grouped_count;

pub(super) fn word(slow: &SlowPhase, conclusion: &Conclusion) -> Wording {
    let function = &slow.place.function.name;
    let (phase, relation) = match slow.phase {
        Phase::Startup => ("Start-up", "before MPI_Init"),
        Phase::Shutdown => ("Shutdown", "after MPI_Finalize"),
    };
    let subject = match slow.holder {
        Holder::Code(Manner::Unsampled) | Holder::Mpi => function.clone(),
        Holder::Code(Manner::Python(Overhead::Imports)) => {
            format!("importing modules, in {function} {relation},")
        }
        Holder::Code(_) => format!("{function}, {relation},"),
        Holder::Loading => "loading the program".to_owned(),
    };
    let spent = match slow.holder {
        Holder::Code(manner) => Some(manner),
        Holder::Loading => None,
        Holder::Mpi => Some(Manner::Mpi),
    };
    let wording = Wording::new(format!(
        "{phase} is slow: {subject} takes {} on {}{}.",
        describe_seconds(slow.function_seconds),
        name_ranks(&conclusion.ranks),
        gain::clause("avoiding it", conclusion),
    ))
    .details(
        spent.and_then(describe_manner).map(|doing| format!("The largest part is spent {doing}.")),
    )
    .details(describe_files(slow))
    .details(describe_place(&slow.place))
    .detail("It happens once, and so matters less in a longer run.")
    .advice(advice(slow))
    .at(&slow.place);
    Wording { spent, ..wording }
}

fn describe_files(slow: &SlowPhase) -> Option<String> {
    let transfers = slow.file_transfers;
    let is_counted = slow.file_lookups > 0 || transfers.count > 0;
    (slow.holder == Holder::Code(Manner::Io) && is_counted).then(|| {
        format!(
            "In that phase the ranks make {} by name, and move {} in {}.",
            grouped_count(slow.file_lookups, "look-up"),
            describe_bytes(transfers.bytes),
            grouped_count(transfers.count, "system call"),
        )
    })
}

fn describe_manner(manner: Manner) -> Option<&'static str> {
    match manner {
        Manner::Io => Some("reading or writing files"),
        Manner::Formatting => Some("formatting or parsing text on the CPU"),
        Manner::Sleeping => Some("sleeping"),
        Manner::Blocked => Some("blocked off the CPU"),
        Manner::Kernel => Some("in the kernel (page faults or system calls)"),
        Manner::Python(overhead) if overhead != Overhead::Imports => Some(python::doing(overhead)),
        _ => None,
    }
}

fn advice(slow: &SlowPhase) -> &'static str {
    match (slow.holder, slow.phase) {
        (Holder::Loading, _) => {
            "Link fewer shared libraries, or keep the program and its libraries on each node's own \
             disk. Check what a wrapper script does before it starts the program."
        }
        (Holder::Mpi, _) => {
            "Look for a transport or a host name that the MPI library waits for in vain, and turn off \
             the transports that the machine lacks."
        }
        (Holder::Code(Manner::Python(overhead)), _) => python::advice(overhead),
        (Holder::Code(Manner::Sleeping), _) => "Remove or shorten the sleep.",
        (Holder::Code(Manner::Formatting), _) => WRITE_BINARY,
        _ if slow.is_storm() => {
            "Open and stat fewer files: put small ones into one, shorten search paths, or have one rank \
             read them and broadcast the result."
        }
        (Holder::Code(Manner::Io), _) => {
            "Read or write less and in larger pieces, or do it in parallel while MPI is running."
        }
        (Holder::Code(_), Phase::Startup) if slow.is_on_some_ranks => {
            "Keep its result from run to run, or move it after MPI_Init and share it among the ranks."
        }
        (Holder::Code(_), Phase::Startup) => {
            "Keep its result from run to run. If every rank does the same, move it after MPI_Init \
             and have each do a part."
        }
        (Holder::Code(_), Phase::Shutdown) => {
            "Skip clean-up that the exit does anyway. Share real work among the ranks before \
             MPI_Finalize, or leave it to a smaller job."
        }
    }
}
