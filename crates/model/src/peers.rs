//! The processes that load and analyse one run together.

use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// How many items one process hands to the first at a time.
const PIECE: usize = 1024;
/// The first process also gathers the results, and so gets less of the input by one in so many.
const HANDICAP: u64 = 10;

/// Moves bytes among processes. Every process makes the same calls in the same order, from one
/// thread. If one fails instead, the others' calls do not return.
pub trait Transport: Send + Sync {
    /// This process's number.
    fn process(&self) -> usize;

    /// The number of processes.
    fn processes(&self) -> usize;

    /// Tells each process how many bytes it will get from here, and says how many each will send.
    fn announce(&self, lengths: &[usize]) -> Vec<usize>;

    /// Sends `outgoing[p]` to process `p` and fills `incoming[p]` from it, as was just announced.
    fn transfer(&self, outgoing: &[&[u8]], incoming: &mut [&mut [u8]]);
}

/// All processes that work on a run, as one of them sees them. By default it is alone.
///
/// Every method that passes values is collective.
#[derive(Clone, Default)]
pub struct Peers(Option<Arc<dyn Transport>>);

fn encode(value: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec_named(value).expect("memory takes any value")
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> T {
    rmp_serde::from_slice(bytes).expect("all processes are the same version of Laggard")
}

impl Peers {
    /// The processes that a transport joins.
    pub fn new(transport: Arc<dyn Transport>) -> Peers {
        Peers(Some(transport))
    }

    /// The way to the others, for lists that are too long to be encoded.
    pub fn transport(&self) -> Option<&Arc<dyn Transport>> {
        self.0.as_ref()
    }

    /// This process's number.
    pub fn own(&self) -> usize {
        self.0.as_ref().map_or(0, |transport| transport.process())
    }

    /// The number of processes.
    pub fn count(&self) -> usize {
        self.0.as_ref().map_or(1, |transport| transport.processes())
    }

    /// Whether this is the process that gets the results.
    pub fn is_first(&self) -> bool {
        self.own() == 0
    }

    /// One default value for each process.
    pub fn each<T: Default>(&self) -> Vec<T> {
        (0..self.count()).map(|_| T::default()).collect()
    }

    /// What each of the others sent here, of those that sent anything.
    fn swap<'a>(&self, outgoing: impl Fn(usize) -> &'a [u8]) -> Vec<Vec<u8>> {
        let Some(transport) = &self.0 else { return vec![Vec::new()] };
        let to = |process| if process == self.own() { &[][..] } else { outgoing(process) };
        let outgoing: Vec<_> = (0..self.count()).map(to).collect();
        let lengths: Vec<_> = outgoing.iter().map(|bytes| bytes.len()).collect();
        let mut incoming: Vec<_> =
            transport.announce(&lengths).into_iter().map(|length| vec![0; length]).collect();
        transport.transfer(&outgoing, &mut Vec::from_iter(incoming.iter_mut().map(|b| &mut b[..])));
        incoming
    }

    fn for_others(&self, value: &impl Serialize) -> Vec<u8> {
        if self.count() > 1 { encode(value) } else { Vec::new() }
    }

    /// The values that came, in the order of the processes, with this one's own in its place.
    fn with_own<T: DeserializeOwned>(&self, own: T, incoming: Vec<Vec<u8>>) -> Vec<T> {
        let others = incoming.into_iter().filter(|bytes| !bytes.is_empty());
        let mut all: Vec<T> = others.map(|bytes| decode(&bytes)).collect();
        all.insert(self.own(), own);
        all
    }

    /// Sends `outgoing[p]` to process `p`, and returns what each sent here.
    pub fn all_to_all<T: Serialize + DeserializeOwned>(&self, mut outgoing: Vec<T>) -> Vec<T> {
        let own = outgoing.remove(self.own());
        let mut encoded: Vec<_> = outgoing.into_iter().map(|value| encode(&value)).collect();
        encoded.insert(self.own(), Vec::new());
        self.with_own(own, self.swap(|process| &encoded[process]))
    }

    /// Gives every process the values of all, in their order.
    pub fn all_gather<T: Serialize + DeserializeOwned>(&self, value: T) -> Vec<T> {
        let bytes = self.for_others(&value);
        self.with_own(value, self.swap(|_| &bytes))
    }

    /// Gives every process the first one's value.
    pub fn broadcast<T: Serialize + DeserializeOwned>(&self, value: T) -> T {
        let bytes = if self.is_first() { self.for_others(&value) } else { Vec::new() };
        let incoming = self.swap(|_| &bytes);
        if self.is_first() { value } else { decode(&incoming[0]) }
    }

    /// Whether a condition holds on any process.
    pub fn any(&self, condition: bool) -> bool {
        self.all_gather(condition).contains(&true)
    }

    /// Hands the items of all processes, in their order, to `take` on the first. Few of them are
    /// under way at a time.
    pub fn gather_each<T: Serialize + DeserializeOwned>(
        &self,
        items: impl IntoIterator<Item = T>,
        mut take: impl FnMut(T),
    ) {
        let mut items = items.into_iter().fuse();
        if self.is_first() {
            items.by_ref().for_each(&mut take);
        }
        let mut sender = 1;
        while sender < self.count() {
            let piece: Vec<T> =
                items.by_ref().take(PIECE * usize::from(sender == self.own())).collect();
            let bytes = if piece.is_empty() { Vec::new() } else { encode(&piece) };
            // One byte tells the other processes that it goes on.
            let to =
                |process| &bytes[..if process == 0 { bytes.len() } else { bytes.len().min(1) }];
            let incoming = self.swap(to).swap_remove(sender);
            if piece.is_empty() && incoming.is_empty() {
                sender += 1;
            } else if self.is_first() {
                decode::<Vec<T>>(&incoming).into_iter().for_each(&mut take);
            }
        }
    }

    /// Gives the first process the items of all, in their order, and the others none.
    pub fn gather<T: Serialize + DeserializeOwned>(&self, items: Vec<T>) -> Vec<T> {
        if self.count() == 1 {
            return items;
        }
        let count = self.all_gather(items.len()).into_iter().sum::<usize>();
        let (mut all, own) =
            if self.is_first() { (items, Vec::new()) } else { (Vec::new(), items) };
        all.reserve_exact(if self.is_first() { count - all.len() } else { 0 });
        if count > 0 {
            self.gather_each(own, |item| all.push(item));
        }
        all
    }

    /// Who owns which rank, given the lowest that this process has.
    pub fn owners(&self, lowest: Option<u32>) -> Owners {
        Owners::new(self.all_gather(lowest.unwrap_or(u32::MAX)))
    }

    /// Divides items of these sizes into a consecutive share for each process, so that the largest
    /// load is least.
    pub(crate) fn shares(&self, sizes: &[u64]) -> Vec<Range<usize>> {
        divide(sizes, self.count())
    }
}

