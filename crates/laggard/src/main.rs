//! The `laggard` command.

mod archive;
mod breakdown;
mod commands;
mod demo;
mod destination;
mod doctor;
mod installed;
mod job;
mod launched;
mod memory_budget;
mod old_glibc;
mod page_file;
mod stdout;
mod summary_file;
mod team;
mod values;
mod variables;
mod watch;

use std::fmt::Display;
use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Tells why an MPI job is slow and what to change.
#[derive(Parser)]
#[command(
    version,
    after_help = "Examples:
  laggard demo
  laggard run -- mpirun -n 4 ./app
  laggard help report"
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Demo(commands::demo::DemoCommand),
    Doctor(commands::doctor::DoctorCommand),
    Run(commands::run::RunCommand),
    Record(commands::record::RecordCommand),
    Report(commands::report::ReportCommand),
    Watch(commands::watch::WatchCommand),
    Compare(commands::compare::CompareCommand),
    Jobs(commands::jobs::JobsCommand),
    Export(commands::export::ExportCommand),
    Predict(commands::predict::PredictCommand),
    Sensitivity(commands::sensitivity::SensitivityCommand),
    Breakdown(commands::breakdown::BreakdownCommand),
    Govern(commands::govern::GovernCommand),
    Variables(commands::variables::VariablesCommand),
    Schema(commands::schema::SchemaCommand),
    Completions(commands::manual::CompletionsCommand),
    #[command(hide = true)]
    ManualPages(commands::manual::ManualPagesCommand),
    #[command(hide = true)]
    ProbeTrial(doctor::probe::ProbeTrial),
    #[command(hide = true)]
    Sidecar(job::sidecar::Sidecar),
    #[command(hide = true)]
    DemoRank(commands::demo::DemoRankCommand),
}

/// Writes one line to standard error. Names from the job in it stay text.
fn say(message: impl Display) {
    let line = format!("laggard: {}\n", laggard_output::sanitise(&message.to_string()));
    let _ = std::io::stderr().write_all(line.as_bytes());
}

fn main() -> ExitCode {
    let result = match Arguments::parse().command {
        Command::Run(command) => command.execute(),
        Command::Record(command) => command.execute(),
        Command::Report(command) => command.execute(),
        Command::Predict(command) => command.execute(),
        Command::Sensitivity(command) => command.execute(),
        Command::Watch(command) => command.execute(),
        Command::Compare(command) => command.execute(),
        Command::Jobs(command) => command.execute(),
        Command::Export(command) => command.execute(),
        Command::Variables(command) => command.execute(),
        Command::Breakdown(command) => command.execute(),
        Command::Govern(command) => command.execute(),
        Command::Schema(command) => command.execute(),
        Command::Doctor(command) => command.execute(),
        Command::Completions(command) => command.execute(),
        Command::ManualPages(command) => command.execute(),
        Command::ProbeTrial(command) => command.execute(),
        Command::Sidecar(command) => command.execute(),
        Command::Demo(command) => command.execute(),
        Command::DemoRank(command) => command.execute(),
    };
    result.unwrap_or_else(|error| {
        say(format_args!("{error:#}"));
        error.downcast_ref().map_or(ExitCode::FAILURE, job::program::CannotStart::exit_code)
    })
}

#[test]
fn every_command_has_examples_and_every_option_its_help() {
    let mut laggard = <Arguments as clap::CommandFactory>::command().disable_help_subcommand(true);
    laggard.build();
    for command in laggard.get_subcommands().filter(|command| !command.is_hide_set()) {
        let name = command.get_name();
        let examples = command.get_after_help().unwrap().to_string();
        assert!(
            examples.starts_with("Examples:\n") && examples.contains(&format!("laggard {name}"))
        );
        for option in command.get_arguments() {
            let help = option.get_help().map(ToString::to_string).unwrap_or_default();
            let is_in_style = help.starts_with(char::is_uppercase) && !help.ends_with('.');
            assert!(is_in_style, "{name} {option}: {help:?}");
        }
    }
}
