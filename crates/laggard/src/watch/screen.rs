//! A running job on a terminal.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use laggard_load::LiveRank;
use laggard_model::ListedGpu;
use laggard_model::resources::Metric;
use laggard_output::sanitise;
use laggard_units::{describe_bytes, describe_seconds, describe_share};
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::Layout;
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::{Block, Borders, Paragraph, Row, Table};
use ratatui::{DefaultTerminal, Frame};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::view::{JobStatus, RankActivity, View};

/// The GPUs of one node, which leave room for the ranks.
const MAX_GPUS: usize = 8;
/// Short enough for a signal to seem to act at once.
const SIGNAL_CHECK_INTERVAL: Duration = Duration::from_millis(200);

/// Shows the job until the user quits or it ends. Its last state stays on the terminal.
pub fn show(mut view: View, interval: Duration) -> io::Result<()> {
    // The terminal must be put back as it was, also when the view is ended from outside.
    let is_signalled = Arc::new(AtomicBool::new(false));
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, is_signalled.clone())?;
    }
    let result = ratatui::try_init()
        .and_then(|mut terminal| run(&mut terminal, &mut view, interval, &is_signalled));
    ratatui::try_restore().and(result)?;
    match view.status {
        JobStatus::Running => Ok(()),
        _ => super::lines::heartbeat(view, interval),
    }
}

fn run(
    terminal: &mut DefaultTerminal,
    view: &mut View,
    interval: Duration,
    is_signalled: &AtomicBool,
) -> io::Result<()> {
    let mut due = Instant::now();
    // The first rank that is shown.
    let mut first = 0usize;
    while view.status == JobStatus::Running && !is_signalled.load(Relaxed) {
        if Instant::now() >= due {
            view.update(&|_, _| {});
            due = Instant::now() + interval;
        }
        first = first.min(view.live.ranks().len().saturating_sub(1));
        let page = usize::from(terminal.draw(|frame| draw(frame, view, first))?.area.height / 2);
        if event::poll(due.saturating_duration_since(Instant::now()).min(SIGNAL_CHECK_INTERVAL))?
            && let Event::Key(key) = event::read()?
        {
            first = match key.code {
                KeyCode::Char('c') if key.modifiers == KeyModifiers::CONTROL => break,
                KeyCode::Char('q') | KeyCode::Esc => break,
                KeyCode::Down | KeyCode::Char('j') => first + 1,
                KeyCode::Up | KeyCode::Char('k') => first.saturating_sub(1),
                KeyCode::PageDown => first + page,
                KeyCode::PageUp => first.saturating_sub(page),
                KeyCode::Home => 0,
                _ => first,
            };
        }
    }
    Ok(())
}

fn draw(frame: &mut Frame, view: &View, first: usize) {
    let area = frame.area();
    let findings = findings(view, area.width.into());
    let all_gpus = view.gpus();
    let gpus: Vec<Row> = all_gpus.iter().take(MAX_GPUS).map(gpu_row).collect();
    let [title, ranks, devices, notes, keys] = Layout::vertical([
        Length(2),
        Fill(1),
        Length(if gpus.is_empty() { 0 } else { gpus.len() as u16 + 1 }),
        Length((findings.len() + 1).min(usize::from(area.height / 2)) as u16),
        Length(1),
    ])
    .areas(area);
    frame.render_widget(Line::from(sanitise(&view.title()).into_owned()).bold(), title);

    let rows = view
        .live
        .ranks()
        .iter()
        .skip(first)
        .take(ranks.height.into())
        .map(|rank| rank_row(view, &all_gpus, rank));
    let widths =
        [Length(6), Length(13), Length(21), Length(8), Length(5), Length(5), Length(9), Fill(1)];
    let header = Row::new(["Rank", "Host", "Call", "For", "MPI", "CPU", "Memory", "GPU"]);
    frame.render_widget(Table::new(rows, widths).header(header.reversed()), ranks);

    let widths = [Length(6), Length(13), Fill(1), Length(5), Length(9), Length(6), Length(6)];
    let header = Row::new(["GPU", "Host", "Name", "Busy", "Memory", "Power", "Heat"]);
    frame.render_widget(Table::new(gpus, widths).header(header.reversed()), devices);

    let block = Block::new().borders(Borders::TOP).title("Findings ");
    frame.render_widget(Paragraph::new(findings).block(block), notes);
    frame.render_widget(Line::from("q quit   Up, Down, PgUp, PgDn scroll").dim(), keys);
}

fn findings(view: &View, width: usize) -> Vec<Line<'static>> {
    let wrap = |text: &str| {
        let lines = textwrap::wrap(&sanitise(text), width.max(1))
            .into_iter()
            .map(|line| line.into_owned())
            .collect::<Vec<_>>();
        lines.into_iter().map(Line::from)
    };
    let each = view.findings.iter().map(|finding| {
        wrap(&finding.message).map(Stylize::yellow).chain(wrap(&format!("Try: {}", finding.advice)))
    });
    let lines: Vec<Line> = each.flatten().collect();
    if lines.is_empty() { vec!["None so far.".into()] } else { lines }
}

fn rank_row(view: &View, gpus: &[ListedGpu], rank: &LiveRank) -> Row<'static> {
    let own = &rank.resources;
    let rates = view.rates.get(&own.rank).copied().unwrap_or_default();
    let on_host = gpus.iter().filter(|gpu| gpu.reader.host == own.host);
    let used = on_host.filter(|gpu| gpu.users().any(|pid| pid == own.pid));
    let gpus: Vec<String> = used.map(|gpu| gpu.number.to_string()).collect();
    Row::new([
        own.rank.to_string(),
        sanitise(&own.host).into_owned(),
        sanitise(RankActivity::of(rank).name()).into_owned(),
        rank.call().map_or(String::new(), |(_, seconds)| {
            seconds.map_or("polling".into(), describe_seconds)
        }),
        rates.mpi_share.map(describe_share).unwrap_or_default(),
        rates.busy_cpus.map(describe_share).unwrap_or_default(),
        own.last(Metric::Resident, 0u32).map(describe_bytes).unwrap_or_default(),
        gpus.join(","),
    ])
}

fn gpu_row(gpu: &ListedGpu) -> Row<'static> {
    let figure = |metric, describe: fn(u64) -> String| {
        gpu.series(metric).map_or(String::new(), |series| describe(series.last))
    };
    Row::new([
        gpu.number.to_string(),
        sanitise(&gpu.reader.host).into_owned(),
        sanitise(&gpu.facts.name).into_owned(),
        figure(Metric::GpuBusy, |percent| format!("{percent}%")),
        figure(Metric::GpuMemory, describe_bytes),
        figure(Metric::GpuPower, |milli| format!("{} W", milli / 1000)),
        figure(Metric::GpuTemperature, |milli| format!("{} °C", milli / 1000)),
    ])
}
