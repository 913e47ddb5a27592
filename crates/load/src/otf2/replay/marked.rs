//! The marks in an archive that Laggard wrote.

use laggard_model::{CollectiveOp, Probe, Segment};

use super::Replay;
use crate::otf2::marks::Mark;
use crate::otf2::problems::Problem;

impl Replay<'_, '_> {
    pub(super) fn take_mark(&mut self, parameter: u32, value: u64) {
        if Mark::decode(parameter, value).and_then(|mark| self.apply(mark)).is_none() {
            self.note(Problem::Undefined);
        }
    }

    /// Gives `None` for a mark on something that is not there.
    fn apply(&mut self, mark: Mark) -> Option<()> {
        let timeline = &mut self.timeline;
        match mark {
            Mark::SendBlocks(at, blocks) => timeline.sends.get_mut(at as usize)?.blocks = blocks,
            Mark::ReceiveBlocks(at, blocks) => {
                timeline.receives.get_mut(at as usize)?.blocks = blocks;
            }
            Mark::CollectiveBlocks(at, blocks) => {
                timeline.collectives.get_mut(at as usize)?.blocks = blocks;
            }
            Mark::Pattern(at, op) => timeline.collectives.get_mut(at as usize)?.op = op,
            Mark::Neighbours(at, group) => {
                let tables = &self.tables.communicators;
                let group = tables.groups.get(group)?.as_ref()?;
                let collective = timeline.collectives.get_mut(at as usize)?;
                collective.op = CollectiveOp::Neighbourhood;
                let known = &mut self.state.loaded.process.neighbours;
                if known.iter().all(|(comm, _)| *comm != collective.comm) {
                    known.push((collective.comm, tables.members(group)));
                }
            }
            Mark::Probe(receive) => {
                let segment = self.call().segment;
                self.timeline.probes.push(Probe { segment, receive });
            }
            Mark::Team(team, kind) => {
                let segment = match timeline.times.last() == Some(&self.now) {
                    true => Segment(self.segments() as u32 - 1),
                    false => self.resume(),
                };
                self.team_event(team, kind, segment);
            }
            Mark::End(end) => self.marked_end = Some(end),
        }
        Some(())
    }
}
