//! `laggard completions` and the manual pages, both from the definitions that give `--help`.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Command, CommandFactory};
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

use crate::stdout::to_stdout;

/// Print a shell's completions for Laggard
#[derive(clap::Args)]
#[command(after_help = "Examples:
  laggard completions bash > laggard.bash
  laggard completions zsh > _laggard")]
pub struct CompletionsCommand {
    /// The shell
    shell: clap_complete::Shell,
}

impl CompletionsCommand {
    pub fn execute(self) -> Result<ExitCode> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut for_users(), "laggard", &mut script);
        to_stdout(|out| out.write_all(&script))?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Write the manual pages into a folder
#[derive(clap::Args)]
pub struct ManualPagesCommand {
    folder: PathBuf,
}

impl ManualPagesCommand {
    pub fn execute(self) -> Result<ExitCode> {
        let mut laggard = for_users().disable_help_subcommand(true);
        laggard.build();
        for command in [&laggard].into_iter().chain(laggard.get_subcommands()) {
            let name = command.get_display_name().unwrap_or(command.get_name());
            let path = self.folder.join(format!("{name}.1"));
            File::create(&path)
                .and_then(|mut file| write_page(command, &mut file))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// The command line without the commands that Laggard only gives itself.
fn for_users() -> Command {
    let all = crate::Arguments::command();
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set());
    Command::new("laggard")
        .version(env!("CARGO_PKG_VERSION"))
        .about(all.get_about().cloned().unwrap_or_default())
        .after_help(all.get_after_help().cloned().unwrap_or_default())
        .subcommand_required(true)
        .subcommands(shown.cloned())
}

fn write_page(command: &Command, out: &mut File) -> io::Result<()> {
    let source = concat!("Laggard ", env!("CARGO_PKG_VERSION"));
    let page = command.clone().after_help(None::<&str>);
    Man::new(page).source(source).manual("Laggard manual").render(out)?;
    // The library would fill the examples into one paragraph.
    let mut examples = Roff::new();
    examples.control("SH", ["EXAMPLES"]).control("nf", []);
    for line in command.get_after_help().cloned().unwrap_or_default().to_string().lines().skip(1) {
        examples.text([roman(line.trim_start())]);
    }
    examples.control("fi", []).to_writer(out)
}
