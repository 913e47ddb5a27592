//! Collective operations on any values that serde can encode.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Workers;
use crate::workers::Connection;

/// How many items one worker hands to the first at a time, so that few are ever held encoded.
const ITEMS_PER_PIECE: usize = 1024;

impl Workers {
    /// Sends `outgoing(w)` to each other worker `w`, and returns what each sent here.
    fn exchange_bytes<'a>(&self, outgoing: impl Fn(usize) -> &'a [u8]) -> Vec<Vec<u8>> {
        let to = |worker| if worker == self.own() { &[][..] } else { outgoing(worker) };
        let outgoing: Vec<_> = (0..self.count()).map(to).collect();
        let Connection::Processes(transport) = &self.0 else {
            return self.all_to_all_lists(outgoing.into_iter().map(<[u8]>::to_vec).collect());
        };
        let lengths: Vec<_> = outgoing.iter().map(|bytes| bytes.len()).collect();
        let lengths = transport.announce(&lengths);
        let mut incoming: Vec<_> = lengths.into_iter().map(|length| vec![0; length]).collect();
        let mut places: Vec<_> = incoming.iter_mut().map(Vec::as_mut_slice).collect();
        transport.transfer(&outgoing, &mut places);
        incoming
    }

    fn encode_for_others(&self, value: &impl Serialize) -> Vec<u8> {
        if self.count() > 1 { encode(value) } else { Vec::new() }
    }

    /// The values that came, in the order of the workers, with this one's own in its place.
    fn with_own<T: DeserializeOwned>(&self, own: T, incoming: Vec<Vec<u8>>) -> Vec<T> {
        let others = incoming.into_iter().filter(|bytes| !bytes.is_empty());
        let mut all: Vec<T> = others.map(|bytes| decode(&bytes)).collect();
        all.insert(self.own(), own);
        all
    }

    /// Sends `outgoing[p]` to worker `p`, and returns what each sent here.
    pub fn all_to_all<T: Serialize + DeserializeOwned>(&self, mut outgoing: Vec<T>) -> Vec<T> {
        let own = outgoing.remove(self.own());
        let mut encoded: Vec<_> = outgoing.into_iter().map(|value| encode(&value)).collect();
        encoded.insert(self.own(), Vec::new());
        self.with_own(own, self.exchange_bytes(|worker| &encoded[worker]))
    }

    /// Gives every worker the values of all, in their order.
    pub fn all_gather<T: Serialize + DeserializeOwned>(&self, value: T) -> Vec<T> {
        let bytes = self.encode_for_others(&value);
        self.with_own(value, self.exchange_bytes(|_| &bytes))
    }

    /// Gives every worker the first one's value.
    pub fn broadcast<T: Serialize + DeserializeOwned>(&self, value: T) -> T {
        let bytes = if self.is_first() { self.encode_for_others(&value) } else { Vec::new() };
        let incoming = self.exchange_bytes(|_| &bytes);
        if self.is_first() { value } else { decode(&incoming[0]) }
    }

    /// Hands the items of all workers, in their order, to `take` on the first. Few of them are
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
        for sender in 1..self.count() {
            loop {
                let wanted = if sender == self.own() { ITEMS_PER_PIECE } else { 0 };
                let piece: Vec<T> = items.by_ref().take(wanted).collect();
                let bytes = if piece.is_empty() { Vec::new() } else { encode(&piece) };
                // One byte tells the other workers that the sender goes on.
                let sign = &bytes[..bytes.len().min(1)];
                let to = |worker| if worker == 0 { &bytes[..] } else { sign };
                let incoming = self.exchange_bytes(to).swap_remove(sender);
                if piece.is_empty() && incoming.is_empty() {
                    break;
                }
                if self.is_first() {
                    decode::<Vec<T>>(&incoming).into_iter().for_each(&mut take);
                }
            }
        }
    }

    /// Gives the first worker the items of all, in their order, and the others none.
    pub fn gather<T: Serialize + DeserializeOwned>(&self, items: Vec<T>) -> Vec<T> {
        if self.count() == 1 {
            return items;
        }
        let count = self.sum(items.len() as u64) as usize;
        let mut all = Vec::new();
        let mut own = items;
        if self.is_first() {
            std::mem::swap(&mut all, &mut own);
            all.reserve_exact(count - all.len());
        }
        if count > 0 {
            self.gather_each(own, |item| all.push(item));
        }
        all
    }
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec_named(value).expect("memory takes any value")
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> T {
    rmp_serde::from_slice(bytes).expect("all processes are the same version of Laggard")
}
