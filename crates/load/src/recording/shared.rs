//! What the ranks share while they are loaded in parallel.

use std::sync::{Arc, Mutex};

use laggard_model::SliceSize;

use super::communicators::CommunicatorTable;
use super::stacks::SharedTree;
use crate::budget::MemoryForecast;
use crate::symbols::Symbols;
use crate::window::Window;

pub(super) struct Shared {
    pub tree: Mutex<SharedTree>,
    pub symbols: Arc<Mutex<Symbols>>,
    pub communicators: Arc<Mutex<CommunicatorTable>>,
    /// When the first rank began, by the wall clock.
    pub origin: i64,
    /// In nanoseconds since then.
    pub window: Option<Window>,
    pub forecast: MemoryForecast,
    /// If the ranks are to be outlined and then read in pieces.
    pub slice_size: Option<SliceSize>,
}
