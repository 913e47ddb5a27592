//! What each MPI function is.
//!
//! A [`CallTree`](crate::CallTree) looks a function up once, by its whole name, when it makes the
//! region. All other code asks the [`MpiFunction`], and never reads the name.

mod table;

use serde::{Deserialize, Serialize};

/// What an MPI function does, and in which form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MpiFunction {
    /// What it does.
    pub class: MpiClass,
    /// When it does that.
    pub form: CallForm,
}

/// When a function's operation takes place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CallForm {
    /// Within the call, as in `MPI_Send`. Also all functions that have no other form.
    Blocking,
    /// The call starts it and returns at once, as `MPI_Isend` and `MPI_Iprobe` do.
    Nonblocking,
    /// The call only prepares it for `MPI_Start`, as `MPI_Send_init` does.
    Persistent,
}

/// What an MPI function does, whatever its [`CallForm`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MpiClass {
    /// `MPI_Init` and `MPI_Init_thread`.
    Init,
    /// `MPI_Finalize`.
    Finalize,
    /// `MPI_Abort`.
    Abort,
    /// `MPI_Wtime` and `MPI_Wtick`.
    Clock,
    /// Sends a message.
    Send(SendMode),
    /// Receives a message.
    Receive,
    /// Receives the message that `MPI_Mprobe` found.
    MatchedReceive,
    /// Sends one message and receives another.
    SendReceive,
    /// Looks for a message without receiving it.
    Probe,
    /// Marks partitions of a partitioned send as ready.
    PartitionReady,
    /// Asks whether a partition has arrived.
    PartitionArrived,
    /// Starts persistent operations.
    Start,
    /// Waits for requests.
    Wait(Completes),
    /// Asks whether requests are complete.
    Test(Completes),
    /// `MPI_Buffer_detach`, which waits until buffered sends have gone out.
    DetachBuffer,
    /// A collective operation among all members of a communicator.
    Collective(CollectiveKind),
    /// A collective operation among neighbours in a topology.
    NeighbourCollective(CollectiveKind),
    /// Makes a communicator from the members' colours.
    SplitCommunicator,
    /// Makes a communicator in any other way.
    MakeCommunicator,
    /// `MPI_Comm_free`.
    FreeCommunicator,
    /// `MPI_Comm_disconnect`.
    Disconnect,
    /// Makes a window.
    MakeWindow,
    /// `MPI_Win_free`.
    FreeWindow,
    /// Puts, gets, accumulates or swaps through a window.
    OneSidedTransfer,
    /// Synchronises one-sided transfers.
    WindowSync(WindowSync),
    /// Any function of files but `MPI_File_close`.
    File,
    /// `MPI_File_close`.
    CloseFile,
    /// Makes, changes or frees a datatype, a group or an info object.
    LocalObject,
    /// Packs a buffer by its datatype, or unpacks it.
    Pack,
    /// Any function that the table does not have. The standard's ones among them are local.
    Other,
}

/// When a send may complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SendMode {
    /// As the library chooses, which depends on the size.
    Standard,
    /// Only once its receive is posted.
    Synchronous,
    /// At once, whatever the receiver does.
    Buffered,
    /// Its receive is already posted, as the program promises.
    Ready,
}

/// Which of its requests a wait or a test is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Completes {
    /// The only one.
    One,
    /// All of them.
    All,
    /// Whichever end first: the `any` and `some` functions.
    First,
}

/// A collective operation, as the standard names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each is the MPI function of that name")]
pub enum CollectiveKind {
    Barrier,
    Bcast,
    Gather,
    Gatherv,
    Scatter,
    Scatterv,
    Allgather,
    Allgatherv,
    Alltoall,
    Alltoallv,
    Alltoallw,
    Allreduce,
    Reduce,
    ReduceScatter,
    ReduceScatterBlock,
    Scan,
    Exscan,
}

/// A way to synchronise on a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each is the function `MPI_Win_` of that name, or its family")]
pub enum WindowSync {
    Fence,
    Post,
    Start,
    Complete,
    Wait,
    Test,
    Lock,
    Unlock,
    Flush,
}

impl MpiFunction {
    /// The function with this C name, in any case of letters. A large-count form such as
    /// `MPI_Send_c` is the same as the plain one.
    pub fn named(name: &str) -> MpiFunction {
        table::look_up(name)
    }

    /// Whether it starts MPI.
    pub fn is_init(self) -> bool {
        self.class == MpiClass::Init
    }

