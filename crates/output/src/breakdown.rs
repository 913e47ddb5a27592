//! A breakdown for people, in 80 columns.

use std::io::{self, Write};

use laggard_breakdown::{Breakdown, Sum};

use crate::layout::Text;
use crate::sanitise;

/// The cuts of the what-if table, in tenths.
const CUT_TENTHS: [f64; 5] = [1.0, 3.0, 5.0, 7.0, 9.0];

/// The unit that suits a time, and its length in nanoseconds.
fn unit(ns: f64) -> (&'static str, f64) {
    match ns {
        ..999.5 => ("ns", 1.0),
        ..999.5e3 => ("µs", 1e3),
        _ => ("ms", 1e6),
    }
}

fn three_digits(value: f64) -> String {
    let decimals = [9.995, 99.95].iter().filter(|&&limit| value < limit).count();
    format!("{value:.decimals$}")
}

fn time(ns: f64) -> String {
    let (name, length) = unit(ns);
    if ns < 99.5 { format!("{ns:.1} ns") } else { format!("{} {name}", three_digits(ns / length)) }
}

/// How far the middle half of the rounds reaches to either side.
fn spread(quartiles: Option<[f64; 2]>, ns: f64) -> String {
    match quartiles {
        Some([low, high]) if ns >= 0.5 => format!("±{:.0}%", 50.0 * (high - low) / ns),
        _ => String::new(),
    }
}

fn table(title: &str, sum: &Sum) -> String {
    let row = |name: &str, ns: f64, spread: &str, rest: &str| {
        let line = format!("  {:<25}{:>8}{spread:>7}{rest}", sanitise(name), time(ns));
        line.trim_end().to_owned() + "\n"
    };
    let cuts = CUT_TENTHS.map(|tenths| format!("{:>5}%", 10.0 * tenths)).concat();
    let mut text = format!("\n{title:<53}Gain if it is cut by\n");
    text += &format!("{:>35}{:>7}{:>7} {cuts}\n", "Time", "Spread", "Share");
    for component in &sum.components {
        let share =
            if sum.modelled_ns > 0.0 { 100.0 * component.ns / sum.modelled_ns } else { 0.0 };
        let gains = CUT_TENTHS.map(|tenths| format!("{:>5.1}%", share * tenths / 10.0)).concat();
        let spread = spread(component.quartiles_ns, component.ns);
        text += &row(&component.name, component.ns, &spread, &format!("{share:>6.0}% {gains}"));
    }
    let margin = sum.error_margin.map(|margin| format!(" ± {:.1}%", 100.0 * margin));
    let error = format!("   error {:+.1}%{}", 100.0 * sum.error, margin.unwrap_or_default());
    text += &row("Sum", sum.modelled_ns, "", &error);
    let spread = spread(Some(sum.quartiles_ns), sum.observed_ns);
    let rounds = sum.rounds;
    text +=
        &row("Observed, with no timers", sum.observed_ns, &spread, &format!("   rounds: {rounds}"));
    text
}

/// Writes the two sums with what cutting each component would gain, and the model's parameters.
pub fn write_breakdown(breakdown: &Breakdown, out: &mut impl Write) -> io::Result<()> {
    let Breakdown { mpi_library, transport, message_bytes, .. } = breakdown;
    let hosts = match breakdown.hosts.as_slice() {
        [first, second] if first != second => format!(" between {first} and {second}"),
        [host, ..] => format!(" on {host}"),
        [] => String::new(),
    };
    let mut page = Text::default();
    page.paragraph("", &format!("{mpi_library}, {transport}, {message_bytes} bytes{hosts}"));
    let (caveats, notes): (Vec<_>, Vec<_>) =
        breakdown.notices.iter().partition(|notice| notice.distrust);
    if !caveats.is_empty() {
        page.0 += "\nDo not trust these figures.\n";
        caveats.iter().for_each(|notice| page.paragraph("", &notice.message));
    }
    page.0 += &table("Latency: from the send to the end of the receive", &breakdown.latency);
    page.0 += &table("Injection: the sender's time for each of a stream", &breakdown.injection);
    page.gap();
    if let Some(loggp) = &breakdown.loggp {
        let [latency, send, receive, gap] =
            [loggp.latency_ns, loggp.send_overhead_ns, loggp.receive_overhead_ns, loggp.gap_ns]
                .map(time);
        page.0 += &format!(
            "LogGP        L {latency}, o {send} to send and {receive} to receive, g {gap}\n"
        );
        if let Some(ns) = loggp.gap_per_byte_ns {
            let (rate, unit) = if ns <= 1.0 { (1.0 / ns, "GB/s") } else { (1e3 / ns, "MB/s") };
            page.0 +=
                &format!("             G {ns:.3} ns a byte, or {} {unit}\n", three_digits(rate));
        }
    }
    if let Some(bytes) = breakdown.eager_limit_bytes {
        page.0 += &format!("Eager limit  {bytes} bytes\n");
    }
    if !notes.is_empty() {
        page.gap();
        notes.iter().for_each(|notice| page.paragraph("", &notice.message));
    }
    page.finish(&[], out)
}
