//! Turns one thread's events into its timeline.
//!
//! Every enter and leave begins a segment ([`stack`]). The records between them add [`messages`],
//! [`collectives`] and the events of [`teams`], which refer to the segment of their call. What a
//! thread leaves open is joined with the other threads' at the end ([`loose_ends`]).

mod collectives;
mod ending;
mod forgetting;
mod loose_ends;
mod marked;
mod messages;
mod requests;
mod stack;
mod teams;
mod totals;

use laggard_model::{Nanos, PathId, Rank, RegionId, Segment, Timeline, TraceProblem, reserve_huge};
use laggard_otf2::codes::{io_flag, measurement};
use laggard_otf2::{Error, Event, EventReader, EventRecord};
use rustc_hash::FxHashMap;

use super::conventions::EarlyEnd;
use super::conventions::RegionRole;
use super::loaded_rank::LoadedRank;
use super::paths::{NO_PATH, Paths};
use super::regions::Region;
use super::tables::Tables;
use super::timebase::Timebase;
use crate::window::EarlyOperations;
use collectives::CollectiveRecord;
use loose_ends::LooseEnds;
use requests::Requests;
use stack::OpenRegion;
use teams::{Forks, Membership};

pub(super) use totals::CallTotals;

/// The ticks from `first` to `last`, both included.
#[derive(Clone, Copy)]
struct TickRange {
    first: u64,
    last: u64,
}

const NO_TICKS: TickRange = TickRange { first: 1, last: 0 };

/// What the threads of a rank share while they are replayed.
pub(super) struct RankState {
    pub loaded: LoadedRank,
    forks: Forks,
    loose_ends: LooseEnds,
}

impl RankState {
    pub fn new(rank: Rank) -> RankState {
        let loaded = LoadedRank::new(rank);
        RankState { loaded, forks: Forks::default(), loose_ends: LooseEnds::default() }
    }

    /// Joins what the threads left to one another.
    pub fn finish(mut self) -> LoadedRank {
        self.forks.add_serial_ends(&mut self.loaded.process.threads);
        self.loose_ends.tie(&mut self.loaded);
        self.loaded
    }
}

pub(super) struct Replay<'a, 'b> {
    tables: &'a Tables,
    paths: &'b mut Paths<'a>,
    totals: &'b mut CallTotals,
    state: &'b mut RankState,
    rank: Rank,
    timeline: Timeline,
    early_operations: EarlyOperations,

    /// The time of the current event. It never decreases.
    now: Nanos,
    /// The ticks that the next event may have. There are none before the first event, and again
    /// once the events are lost.
    next_ticks: TickRange,
    timebase: Timebase,
    is_lost: bool,

    /// The program's path, or [`NO_PATH`].
    root: PathId,
    /// Where the thread is, or [`NO_PATH`].
    path: PathId,
    stack: Vec<OpenRegion>,
    /// The latest segment that a message or the like refers to.
    last_referenced: Segment,
    /// The time in the MPI calls that have ended.
    mpi_time: Nanos,
    last_call: Option<RegionId>,
    is_paused: bool,

    requests: Requests,
    /// The receives that the current call has completed, each with its index and its time.
    arrived_receives: Vec<(u32, Nanos)>,
    /// The segment and the time of a collective's begin record, until its end record.
    begun: Option<(Segment, Nanos)>,
    /// Collective I/O in progress, by file and operation, with its index in the timeline.
    transfers: FxHashMap<(u32, u64), u32>,
    /// Open epochs, by window and whether they are exposures, with their index in the timeline.
    epochs: FxHashMap<(u32, bool), usize>,
    /// The first calls of `MPI_Init` and `MPI_Finalize`.
    init: Option<Segment>,
    finalize: Option<Segment>,
    marked_end: Option<EarlyEnd>,
    /// Whether it has left an OpenMP barrier while it was in no team.
    has_barrier_without_team: bool,

    /// The teams that the thread is in, the innermost last.
    teams: Vec<Membership>,
    /// The segment of a fork whose team is not known yet.
    fork: Option<Segment>,
    /// The segment in which the thread waits for its next team.
    idle: Option<Segment>,
}

