//! Objects that the application made and never freed.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use laggard_model::mpi_memory::{AllocationOrigin, Stock};
use laggard_model::{CallTree, Ending};

use super::{Accounted, describe_call, finding};
use crate::words::count;
use crate::{Finding, describe_bytes};

/// Each kind of object: its name, how many from one call are more than a program keeps on purpose,
/// and what to do.
const KINDS: [(Stock, &str, u64, &str); 7] = [
    (
        Stock::Communicator,
        "communicator",
        16,
        "Call MPI_Comm_free on each when it has been used, or make it once and keep it. Libraries \
         also have only so many: MPICH fails at about 2,000.",
    ),
    (Stock::Window, "window", 16, "Call MPI_Win_free on each, or make it once and keep it."),
    (
        Stock::Datatype,
        "datatype",
        64,
        "Call MPI_Type_free on each, or make it once and keep it. It may be freed as soon as the \
         operations and types that use it have been started or made.",
    ),
    (Stock::Group, "group", 64, "Call MPI_Group_free on each when it has been used."),
    (Stock::Info, "info object", 64, "Call MPI_Info_free on each after the call that takes it."),
    (Stock::Operation, "operation", 64, "Call MPI_Op_free on each, or make it once and keep it."),
    (
        Stock::Request,
        "request",
        64,
        "Complete each with MPI_Wait or a relative. Call MPI_Request_free on a persistent one, and \
         on a send whose end need not be known.",
    ),
];
/// A rank that stopped early might still have freed its objects, so it needs this many times more.
const UNFINISHED: u64 = 10;

pub(super) fn noun(stock: Stock) -> &'static str {
    KINDS.iter().find(|kind| kind.0 == stock).map_or("object", |kind| kind.1)
}

/// The objects of one kind that one call made.
pub(super) struct Leak<'a> {
    pub origin: &'a AllocationOrigin,
    pub count: u64,
    pub bytes: u64,
}

/// What a rank had not freed at its end, the most first. `MPI_Finalize` may free some by callbacks.
pub(super) fn of(rank: Accounted<'_>) -> Vec<Leak<'_>> {
    let origins = &rank.memory.origins;
    let mut held = BTreeMap::<_, u64>::new();
    for origin in origins.iter().filter(|origin| origin.stock.is_library_memory()) {
        for line in std::iter::once(None).chain(origin.source.as_ref().map(|own| Some(own.line))) {
            *held.entry((origin.path, line)).or_default() += origin.at_end.level;
        }
    }
    let mut leaks = BTreeMap::<_, Leak>::new();
    for origin in origins.iter().filter(|origin| origin.stock.is_objects() && origin.last.level > 0)
    {
        let line = origin.source.as_ref().map(|source| source.line);
        let bytes = held.get(&(origin.path, line)).copied().unwrap_or(0);
        let leak = leaks.entry((origin.stock, line, origin.path));
        leak.or_insert(Leak { origin, count: 0, bytes }).count += origin.last.level;
    }
    let mut leaks: Vec<Leak> = leaks.into_values().collect();
    leaks.sort_by_key(|leak| Reverse(leak.count));
    leaks
}

/// A finding for each kind of object, about the call that leaks most.
pub(super) fn find(tree: &CallTree, ranks: &[Accounted]) -> Vec<Finding> {
    let all: Vec<_> =
        ranks.iter().flat_map(|&rank| of(rank).into_iter().map(move |leak| (rank, leak))).collect();
    let has_finished = |rank: &Accounted| rank.process.ending == Ending::Finished;
    let tell = |&(stock, noun, least, advice): &(Stock, &str, u64, &str)| {
        let notable = all.iter().filter(|(rank, leak)| {
            leak.origin.stock == stock
                && leak.count >= least * if has_finished(rank) { 1 } else { UNFINISHED }
        });
        let (rank, worst) = notable.clone().rev().max_by_key(|(_, leak)| leak.count)?;
        let mut message = format!(
            "Rank {} {} {} from {}.",
            rank.rank(),
            if has_finished(rank) { "leaked" } else { "had not yet freed" },
            count(worst.count, noun),
            describe_call(tree, worst.origin),
        );
        message += &format!(" The call path is {}.", tree.names(worst.origin.path).join(" > "));
        if worst.bytes > 0 {
            message +=
                &format!(" The library still held {} from there.", describe_bytes(worst.bytes));
        }
        let sites = notable.clone().filter(|case| case.0.rank() == rank.rank()).count();
        if sites > 1 {
            message += &format!(" `laggard report --memory` lists all {sites} such calls.");
        }
        let ranks = notable.map(|case| case.0.rank()).collect();
        let call = Some((tree, worst.origin));
        Some((worst.bytes, finding((message, advice.into()), rank.rank(), ranks, call)))
    };
    let mut findings: Vec<_> = KINDS.iter().filter_map(tell).collect();
    findings.sort_by_key(|finding| Reverse(finding.0));
    findings.into_iter().map(|finding| finding.1).collect()
}
