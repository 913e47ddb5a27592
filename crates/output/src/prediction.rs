//! A prediction in plain words.

use std::io::{self, Write};

use laggard_predict::{LatencyCurve, PredictedRange, RecordedNetwork};
use laggard_units::{describe_rate, describe_seconds, describe_share};

use crate::PredictionReport;
use crate::layout::Text;

/// The widest bar of the latency curve, which stands for twice the run time.
const BAR: f64 = 40.0;

/// Writes the predicted run time, what it rests on, and where it is unsound.
pub fn write_prediction(prediction: &PredictionReport, out: &mut impl Write) -> io::Result<()> {
    let mut page = Text::default();
    let recorded = prediction.recorded_seconds;
    let predicted = prediction.predicted_seconds;
    page.paragraph(
        "Recorded:       ",
        &format!("{}, from MPI_Init to MPI_Finalize", describe_seconds(recorded)),
    );
    let changes = match &prediction.changes[..] {
        [] => "no change".to_owned(),
        changes => changes.join(", "),
    };
    page.paragraph(
        "Predicted:      ",
        &format!(
            "{}{} with {changes}",
            describe_seconds(predicted),
            difference(recorded, predicted)
        ),
    );
    let PredictedRange { low_seconds, high_seconds } = prediction.predicted_range;
    if high_seconds > low_seconds {
        let [low, high] = [low_seconds, high_seconds].map(describe_seconds);
        page.paragraph("Range:          ", &format!("{low} to {high}"));
    }
    page.paragraph("Recorded on:    ", &network(&prediction.recorded_network));
    if let Some(ideal) = prediction.ideal_network {
        let [serialisation, transfer] =
            [ideal.serialisation_efficiency, ideal.transfer_efficiency].map(describe_share);
        let time = describe_seconds(ideal.seconds);
        page.paragraph(
            "Ideal network:  ",
            &format!("{time} (serialisation efficiency {serialisation}, transfer {transfer})"),
        );
    }
    if let Some(curve) = &prediction.latency_curve {
        latency_curve(&mut page, curve);
    }
    page.gap();
    page.paragraph("Assumed: ", &prediction.assumptions.join(" "));
    page.finish(&prediction.notices, out)
}

fn difference(recorded: f64, predicted: f64) -> String {
    let share = describe_share((predicted - recorded).abs() / recorded);
    match describe_seconds((predicted - recorded).abs()) {
        _ if predicted == recorded || recorded == 0.0 => String::new(),
        time if predicted < recorded => format!(" ({time} or {share} less)"),
        time => format!(" ({time} or {share} more)"),
    }
}

fn network(network: &RecordedNetwork) -> String {
    let hosts =
        if network.hosts == 1 { "one host".to_owned() } else { format!("{} hosts", network.hosts) };
    let latency = network.latency_seconds.map_or("not seen".to_owned(), describe_seconds);
    let bandwidth = network.bytes_per_second.map_or("not seen".to_owned(), describe_rate);
    format!("{hosts}; latency {latency}, bandwidth {bandwidth}")
}

fn latency_curve(page: &mut Text, curve: &LatencyCurve) {
    let tolerances = curve.tolerances.iter().filter_map(|tolerance| {
        let latency = describe_seconds(tolerance.added_latency_seconds?);
        Some(format!("{latency} for {:.0}%", 100.0 * tolerance.slowdown))
    });
    let tolerances: Vec<_> = tolerances.collect();
    if tolerances.is_empty() {
        return page
            .paragraph("Tolerates:      ", "any latency, since no rank waits for a message");
    }
    page.paragraph(
        "Tolerates:      ",
        &format!("added latency of {} slowdown", tolerances.join(", ")),
    );
    page.gap();
    page.paragraph("", "Added latency   Run time   Slowdown");
    for point in curve.points.iter().skip(1) {
        let slowdown = (point.seconds / curve.recorded_seconds - 1.0).max(0.0);
        let [latency, time] = [point.added_latency_seconds, point.seconds].map(describe_seconds);
        let bar =
            "#".repeat((slowdown.min(1.0) * BAR) as usize) + if slowdown > 1.0 { ">" } else { "" };
        page.paragraph(
            &format!("{latency:>13} {time:>10} "),
            format!("{:>10}  {bar}", describe_share(slowdown)).trim_end(),
        );
    }
}
