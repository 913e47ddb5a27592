//! Objects that the application made and never freed.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use laggard_model::mpi_memory::{AllocationOrigin, Stock};

use super::RankMemory;

/// A kind of MPI object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "they are the MPI standard's")]
pub enum ObjectKind {
    Communicator,
    Window,
    Datatype,
    Group,
    Info,
    Operation,
    Request,
}

impl ObjectKind {
    pub(crate) const ALL: [ObjectKind; 7] = [
        ObjectKind::Communicator,
        ObjectKind::Window,
        ObjectKind::Datatype,
        ObjectKind::Group,
        ObjectKind::Info,
        ObjectKind::Operation,
        ObjectKind::Request,
    ];

    fn of(stock: Stock) -> Option<ObjectKind> {
        match stock {
            Stock::Communicator => Some(ObjectKind::Communicator),
            Stock::Window => Some(ObjectKind::Window),
            Stock::Datatype => Some(ObjectKind::Datatype),
            Stock::Group => Some(ObjectKind::Group),
            Stock::Info => Some(ObjectKind::Info),
            Stock::Operation => Some(ObjectKind::Operation),
            Stock::Request => Some(ObjectKind::Request),
            _ => None,
        }
    }

    /// Its name in the JSON document.
    pub fn name(self) -> &'static str {
        match self {
            ObjectKind::Communicator => "communicator",
            ObjectKind::Window => "window",
            ObjectKind::Datatype => "datatype",
            ObjectKind::Group => "group",
            ObjectKind::Info => "info object",
            ObjectKind::Operation => "operation",
            ObjectKind::Request => "request",
        }
    }
}

/// The objects of one kind that one call made on one rank, and that nothing freed.
pub(crate) struct Unfreed<'a> {
    pub kind: ObjectKind,
    pub origin: &'a AllocationOrigin,
    pub count: u64,
    /// What the library took in that call and still held.
    pub bytes: u64,
}

/// What a rank had not freed at its end, the most first. `MPI_Finalize` may free some by callbacks.
pub(crate) fn unfreed(rank: RankMemory<'_>) -> Vec<Unfreed<'_>> {
    let origins = &rank.memory.origins;
    // By call path and line. With no line, it is the sum over all lines of the path.
    let mut held = BTreeMap::<_, u64>::new();
    for origin in origins.iter().filter(|origin| origin.stock.is_library_memory()) {
        *held.entry((origin.path, None)).or_default() += origin.at_end.level;
        if let Some(source) = &origin.source {
            *held.entry((origin.path, Some(source.line))).or_default() += origin.at_end.level;
        }
    }
    let mut by_site = BTreeMap::<_, Unfreed>::new();
    for origin in origins.iter().filter(|origin| origin.last.level > 0) {
        let Some(kind) = ObjectKind::of(origin.stock) else { continue };
        let line = origin.source.as_ref().map(|source| source.line);
        let bytes = held.get(&(origin.path, line)).copied().unwrap_or(0);
        let site = by_site.entry((origin.stock, line, origin.path));
        site.or_insert(Unfreed { kind, origin, count: 0, bytes }).count += origin.last.level;
    }
    let mut unfreed: Vec<Unfreed> = by_site.into_values().collect();
    unfreed.sort_by_key(|site| Reverse(site.count));
    unfreed
}
