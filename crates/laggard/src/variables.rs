//! Asks an MPI library for its MPI_T variables.

use std::path::Path;

use anyhow::{Result, anyhow};
use laggard_format::offered::{self, VariableKind};
use laggard_mpi::{Class, Mpi, Tools, load_globally};
use laggard_output::{ControlVariable, PerformanceVariable, Variables};

/// The variables that have all the words, in any case, in their name or description. Those that have
/// them in their name come first. MPI itself is not initialised, so no launcher is needed.
pub fn search(library: &Path, words: &[String]) -> Result<Variables> {
    let unusable = |error| anyhow!("{error}; name a shared MPI library with --mpi-library");
    let address = load_globally(library).map_err(unusable)?;
    // SAFETY: the symbols are those of one library, which stays loaded.
    let mpi = unsafe { Mpi::detect(&address) }.map_err(unusable)?;
    // SAFETY: as above.
    let tools = unsafe { Tools::init(&mpi, &address) }?;
    let control = tools.control_variables().map(|variable| ControlVariable {
        value: tools.control_value(&variable),
        name: variable.name,
        description: variable.description,
    });
    let own = tools.performance_variables().filter_map(|variable| {
        let class = variable.class?.name();
        Some(PerformanceVariable { name: variable.name, class, description: variable.description })
    });
    let added = offered::VARIABLES.map(|(name, measure, description)| {
        let class = match measure {
            VariableKind::Level => Class::Level,
            VariableKind::Peak => Class::HighWatermark,
            VariableKind::Counter => Class::Counter,
        };
        let description = format!("{description}. Laggard adds it to a job that it records.");
        PerformanceVariable { name: name.into(), class: class.name(), description }
    });
    Ok(Variables {
        control: matching(control, words, |it| [&it.name, &it.description]),
        performance: matching(own.chain(added), words, |it| [&it.name, &it.description]),
        mpi_library: mpi.version.clone(),
    })
}

fn matching<T>(
    all: impl Iterator<Item = T>,
    words: &[String],
    texts: fn(&T) -> [&str; 2],
) -> Vec<T> {
    let has_all = |text: &str| {
        let text = text.to_lowercase();
        words.iter().all(|word| text.contains(&word.to_lowercase()))
    };
    let mut found: Vec<T> = all.filter(|variable| has_all(&texts(variable).join(" "))).collect();
    found.sort_by_cached_key(|variable| !has_all(texts(variable)[0]));
    found
}
