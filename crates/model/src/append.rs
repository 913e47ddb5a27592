//! Joins the parts of a timeline.

use crate::{Segment, Timeline};

impl Timeline {
    /// Goes on with a finished part, which begins where this one ends or makes its last segment longer.
    /// Its references to segments and sample distributions must be those of the whole already.
    ///
    /// Its operations may start in earlier segments. Those take their places in the order of start.
    pub fn append(&mut self, mut more: Timeline) {
        let first = Segment(self.activities.len() as u32);
        self.times.truncate(first.index());
        let earliest = self.times.last().copied().unwrap_or(i64::MIN);
        more.times
            .iter_mut()
            .take_while(|time| **time < earliest)
            .for_each(|time| *time = earliest);
        self.times.append(&mut more.times);
        self.activities.append(&mut more.activities);

        let receives_before = self.receives.len() as u32;
        more.probes.iter_mut().for_each(|probe| probe.receive += receives_before);
        self.probes.append(&mut more.probes);
        self.probes.sort_by_key(|probe| probe.segment);
        let places = merge(&mut self.receives, more.receives, first, |own| own.start);
        for probe in &mut self.probes {
            probe.receive = places.get(probe.receive as usize).copied().unwrap_or(probe.receive);
        }
        merge(&mut self.sends, more.sends, first, |own| own.start);
        merge(&mut self.collectives, more.collectives, first, |own| own.start);
        merge(&mut self.epochs, more.epochs, first, |own| own.open);
        self.accesses.append(&mut more.accesses);
        self.locks.append(&mut more.locks);
        self.calls_with_gaps.append(&mut more.calls_with_gaps);
        self.team_events.append(&mut more.team_events);
        self.skipped.append(&mut more.skipped);
    }
}

/// Appends operations, of which the first few may start before the segment `first`. Gives the new index
/// of each that may have moved.
fn merge<T: Clone>(
    list: &mut Vec<T>,
    mut more: Vec<T>,
    first: Segment,
    start: impl Fn(&T) -> Segment,
) -> Vec<u32> {
    let early = more.iter().take_while(|own| start(own) < first).count();
    let unsorted = if early == 0 { 0 } else { list.len() + early };
    list.append(&mut more);
    let mut order: Vec<usize> = (0..unsorted).collect();
    order.sort_by_key(|&index| start(&list[index]));
    let sorted: Vec<T> = order.iter().map(|&index| list[index].clone()).collect();
    list[..unsorted].clone_from_slice(&sorted);
    let mut places = vec![0; unsorted];
    order.into_iter().zip(0..).for_each(|(former, place)| places[former] = place);
    places
}
