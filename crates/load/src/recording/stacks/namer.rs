//! Names the addresses of one rank.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use laggard_format::libraries::{LibraryKind, family};
use laggard_format::meta::Module;
use laggard_model::Label;
use rustc_hash::FxHashMap;

use super::stack::{CodeOwner, Level, Stack};
use crate::lock::locked;
use crate::symbols::{CodeLocation, Symbols, file_name};

/// What is at one address.
struct Code {
    places: Arc<[CodeLocation]>,
    owner: CodeOwner,
}

impl Code {
    fn labelled(label: Label, owner: CodeOwner) -> Code {
        Code { places: [CodeLocation::named(label.name())].into(), owner }
    }
}

pub(in crate::recording) struct Namer<'a> {
    symbols: &'a Mutex<Symbols>,
    /// In the order of their loading.
    modules: Vec<(Module, CodeOwner)>,
    /// The times at which addresses went to another module.
    era_starts: Vec<u64>,
    /// By address and era.
    known: FxHashMap<(u64, usize), Code>,
}

impl<'a> Namer<'a> {
    pub fn new(symbols: &'a Mutex<Symbols>, modules: Vec<Module>) -> Self {
        let mut ends_by_start = BTreeMap::new();
        let mut era_starts = Vec::new();
        for module in &modules {
            let below = ends_by_start.range(..module.end).next_back();
            if below.is_some_and(|(_, &end)| end > module.start) {
                era_starts.push(module.since);
            }
            ends_by_start.insert(module.start, module.end);
        }
        let modules = modules.into_iter().map(with_owner).collect();
        Namer { symbols, modules, era_starts, known: FxHashMap::default() }
    }

    /// A library may be unloaded, and another loaded in its place. That begins a new *era*, and
    /// equal addresses mean the same within one.
    pub fn era(&self, time: u64) -> usize {
        self.era_starts.partition_point(|&start| start <= time)
    }

    /// Names addresses, innermost first, that were on a stack at this reading of the counter.
    pub fn stack(&mut self, frames: &[u64], time: u64) -> Stack {
        let era = self.era(time);
        let mut levels = Vec::new();
        for &address in frames.iter().rev() {
            let look_up = || code_at(address, time, &self.modules, self.symbols);
            let Code { places, owner } = self.known.entry((address, era)).or_insert_with(look_up);
            for index in 0..places.len() {
                levels.push(Level { places: places.clone(), index, owner: *owner });
            }
        }
        Stack(levels)
    }
}

fn with_owner(module: Module) -> (Module, CodeOwner) {
    let owner = match family(file_name(&module).as_bytes()) {
        Some(LibraryKind::Probe) => CodeOwner::Probe,
        Some(LibraryKind::Mpi) => CodeOwner::Mpi,
        Some(LibraryKind::OpenMp) => CodeOwner::OpenMp,
        Some(LibraryKind::Runtime) => CodeOwner::Runtime,
        Some(LibraryKind::Support(_)) | None => CodeOwner::Application,
    };
    (module, owner)
}

fn code_at(
    address: u64,
    time: u64,
    modules: &[(Module, CodeOwner)],
    symbols: &Mutex<Symbols>,
) -> Code {
    let holder = modules
        .iter()
        .rfind(|(module, _)| (module.start..module.end).contains(&address) && module.since <= time);
    match holder {
        None => Code::labelled(Label::UnknownCode, CodeOwner::Runtime),
        Some((module, _)) if file_name(module).starts_with("linux-vdso") => {
            Code::labelled(Label::Vdso, CodeOwner::Runtime)
        }
        Some((_, CodeOwner::Probe)) => Code::labelled(Label::Probe, CodeOwner::Probe),
        Some(&(ref module, owner)) => {
            let wants_lines = owner == CodeOwner::Application;
            Code { places: locked(symbols).places(module, address, wants_lines), owner }
        }
    }
}
