//! Which library asks for an allocation, if any.
//!
//! Inside an MPI call also the application's callbacks and other tools allocate. The caller's
//! module usually tells them apart. Where that is the C library or unknown, the stack does.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use laggard_format::libraries::{LibraryKind, family};
use laggard_probe_core::arch::{self, page};
use laggard_probe_core::guard::{is_uninterrupted, shielded};
use laggard_probe_core::ledger::{Ledger, Pages, Requester};
use laggard_probe_core::loader::{self, Loaded};
use laggard_probe_core::modules::{self, Code};
use laggard_probe_core::unwind::{OwnStack, Stop, Walk};

use super::context::{self, LibraryWork};
use super::routines::Routine;
use super::{Books, is_on, with_books};
use crate::library;

const MAX_NAME_BYTES: usize = 63;
/// The most frames between an allocation and the library that are looked at.
const MAX_STEPS: usize = 64;

/// An address in the MPI library, whatever its file is called.
static LIBRARY: AtomicU64 = AtomicU64::new(0);

/// Forgets the modules that have been unloaded, whose addresses may come to mean something else.
pub fn forget_modules() {
    if is_on() {
        shielded(|| {
            let mut loaded = Vec::new();
            loader::each(|module| loaded.push(Code::of(module).unwind_index))?;
            with_books(|books| books.owners.keep_only(&loaded))
        });
    }
}

/// What a module's allocations inside an MPI call are.
#[derive(Clone, Copy, PartialEq, Eq)]
enum AllocationOwner {
    /// The library's.
    Library,
    /// Not the library's: the module is the application's, or an allocator.
    Foreign,
    /// The probe's, or those of a function that it stands in for.
    Probe,
    /// Its caller's.
    Runtime,
    /// Its own, if the library is among its callers.
    Unknown,
}

/// A module's file name. It keeps its number and role when the module is unloaded.
#[derive(Clone, Copy)]
pub struct Name {
    bytes: [u8; MAX_NAME_BYTES],
    role: AllocationOwner,
}

impl Name {
    const NONE: Name = Name { bytes: [0; MAX_NAME_BYTES], role: AllocationOwner::Unknown };

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).trim_end_matches('\0').to_owned()
    }

    fn of(module: &Loaded) -> Name {
        let file = module.file_name();
        let mut name = Name::NONE;
        name.bytes.iter_mut().zip(file).for_each(|(to, from)| *to = *from);
        let holds = |address| module.span().contains(&address);
        name.role = match family(file) {
            _ if module.path.is_empty() => AllocationOwner::Foreign,
            _ if module.is_own() => AllocationOwner::Probe,
            Some(LibraryKind::Mpi | LibraryKind::Support(_)) => AllocationOwner::Library,
            Some(LibraryKind::Runtime) => AllocationOwner::Runtime,
            Some(_) => AllocationOwner::Foreign,
            None if holds(LIBRARY.load(Relaxed)) => AllocationOwner::Library,
            None if holds(allocator()) => AllocationOwner::Foreign,
            None => AllocationOwner::Unknown,
        };
        name
    }
}

fn allocator() -> u64 {
    Routine::Malloc.next().get() as usize as u64
}

/// A module's code, or a page that belongs to none.
#[derive(Clone, Copy)]
struct Module {
    code: Code,
    /// Its place in [`Owners::names`].
    name: u16,
}

type Found = (Code, Name);

/// Asks the loader, which takes a lock.
fn look_up(address: u64) -> Found {
    let in_module = |module: &Loaded| {
        let code = (module.bias <= address)
            .then(|| Code::of(module))
            .filter(|code| code.contains(address))?;
        Some((code, Name::of(module)))
    };
    let start = address & !(page() as u64 - 1);
    let elsewhere = (Code::without_module(start..start.saturating_add(page() as u64)), Name::NONE);
    shielded(|| loader::find(in_module)).flatten().flatten().unwrap_or(elsewhere)
}

/// An address whose module is not in the table.
pub struct Miss(u64);

/// The modules that have been met. The probe's main table cannot serve: it begins after
/// `MPI_Init`, and allocates as it grows.
pub struct Owners {
    pub names: Pages<Name>,
    /// In order of address.
    modules: Pages<Module>,
    /// Where the last two addresses were found. Most allocations come from one or two modules.
    recent: Cell<[usize; 2]>,
}

impl Owners {
    pub fn new() -> Owners {
        LIBRARY.store(library::symbol(c"PMPI_Initialized").unwrap_or(0) as u64, Relaxed);
        let mut owners =
            Owners { names: Pages::default(), modules: Pages::default(), recent: Cell::default() };
        owners.names.push(Name::NONE);
        // With an allocator's lock held the loader must not be asked, so these are known ahead.
        for address in [forget_modules as fn() as usize as u64, allocator()] {
            owners.add(look_up(address));
        }
        owners
    }

