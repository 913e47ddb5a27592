//! Time in MPI that is not waiting.

use laggard_diagnose::Conclusion;
use laggard_diagnose::rules::mpi_time::{Content, Cost, MpiTime};
use laggard_units::{describe_seconds, describe_share};

use super::{Topic, Wording};
use crate::words::count;

pub(super) fn word(time: &MpiTime, conclusion: &Conclusion) -> Wording {
    let content = match time.content {
        Content::Communication => {
            "is not waiting for a late rank, but the cost of communication itself".to_owned()
        }
        Content::PartlyPreempted(seconds) => format!(
            "is not waiting for a late rank, but communication, or up to {} without a CPU",
            describe_seconds(seconds)
        ),
        Content::MaybeWaiting => {
            "may include waiting, since not all communication could be matched".to_owned()
        }
    };
    let caller = time.caller.as_ref().map(|caller| format!(", mostly from {}", caller.name));
    Wording::new(format!(
        "{} ({} of all ranks' time) is time in MPI that {content}.",
        describe_seconds(conclusion.seconds),
        describe_share(time.share),
    ))
    .detail(format!(
        "The largest part is {}{}: {} in {}.",
        time.call,
        caller.unwrap_or_default(),
        describe_seconds(time.call_seconds),
        count(time.call_count, "call"),
    ))
    .advice(advice(time))
    .topic(if time.content == Content::Communication { Topic::Communication } else { Topic::Other })
    .naming(&time.caller)
}

fn advice(time: &MpiTime) -> &'static str {
    match time.cost {
        _ if time.content == Content::MaybeWaiting => {
            "Record the job with `laggard run`, to its end, so that waiting can be told from \
             transfer."
        }
        Cost::FileIo => {
            "Read or write less, or in larger pieces, and check the file system's striping."
        }
        Cost::ManyShortCalls => {
            "The calls are many and short. Combine small messages, communicate or poll less often, \
             or give each rank more work by using fewer ranks."
        }
        Cost::Polling => {
            "Block in MPI_Wait or MPI_Probe instead of polling. If the loop sleeps between polls, \
             each message is noticed up to one sleep late: remove or shorten that sleep."
        }
        Cost::Management => {
            "Make the communicator, window or datatype once, outside the loop, and reuse it."
        }
        Cost::Transfer => {
            "Send less data, overlap it with computing through non-blocking calls, or place ranks \
             that talk to each other on one node. Check that MPI uses the fast network."
        }
    }
}
