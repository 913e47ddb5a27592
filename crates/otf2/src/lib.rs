//! Reads archives of the Open Trace Format 2, versions 1.x to 3.x, in either byte order, and
//! writes those of version 3.0.
//!
//! An archive `NAME` is an anchor file `NAME.otf2`, the global definitions `NAME.def`, and a folder
//! `NAME` with two files for each location (a thread, say): its events in `ID.evt`, and in `ID.def`
//! the tables that make its ids and times global.
//!
//! Files are streamed one chunk at a time. Records before a fault are delivered, and then the fault
//! is returned, so a damaged archive yields all that it can.
//!
//! ```no_run
//! use laggard_otf2::{Archive, Definition};
//!
//! let archive = Archive::open("scorep/traces.otf2".as_ref())?;
//! let mut locations = Vec::new();
//! archive.read_definitions(|definition| {
//!     if let Definition::Location { id, .. } = definition {
//!         locations.push(id);
//!     }
//! })?;
//! let mut buffer = Vec::new();
//! for location in locations {
//!     let local = archive.local_definitions(location, &mut buffer)?;
//!     let mut events = archive.events(location, &local, &mut buffer)?;
//!     while events.read_chunk(|record| println!("{} {:?}", record.time, record.event))? {}
//! }
//! # Ok::<(), laggard_otf2::Error>(())
//! ```

#![forbid(unsafe_code)]

mod anchor;
mod archive;
mod attributes;
mod chunks;
pub mod codes;

mod cursor;
mod definitions;
mod error;
mod event;
mod event_reader;
mod fast_path;
mod fields;
mod local;
mod write;

pub use anchor::Anchor;
pub use archive::Archive;
pub use attributes::{Attribute, Attributes, Value};
pub use definitions::Definition;
pub use error::{Error, Fault};
pub use event::Event;
pub use event_reader::{EventReader, EventRecord};
pub use local::LocalDefinitions;
pub use write::{ArchiveWriter, DefinitionWriter, EventWriter, NewRegion};