    /// Keeps the modules whose unwind index is among these.
    fn keep_only(&mut self, loaded: &[u64]) {
        for index in (0..self.modules.len()).rev() {
            let Code { unwind_index, .. } = self.modules[index].code;
            if unwind_index == 0 || !loaded.contains(&unwind_index) {
                self.modules.remove(index);
                // That makes the unwinder forget its rules.
                if unwind_index != 0 {
                    modules::note_unload();
                }
            }
        }
    }

    fn add(&mut self, (code, name): Found) -> Option<()> {
        // The executable has no name, and neither has code outside all modules.
        let is_named = name.bytes[0] != 0;
        let same =
            |known: &Name| known.bytes == name.bytes && (is_named || known.role == name.role);
        let known = self.names.iter().position(same);
        let name = known.or_else(|| self.names.push(name))?.try_into().ok()?;
        // What lay at these addresses before is gone.
        let index = self.modules.partition_point(|old| old.code.end <= code.start);
        while self.modules.get(index).is_some_and(|old| old.code.start < code.end) {
            self.modules.remove(index);
        }
        self.modules.insert(index, Module { code, name })
    }

    fn module(&self, address: u64) -> Result<(Module, AllocationOwner), Miss> {
        let holds =
            |&index: &usize| self.modules.get(index).is_some_and(|own| own.code.contains(address));
        let index = self.recent.get().into_iter().find(holds).unwrap_or_else(|| {
            let index = self.modules.partition_point(|module| module.code.end <= address);
            self.recent.set([index, self.recent.get()[0]]);
            index
        });
        let module = self.modules.get(index).filter(|module| module.code.start <= address);
        module.map(|&module| (module, self.names[module.name as usize].role)).ok_or(Miss(address))
    }

    /// Notes that the module at an address calls MPI or gives it callbacks, and gives its code.
    pub fn mark_application(&mut self, address: u64) -> Result<Code, Miss> {
        let (module, role) = self.module(address)?;
        if role == AllocationOwner::Unknown && module.name != 0 {
            self.names[module.name as usize].role = AllocationOwner::Foreign;
        }
        Ok(module.code)
    }

    /// The name of the innermost module that is not the runtime, if it works for the library.
    fn owner(
        &mut self,
        caller: Option<u64>,
        is_background: bool,
        stack: &Range<u64>,
    ) -> Result<Option<u16>, Miss> {
        match caller.map(|caller| self.module(caller - 1)).transpose()? {
            Some((module, AllocationOwner::Library)) => return Ok(Some(module.name)),
            Some((_, AllocationOwner::Foreign | AllocationOwner::Probe)) => return Ok(None),
            _ => {}
        }
        let mut walk = Walk::from_instruction(arch::registers_here());
        let mut stack = OwnStack::here(stack);
        let mut owner = None;
        let mut has_left_probe = false;
        let (mut module, mut role) = self.module(walk.address())?;
        for _ in 0..MAX_STEPS {
            if !module.code.contains(walk.address()) {
                (module, role) = self.module(walk.address())?;
            }
            match role {
                AllocationOwner::Library => return Ok(owner.or(Some(module.name))),
                AllocationOwner::Probe if !has_left_probe => {}
                // At the root of the library's thread is the probe's function that started it.
                AllocationOwner::Probe if is_background && owner.is_some() => break,
                AllocationOwner::Foreign | AllocationOwner::Probe => return Ok(None),
                AllocationOwner::Unknown => owner = owner.or(Some(module.name)),
                AllocationOwner::Runtime => {}
            }
            has_left_probe |= role != AllocationOwner::Probe;
            match walk.step_in(&module.code, &mut stack) {
                Ok(()) => {}
                Err(Stop::Root) if !is_background => return Ok(None),
                Err(_) => break,
            }
        }
        Ok(owner.or(Some(0)))
    }
}

/// Does `work` on the books. It is tried again for as long as it meets modules that are new.
pub(super) fn with_modules<T>(mut work: impl FnMut(&mut Books) -> Result<T, Miss>) -> Option<T> {
    let mut found = None;
    for _ in 0..2 * MAX_STEPS {
        let attempt = with_books(|books| {
            found.take().map(|found| books.owners.add(found));
            work(books)
        });
        match attempt? {
            Ok(result) => return Some(result),
            Err(Miss(address)) => found = Some(look_up(address)),
        }
    }
    None
}

/// Lets `enter` book an allocation if it is the library's. `caller` is the address that the
/// allocating function returns to.
pub fn book(caller: Option<u64>, mut enter: impl FnMut(&mut Ledger, Requester)) -> Option<()> {
    // What the C library allocates for the probe is not the MPI library's.
    let (work, stack) = context::work().filter(|_| !is_uninterrupted())?;
    let is_background = matches!(work, LibraryWork::Background);
    with_modules(|Books { ledger, owners, paths }| {
        let Some(owner) = owners.owner(caller, is_background, &stack)? else { return Ok(None) };
        let path = paths.of(&work, &stack, owners)?;
        enter(ledger, Requester { path, owner, requested: work.requested() });
        Ok(Some(()))
    })?
}