impl<'a, 'b> Replay<'a, 'b> {
    pub(super) fn new(
        tables: &'a Tables,
        paths: &'b mut Paths<'a>,
        totals: &'b mut CallTotals,
        state: &'b mut RankState,
    ) -> Self {
        let root = state.loaded.program.unwrap_or(NO_PATH);
        Replay {
            tables,
            paths,
            totals,
            rank: state.loaded.process.rank,
            state,
            timeline: Timeline::default(),
            early_operations: EarlyOperations::default(),
            now: Nanos::MIN,
            next_ticks: NO_TICKS,
            timebase: tables.timebase,
            is_lost: false,
            root,
            path: root,
            stack: Vec::new(),
            last_referenced: Segment(0),
            mpi_time: 0,
            last_call: None,
            is_paused: false,
            requests: Requests::new(),
            arrived_receives: Vec::new(),
            begun: None,
            transfers: FxHashMap::default(),
            epochs: FxHashMap::default(),
            init: None,
            finalize: None,
            marked_end: None,
            has_barrier_without_team: false,
            teams: Vec::new(),
            fork: None,
            idle: None,
        }
    }

    pub(super) fn segments(&self) -> usize {
        self.timeline.activities.len()
    }

    pub(super) fn timeline(&self) -> &Timeline {
        &self.timeline
    }

    pub(super) fn now(&self) -> Nanos {
        self.now
    }

    /// Notes that the rest of the events will not be read, though nothing is wrong with them.
    pub(super) fn stop_early(&mut self) {
        self.state.loose_ends.is_stopped_early = true;
    }

    /// Makes room for a file that goes on as it began and has `chunks` times what has been read.
    pub(super) fn reserve(&mut self, chunks: usize) {
        /// An eighth is added, so that a file that gets a little denser needs no second move.
        fn extend<T>(column: &mut Vec<T>, chunks: usize) {
            reserve_huge(column, (column.len() + column.len() / 8).saturating_mul(chunks));
        }
        extend(&mut self.timeline.times, chunks);
        extend(&mut self.timeline.activities, chunks);
        extend(&mut self.timeline.sends, chunks);
        extend(&mut self.timeline.receives, chunks);
        extend(&mut self.timeline.collectives, chunks);
    }

    /// Whether an absurd timestamp has ended the replay.
    pub(super) fn is_lost(&self) -> bool {
        self.is_lost
    }

    /// Replays the next chunk, and says whether another follows.
    #[inline(never)]
    pub(super) fn read_chunk(&mut self, events: &mut EventReader) -> Result<bool, Error> {
        events.read_chunk(
            #[inline(always)]
            |EventRecord { time: tick, event, .. }| {
                if self.next_ticks.first <= tick && tick <= self.next_ticks.last {
                    self.next_ticks.first = tick;
                    self.now = self.timebase.plausible_nanos(tick);
                } else if !self.accept(tick) {
                    return;
                }
                self.replay(event);
            },
        )
    }

    /// Deals with the first tick, and with one that runs backwards or is absurd.
    #[cold]
    fn accept(&mut self, tick: u64) -> bool {
        match self.timebase.nanos(tick).filter(|_| !self.is_lost) {
            Some(first) if self.now == Nanos::MIN => {
                self.now = first;
                self.next_ticks = TickRange { first: tick, last: self.timebase.horizon(tick) };
            }
            Some(_) if tick < self.next_ticks.first => self.note(TraceProblem::Backwards),
            _ => {
                self.is_lost = true;
                self.next_ticks = NO_TICKS;
            }
        }
        !self.is_lost
    }

    /// The events that make up most of a trace are inlined into the reader's loop.
    #[inline(always)]
    fn replay(&mut self, event: Event) {
        use Event as E;
        match event {
            E::Enter { region } => match self.paths.recent(self.path, region) {
                Some((entered, path)) => self.enter_plainly(entered, region, path),
                None => self.enter_anew(region),
            },
            E::Leave { region } => self.leave(region),
            E::MpiSend { receiver, comm, tag, bytes } => {
                self.send(receiver, comm, tag, bytes, None);
            }
            E::MpiIsend { receiver, comm, tag, bytes, request } => {
                self.send(receiver, comm, tag, bytes, Some(request));
            }
            E::MpiIsendComplete { request } => self.complete_send(request),
            E::MpiIrecvRequest { request } => self.post_receive(request),
            E::MpiRecv { sender, comm, tag, bytes } => {
                self.receive(sender, comm, tag, bytes, None);
            }
            E::MpiIrecv { sender, comm, tag, bytes, request } => {
                self.receive(sender, comm, tag, bytes, Some(request));
            }
            E::MpiRequestTest { .. } | E::Other { .. } => {}
            rarer => self.replay_rarer(rarer),
        }
    }

