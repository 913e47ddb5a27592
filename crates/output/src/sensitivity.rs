//! A job's delay sensitivity in plain words.

use std::io::{self, Write};

use laggard_units::describe_seconds;

use crate::SensitivityReport;
use crate::layout::Text;

/// Writes a job's sensitivity and where it comes from.
pub fn write_sensitivity(result: &SensitivityReport, out: &mut impl Write) -> io::Result<()> {
    let mut page = Text::default();
    let sensitivity = result.sensitivity;
    let slope = result.seconds_per_second_of_delay;
    page.paragraph(
        "Sensitivity:  ",
        &format!("{sensitivity:.1}, where ping-pong has 100 and a job that never waits has 0"),
    );
    let cost = |slope: f64| describe_seconds(slope.max(0.0) * 1e-3);
    page.paragraph(
        "Slope:        ",
        &format!(
            "each millisecond of delay in its messages adds {} to a run of {}",
            cost(slope),
            describe_seconds(result.undelayed_seconds)
        ),
    );
    let Some(fit) = &result.regression else {
        page.paragraph("From:         ", "the replay of one run");
        return page.finish(&result.notices, out);
    };
    let [low, high] = fit.sensitivity_interval;
    let [least, most] = fit.confidence_interval.map(cost);
    page.paragraph(
        "From:         ",
        &format!(
            "the regression over {} runs, with a correlation of {:.3}",
            fit.runs.len(),
            fit.correlation
        ),
    );
    page.paragraph(
        "95% interval: ",
        &format!("sensitivity {low:.1} to {high:.1}, slope {least} to {most}"),
    );
    if let Some(slope) = fit.predicted_seconds_per_second_of_delay {
        page.paragraph(
            "Cross-check:  ",
            &format!("a replay of the least delayed run gives a slope of {}", cost(slope)),
        );
    }
    page.gap();
    page.paragraph("", "Run   Delivery time   Run time");
    for (index, run) in fit.runs.iter().enumerate() {
        let [delivery, time] = [run.delivery_seconds, run.run_seconds].map(describe_seconds);
        page.paragraph(&format!("{:>3} {delivery:>15} ", index + 1), &format!("{time:>10}"));
    }
    page.finish(&result.notices, out)
}
