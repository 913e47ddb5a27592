//! Cuts a part out of a run, such that what is left is matched as it was in the whole.
//!
//! Operations match by their order, so one that loses its other side to the cut must go too.

mod choice;
mod trim;

use laggard_model::{EmptySelection, Notice, Run, Selection};
use laggard_workers::Workers;

use self::choice::Choice;
use crate::matching::{Matching, OperationId};
use crate::partition::{Definitions, Partition, Worker};

/// One side of a message, as indices into a run's `processes`, their `threads`, and their `sends`
/// or `receives`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the fields are explained together")]
pub struct MessageSide {
    pub process: u32,
    pub thread: u32,
    pub index: u32,
}

/// The two sides of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MessagePair {
    /// Where it was sent.
    pub send: MessageSide,
    /// Where it was received.
    pub receive: MessageSide,
}

/// Asks a question of the whole run as one partition.
fn matched<R>(run: &Run, ask: impl FnOnce(&Partition, &Matching) -> R) -> R {
    let definitions = Definitions::new(&run.tree, &run.communicators, run.ends_early);
    let worker = Worker::new(&definitions, &run.processes, Workers::default());
    let partition = worker.partition(&run.processes);
    ask(&partition, &Matching::new(&partition))
}

/// Every message whose two sides are known, by sender and then in the order of sending.
pub fn pair_messages(run: &Run) -> Vec<MessagePair> {
    matched(run, |partition, Matching { messages, .. }| {
        let firsts: Vec<_> = partition.processes().map(|(_, first)| first).collect();
        let side = |OperationId { thread, index }| {
            let process = partition.process_index(thread);
            MessageSide { process: process as u32, thread: thread - firsts[process], index }
        };
        let pair = |(&send, &receive)| MessagePair { send: side(send), receive: side(receive) };
        messages.sources[0].iter().zip(&messages.targets[0]).map(pair).collect()
    })
}

/// Reduces a run to a part, and leaves no [`Skipped`](laggard_model::Skipped) operations in it.
/// Gives a notice if communication had to be left out.
///
/// The run must have been [analysed](crate::summarise), so that its clocks agree. They are not
/// estimated again from the part.
pub fn cut(run: &mut Run, selection: &Selection) -> Result<Option<Notice>, EmptySelection> {
    let window = selection.window(run)?;
    let span = run.span();
    run.processes.iter_mut().for_each(|process| process.clock.unaligned = false);
    let mut threads = run.processes.iter().flat_map(|process| &process.threads);
    if selection.is_whole() && threads.all(|thread| thread.skipped.is_empty()) {
        return Ok(None);
    }
    // An open side also keeps what takes no time at the very start or end.
    let from = if window.start > span.start { window.start } else { i64::MIN };
    let to = if window.end < span.end { window.end } else { i64::MAX };
    let choices = matched(run, |partition, matching| {
        choice::choose(partition, matching, selection, from..to)
    });
    let lost: usize = choices.iter().map(Choice::lost).sum();
    trim::apply(run, choices, from..to);
    Ok((lost > 0).then_some(Notice::OperationsCutOff { operations: lost as u64 }))
}
