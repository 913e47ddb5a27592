//! The report as one HTML file that needs nothing else.
//!
//! The first screen and the tables are plain HTML. The views that move are drawn by the script in
//! the crate's `page` folder, from the [`Detail`] as JSON.

mod assets;
mod data;
mod findings;
mod memory;
mod placement;
mod standstill;
mod summary;
mod tables;
mod text;
mod verdict;
mod views;

use std::io::{self, Write};

use laggard_units::describe_seconds;
use maud::{Markup, PreEscaped, html};

use self::text::name;
use crate::Report;
use crate::detail::Detail;
use crate::words::grouped_count;

/// How every page begins, by which one can be told from other files.
pub const PAGE_START: &str = "<!DOCTYPE html>\n<!-- A report by Laggard -->\n";

/// Whatever a name holds, the page can reach nothing outside itself.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; \
                      img-src data:; base-uri 'none'; form-action 'none'";

/// Writes the page of a run.
pub fn write_page(report: &Report, detail: &Detail, out: &mut impl Write) -> io::Result<()> {
    let program = report.program_name();
    let sections = views::sections(report, detail);
    let page = html! {
        (PreEscaped(PAGE_START))
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                link rel="icon" href="data:,";
                title { (name(program)) " · Laggard" }
                style { (PreEscaped(assets::STYLES)) }
            }
            body {
                (masthead(report, program, !detail.selection.is_whole(), &sections))
                main {
                    (summary::first_screen(report, detail))
                    @for section in &sections { (section.render()) }
                }
                footer {
                    "Made by Laggard " (env!("CARGO_PKG_VERSION"))
                    ". Costs are summed over ranks, so they can exceed the length of the run."
                }
                script #data type="application/json" { (PreEscaped(data::json(detail)?)) }
                script type="module" { (PreEscaped(assets::script())) }
            }
        }
    };
    out.write_all(page.0.as_bytes())?;
    out.flush()
}

fn masthead(report: &Report, program: &str, is_part: bool, sections: &[views::Section]) -> Markup {
    let run = &report.run;
    html! {
        header .masthead {
            p .job {
                strong { (name(program)) }
                span { (grouped_count(run.ranks.into(), "rank")) }
                span { (describe_seconds(run.wall_seconds)) }
                @if let Some(library) = &run.mpi_library { span { (name(library)) } }
                @if !run.complete { span .badge { "incomplete" } }
                @if is_part { span .badge { "part of the run" } }
            }
            nav aria-label="Sections" {
                @for section in sections { a href={ "#" (section.id) } { (section.short) } }
                button #theme .scripted type="button" { "Dark" }
            }
        }
    }
}
