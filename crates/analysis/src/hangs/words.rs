//! Puts a hang into words, by following the waits from one rank to where they end.

use laggard_model::resources::{ThreadRole, ThreadState};
use laggard_model::{CollectiveOp, Ending, Frame, PendingOp, Run, StuckCall, describe_ranks};
use rustc_hash::FxHashMap;

use super::waits::{Ledger, Wait, has_finalized};
use super::{Waiters, is_gone, resources_of};
use crate::words::{capitalise, seconds};
use crate::{Finding, describe_seconds};

/// The most ranks of a cycle that are spelt out.
const MOST_STEPS: usize = 4;

pub(super) struct Teller<'a> {
    pub run: &'a Run,
    pub ledger: &'a Ledger<'a>,
    pub waiters: &'a Waiters<'a>,
}

/// A rank on the way, and the wait by which the way goes on.
#[derive(Clone, Copy)]
struct Step<'a> {
    rank: u32,
    stall: &'a StuckCall,
    wait: &'a Wait,
}

fn place(frame: &Frame) -> String {
    match &frame.source {
        Some(at) => format!("{} ({})", frame.function, at.short()),
        None => frame.function.clone(),
    }
}

fn call(stall: &StuckCall) -> String {
    let caller = stall.caller.as_ref().map(|caller| format!(" in {}", place(caller)));
    format!("{}{}", stall.call, caller.unwrap_or_default())
}

impl<'a> Teller<'a> {
    /// Follows waits for `eligible` ranks. It gives the steps, and the rank at which they end: one
    /// that waits for nothing, or one that is among them.
    fn follow(&self, mut rank: u32, eligible: &dyn Fn(u32) -> bool) -> (Vec<Step<'a>>, u32) {
        let (mut steps, mut seen) = (Vec::new(), FxHashMap::default());
        while let Some(waiter) = self.waiters.get(&rank).filter(|_| seen.insert(rank, ()).is_none())
        {
            let waits = waiter
                .calls
                .iter()
                .flat_map(|(stall, waits)| waits.iter().map(|wait| (*stall, wait)));
            let mut ways = waits.filter_map(|(stall, wait)| {
                let ranks = || wait.others.ranks.iter().copied();
                let next = ranks()
                    .find(|&next| next != rank && (wait.others.is_mismatch || eligible(next)));
                Some((Step { rank, stall, wait }, next.or(ranks().find(|&next| next == rank))?))
            });
            let is_end = !steps.is_empty() && is_gone(waiter.process);
            let Some((step, next)) = ways.next().filter(|_| !is_end) else { break };
            steps.push(step);
            rank = next;
            if step.wait.others.is_mismatch {
                break;
            }
        }
        (steps, rank)
    }

    fn describe(&self, Step { rank, stall, wait }: Step) -> String {
        let others = describe_ranks(&wait.others.ranks);
        let what = match wait.need {
            PendingOp::Send(envelope) => {
                format!(" for {others} to receive its message with tag {}", envelope.tag)
            }
            PendingOp::Receive { peer, tag, .. } => {
                let sender = if peer.is_some() { &others } else { "any rank" };
                let tag = tag.map_or("any tag".into(), |tag| format!("tag {tag}"));
                let mut inbox = self.ledger.strays(rank);
                let hint = inbox.find(|seen| Some(seen.peer) == peer).map(|seen| match wait.need {
                    PendingOp::Receive { comm, .. } if comm != seen.comm => {
                        " (one was sent on another communicator)".into()
                    }
                    _ => format!(" (one was sent with tag {})", seen.tag),
                });
                format!(" for a message from {sender} with {tag}{}", hint.unwrap_or_default())
            }
            PendingOp::Collective { .. } if wait.others.is_mismatch => {
                format!(", in whose place {others} called another collective or named another root")
            }
            PendingOp::Collective { .. } => format!(", which {others} never entered"),
        };
        let ranks = self.company(rank, wait);
        let verb = if stall.is_polling { "poll" } else { "wait" };
        let verb = format!("{verb}{}", if ranks.len() == 1 { "s" } else { "" });
        format!("{} {verb} in {}{what}.", capitalise(&describe_ranks(&ranks)), call(stall))
    }

    /// What a rank waits for first, or else where it is.
    pub fn about(&self, rank: u32) -> String {
        match self.waiters.get(&rank).map(|waiter| &waiter.calls[0]) {
            Some((stall, waits)) => self.describe(Step { rank, stall, wait: &waits[0] }),
            None => self.whereabouts(rank),
        }
    }

    /// The ranks that are in the same collective, or else this one alone.
    fn company(&self, rank: u32, wait: &Wait) -> Vec<u32> {
        if !matches!(wait.need, PendingOp::Collective { .. }) {
            return vec![rank];
        }
        let shares = |other: &Wait| std::rc::Rc::ptr_eq(&other.others, &wait.others);
        let alike = self
            .waiters
            .iter()
            .filter(|(_, waiter)| waiter.calls.iter().flat_map(|call| &call.1).any(shares));
        alike.map(|entry| *entry.0).collect()
    }

