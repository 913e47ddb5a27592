//! Printing a command's result.

use std::io::{self, ErrorKind, StdoutLock};

use anyhow::{Context, Result};
use serde::Serialize;

/// The outcome of printing. A reader that has gone away, as `head` does, is no error.
pub fn printed(result: io::Result<()>) -> Result<()> {
    match result {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write the result"),
    }
}

/// Writes to standard output.
pub fn to_stdout(write: impl FnOnce(&mut StdoutLock<'static>) -> io::Result<()>) -> Result<()> {
    printed(write(&mut io::stdout().lock()))
}

/// The choice between a result's text and its JSON.
#[derive(clap::Args)]
pub struct TextOrJson {
    /// Print one JSON document instead of text
    #[arg(long)]
    pub json: bool,
}

impl TextOrJson {
    pub fn print<T: Serialize>(
        &self,
        result: &T,
        write_text: impl FnOnce(&T, &mut StdoutLock<'static>) -> io::Result<()>,
    ) -> Result<()> {
        to_stdout(|out| match self.json {
            true => laggard_output::write_json_line(result, out),
            false => write_text(result, out),
        })
    }
}
