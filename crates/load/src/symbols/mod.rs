//! Gives addresses their functions and source lines, after the job has run.
//!
//! An address is named by its module and its offset there, so it has one name on all ranks. What was
//! found is saved beside the recording, which then keeps its names where the binaries are absent.

mod binary;
mod demangle;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use laggard_format::folder::NAMES_FILE;
use laggard_format::meta::Module;
use laggard_model::Notice;
use laggard_workers::Workers;
use serde::{Deserialize, Serialize};

use crate::words::name_some;
use binary::Binary;

/// A function that an address is in. Inlining can put it in several.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Place {
    pub function: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<(String, u32)>,
    /// The compiler made it from a parallel region of `function`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub outlined: bool,
}

/// The places of each offset, the outermost first, by module.
type Names = BTreeMap<String, BTreeMap<u64, Vec<Place>>>;

/// The names of one recording.
pub(crate) struct Symbols {
    file: PathBuf,
    debug_folders: Vec<PathBuf>,
    saved: Names,
    /// What is new, or better than what was saved.
    found: Names,
    opened: BTreeMap<String, Option<Binary>>,
    looked_up: BTreeMap<(String, u64), Arc<[Place]>>,
    /// Modules that were needed, are not as they were, and have no saved names.
    missing: Vec<String>,
}

/// The last part of a module's path.
pub(crate) fn file_name(module: &Module) -> &str {
    module.path.rsplit('/').next().unwrap_or_default()
}

impl Symbols {
    pub fn new(recording: &Path, debug_folders: &[PathBuf]) -> Symbols {
        let file = recording.join(NAMES_FILE);
        let saved = file.is_file().then(|| std::fs::read(&file).ok()).flatten();
        Symbols {
            saved: saved.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default(),
            debug_folders: [debug_folders, &["/usr/lib/debug".into()]].concat(),
            file,
            found: Names::new(),
            opened: BTreeMap::new(),
            looked_up: BTreeMap::new(),
            missing: Vec::new(),
        }
    }

    /// The functions at an address, the outermost first. There is at least one. Reading the debug
    /// information takes long, and is done only if `wants_lines` the first time that a module is met.
    pub fn places(&mut self, module: &Module, address: u64, wants_lines: bool) -> Arc<[Place]> {
        let (name, offset) = (file_name(module), address.wrapping_sub(module.bias));
        let key = (format!("{name} {}{}", module.build_id, module.stamp), offset);
        if let Some(places) = self.looked_up.get(&key) {
            return places.clone();
        }
        let binary = self.opened.entry(key.0.clone());
        let binary =
            binary.or_insert_with(|| Binary::open(module, &self.debug_folders, wants_lines));
        let found = binary.as_ref().map(|binary| binary.places(name, offset));
        let saved = self.saved.get(&key.0).and_then(|offsets| offsets.get(&offset));
        let saved = saved.filter(|places| !places.is_empty());
        // Another machine may have the binary without its debug information.
        let places = match (found, saved) {
            (Some(found), Some(saved)) if worth(&found) <= worth(saved) => saved.clone(),
            (None, Some(saved)) => saved.clone(),
            (Some(found), _) => {
                self.found.entry(key.0.clone()).or_default().insert(offset, found.clone());
                found
            }
            (None, None) => {
                if !self.missing.contains(&module.path) {
                    self.missing.push(module.path.clone());
                }
                vec![Place::unnamed(name, offset)]
            }
        };
        self.looked_up.entry(key).or_insert(places.into()).clone()
    }

    /// Saves the names that all processes found, and says what could not be named or saved.
    pub fn finish(mut self, workers: &Workers) -> Vec<Notice> {
        let mut notices = Vec::new();
        let found = workers.gather(Vec::from_iter(std::mem::take(&mut self.found)));
        let has_changed = !found.is_empty();
        for (module, names) in found {
            self.saved.entry(module).or_default().extend(names);
        }
        self.missing = workers.gather(self.missing);
        if !self.missing.is_empty() {
            self.missing.sort();
            self.missing.dedup();
            let message = format!(
                "Functions in {} are shown as offsets, since that is missing here or was rebuilt. \
                 Run the report once where the job ran; the recording then keeps its names.",
                name_some(&self.missing)
            );
            notices.push(Notice::new("missing_symbols", message));
        }
        if let Some(Err(error)) = has_changed.then(|| self.save()) {
            let message = format!(
                "Function names could not be saved in the recording ({error}), so a copy of it \
                 needs the same binaries."
            );
            notices.push(Notice::new("names_not_saved", message));
        }
        notices
    }

    /// The file is replaced in one step, as another report may be reading it.
    fn save(&self) -> std::io::Result<()> {
        let draft = self.file.with_extension(format!("{}.tmp", std::process::id()));
        let result = std::fs::write(&draft, serde_json::to_vec(&self.saved)?)
            .and_then(|()| std::fs::rename(&draft, &self.file));
        result.inspect_err(|_| drop(std::fs::remove_file(&draft)))
    }
}

fn worth(places: &[Place]) -> (bool, bool) {
    let has_source = places.iter().any(|place| place.source.is_some());
    (has_source, places.iter().any(|place| !place.function.contains("+0x")))
}

impl Place {
    pub fn named(function: impl Into<String>) -> Place {
        Place { function: function.into(), source: None, outlined: false }
    }

    fn unnamed(module: &str, offset: u64) -> Place {
        Place::named(format!("{module}+{offset:#x}"))
    }
}