    /// Where a rank is that waits for no other.
    fn whereabouts(&self, rank: u32) -> String {
        let Some(process) = self.ledger.process(rank) else {
            return format!("Nothing is recorded of rank {rank}.");
        };
        let doing = match (&process.ending, process.stuck_calls.first()) {
            _ if has_finalized(process) => "has gone on to MPI_Finalize".into(),
            _ if is_gone(process) => "has exited".into(),
            (_, Some(stall)) => format!("is in {}", call(stall)),
            (Ending::Finished, None) => "has finished".into(),
            (Ending::Stopped { stack, .. }, None) => {
                let state = resources_of(self.run, rank).and_then(|resources| {
                    let main = resources
                        .threads
                        .values()
                        .find(|thread| thread.role == ThreadRole::Main)?;
                    Some(resources.state(main.tid))
                });
                let state = match state {
                    Some(ThreadState::Running) => ", computing",
                    Some(ThreadState::Lock) => ", blocked on a lock",
                    Some(ThreadState::Idle) => ", waiting for another thread",
                    Some(ThreadState::Asleep) => ", asleep or waiting for I/O",
                    _ => "",
                };
                let frame = own_frame(&process.last_second_stack).or_else(|| own_frame(stack));
                let frame = frame.map(|frame| format!(", in {}", place(frame)));
                format!("is outside MPI{state}{}", frame.unwrap_or_default())
            }
        };
        format!("Rank {rank} {doing}.")
    }

    fn finding(
        &self,
        kind: &'static str,
        sentences: Vec<String>,
        advice: &str,
        ranks: Vec<u32>,
        stall: &StuckCall,
    ) -> Finding {
        let source = stall.caller.as_ref().and_then(|caller| caller.source.as_ref());
        Finding {
            kind,
            message: sentences.join(" "),
            advice: advice.to_owned(),
            seconds: seconds(
                self.waiters.values().map(|waiter| waiter.calls[0].0.waited as f64).sum(),
            ),
            source: source.map(ToString::to_string),
            ranks,
            ..Finding::default()
        }
    }

    pub fn deadlock(&self, deadlocked: &[u32], stuck: &[bool]) -> Option<Finding> {
        let (steps, end) =
            self.follow(deadlocked[0], &|rank| stuck.get(rank as usize) == Some(&true));
        let last = *steps.last()?;
        let cycle = steps.iter().position(|step| step.rank == end).map(|start| &steps[start..]);
        let told = cycle.filter(|_| !last.wait.others.is_mismatch);
        let mut ranks: Vec<u32> =
            told.unwrap_or(&[last]).iter().map(|step| step.rank).chain([end]).collect();
        ranks.sort_unstable();
        ranks.dedup();
        let duration = describe_seconds(seconds(last.stall.waited as f64));
        let mut sentences = vec![match told {
            Some([_]) => format!("Deadlock: rank {end} has waited {duration} for itself."),
            Some(_) => format!(
                "Deadlock: {} have waited {duration} for one another, in a cycle.",
                describe_ranks(&ranks)
            ),
            None => format!(
                "Deadlock: rank {} has waited {duration} for rank {end}, which will never come.",
                last.rank
            ),
        }];
        match told {
            Some(cycle) => {
                sentences.extend(cycle.iter().take(MOST_STEPS).map(|&step| self.describe(step)));
                let rest = cycle.len().checked_sub(MOST_STEPS + 1);
                sentences.extend(
                    rest.map(|rest| format!("The cycle goes on through {} more.", rest + 1)),
                );
            }
            None => sentences.extend([self.describe(last), self.whereabouts(end)]),
        }
        let behind: Vec<u32> =
            deadlocked.iter().copied().filter(|rank| ranks.binary_search(rank).is_err()).collect();
        if !behind.is_empty() {
            sentences.push(format!("Also held up: {}.", describe_ranks(&behind)));
        }
        let alone = [last];
        let needs = || told.unwrap_or(&alone).iter().map(|step| step.wait.need);
        let is_collective =
            |need| matches!(need, PendingOp::Collective { op, .. } if op != CollectiveOp::Finalize);
        let advice = if needs().any(is_collective) {
            "Make all ranks of the communicator call the same collectives in the same order: look for \
             one inside a condition, or in a loop whose count differs between ranks."
        } else if told.is_none() {
            "Check that each message has one send and one receive, with the same tag and communicator."
        } else if needs().all(|need| matches!(need, PendingOp::Send(_))) {
            "A send may block until it is received, and large ones do. Use MPI_Sendrecv, or post the \
             receives first with MPI_Irecv."
        } else {
            "Check the peers and tags, and let one side send before it receives; MPI_Sendrecv does \
             both safely."
        };
        ranks.extend(behind);
        ranks.sort_unstable();
        Some(self.finding("deadlock", sentences, advice, ranks, last.stall))
    }

    /// The rank that the waits from `start` lead to, and that may yet come.
    pub fn elsewhere(&self, start: u32) -> Option<Finding> {
        let (mut steps, mut end) = self.follow(start, &|rank| !self.waiters.contains_key(&rank));
        if steps.is_empty() {
            (steps, end) = self.follow(start, &|_| true);
        }
        let last = *steps.last().filter(|_| !self.waiters.contains_key(&end))?;
        let mut ranks = last.wait.others.ranks.clone();
        ranks.retain(|rank| !self.waiters.contains_key(rank));
        let waiting: Vec<u32> = self.waiters.keys().copied().collect();
        let sentences = vec![
            format!(
                "The job stands still at {}, which has kept {} waiting for {}.",
                describe_ranks(&ranks),
                describe_ranks(&waiting),
                describe_seconds(seconds(self.waiters[&start].calls[0].0.waited as f64)),
            ),
            self.whereabouts(end),
            self.describe(last),
        ];
        let advice = "If the rank is making progress there, the job only needs more time. Otherwise look \
                      there for an endless loop, a lock, or I/O that does not return.";
        Some(self.finding("hang", sentences, advice, ranks, last.stall))
    }
}

/// The innermost frame that looks like the application's: the system's libraries, where they have
/// source lines at all, have them by relative paths.
fn own_frame(stack: &[Frame]) -> Option<&Frame> {
    let is_own = |frame: &&Frame| {
        frame
            .source
            .as_ref()
            .is_some_and(|at| !at.file.starts_with('.') && !at.file.starts_with("/usr/"))
    };
    stack.iter().rfind(is_own).or(stack.last())
}
