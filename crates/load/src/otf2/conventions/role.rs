//! What the records inside a region mean.

use laggard_model::{CallForm, MpiClass, MpiFunction, SendMode, WindowSync};

/// What the replay must know of a region, in one byte.
///
/// The order matters: the MPI calls come last, and among them those that hold records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RegionRole {
    /// A function of the application.
    Plain,
    /// An OpenMP parallel region.
    Parallel,
    /// An OpenMP barrier.
    TeamBarrier,
    /// An MPI call that need not hold any record.
    Mpi,
    /// The start of MPI.
    Init,
    /// `MPI_Finalize`.
    Finalize,
    /// The Wait family.
    Wait,
    /// The Test family.
    Test,
    /// `MPI_Win_post`.
    WinPost,
    /// `MPI_Win_start`.
    WinStart,
    /// `MPI_Win_complete`.
    WinComplete,
    /// `MPI_Win_wait`.
    WinWait,
    /// `MPI_Win_test`.
    WinTest,
    /// `MPI_Send` and `MPI_Ssend`, which may wait for the receiver.
    Send,
    /// A send that completes whatever the receiver does.
    BufferedSend,
    /// Any other call that starts a send.
    OtherSend,
    /// A call that posts a receive.
    Receive,
    /// A call that may start both, as `MPI_Start` does too.
    SendReceive,
    /// A collective among all members, or a fence.
    Collective,
    /// A collective among neighbours, whose records look like those of one among all.
    Neighbourhood,
}

impl RegionRole {
    /// The role of a call of this function.
    pub fn of(MpiFunction { class, form }: MpiFunction) -> RegionRole {
        let is_blocking = form == CallForm::Blocking;
        match class {
            // The records of a persistent operation are in the calls that start it.
            _ if form == CallForm::Persistent => RegionRole::Mpi,
            MpiClass::Init => RegionRole::Init,
            MpiClass::Finalize => RegionRole::Finalize,
            MpiClass::Wait(_) => RegionRole::Wait,
            MpiClass::Test(_) => RegionRole::Test,
            MpiClass::WindowSync(WindowSync::Post) => RegionRole::WinPost,
            MpiClass::WindowSync(WindowSync::Start) => RegionRole::WinStart,
            MpiClass::WindowSync(WindowSync::Complete) => RegionRole::WinComplete,
            MpiClass::WindowSync(WindowSync::Wait) => RegionRole::WinWait,
            MpiClass::WindowSync(WindowSync::Test) => RegionRole::WinTest,
            MpiClass::Send(SendMode::Standard | SendMode::Synchronous) if is_blocking => {
                RegionRole::Send
            }
            MpiClass::Send(SendMode::Buffered) => RegionRole::BufferedSend,
            MpiClass::Send(_) => RegionRole::OtherSend,
            MpiClass::Receive => RegionRole::Receive,
            MpiClass::MatchedReceive if is_blocking => RegionRole::Receive,
            MpiClass::SendReceive | MpiClass::Start => RegionRole::SendReceive,
            MpiClass::Collective(_) | MpiClass::WindowSync(WindowSync::Fence) => {
                RegionRole::Collective
            }
            MpiClass::NeighbourCollective(_) => RegionRole::Neighbourhood,
            _ => RegionRole::Mpi,
        }
    }

    /// Whether it is an MPI call.
    #[inline(always)]
    pub fn is_mpi(self) -> bool {
        self >= RegionRole::Mpi
    }

    /// Whether the call returns only when the receives and collectives that it completes are done.
    #[inline(always)]
    pub fn blocks(self) -> bool {
        self.is_mpi() && self != RegionRole::Test
    }

    /// Whether the call opens or closes a one-sided epoch.
    pub fn bounds_epoch(self) -> bool {
        (RegionRole::WinPost..=RegionRole::WinTest).contains(&self)
    }

    /// Whether the call starts a message or a collective.
    #[inline(always)]
    pub fn starts_operation(self) -> bool {
        self >= RegionRole::Send
    }

    /// Whether waiting in the call can only be found from a record that a tracer may leave out.
    pub fn needs_records(self) -> bool {
        self.starts_operation() || self.bounds_epoch() && self != RegionRole::WinTest
    }
}
