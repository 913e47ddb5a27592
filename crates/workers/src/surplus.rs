//! Counts the messages of each channel across the workers, where their order does not matter.

use laggard_model::{Envelope, Message, Process, Rank, Skipped, Timeline};
use rustc_hash::FxHashMap;

use crate::Workers;

/// A receiver, and the envelope with which it receives.
type Channel = (Rank, Envelope);

/// The sends less the receives of each channel that has an end on this worker.
pub struct Surplus(FxHashMap<Channel, i64>);

/// The other side's name for a channel.
fn other_side(rank: Rank, envelope: Envelope) -> Channel {
    (envelope.peer, Envelope { peer: rank, ..envelope })
}

impl Surplus {
    /// Of the receives, only those count that `is_counted` accepts. This is collective.
    pub fn of<'a>(
        processes: impl Iterator<Item = &'a Process> + Clone,
        is_counted: impl Fn(&Message) -> bool,
        workers: &Workers,
    ) -> Surplus {
        let owners = workers.owners(processes.clone().next().map(|process| process.rank.0));
        let mut surplus = Surplus(FxHashMap::default());
        for process in processes {
            for thread in &process.threads {
                surplus.add_thread(process.rank, thread, &is_counted);
            }
        }
        let mut outgoing = workers.empty_lists();
        for (&channel @ (receiver, envelope), &count) in &surplus.0 {
            let owners_of_ends = [receiver, envelope.peer].map(|rank| owners.of(rank.0));
            if let Some(other) = owners_of_ends.into_iter().find(|&owner| owner != workers.own()) {
                outgoing[other].push((channel, count));
            }
        }
        for (channel, count) in workers.all_to_all(outgoing).into_iter().flatten() {
            surplus.add(channel, count);
        }
        surplus
    }

    fn add_thread(&mut self, rank: Rank, thread: &Timeline, is_counted: impl Fn(&Message) -> bool) {
        for send in &thread.sends {
            self.add(other_side(rank, send.envelope), 1);
        }
        for receive in thread.receives.iter().filter(|receive| is_counted(receive)) {
            self.add((rank, receive.envelope), -1);
        }
        for &(_, skipped) in &thread.skipped {
            match skipped {
                Skipped::Sends(envelope, count) => {
                    self.add(other_side(rank, envelope), count as i64)
                }
                Skipped::Receives(envelope, count) => {
                    self.add((rank, envelope), (count as i64).wrapping_neg())
                }
                Skipped::Collectives(..) => {}
            }
        }
    }

    fn add(&mut self, channel: Channel, count: i64) {
        let sum = self.0.entry(channel).or_default();
        *sum = sum.saturating_add(count);
    }

    /// That of the channel on which a rank sends with this envelope.
    pub fn of_send(&self, sender: Rank, envelope: Envelope) -> i64 {
        self.0.get(&other_side(sender, envelope)).copied().unwrap_or(0)
    }

    /// That of the channel on which a rank receives with this envelope.
    pub fn of_receive(&self, receiver: Rank, envelope: Envelope) -> i64 {
        self.0.get(&(receiver, envelope)).copied().unwrap_or(0)
    }

    /// The channels with more sends than receives, each as its receiver sees it.
    pub fn unreceived(self) -> impl Iterator<Item = (Rank, Envelope)> {
        self.0.into_iter().filter(|&(_, surplus)| surplus > 0).map(|(channel, _)| channel)
    }
}
