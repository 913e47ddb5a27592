//! What is doubtful in a network that files describe, and in a fit of stall counters.

use laggard_breakdown::stalls::{Estimate, MAX_STALLED_SHARE, StallCaveat, describe_links};
use laggard_breakdown::{NetworkCaveat, TableCaveat, quoted};
use laggard_units::describe_seconds;

use super::ReportNotice;

pub(crate) fn of_network(caveat: &NetworkCaveat) -> ReportNotice {
    let message = match caveat {
        NetworkCaveat::OtherMachine { run_latency, latency } => {
            let message = format!(
                "The run shows a latency of {}, and the breakdown one of {}. If they are not of \
                 the same network, the change means little for this run.",
                describe_seconds(*run_latency),
                describe_seconds(*latency)
            );
            return ReportNotice::new("another_network", message);
        }
        NetworkCaveat::Untrusted(notice) => {
            format!("The breakdown is not to be trusted. {}", notice.message)
        }
        NetworkCaveat::NoLatency => {
            "The benchmark gives no latency, so that is left as it was.".to_owned()
        }
        NetworkCaveat::NoSmallSizes { smallest } => format!(
            "The benchmark starts at {smallest} bytes, so smaller messages are taken to be as slow."
        ),
        NetworkCaveat::NoBandwidth { largest } => {
            format!("The benchmark stops at {largest} bytes, and shows no bandwidth.")
        }
        NetworkCaveat::RoughBandwidth { largest } => {
            format!("The benchmark stops at {largest} bytes, so its bandwidth is rough.")
        }
        NetworkCaveat::RepeatedTables { title, count } => {
            format!("There are {count} tables of {title}; their median is used.")
        }
        NetworkCaveat::SeveralPairs { title } => {
            format!("{title} was measured with several pairs of ranks at once.")
        }
        NetworkCaveat::InTable(path, TableCaveat::NoTitle { line, taken_as }) => format!(
            "{}: The table at line {line} has no title, and is taken as {taken_as}.",
            path.display()
        ),
        NetworkCaveat::InTable(path, TableCaveat::UnfinishedRow { line }) => {
            format!("{}: The row at line {line} is not finished, and is left out.", path.display())
        }
    };
    ReportNotice::new("network_description", message)
}

/// The model that was fitted, and then its caveats.
pub(crate) fn of_stalls(estimate: &Estimate) -> impl Iterator<Item = ReportNotice> {
    let caveats = (estimate.caveats.iter())
        .map(|caveat| ReportNotice::new("stall_doubt", stall_caveat(caveat, estimate)));
    std::iter::once(ReportNotice::new("stall_model", stall_model(estimate))).chain(caveats)
}

fn signed_seconds(seconds: f64) -> String {
    format!("{}{}", if seconds < 0.0 { "−" } else { "" }, describe_seconds(seconds.abs()))
}

fn stall_model(estimate: &Estimate) -> String {
    let terms = estimate.seconds_by_link_type.iter().map(|(kind, seconds)| {
        format!(
            " + {} × Q of each {}",
            signed_seconds(*seconds),
            format!("{kind} link").trim_start()
        )
    });
    format!(
        "Delivery times are from stall counters: {}{}, fitted on {} ping-pong runs with a \
         correlation of {:.3}.",
        signed_seconds(estimate.base_seconds),
        terms.collect::<String>(),
        estimate.ping_pongs,
        estimate.correlation
    )
}

fn stall_caveat(caveat: &StallCaveat, estimate: &Estimate) -> String {
    let Estimate { ping_pongs, correlation, .. } = estimate;
    match caveat {
        StallCaveat::FewPingPongs => format!(
            "The model is weak: it rests on {ping_pongs} ping-pong runs, and about 40 are best."
        ),
        StallCaveat::PoorFit => format!(
            "The model is weak: {ping_pongs} ping-pong runs follow it with a correlation of \
             {correlation:.2}."
        ),
        StallCaveat::Outlier { run, line } => format!(
            "The delivery time of ping-pong {}, from line {line} on, is far from what its stalls \
             give, and bends the fit. Check its rows.",
            quoted(run)
        ),
        StallCaveat::NegativeWeight { link_type } => format!(
            "By the fit, stalls of {} make messages faster; give them the type of other links.",
            describe_links(link_type)
        ),
        StallCaveat::Clamped { run } => {
            let most = 100.0 * MAX_STALLED_SHARE;
            format!(
                "Links that were stalled over {most}% of the time, as in run {}, count as {most}%.",
                quoted(run)
            )
        }
        StallCaveat::Extrapolated { run } => format!(
            "Run {} was over twice as delayed as any ping-pong, so the model is stretched.",
            quoted(run)
        ),
    }
}