    /// Whether it only asks if something has happened, so that programs call it in loops.
    pub fn is_poll(self) -> bool {
        match self.class {
            MpiClass::Probe => self.form == CallForm::Nonblocking,
            MpiClass::Test(_) | MpiClass::PartitionArrived => true,
            class => class == MpiClass::WindowSync(WindowSync::Test),
        }
    }

    /// Which requests it completes, if it is a wait or a test.
    pub fn completes(self) -> Option<Completes> {
        match self.class {
            MpiClass::Wait(which) | MpiClass::Test(which) => Some(which),
            _ => None,
        }
    }

    /// Its collective operation, among all members or among neighbours.
    pub fn collective(self) -> Option<CollectiveKind> {
        match self.class {
            MpiClass::Collective(kind) | MpiClass::NeighbourCollective(kind) => Some(kind),
            _ => None,
        }
    }

    /// Whether it is a function of MPI-IO.
    pub fn is_file_io(self) -> bool {
        matches!(self.class, MpiClass::File | MpiClass::CloseFile)
    }

    /// Whether it makes or frees an object, such as a communicator, a window or a datatype.
    pub fn is_management(self) -> bool {
        use MpiClass::*;
        let of_communicators = matches!(
            self.class,
            SplitCommunicator | MakeCommunicator | FreeCommunicator | Disconnect
        );
        of_communicators
            || matches!(self.class, MakeWindow | FreeWindow | LocalObject)
            || self.form == CallForm::Persistent
    }

    /// Whether ranks that call the functions of these names for one collective operation agree.
    pub fn are_interchangeable(first: &str, second: &str) -> bool {
        table::are_interchangeable(first, second)
    }

    /// Whether it is one-sided communication that the target takes no part in.
    pub fn is_passive_one_sided(self) -> bool {
        matches!(self.class, MpiClass::OneSidedTransfer | MpiClass::WindowSync(WindowSync::Lock))
    }

    /// Whether time in it that is not waiting for another rank is that of messages on their way.
    /// Not so a synchronous send, which also takes the time until its receiver answers.
    pub fn transfers_messages(self) -> bool {
        use MpiClass::*;
        match self.class {
            Send(SendMode::Synchronous) => self.form == CallForm::Nonblocking,
            Send(_) | Receive | MatchedReceive | SendReceive | Probe | DetachBuffer => true,
            PartitionReady | PartitionArrived | Start | Wait(_) | Test(_) => true,
            Collective(_) | NeighbourCollective(_) | OneSidedTransfer => true,
            _ => false,
        }
    }
}

impl CollectiveKind {
    /// Whether libraries may send its blocks straight between any two members, and not along a tree.
    pub fn connects_all_members(self) -> bool {
        use CollectiveKind::*;
        matches!(self, Alltoall | Alltoallv | Alltoallw | Allgatherv | Gatherv | Scatterv)
    }
}

#[cfg(test)]
mod tests {
    use super::CallForm::{Blocking, Nonblocking, Persistent};
    use super::*;

    #[track_caller]
    fn check(name: &str, class: MpiClass, form: CallForm) {
        assert_eq!(MpiFunction::named(name), MpiFunction { class, form });
    }

    #[test]
    fn every_form_of_a_function_has_its_class() {
        let buffered = MpiClass::Send(SendMode::Buffered);
        check("MPI_Bsend", buffered, Blocking);
        check("MPI_Ibsend_c", buffered, Nonblocking);
        check("MPI_Bsend_init", buffered, Persistent);
        check("MPI_BSEND_INIT", buffered, Persistent);
        let among_neighbours = MpiClass::NeighbourCollective(CollectiveKind::Alltoallv);
        check("MPI_Ineighbor_alltoallv", among_neighbours, Nonblocking);
        check("MPI_Neighbor_alltoallv_init_c", among_neighbours, Persistent);
    }

    #[test]
    fn a_part_of_a_name_decides_nothing() {
        for name in ["MPI_Alloc_mem", "MPI_Reduce_local", "MPI_Initialized", "MPI_Test_cancelled"] {
            check(name, MpiClass::Other, Blocking);
        }
    }

    #[test]
    fn only_what_returns_at_once_is_a_poll() {
        let is_poll = |name| MpiFunction::named(name).is_poll();
        assert_eq!(["MPI_Iprobe", "MPI_Request_get_status_any"].map(is_poll), [true; 2]);
        assert_eq!(["MPI_Probe", "MPI_Mprobe", "MPI_Wait"].map(is_poll), [false; 3]);
    }
}
