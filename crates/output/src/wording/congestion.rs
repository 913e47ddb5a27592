//! Queues in the network.

use laggard_diagnose::rules::congestion::{Congestion, Sign};
use laggard_units::{describe_bytes, describe_seconds, describe_share};

use super::Wording;

pub(super) fn word(congestion: &Congestion) -> Wording {
    let cause = match congestion.sign {
        Sign::SlowMessages { .. } | Sign::SlowStreams { .. } => "Congestion by other traffic",
        Sign::StalledPort { .. } => "A stalled network",
    };
    Wording::new(format!(
        "{cause} made the run about {} longer, which is {} of it.",
        describe_seconds(congestion.added_seconds),
        describe_share(congestion.share),
    ))
    .detail(describe_sign(&congestion.sign))
    .advice(
        "Run on nodes that share fewer links, or at a quieter time. Where the jobs that fill the \
         network are known, start them with `laggard govern`.",
    )
}

fn describe_sign(sign: &Sign) -> String {
    match *sign {
        Sign::SlowMessages {
            mean_round_trip_seconds,
            least_round_trip_seconds,
            own_bytes,
            loss_if_always_slow_seconds,
        } => {
            let caveat = loss_if_always_slow_seconds.map(|loss| {
                format!(
                    " The network seems never to have been idle; if it is that slow even then, the \
                     loss is {}.",
                    describe_seconds(loss)
                )
            });
            format!(
                "TCP round trips took {} in the mean and {} at best, and the job's own {} do not \
                 account for that.{}",
                describe_seconds(mean_round_trip_seconds),
                describe_seconds(least_round_trip_seconds),
                describe_bytes(own_bytes),
                caveat.unwrap_or_default(),
            )
        }
        Sign::SlowStreams { seconds, bytes_per_second, best_bytes_per_second } => format!(
            "For {} the job's streams got {}/s through a queue, where at other times they got {}/s.",
            describe_seconds(seconds),
            describe_bytes(bytes_per_second),
            describe_bytes(best_bytes_per_second),
        ),
        Sign::StalledPort { ref host, ref port, seconds } => format!(
            "Port {port} of {host} had data and could not send it for about {}. Its \
             counter does not say whose traffic was in the way, which may be the job's own.",
            describe_seconds(seconds),
        ),
    }
}
