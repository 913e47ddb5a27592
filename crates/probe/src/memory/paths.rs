//! The call paths under which the library has allocated.

use std::hash::{Hash, Hasher};
use std::ops::Range;

use laggard_format::sample::MAX_FRAMES;
use laggard_probe_core::guard::shielded;
use laggard_probe_core::ledger::{Pages, Table};
use laggard_probe_core::unwind::{Frames, OwnStack, Stop, Walk};
use laggard_probe_core::{clock, modules, python};
use rustc_hash::FxHasher;

use super::context::{LibraryWork, local};
use super::owners::{Miss, Owners};
use crate::entry::Frame;
use crate::position::Position;
use crate::state;

/// Past this many paths, a call is known only by its function.
const MAX_PATHS: usize = 1 << 13;
/// Past this many call sites, those of the threads are forgotten.
const MAX_SITES: usize = 1 << 16;

const BACKGROUND: u32 = 0;
const ELSEWHERE: u32 = 1;

#[derive(Clone, Copy)]
pub struct Path {
    pub function: &'static str,
    /// Where its frames begin and end in [`Paths::frames`].
    pub frames: (usize, usize),
    pub whole: bool,
    pub ticks: u64,
}

pub struct Paths {
    pub list: Pages<Path>,
    pub frames: Pages<u64>,
    /// By a hash of function and frames.
    numbers: Table,
    /// By a hash of thread and call site, so that a call's stack is walked only once.
    sites: Table,
    /// An application's stack may have no room for this.
    scratch: Box<Frames>,
}

pub fn key(value: impl Hash) -> u64 {
    let mut hasher = FxHasher::default();
    value.hash(&mut hasher);
    hasher.finish().max(1)
}

impl Paths {
    pub fn new() -> Paths {
        let (list, frames, numbers, sites) = Default::default();
        let mut paths = Paths { list, frames, numbers, sites, scratch: Box::new([0; MAX_FRAMES]) };
        for function in ["[library threads]", "[calls in coroutines]"] {
            paths.list.push(Path { function, frames: (0, 0), whole: true, ticks: 0 });
        }
        paths
    }

    /// The number of the path that the calling thread works under.
    pub fn of(
        &mut self,
        work: &LibraryWork,
        stack: &Range<u64>,
        owners: &mut Owners,
    ) -> Result<u32, Miss> {
        match *work {
            LibraryWork::Background => Ok(BACKGROUND),
            LibraryWork::Elsewhere => Ok(ELSEWHERE),
            LibraryWork::Scope(frame) => {
                let known = &local().path;
                if known.get() == 0 {
                    let site = Some(local().site.get()).filter(|&site| site != 0);
                    known.set(self.of_site(site, frame, stack, owners)? + 1);
                }
                Ok(known.get() - 1)
            }
            LibraryWork::Call(frame, position) => {
                self.of_site(position.site().map(key), frame, stack, owners)
            }
        }
    }

    /// The same for a call with this [`key`] of its site, if that is known.
    fn of_site(
        &mut self,
        site: Option<u64>,
        frame: &Frame,
        stack: &Range<u64>,
        owners: &mut Owners,
    ) -> Result<u32, Miss> {
        if let Some(known) = site.and_then(|site| self.sites.get(site)) {
            return Ok(known as u32);
        }
        let number = self.walk(frame, stack, owners)?;
        if self.sites.count() >= MAX_SITES {
            self.sites = Table::default();
        }
        site.map(|site| self.sites.insert(site, number.into()));
        Ok(number)
    }

    /// The number of the path that leads to a call.
    pub fn walk(
        &mut self,
        frame: &Frame,
        stack: &Range<u64>,
        owners: &mut Owners,
    ) -> Result<u32, Miss> {
        let mut stack = OwnStack::above(frame, stack);
        let mut walk = Walk::from_return(frame.caller());
        let mut depth = 0;
        let mut end = Ok(());
        while depth < MAX_FRAMES && end.is_ok() {
            self.scratch[depth] = walk.address();
            depth += 1;
            let code = owners.mark_application(walk.address())?;
            end = walk.step_in(&code, &mut stack);
        }
        let start = Walk::from_return(frame.caller());
        let with_python = || python::collect(start, &mut stack, &mut self.scratch[..]);
        let may_run_python =
            python::is_present() && Position::current().is_none_or(|own| own.python.update());
        if let Some(walked) = may_run_python.then(|| shielded(with_python)?).flatten() {
            return Ok(self.number(frame, walked.depth, walked.is_whole()));
        }
        Ok(self.number(frame, depth, end == Err(Stop::Root)))
    }

    /// The number of a call's function with the first `depth` frames of the scratch.
    fn number(&mut self, frame: &Frame, depth: usize, whole: bool) -> u32 {
        let function = frame.function.name();
        let frames = &self.scratch[..depth];
        let key = key((function.as_ptr(), frames, modules::unloads()));
        if let Some(known) = self.numbers.get(key) {
            return known as u32;
        }
        if depth > 0 && self.list.len() >= MAX_PATHS {
            return self.number(frame, 0, true);
        }
        // Before recording there is no clock, and all modules count as loaded from the start.
        let ticks = state::mode().map_or(0, |_| clock::now().0);
        let number = self.frames.extend(frames).and_then(|first| {
            let path = Path { function, frames: (first, first + depth), whole, ticks };
            let number = self.list.push(path)?;
            self.numbers.insert(key, number as u64).map(|_| number as u32)
        });
        number.unwrap_or(ELSEWHERE)
    }
}
