//! The global definitions as they stand in the file. They may refer to one another in any order.
//!
//! Fields that name a string, a group or the like hold its id in the archive.

use laggard_otf2::codes::{UNDEFINED, group, paradigm};
use laggard_otf2::{Archive, Definition, Error};

use super::id_map::IdMap;

pub(super) struct Location {
    pub(super) id: u64,
    pub(super) kind: u8,
    pub(super) events: u64,
    pub(super) group: u32,
}

pub(super) struct RegionDefinition {
    pub(super) id: u32,
    pub(super) name: u32,
    pub(super) role: u8,
    pub(super) paradigm: u8,
    pub(super) file: u32,
    pub(super) line: u32,
}

pub(super) struct Group {
    pub(super) id: u32,
    pub(super) name: u32,
    pub(super) kind: u8,
    pub(super) paradigm: u8,
    pub(super) flags: u32,
    pub(super) members: Vec<u64>,
}

pub(super) struct Comm {
    pub(super) id: u32,
    /// Only one that has a single group has a name.
    pub(super) name: Option<u32>,
    pub(super) group: u32,
    /// Of an inter-communicator.
    pub(super) second_group: Option<u32>,
}

/// A window or an open file.
pub(super) struct Handle {
    pub(super) id: u32,
    pub(super) comm: u32,
}

#[derive(Clone, Copy)]
pub(super) struct ClockProperties {
    pub(super) ticks_per_second: u64,
    pub(super) first_tick: u64,
}

/// One level of an unwound stack.
#[derive(Clone, Copy)]
pub(super) struct Context {
    pub(super) region: u32,
    pub(super) parent: u32,
}

#[derive(Default)]
pub(super) struct Definitions {
    pub(super) clock: Option<ClockProperties>,
    pub(super) strings: IdMap<String>,
    /// The node of each location group.
    pub(super) nodes: IdMap<u32>,
    /// The process behind each location group that is a GPU's context.
    pub(super) creators: IdMap<u32>,
    pub(super) locations: Vec<Location>,
    pub(super) regions: Vec<RegionDefinition>,
    /// The main thread of each MPI rank.
    pub(super) mpi_locations: Option<Vec<u64>>,
    pub(super) groups: Vec<Group>,
    pub(super) comms: Vec<Comm>,
    pub(super) windows: Vec<Handle>,
    pub(super) files: Vec<Handle>,
    pub(super) contexts: IdMap<Context>,
}

impl Definitions {
    /// All that can be read, and the fault that ended the reading early.
    pub(super) fn read(archive: &Archive) -> (Self, Option<Error>) {
        let mut all = Self::default();
        let fault = archive.read_definitions(|definition| all.add(definition)).err();
        (all, fault)
    }

    pub(super) fn text(&self, string: u32) -> &str {
        self.strings.get(string).map_or("", String::as_str)
    }

    fn add(&mut self, definition: Definition) {
        use Definition as D;
        match definition {
            D::ClockProperties { ticks_per_second, global_offset, .. } => {
                self.clock = Some(ClockProperties { ticks_per_second, first_tick: global_offset });
            }
            D::String { id, text } => self.strings.insert(id, text),
            D::LocationGroup { id, node, creator, .. } => {
                self.nodes.insert(id, node);
                if creator != UNDEFINED {
                    self.creators.insert(id, creator);
                }
            }
            D::Location { id, kind, events, group, .. } => {
                self.locations.push(Location { id, kind, events, group });
            }
            D::Region { id, name, role, paradigm, file, line } => {
                self.regions.push(RegionDefinition { id, name, role, paradigm, file, line });
            }
            D::Group { id, name, kind, paradigm, flags, mut members } => {
                if (kind, paradigm) == (group::COMM_LOCATIONS, paradigm::MPI) {
                    // A communicator may name this group for the world, whose members are indices.
                    let world = (0..members.len() as u64).collect();
                    self.mpi_locations = Some(std::mem::replace(&mut members, world));
                }
                self.groups.push(Group { id, name, kind, paradigm, flags, members });
            }
            D::Comm { id, name, group, .. } => {
                self.comms.push(Comm { id, name: Some(name), group, second_group: None });
            }
            D::InterComm { id, group_a, group_b, .. } => {
                self.comms.push(Comm {
                    id,
                    name: None,
                    group: group_a,
                    second_group: Some(group_b),
                });
            }
            D::RmaWin { id, comm, .. } => self.windows.push(Handle { id, comm }),
            D::IoHandle { id, comm, .. } => self.files.push(Handle { id, comm }),
            D::CallingContext { id, region, parent, .. } => {
                self.contexts.insert(id, Context { region, parent });
            }
            _ => {}
        }
    }
}
