//! Time in MPI that is not waiting.

use laggard_analysis::Operation;
use laggard_diagnose::Conclusion;
use laggard_diagnose::rules::mpi_time::{Content, Cost, Moved, MpiTime};
use laggard_model::{CallForm, MpiClass};
use laggard_units::{describe_bytes, describe_rate, describe_seconds, describe_share};

use super::{Topic, Wording, gain};
use crate::words::count;

pub(super) fn word(time: &MpiTime, conclusion: &Conclusion) -> Wording {
    let content = match time.content {
        Content::Communication => format!("goes on {}", spent_on(time)),
        Content::PartlyPreempted(seconds) => format!(
            "goes on {}, or for up to {} without a CPU",
            spent_on(time),
            describe_seconds(seconds)
        ),
        Content::MaybeWaiting => {
            "may include waiting, since not all communication could be matched".to_owned()
        }
    };
    let gain = match time.content {
        Content::MaybeWaiting => String::new(),
        _ => gain::clause("avoiding that", conclusion),
    };
    let caller = time.caller.as_ref().map(|caller| format!(", mostly from {}", caller.name));
    let is_for_network = matches!(time.cost, Cost::Latency | Cost::Bandwidth);
    let is_communication = time.content == Content::Communication && is_for_network;
    Wording::new(format!(
        "{} ({} of all ranks' time) is time in MPI that {content}{gain}.",
        describe_seconds(conclusion.seconds),
        describe_share(time.share),
    ))
    .detail(format!(
        "The largest part is {}{}: {} {}.",
        time.call,
        caller.unwrap_or_default(),
        describe_seconds(time.call_seconds),
        describe_calls(time),
    ))
    .advice(advice(time))
    .topic(if is_communication { Topic::Communication } else { Topic::Other })
    .naming(&time.caller)
}

fn spent_on(time: &MpiTime) -> &'static str {
    match time.cost {
        Cost::Latency if time.moved.is_none() => "the latency of its calls",
        Cost::Latency => "the latency of small transfers",
        Cost::Bandwidth => "moving large amounts of data",
        Cost::Packing => "packing and unpacking datatypes",
        Cost::Management => "making and freeing objects",
        Cost::Polling => "polls that find nothing",
    }
}

/// "for 4000 messages of 8 B on average, 1.2 µs each".
fn describe_calls(time: &MpiTime) -> String {
    let each = |number: u64| describe_seconds(time.call_seconds / number.max(1) as f64);
    let Some(Moved { operation, count: number, bytes }) = time.moved else {
        return format!("in {}, {} each", count(time.call_count, "call"), each(time.call_count));
    };
    let noun = match operation {
        Operation::Message => "message",
        Operation::Collective => "call",
        Operation::OneSided => "transfer",
    };
    let pace = match time.cost {
        Cost::Bandwidth | Cost::Packing => {
            format!("at {}", describe_rate(bytes as f64 / time.call_seconds))
        }
        _ => format!("{} each", each(number)),
    };
    format!("for {} of {} on average, {pace}", count(number, noun), describe_bytes(bytes / number))
}

fn advice(time: &MpiTime) -> String {
    let operation = time.moved.map(|moved| moved.operation);
    let class = time.function.map(|function| function.class);
    match time.cost {
        _ if time.content == Content::MaybeWaiting => {
            "Record the job with `laggard run`, to its end, so that waiting can be told from \
             transfer."
                .into()
        }
        Cost::Latency => for_latency(operation, class).into(),
        Cost::Bandwidth if time.is_one_host => {
            "The ranks share a node, so this is copying in memory. Send less or less often, in \
             lower precision if that will do, or let the ranks read one another's data in place \
             through MPI_Win_allocate_shared."
                .into()
        }
        Cost::Bandwidth => {
            "Send less data, overlap it with computing through non-blocking calls, or place ranks \
             that talk to each other on one node. If the rate is far below the network's, check \
             that MPI uses the fast one."
                .into()
        }
        Cost::Packing if class == Some(MpiClass::Pack) => {
            "Copy the data with a loop of your own, or lay them out so that they need no packing."
                .into()
        }
        Cost::Packing => {
            "The datatype has gaps, and the library copies it piece by piece. Lay the data out so \
             that what is sent is contiguous, or copy it into a buffer with a loop of your own and \
             send that."
                .into()
        }
        Cost::Management => {
            format!("Make the {} once, outside the loop, and reuse it.", managed_object(time))
        }
        Cost::Polling => {
            "Poll less often, or block in MPI_Wait or MPI_Probe when there is nothing else to do."
                .into()
        }
    }
}

fn for_latency(operation: Option<Operation>, class: Option<MpiClass>) -> &'static str {
    match (operation, class) {
        (_, Some(MpiClass::WindowSync(_))) => {
            "Lock, flush or fence less often, with more transfers between: one MPI_Win_lock_all \
             can serve the whole run."
        }
        (Some(Operation::OneSided), _) => {
            "Move more in each put, get or accumulate: use larger tiles, or collect updates \
             locally and send them together."
        }
        (Some(Operation::Collective), _) => {
            "Combine the values of several collectives in one array and one call, or call them \
             less often."
        }
        (Some(Operation::Message), _) => {
            "Combine the small messages for one rank into one, send less often, or give each rank \
             more work by using fewer ranks."
        }
        (None, Some(MpiClass::Collective(_))) => {
            "Remove the barriers that the program does not need: messages and collectives order \
             themselves."
        }
        (None, _) => "Make these calls less often.",
    }
}

fn managed_object(time: &MpiTime) -> &'static str {
    match time.function {
        Some(function) if function.form == CallForm::Persistent => "persistent request",
        Some(function) => match function.class {
            MpiClass::MakeWindow | MpiClass::FreeWindow => "window",
            MpiClass::LocalObject => "datatype, group or info object",
            _ => "communicator",
        },
        None => "object",
    }
}