    #[inline(never)]
    fn replay_rarer(&mut self, event: Event) {
        use Event as E;
        match event {
            E::MpiCollectiveBegin {} | E::RmaCollectiveBegin {} => self.begin_collective(),
            E::MpiCollectiveEnd { op, comm, root, sent, received } => {
                let comm = self.tables.communicators.comms.get(comm);
                self.end_collective(comm, CollectiveRecord { op, root, sent, received }, false);
            }
            E::RmaCollectiveEnd { op, window, root, sent, received, .. } => {
                let window = self.tables.communicators.windows.get(window);
                self.end_collective(window, CollectiveRecord { op, root, sent, received }, true);
            }
            E::NonBlockingCollectiveRequest { request } => self.start_collective(request),
            E::NonBlockingCollectiveComplete { op, comm, root, sent, received, request } => {
                self.complete_collective(
                    comm,
                    CollectiveRecord { op, root, sent, received },
                    request,
                );
            }
            E::MpiRequestCancelled { request } => self.cancel(request),
            E::RmaGroupSync { window, group, .. } => self.synchronise_group(window, group),
            E::RmaPut { bytes, .. } | E::RmaAtomic { sent: bytes, .. } => {
                self.totals.add_bytes(self.current_function(), bytes);
            }
            E::IoOperationBegin { handle, flags, bytes, operation, .. }
                if flags & io_flag::COLLECTIVE != 0 =>
            {
                self.begin_transfer(handle, bytes, operation);
            }
            E::IoOperationComplete { handle, operation, .. } => {
                self.complete_transfer(handle, operation);
            }
            E::ThreadFork { .. } => self.fork(),
            E::ThreadTeamBegin { team } => self.begin_team(team),
            E::ThreadTeamEnd { .. } | E::OmpJoin {} => self.end_team(),
            E::OmpFork { threads } => self.fork_unnamed_team(threads),
            E::CallingContextEnter { context } => self.enter_context(context),
            E::CallingContextLeave { context } => self.leave_context(context),
            E::CallingContextSample { context } => self.sample(context),
            E::ProgramBegin { name } => self.begin_program(name),
            E::ProgramEnd {} => self.end_program(),
            E::MeasurementOnOff { mode } => self.switch_measurement(mode == measurement::OFF),
            E::BufferFlush { stop } => {
                let stop = self.timebase.nanos(stop).unwrap_or(self.now);
                self.state
                    .loaded
                    .problems
                    .add(TraceProblem::Flushed, (stop - self.now).max(0) as u64);
            }
            E::ParameterUnsignedInt { parameter, value } if self.tables.has_marks => {
                self.take_mark(parameter, value);
            }
            E::Unknown { .. } => self.note(TraceProblem::UnknownRecords),
            _ => {}
        }
    }

    #[inline(never)]
    fn enter_anew(&mut self, id: u32) {
        let region = self.region(id);
        let is_usual = self.tables.regions.by_id.get(id).is_some()
            && !matches!(
                region.role,
                RegionRole::Parallel | RegionRole::Init | RegionRole::Finalize
            );
        let path = match is_usual {
            true => self.paths.remember(self.path, id, region),
            false => self.paths.child(self.path, region),
        };
        self.enter(region, id, path);
    }

    fn region(&mut self, id: u32) -> Region {
        match self.tables.regions.by_id.get(id) {
            Some(&region) => region,
            None => {
                self.note(TraceProblem::Undefined);
                self.tables.regions.undefined
            }
        }
    }

    #[cold]
    fn note(&mut self, problem: TraceProblem) {
        self.state.loaded.problems.add(problem, 1);
    }
}
