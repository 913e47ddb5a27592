//! The global definitions. Each method gives the id of what it defines, so nothing can be referred
//! to before its definition.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::codes::{UNDEFINED, group, paradigm};
use crate::fields::Fields;

/// A function, or another piece of code.
#[derive(Clone, Copy, Debug)]
pub struct NewRegion<'a> {
    /// Its name.
    pub name: &'a str,
    /// One of [`codes::role`](crate::codes::role).
    pub role: u8,
    /// One of [`codes::paradigm`](crate::codes::paradigm).
    pub paradigm: u8,
    /// Its file and line, if they are known.
    pub source: Option<(&'a str, u32)>,
}

/// Collects global definitions for [`ArchiveWriter::finish`](super::ArchiveWriter::finish).
pub struct DefinitionWriter {
    bytes: Vec<u8>,
    /// Where each record begins, and where the last one ends.
    bounds: Vec<usize>,
    /// By the kind of record, how many ids it has given.
    counts: [u32; 24 + 1],
    strings: HashMap<String, u32>,
}

const LOCATION: u8 = 14;

impl DefinitionWriter {
    /// Begins the definitions of an MPI job, whose ticks are nanoseconds from `first` to `last`.
    pub fn new([first, last]: [u64; 2]) -> Self {
        let mut all = DefinitionWriter {
            bytes: Vec::new(),
            bounds: vec![0],
            counts: Default::default(),
            strings: HashMap::new(),
        };
        all.add(5, |fields| fields.u64(1_000_000_000).u64(first).u64(last - first).u64(u64::MAX));
        let name = all.string("MPI");
        let of_processes = 0;
        all.add(6, |fields| fields.u8(paradigm::MPI).u32(name).u8(of_processes));
        all
    }

    /// A machine, or a node of one.
    pub fn node(&mut self, name: &str, class: &str, parent: Option<u32>) -> u32 {
        let name = self.string(name);
        let class = self.string(class);
        self.define(12, |fields| fields.u32(name).u32(class).u32(parent.unwrap_or(UNDEFINED)))
    }

    /// A process on a node.
    pub fn process(&mut self, name: &str, node: u32) -> u32 {
        let name = self.string(name);
        let is_process = 1;
        self.define(13, |fields| fields.u32(name).u8(is_process).u32(node).u32(UNDEFINED))
    }

    /// A thread or a GPU stream of a process: the location `id`, with its number of `events`. Its `kind`
    /// is one of [`codes::location`](crate::codes::location).
    pub fn location(&mut self, id: u64, name: &str, kind: u8, process: u32, events: u64) {
        let name = self.string(name);
        self.next_id(LOCATION);
        self.add(LOCATION, |fields| fields.u64(id).u32(name).u8(kind).u64(events).u32(process));
    }

    /// A region.
    pub fn region(&mut self, region: NewRegion) -> u32 {
        let (file, line) = region.source.unwrap_or_default();
        let [name, description, file] = [region.name, "", file].map(|text| self.string(text));
        self.define(15, |fields| {
            // The zero is the type that only readers of OTF2 1.0 look at: unknown.
            fields.u32(name).u32(description).u8(0).u32(file).u32(line).u32(line);
            fields.u32(name).u8(region.role).u8(region.paradigm).u32(0)
        })
    }

    /// A group of one of the kinds in [`codes::group`](crate::codes::group).
    pub fn group(
        &mut self,
        name: &str,
        kind: u8,
        members: impl ExactSizeIterator<Item = u64>,
    ) -> u32 {
        let name = self.string(name);
        let (old_kind, paradigm) = match kind {
            group::COMM_GROUP => (4, paradigm::MPI),
            group::COMM_SELF => (5, paradigm::MPI),
            group::COMM_LOCATIONS => (6, paradigm::MPI),
            other => (other, paradigm::UNKNOWN),
        };
        self.define(18, |fields| {
            fields.u32(name).u8(old_kind).u32(members.len() as u32);
            members.fold(fields, Fields::u64).u8(kind).u8(paradigm).u32(0)
        })
    }

    /// A communicator on a group.
    pub fn communicator(&mut self, name: &str, group: u32) -> u32 {
        let name = self.string(name);
        self.define(22, |fields| fields.u32(name).u32(group).u32(UNDEFINED).u32(0))
    }

    /// A parameter whose values are unsigned numbers.
    pub fn parameter(&mut self, name: &str) -> u32 {
        let name = self.string(name);
        let is_unsigned = 2;
        self.define(23, |fields| fields.u32(name).u8(is_unsigned))
    }

    /// A window for one-sided communication.
    pub fn window(&mut self, name: &str, communicator: u32) -> u32 {
        let name = self.string(name);
        self.define(24, |fields| fields.u32(name).u32(communicator).u32(0))
    }

    fn string(&mut self, text: &str) -> u32 {
        if let Some(&id) = self.strings.get(text) {
            return id;
        }
        let id = self.define(10, |fields| fields.string(text));
        self.strings.insert(text.to_owned(), id);
        id
    }

    fn next_id(&mut self, kind: u8) -> u32 {
        self.counts[usize::from(kind)] += 1;
        self.counts[usize::from(kind)] - 1
    }

    /// Adds a record that begins with the next id of its kind.
    fn define(&mut self, kind: u8, rest: impl FnOnce(&mut Vec<u8>) -> &mut Vec<u8>) -> u32 {
        let id = self.next_id(kind);
        self.add(kind, |fields| rest(fields.u32(id)));
        id
    }

    fn add(&mut self, kind: u8, fields: impl FnOnce(&mut Vec<u8>) -> &mut Vec<u8>) {
        self.bytes.record(kind, |bytes| _ = fields(bytes));
        self.bounds.push(self.bytes.len());
    }

    pub(super) fn records(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.bounds.windows(2).map(|bounds| &self.bytes[bounds[0]..bounds[1]])
    }

    pub(super) fn locations(&self) -> u64 {
        self.counts[usize::from(LOCATION)].into()
    }

    /// Tells this trace from others, and is the same each time that it is written.
    pub(super) fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.bytes.hash(&mut hasher);
        hasher.finish()
    }
}
