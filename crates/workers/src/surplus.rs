//! Counts operations, where their order does not matter.

use laggard_model::{Envelope, Message, Process, Rank, Skipped};
use rustc_hash::FxHashMap;

use crate::Workers;

/// The sends less the receives of each channel that has an end in this process.
pub struct Surplus(FxHashMap<(Rank, Envelope), i64>);

/// The other side's name for a channel.
fn turned(rank: Rank, envelope: Envelope) -> (Rank, Envelope) {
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
        for Process { rank, threads, .. } in processes {
            for thread in threads {
                thread.sends.iter().for_each(|send| surplus.add(turned(*rank, send.envelope), 1));
                let received = thread.receives.iter().filter(|receive| is_counted(receive));
                received.for_each(|receive| surplus.add((*rank, receive.envelope), -1));
                for &(_, skipped) in &thread.skipped {
                    match skipped {
                        Skipped::Sends(own, count) => surplus.add(turned(*rank, own), count as i64),
                        Skipped::Receives(own, count) => {
                            surplus.add((*rank, own), (count as i64).wrapping_neg());
                        }
                        Skipped::Collectives(..) => {}
                    }
                }
            }
        }
        let mut outgoing: Vec<Vec<_>> = workers.one_for_each();
        for (&channel @ (receiver, seen), &count) in &surplus.0 {
            let ends = [receiver, seen.peer].map(|rank| owners.of(rank.0));
            if let Some(other) = ends.into_iter().find(|&owner| owner != workers.own()) {
                outgoing[other].push((channel, count));
            }
        }
        let incoming = workers.all_to_all(outgoing).into_iter().flatten();
        incoming.for_each(|(channel, count)| surplus.add(channel, count));
        surplus
    }

    fn add(&mut self, channel: (Rank, Envelope), count: i64) {
        let sum = self.0.entry(channel).or_default();
        *sum = sum.saturating_add(count);
    }

    /// That of the channel on which a rank sends with this envelope.
    pub fn of_send(&self, sender: Rank, envelope: Envelope) -> i64 {
        self.0.get(&turned(sender, envelope)).copied().unwrap_or(0)
    }

    /// That of the channel on which a rank receives with this envelope.
    pub fn of_receive(&self, receiver: Rank, envelope: Envelope) -> i64 {
        self.0.get(&(receiver, envelope)).copied().unwrap_or(0)
    }

    /// The channels with more sends than receives, each as its receiver sees it.
    pub fn unreceived(self) -> impl Iterator<Item = (Rank, Envelope)> {
        self.0.into_iter().filter(|channel| channel.1 > 0).map(|channel| channel.0)
    }
}