fn divide(sizes: &[u64], count: usize) -> Vec<Range<usize>> {
    let total: u128 = sizes.iter().map(|&size| u128::from(size)).sum();
    let handicap = total / u128::from(HANDICAP);
    let fill = |capacity: u128| {
        let mut end = 0;
        let share = |process| {
            let (start, mut load) = (end, if process == 0 { handicap } else { 0 });
            while let Some(&size) = sizes.get(end).filter(|&&s| load + u128::from(s) <= capacity) {
                (load, end) = (load + u128::from(size), end + 1);
            }
            start..end
        };
        (0..count).map(share).collect::<Vec<_>>()
    };
    let (mut low, mut high) = (0, total + handicap);
    while low < high && count > 1 {
        let middle = low.midpoint(high);
        if fill(middle)[count - 1].end == sizes.len() { high = middle } else { low = middle + 1 }
    }
    fill(high)
}

/// Which of several processes or threads owns a rank, where each has consecutive ones.
#[derive(Clone, Debug)]
pub struct Owners(Vec<u32>);

impl Owners {
    /// From each owner's lowest rank, which is `u32::MAX` for one that has none.
    pub fn new(mut lowest: Vec<u32>) -> Owners {
        for owner in (1..lowest.len()).rev() {
            lowest[owner - 1] = lowest[owner - 1].min(lowest[owner]);
        }
        Owners(lowest.split_off(1))
    }

    /// The owner of a rank, or the one that would be if the input held it.
    #[inline]
    pub fn of(&self, rank: u32) -> usize {
        self.0.partition_point(|&lowest| lowest <= rank)
    }
}

#[cfg(test)]
mod tests {
    use super::{Owners, divide};

    #[test]
    fn the_first_share_is_smaller_unless_that_makes_another_larger() {
        assert_eq!(divide(&[10; 100], 4), [0..18, 18..46, 46..74, 74..100]);
        assert_eq!(divide(&[10; 8], 4), [0..2, 2..4, 4..6, 6..8]);
        assert_eq!(divide(&[10; 2], 4), [0..0, 0..1, 1..2, 2..2]);
        assert_eq!(divide(&[90, 1, 1, 1], 3), [0..0, 0..1, 1..4]);
        assert_eq!(divide(&[u64::MAX; 3], 1).pop(), Some(0..3));
    }

    #[test]
    fn an_owner_of_nothing_is_passed_over() {
        let owners = Owners::new(vec![u32::MAX, 0, u32::MAX, 5, u32::MAX]);
        assert_eq!([0, 4, 5, 99].map(|rank| owners.of(rank)), [1, 1, 3, 3]);
    }
}
