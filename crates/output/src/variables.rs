//! The MPI_T variables of an MPI library.

use std::io::{self, Write};

use schemars::JsonSchema;
use serde::Serialize;

use crate::layout::Text;
use crate::sanitise;

/// A library's variables, and those that Laggard adds.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Variables {
    /// The library's name and version.
    pub mpi_library: String,
    /// Its settings.
    pub control: Vec<ControlVariable>,
    /// What it counts.
    pub performance: Vec<PerformanceVariable>,
}

/// One setting.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct ControlVariable {
    /// Its name.
    pub name: String,
    /// Its value before `MPI_Init`, where that can be read.
    pub value: Option<String>,
    /// The library's words on it.
    pub description: String,
}

/// One counter or level.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct PerformanceVariable {
    /// Its name.
    pub name: String,
    /// Its MPI_T class.
    pub class: &'static str,
    /// The library's words on it.
    pub description: String,
}

/// Writes each variable with its description.
pub fn write_variables(variables: &Variables, out: &mut impl Write) -> io::Result<()> {
    let Variables { mpi_library, control, performance } = variables;
    let control = control.iter().map(|ControlVariable { name, value, description }| {
        (value.as_ref().map_or(name.clone(), |value| format!("{name} = {value}")), description)
    });
    let performance = performance.iter().map(|PerformanceVariable { name, class, description }| {
        (format!("{name} ({class})"), description)
    });
    let kinds = [("Control", Vec::from_iter(control)), ("Performance", performance.collect())];
    let mut page = Text::default();
    for (kind, entries) in kinds.iter().filter(|(_, entries)| !entries.is_empty()) {
        page.paragraph("", &format!("{kind} variables of {mpi_library}: {}", entries.len()));
        page.gap();
        for (head, description) in entries {
            page.0 += &format!("{}\n", sanitise(head));
            page.paragraph("    ", &Vec::from_iter(description.split_whitespace()).join(" "));
        }
        page.gap();
    }
    if page.0.is_empty() {
        let hint = format!("No variable of {mpi_library} matches. Try fewer or shorter words.");
        page.paragraph("", &hint);
    }
    page.finish(&[], out)
}
