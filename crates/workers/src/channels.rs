//! The way between workers that are threads: a channel from each to each.

use std::any::Any;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Mutex, PoisonError};

/// How often a worker looks for a parcel before it sleeps. Workers in step are rarely far apart,
/// and waking a thread takes longer than that.
const TRIES_BEFORE_SLEEP: usize = 100;
/// A worker that panics drops its channels, which ends the others too.
const WORKER_GONE: &str = "another worker of the analysis failed";

type Parcel = Box<dyn Any + Send>;

/// One worker's ends of the channels.
pub(crate) struct Channels {
    own: usize,
    to: Vec<Sender<Parcel>>,
    from: Vec<Mutex<Receiver<Parcel>>>,
}

impl Channels {
    /// The ends of each of `count` workers.
    pub fn connect(count: usize) -> Vec<Channels> {
        let mut all: Vec<_> =
            (0..count).map(|own| Channels { own, to: Vec::new(), from: Vec::new() }).collect();
        for source in 0..count {
            for target in 0..count {
                let (sender, receiver) = channel();
                all[source].to.push(sender);
                all[target].from.push(Mutex::new(receiver));
            }
        }
        all
    }

    #[inline]
    pub fn own(&self) -> usize {
        self.own
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.to.len()
    }

    /// Moves `outgoing[w]` to worker `w`, and returns what each worker sent here.
    pub fn all_to_all<T: Send + 'static>(&self, outgoing: Vec<T>) -> Vec<T> {
        for (to, value) in self.to.iter().zip(outgoing) {
            to.send(Box::new(value)).expect(WORKER_GONE);
        }
        let parcels = self.from.iter().map(receive);
        parcels.map(|parcel| *parcel.downcast().expect("all make the same exchanges")).collect()
    }
}

fn receive(from: &Mutex<Receiver<Parcel>>) -> Parcel {
    let from = from.lock().unwrap_or_else(PoisonError::into_inner);
    for _ in 0..TRIES_BEFORE_SLEEP {
        match from.try_recv() {
            Ok(parcel) => return parcel,
            Err(_) => std::thread::yield_now(),
        }
    }
    from.recv().expect(WORKER_GONE)
}
