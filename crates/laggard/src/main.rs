//! The `laggard` command.

mod breakdown;
mod commands;
mod demo;
mod job;
mod launched;
mod page_file;
mod room;
mod team;
mod variables;
mod watch;

use std::fmt::Display;
use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Tells why an MPI job is slow and what to change.
#[derive(Parser)]
#[command(version, after_help = "Example:\n  laggard run -- mpirun -n 4 ./app")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(commands::run::Run),
    Record(commands::record::Record),
    Report(commands::report::Report),
    Predict(commands::predict::Predict),
    Sensitivity(commands::sensitivity::Sensitivity),
    Watch(commands::watch::Watch),
    Compare(commands::compare::Compare),
    Export(commands::export::Export),
    Variables(commands::variables::Variables),
    Breakdown(commands::breakdown::Breakdown),
    Govern(commands::govern::Govern),
    Schema(commands::schema::Schema),
    Demo(commands::demo::Demo),
    #[command(hide = true)]
    Escort(job::escort::Escort),
    #[command(hide = true)]
    DemoRank(commands::demo::DemoRank),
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
        Command::Export(command) => command.execute(),
        Command::Variables(command) => command.execute(),
        Command::Breakdown(command) => command.execute(),
        Command::Govern(command) => command.execute(),
        Command::Schema(command) => command.execute(),
        Command::Escort(command) => command.execute(),
        Command::Demo(command) => command.execute(),
        Command::DemoRank(command) => command.execute(),
    };
    result.unwrap_or_else(|error| {
        say(format_args!("{error:#}"));
        error.downcast_ref().map_or(ExitCode::FAILURE, job::program::CannotStart::exit_code)
    })
}
