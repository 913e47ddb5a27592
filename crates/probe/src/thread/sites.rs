//! Finds the site of a call.
//!
//! The cache of native paths never learns one with Python frames, so such calls always miss it. That is
//! why they cost a compiled program's calls nothing.

use laggard_format::event::Definition;
use laggard_format::meta::Note;
use laggard_probe_core::guard::shielded;
use laggard_probe_core::paths::{Learnt, NewPath};
use laggard_probe_core::python::{PythonPath, PythonPaths};
use laggard_probe_core::unwind::OwnStack;
use laggard_probe_core::{clock, modules};

use super::Thread;
use crate::entry::Frame;

/// What it took to find a site.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lookup {
    Quick,
    Python,
    /// The stack was walked, and the time for that has been recorded.
    Learnt,
}

impl Thread {
    /// `None` if the probe has failed.
    #[inline(always)]
    pub(super) fn find_site(&mut self, frame: &Frame) -> Option<(u32, Lookup)> {
        // SAFETY: this thread's cache learns only of its own calls.
        let (site, lookup) = match unsafe { self.paths.find(&frame.entered()) } {
            Some(site) => (site, Lookup::Quick),
            None => self.other_site(frame)?,
        };
        self.followed.position.set_site(self.paths.generation(), site);
        Some((site, lookup))
    }

    #[cold]
    #[inline(never)]
    fn other_site(&mut self, frame: &Frame) -> Option<(u32, Lookup)> {
        // SAFETY: this thread's cache learns only of its own calls.
        let find = |own: &PythonPaths| unsafe { own.find(&frame.entered(), &self.paths) };
        if let Some(site) = self.python_paths.as_deref().and_then(find) {
            return Some((site, Lookup::Python));
        }
        let began = clock::now();
        let site = shielded(|| self.learn_site(frame))?;
        self.book_own_time(began);
        Some((site, Lookup::Learnt))
    }

    fn learn_site(&mut self, frame: &Frame) -> u32 {
        if self.paths.is_full() && self.outer.is_empty() {
            self.settle();
            self.paths.forget();
        }
        let Learnt { site, new_path } = self.walk(frame);
        if let Some(NewPath { frames, is_whole }) = new_path {
            let function = frame.function.name().to_owned();
            self.stream.definition(&Definition::Site { site, function, frames, whole: is_whole });
        }
        site
    }

    fn walk(&mut self, frame: &Frame) -> Learnt {
        let recorder = self.recorder;
        let has_new_modules = || modules::is_stale().then(|| recorder.refresh_modules()).is_some();
        let call = frame.entered();
        let position = &self.followed.position;
        let stack = &mut OwnStack::above(frame, &position.stack);
        if position.python.update() {
            let cache = &mut self.python_paths;
            match PythonPaths::learn(cache, &call, &mut self.paths, stack, has_new_modules) {
                PythonPath::Learnt(learnt) => return learnt,
                PythonPath::Unreadable => recorder.note(Note::UnknownPython),
                PythonPath::Absent => {}
            }
        }
        self.paths.learn(&call, stack, has_new_modules)
    }
}
