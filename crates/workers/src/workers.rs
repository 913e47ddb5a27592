//! Who the workers are, and how they reach one another.

use std::sync::Arc;

use crate::Transport;
use crate::channels::Channels;

/// All who work on a run, as one of them sees them. By default it is alone.
///
/// Every method that passes data is collective: all workers must make the same calls in the same
/// order, each from one thread.
#[derive(Clone, Default)]
pub struct Workers(pub(crate) Connection);

#[derive(Clone, Default)]
pub(crate) enum Connection {
    #[default]
    Alone,
    /// Lists move between threads without being copied.
    Threads(Arc<Channels>),
    Processes(Arc<dyn Transport>),
}

impl Workers {
    /// The processes that a transport joins.
    pub fn new(transport: Arc<dyn Transport>) -> Workers {
        Workers(Connection::Processes(transport))
    }

    /// Whether each worker is a process.
    pub fn are_processes(&self) -> bool {
        matches!(self.0, Connection::Processes(_))
    }

    /// This worker's number, counted from 0.
    #[inline]
    pub fn own(&self) -> usize {
        match &self.0 {
            Connection::Alone => 0,
            Connection::Threads(channels) => channels.own(),
            Connection::Processes(transport) => transport.process(),
        }
    }

    /// The number of workers.
    #[inline]
    pub fn count(&self) -> usize {
        match &self.0 {
            Connection::Alone => 1,
            Connection::Threads(channels) => channels.count(),
            Connection::Processes(transport) => transport.processes(),
        }
    }

    /// Whether this is the worker that gets the results.
    #[inline]
    pub fn is_first(&self) -> bool {
        self.own() == 0
    }

    /// One default value for each worker.
    pub fn one_for_each<T: Default>(&self) -> Vec<T> {
        (0..self.count()).map(|_| T::default()).collect()
    }
}
