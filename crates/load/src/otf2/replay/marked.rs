//! The marks in an archive that Laggard wrote.

use laggard_model::{CollectiveOp, Probe, Segment, TraceProblem};

use super::Replay;
use crate::otf2::conventions::Mark;

impl Replay<'_, '_> {
    pub(super) fn take_mark(&mut self, parameter: u32, value: u64) {
        if Mark::decode(parameter, value).and_then(|mark| self.apply(mark)).is_none() {
            self.note(TraceProblem::Undefined);
        }
    }

    /// Gives `None` for a mark on something that is not there.
    fn apply(&mut self, mark: Mark) -> Option<()> {
        let timeline = &mut self.timeline;
        match mark {
            Mark::SendBlocks(index, blocks) => {
                timeline.sends.get_mut(index as usize)?.blocks = blocks;
            }
            Mark::ReceiveBlocks(index, blocks) => {
                timeline.receives.get_mut(index as usize)?.blocks = blocks;
            }
            Mark::CollectiveBlocks(index, blocks) => {
                timeline.collectives.get_mut(index as usize)?.blocks = blocks;
            }
            Mark::Pattern(index, op) => timeline.collectives.get_mut(index as usize)?.op = op,
            Mark::Neighbours(index, group) => {
                let tables = &self.tables.communicators;
                let group = tables.groups.get(group)?.as_ref()?;
                let collective = timeline.collectives.get_mut(index as usize)?;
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
