//! Collective operations on lists of plain data, which move without being encoded.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use laggard_model::column;

use crate::workers::Connection;
use crate::{Transport, Workers};

impl Workers {
    /// One empty list for each worker.
    pub fn empty_lists<T>(&self) -> Vec<Vec<T>> {
        self.one_for_each()
    }

    /// Sends `outgoing[w]` to worker `w`, and returns what each worker sent here.
    pub fn all_to_all_lists<T: Pod + Send>(&self, mut outgoing: Vec<Vec<T>>) -> Vec<Vec<T>> {
        match &self.0 {
            Connection::Alone => outgoing,
            Connection::Threads(channels) => channels.all_to_all(outgoing),
            // Items of no size are answers that say nothing, and nobody reads them.
            Connection::Processes(_) if size_of::<T>() == 0 => self.one_for_each(),
            Connection::Processes(transport) => {
                let own = std::mem::take(&mut outgoing[self.own()]);
                let (bytes, counts) = announce(&**transport, &outgoing);
                let mut incoming: Vec<_> =
                    counts.iter().map(|&count| vec![T::zeroed(); count]).collect();
                let places = incoming.iter_mut().map(|list| cast_slice_mut(list));
                transport.transfer(&bytes, &mut Vec::from_iter(places));
                incoming[self.own()] = own;
                incoming
            }
        }
    }

    /// The same, as one list and the number of items from each worker.
    pub fn all_to_all_joined<T: Pod + Send>(
        &self,
        mut outgoing: Vec<Vec<T>>,
    ) -> (Vec<T>, Vec<usize>) {
        let Connection::Processes(transport) = &self.0 else {
            let incoming = self.all_to_all_lists(outgoing);
            let counts = incoming.iter().map(Vec::len).collect();
            return (concatenate(incoming), counts);
        };
        // The others' items are put around the own, so that none is held twice.
        let mut all = std::mem::take(&mut outgoing[self.own()]);
        let worker = self.own();
        let (bytes, mut counts) = announce(&**transport, &outgoing);
        let own = all.len();
        let others = counts.iter().sum();
        all.reserve_exact(others);
        all.resize(own + others, T::zeroed());
        all.copy_within(..own, counts[..worker].iter().sum());
        counts[worker] = own;
        let mut rest = &mut all[..];
        let place = |&count| cast_slice_mut(rest.split_off_mut(..count).unwrap_or_default());
        let mut places: Vec<_> = counts.iter().map(place).collect();
        places[worker] = &mut [];
        transport.transfer(&bytes, &mut places);
        (all, counts)
    }

    /// Gives every worker the items of all, in the order of the workers.
    pub fn all_gather_lists<T: Pod + Send>(&self, items: &[T]) -> Vec<T> {
        self.all_to_all_joined(vec![items.to_vec(); self.count()]).0
    }

    /// Gives the first worker the items of all, in the order of the workers, and the others none.
    pub fn gather_lists<T: Pod + Send>(&self, items: Vec<T>) -> Vec<T> {
        let mut outgoing = self.empty_lists();
        outgoing[0] = items;
        self.all_to_all_joined(outgoing).0
    }

    /// Undoes [`gather_lists`](Self::gather_lists): worker `w` gets the next `counts[w]` of the
    /// first's items.
    pub fn scatter_lists<T: Pod + Send>(&self, mut items: Vec<T>, counts: &[usize]) -> Vec<T> {
        let mut outgoing = self.empty_lists();
        if self.is_first() {
            // The longest share stays in the allocation, and the others are copied out.
            let longest = (0..counts.len()).max_by_key(|&worker| counts[worker]).unwrap_or(0);
            let mut rest = &items[..];
            for (worker, &count) in counts.iter().enumerate() {
                let share = rest.split_off(..count).expect("there is an item for each count");
                if worker != longest {
                    outgoing[worker] = column::collect(share.iter().copied());
                }
            }
            items.drain(..counts[..longest].iter().sum::<usize>());
            items.truncate(counts[longest]);
            outgoing[longest] = items;
        }
        self.all_to_all_joined(outgoing).0
    }

    /// The sum of the workers' values.
    pub fn sum(&self, value: u64) -> u64 {
        self.all_gather_lists(&[value]).into_iter().fold(0, u64::saturating_add)
    }

    /// The largest of the workers' values.
    pub fn max<T: Pod + Send + Ord>(&self, value: T) -> T {
        self.all_gather_lists(&[value]).into_iter().fold(value, T::max)
    }

    /// Whether the condition holds on any worker.
    pub fn any(&self, condition: bool) -> bool {
        self.max(u8::from(condition)) != 0
    }

    /// The sum of the counts of the workers before this one.
    pub fn offset(&self, count: usize) -> usize {
        self.all_gather_lists(&[count])[..self.own()].iter().sum()
    }
}

/// The bytes of each list, and how many items each process is about to send here.
fn announce<'a, T: Pod>(via: &dyn Transport, lists: &'a [Vec<T>]) -> (Vec<&'a [u8]>, Vec<usize>) {
    let bytes: Vec<&[u8]> = lists.iter().map(|list| cast_slice(list)).collect();
    let lengths = via.announce(&Vec::from_iter(bytes.iter().map(|bytes| bytes.len())));
    (bytes, lengths.into_iter().map(|length| length / size_of::<T>()).collect())
}

/// Joins lists within the allocation of the longest, which is often nearly all there is.
fn concatenate<T: Copy>(mut lists: Vec<Vec<T>>) -> Vec<T> {
    let Some(longest) = (0..lists.len()).max_by_key(|&list| lists[list].len()) else {
        return Vec::new();
    };
    let mut all = std::mem::take(&mut lists[longest]);
    all.reserve_exact(lists.iter().map(Vec::len).sum());
    all.splice(..0, lists[..longest].concat());
    lists.drain(longest..).for_each(|list| all.extend(list));
    all
}
