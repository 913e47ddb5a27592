//! `laggard export`

use std::fs::File;
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use laggard_analysis::{Options, cut};
use laggard_diagnose::diagnose;
use laggard_export::{Subject, counters, save_otf2, table_names, write_perfetto, write_tables};
use laggard_load::Slicing;
use laggard_model::{Run, Selection};
use laggard_output::{Report, ReportNotice};
use laggard_units::describe_bytes;

use super::input::{InputOptions, with_progress};
use super::part::PartOptions;
use crate::destination::{cannot_write, refuse_input, refuse_occupied};
use crate::say;

const ANCHOR: &str = "traces.otf2";
/// Perfetto's page runs out of memory on files of about this size.
const MAX_PERFETTO_BYTES: u64 = 1 << 30;

/// Write a run in a format of other tools
#[derive(clap::Args)]
#[command(after_help = "Examples:
  laggard export laggard-app --format otf2 -o for-vampir
  laggard export laggard-app --format perfetto -o app.json --from 2s --to 2.5s --ranks 0-7
  laggard export scorep-run/traces.otf2 --format csv -o tables")]
pub struct ExportCommand {
    /// A recording's folder, an OTF2 anchor file, or the folder that holds one
    input: PathBuf,
    /// What to write
    #[arg(long)]
    format: ExportFormat,
    /// The folder for otf2 and csv, or the file for perfetto
    #[arg(short, long, value_name = "PATH")]
    output: PathBuf,
    /// Replace an earlier export
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    reading: InputOptions,
    #[command(flatten)]
    selection: PartOptions,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum ExportFormat {
    /// PATH/traces.otf2, for Vampir, Scalasca and the like
    Otf2,
    /// One JSON file for ui.perfetto.dev, with message arrows and counters
    Perfetto,
    /// A folder of tables, for pandas or a spreadsheet
    Csv,
}

impl ExportCommand {
    pub fn execute(self) -> Result<ExitCode> {
        self.check_output()?;
        let format = self.format;
        let output = &self.output;
        let mut selection = Selection::from(self.selection);
        let mut run = self.reading.load_around(&self.input, &mut selection, Slicing::Never)?;
        if run.processes.is_empty() && format == ExportFormat::Otf2 {
            bail!("the program made no MPI call, so there is no trace to write; use --format csv");
        }
        selection.window(&run)?;
        let mut report = analysed(&mut run);
        let origin = run.span().start;
        let counters = counters(&run, &report, &selection);
        // The tables' ranks wait for the others too, so these stay until the rows are written.
        let mut kept = selection.clone();
        kept.ranks.take_if(|_| format == ExportFormat::Csv);
        let is_timed = selection.from.or(selection.to).is_some();
        let lost =
            (is_timed || format != ExportFormat::Csv).then(|| cut(&mut run, &kept)).transpose()?;
        run.notices = Vec::from_iter(lost.flatten());
        let of_cut: Vec<ReportNotice> = run.notices.iter().map(ReportNotice::from).collect();
        for notice in report.notices.iter().chain(&of_cut) {
            say(format_args!("note: {}", notice.message));
        }
        if is_timed && format == ExportFormat::Csv {
            report = of_window(&mut run, report);
        }

        let subject = Subject {
            run: &run,
            report: &report,
            counters: &counters,
            selection: &selection,
            origin,
        };
        let written =
            if format == ExportFormat::Otf2 { output.join(ANCHOR) } else { output.clone() };
        with_progress("Writing", |progress| match format {
            ExportFormat::Otf2 => save_otf2(&run, origin, &written, progress),
            ExportFormat::Csv => write_tables(&subject, &written, progress),
            ExportFormat::Perfetto => write_perfetto(&subject, &mut create(&written)?, progress),
        })
        .with_context(|| cannot_write(&written))?;
        say(format_args!("wrote {}", written.display()));
        if format == ExportFormat::Perfetto && size(&written) > MAX_PERFETTO_BYTES {
            say(format_args!(
                "{} is more than Perfetto opens in a browser; choose a part with --from, --to and --ranks",
                describe_bytes(size(&written))
            ));
        }
        Ok(ExitCode::SUCCESS)
    }

    /// Refuses to replace the input, and anything else unless that was asked for.
    fn check_output(&self) -> Result<()> {
        let output = &self.output;
        let name = output.display();
        let files = match self.format {
            ExportFormat::Perfetto => vec![output.clone()],
            _ if output.exists() && !output.is_dir() => bail!("{name} is a file; give -o a folder"),
            ExportFormat::Otf2 => {
                [ANCHOR, "traces.def", "traces/0.evt"].map(|f| output.join(f)).into()
            }
            ExportFormat::Csv => table_names().map(|table| output.join(table)).collect(),
        };
        files.iter().try_for_each(|file| refuse_input(file, &[&self.input], "give another -o"))?;
        files.iter().try_for_each(|file| refuse_occupied(file, self.overwrite))
    }
}

fn analysed(run: &mut Run) -> Report {
    with_progress("Analysing", |progress| diagnose(run, &Options::default(), progress).into())
}

/// The report on a run that was cut to a window, with what is known only of the whole.
fn of_window(run: &mut Run, whole: Report) -> Report {
    let Report { threads, mpi_memory, notices, .. } = whole;
    let mut report = Report { threads, mpi_memory, ..analysed(run) };
    report.notices.retain(|new| notices.iter().all(|old| old.code != new.code));
    report.notices.extend(notices);
    report
}

fn size(file: &Path) -> u64 {
    file.metadata().map_or(0, |metadata| metadata.len())
}

fn create(file: &Path) -> io::Result<BufWriter<File>> {
    file.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    Ok(BufWriter::with_capacity(1 << 16, File::create(file)?))
}
