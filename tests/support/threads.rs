//! Threads that stand in for the processes of a distributed analysis.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};

use laggard_workers::{Transport, Workers};

struct Channels {
    own: usize,
    to: Vec<Sender<Vec<u8>>>,
    from: Mutex<Vec<Receiver<Vec<u8>>>>,
}

impl Transport for Channels {
    fn process(&self) -> usize {
        self.own
    }

    fn processes(&self) -> usize {
        self.to.len()
    }

    fn announce(&self, lengths: &[usize]) -> Vec<usize> {
        let words = lengths.iter().map(|length| length.to_le_bytes().to_vec());
        self.to.iter().zip(words).for_each(|(to, word)| to.send(word).unwrap());
        let length = |from: &Receiver<Vec<u8>>| from.recv().unwrap().try_into().unwrap();
        self.from.lock().unwrap().iter().map(length).map(usize::from_le_bytes).collect()
    }

    fn transfer(&self, outgoing: &[&[u8]], incoming: &mut [&mut [u8]]) {
        for (to, bytes) in self.to.iter().zip(outgoing).filter(|own| !own.1.is_empty()) {
            to.send(bytes.to_vec()).unwrap();
        }
        let from = self.from.lock().unwrap();
        for (from, bytes) in from.iter().zip(incoming).filter(|own| !own.1.is_empty()) {
            bytes.copy_from_slice(&from.recv().unwrap());
        }
    }
}

/// Runs `work` as so many processes, and gives the first one's result.
pub fn among<T: Send>(count: usize, work: impl Fn(Workers) -> T + Sync) -> T {
    let mut from: Vec<Vec<_>> = (0..count).map(|_| Vec::new()).collect();
    let connect = |from: &mut Vec<_>| {
        let (sender, receiver) = channel();
        from.push(receiver);
        sender
    };
    let to: Vec<Vec<_>> = (0..count).map(|_| from.iter_mut().map(connect).collect()).collect();
    let work = &work;
    std::thread::scope(|scope| {
        let start = |(own, (to, from))| {
            let workers = Workers::new(Arc::new(Channels { own, to, from: Mutex::new(from) }));
            scope.spawn(move || work(workers))
        };
        let threads: Vec<_> = to.into_iter().zip(from).enumerate().map(start).collect();
        let results: Vec<T> = threads.into_iter().map(|thread| thread.join().unwrap()).collect();
        results.into_iter().next().unwrap()
    })
}
