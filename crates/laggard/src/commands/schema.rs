//! `laggard schema`

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use laggard_breakdown::Breakdown;
use laggard_output::{
    Checkup, ComparisonReport, JobsReport, PredictionReport, Report, SensitivityReport, Variables,
};
use schemars::generate::SchemaSettings;

use crate::stdout::to_stdout;

/// Print the JSON Schema of what a command's --json prints
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  laggard schema > report.schema.json\n  laggard schema predict"
)]
pub struct SchemaCommand {
    /// Whose document to describe
    #[arg(default_value = "report", value_name = "COMMAND")]
    document: Document,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Document {
    Report,
    Compare,
    Jobs,
    Predict,
    Sensitivity,
    Breakdown,
    Variables,
    Doctor,
}

impl SchemaCommand {
    pub fn execute(self) -> Result<ExitCode> {
        let generator = SchemaSettings::draft2020_12().for_serialize().into_generator();
        let schema = match self.document {
            Document::Report => generator.into_root_schema_for::<Report>(),
            Document::Compare => generator.into_root_schema_for::<ComparisonReport>(),
            Document::Jobs => generator.into_root_schema_for::<JobsReport>(),
            Document::Predict => generator.into_root_schema_for::<PredictionReport>(),
            Document::Sensitivity => generator.into_root_schema_for::<SensitivityReport>(),
            Document::Breakdown => generator.into_root_schema_for::<Breakdown>(),
            Document::Variables => generator.into_root_schema_for::<Variables>(),
            Document::Doctor => generator.into_root_schema_for::<Checkup>(),
        };
        to_stdout(|out| writeln!(out, "{:#}", schema.as_value()))?;
        Ok(ExitCode::SUCCESS)
    }
}
