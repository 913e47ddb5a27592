//! What works on a machine, and why the rest does not.

use std::io::{self, Write};

use schemars::JsonSchema;
use serde::Serialize;

use crate::layout::Text;

/// What Laggard can do on one machine.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Checkup {
    /// The version of this document.
    pub schema_version: u32,
    /// Laggard's version, the host, its kernel and its C library.
    pub system: String,
    /// False if any check has failed.
    pub can_record: bool,
    /// One for each thing that was tried.
    pub checks: Vec<Check>,
}

/// One thing that was tried.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Check {
    /// `probe`, `mpi`, `program`, `clock`, `sampling`, `threads`, `gpus`, `tcp` or `infiniband`.
    pub name: &'static str,
    /// How it went.
    pub status: CheckStatus,
    /// What was found.
    pub message: String,
    /// What would help, if anything would.
    pub advice: Option<String>,
}

/// How a check went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CheckStatus {
    /// It works.
    Ok,
    /// Jobs are recorded, with less than they could be.
    Limited,
    /// The machine has no such thing.
    Absent,
    /// It keeps MPI calls from being recorded.
    Failed,
}

/// Writes a paragraph for each check, and the verdict.
pub fn write_checkup(checkup: &Checkup, out: &mut impl Write) -> io::Result<()> {
    let mut page = Text::default();
    page.paragraph("", &checkup.system);
    page.gap();
    for check in &checkup.checks {
        let status = match check.status {
            CheckStatus::Ok => "ok",
            CheckStatus::Limited => "limited",
            CheckStatus::Absent => "absent",
            CheckStatus::Failed => "FAILED",
        };
        let label = format!("{:<12}{status:<9}", check.name);
        page.paragraph(&label, &check.message);
        let indent = " ".repeat(label.len());
        check.advice.iter().for_each(|advice| page.paragraph(&format!("{indent}Try: "), advice));
    }
    page.gap();
    page.0 += match checkup.can_record {
        true => "Nothing stands in the way of recording. `laggard demo` tries a real job.\n",
        false => "MPI calls cannot be recorded until what FAILED is fixed.\n",
    };
    page.finish(&[], out)
}
