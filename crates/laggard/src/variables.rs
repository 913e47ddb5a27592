//! The MPI_T variables of an MPI library, as a list to search.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use laggard_format::offered::{self, Measure};
use laggard_mpi::{Class, Mpi, Tools, load_globally};
use laggard_output::sanitise;
use serde_json::{Value, json};

/// One variable. A control variable has no class.
pub struct Entry {
    name: String,
    class: Option<Class>,
    value: Option<String>,
    description: String,
}

/// A library's variables, and those that Laggard adds.
pub struct Listing {
    library: String,
    entries: Vec<Entry>,
}

impl Listing {
    /// Loads a library and asks it. MPI itself is not initialised, so no launcher is needed.
    pub fn of(library: &Path) -> Result<Listing> {
        const REMEDY: &str = "name a shared MPI library with --mpi-library";
        let address = load_globally(library).context(REMEDY)?;
        // SAFETY: the symbols are those of one library, which stays loaded.
        let mpi = unsafe { Mpi::detect(&address) }.context(REMEDY)?;
        // SAFETY: as above.
        let tools = unsafe { Tools::init(&mpi, &address) }?;
        let all = tools.control_variables().chain(tools.performance_variables());
        let own = all.map(|variable| Entry {
            value: tools.control_value(&variable),
            class: variable.class,
            name: variable.name,
            description: variable.description,
        });
        let added = offered::VARIABLES.map(|(name, measure, description)| Entry {
            name: name.into(),
            class: Some(match measure {
                Measure::Level => Class::Level,
                Measure::Peak => Class::HighWatermark,
                Measure::Counter => Class::Counter,
            }),
            value: None,
            description: format!("{description}. Laggard adds it to a job that it records."),
        });
        Ok(Listing { entries: own.chain(added).collect(), library: mpi.version })
    }

    /// Keeps the variables of the wanted kinds that have all the words, in any case, in their name
    /// or description. Those that have them in their name come first.
    pub fn search(&mut self, words: &[String], control: bool, performance: bool) {
        let words: Vec<String> = words.iter().map(|word| word.to_lowercase()).collect();
        let has_all = |text: &str| words.iter().all(|word| text.to_lowercase().contains(word));
        self.entries.retain(|entry| {
            (if entry.class.is_some() { performance } else { control })
                && has_all(&format!("{} {}", entry.name, entry.description))
        });
        self.entries.sort_by_cached_key(|entry| (entry.class.is_some(), !has_all(&entry.name)));
    }

    pub fn to_json(&self) -> Value {
        let rows = |is_performance: bool| {
            let entries =
                self.entries.iter().filter(|entry| entry.class.is_some() == is_performance);
            let row = |Entry { name, class, value, description }: &Entry| match class {
                Some(class) => {
                    json!({"name": name, "class": class.name(), "description": description})
                }
                None => json!({"name": name, "value": value, "description": description}),
            };
            entries.map(row).collect::<Vec<_>>()
        };
        json!({"mpi_library": self.library, "control": rows(false), "performance": rows(true)})
    }

    pub fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        let library = sanitise(&self.library);
        if self.entries.is_empty() {
            writeln!(out, "No variable of {library} matches. Try fewer or shorter words.")?;
        }
        for kind in self.entries.chunk_by(|a, b| a.class.is_some() == b.class.is_some()) {
            let name = if kind[0].class.is_some() { "Performance" } else { "Control" };
            writeln!(out, "{name} variables of {library}: {}\n", kind.len())?;
            for Entry { name, class, value, description } in kind {
                let head = match (class, value) {
                    (Some(class), _) => format!("{name} ({})", class.name()),
                    (_, Some(value)) => format!("{name} = {value}"),
                    _ => name.clone(),
                };
                let words = sanitise(&description.split_whitespace().collect::<Vec<_>>().join(" "))
                    .to_string();
                let indented =
                    textwrap::Options::new(80).initial_indent("    ").subsequent_indent("    ");
                writeln!(out, "{}\n{}", sanitise(&head), textwrap::fill(&words, indented))?;
            }
            writeln!(out)?;
        }
        out.flush()
    }
}
