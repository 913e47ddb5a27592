//! The table of MPI's functions.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::CollectiveKind::*;
use super::Completes::*;
use super::MpiClass::*;
use super::SendMode::*;
use super::{CallForm, MpiClass, MpiFunction, WindowSync as Win};

/// The forms in the order in which a row of [`TABLE`] has them.
const FORMS: [CallForm; 3] = [CallForm::Blocking, CallForm::Nonblocking, CallForm::Persistent];

/// Each class with its functions, without `MPI_`: "blocking | nonblocking | persistent".
const TABLE: &[(MpiClass, &str)] = &[
    (Init, "Init Init_thread"),
    (Finalize, "Finalize"),
    (Abort, "Abort"),
    (Clock, "Wtime Wtick"),
    (Send(Standard), "Send | Isend | Send_init Psend_init"),
    (Send(Synchronous), "Ssend | Issend | Ssend_init"),
    (Send(Buffered), "Bsend | Ibsend | Bsend_init"),
    (Send(Ready), "Rsend | Irsend | Rsend_init"),
    (Receive, "Recv | Irecv | Recv_init Precv_init"),
    (MatchedReceive, "Mrecv | Imrecv"),
    (SendReceive, "Sendrecv Sendrecv_replace | Isendrecv Isendrecv_replace"),
    (Probe, "Probe Mprobe | Iprobe Improbe"),
    (PartitionReady, "Pready Pready_range Pready_list"),
    (PartitionArrived, "Parrived"),
    (Start, "Start Startall"),
    (Wait(One), "Wait"),
    (Wait(All), "Waitall"),
    (Wait(First), "Waitany Waitsome"),
    (Test(One), "Test Request_get_status"),
    (Test(All), "Testall Request_get_status_all"),
    (Test(First), "Testany Testsome Request_get_status_any Request_get_status_some"),
    (
        DetachBuffer,
        "Buffer_detach Comm_detach_buffer Session_detach_buffer Buffer_flush Comm_flush_buffer \
         Session_flush_buffer | Buffer_iflush Comm_iflush_buffer Session_iflush_buffer",
    ),
    (Collective(Barrier), "Barrier | Ibarrier | Barrier_init"),
    (Collective(Bcast), "Bcast | Ibcast | Bcast_init"),
    (Collective(Gather), "Gather | Igather | Gather_init"),
    (Collective(Gatherv), "Gatherv | Igatherv | Gatherv_init"),
    (Collective(Scatter), "Scatter | Iscatter | Scatter_init"),
    (Collective(Scatterv), "Scatterv | Iscatterv | Scatterv_init"),
    (Collective(Allgather), "Allgather | Iallgather | Allgather_init"),
    (Collective(Allgatherv), "Allgatherv | Iallgatherv | Allgatherv_init"),
    (Collective(Alltoall), "Alltoall | Ialltoall | Alltoall_init"),
    (Collective(Alltoallv), "Alltoallv | Ialltoallv | Alltoallv_init"),
    (Collective(Alltoallw), "Alltoallw | Ialltoallw | Alltoallw_init"),
    (Collective(Allreduce), "Allreduce | Iallreduce | Allreduce_init"),
    (Collective(Reduce), "Reduce | Ireduce | Reduce_init"),
    (Collective(ReduceScatter), "Reduce_scatter | Ireduce_scatter | Reduce_scatter_init"),
    (
        Collective(ReduceScatterBlock),
        "Reduce_scatter_block | Ireduce_scatter_block | Reduce_scatter_block_init",
    ),
    (Collective(Scan), "Scan | Iscan | Scan_init"),
    (Collective(Exscan), "Exscan | Iexscan | Exscan_init"),
    (
        NeighbourCollective(Allgather),
        "Neighbor_allgather | Ineighbor_allgather | Neighbor_allgather_init",
    ),
    (
        NeighbourCollective(Allgatherv),
        "Neighbor_allgatherv | Ineighbor_allgatherv | Neighbor_allgatherv_init",
    ),
    (
        NeighbourCollective(Alltoall),
        "Neighbor_alltoall | Ineighbor_alltoall | Neighbor_alltoall_init",
    ),
    (
        NeighbourCollective(Alltoallv),
        "Neighbor_alltoallv | Ineighbor_alltoallv | Neighbor_alltoallv_init",
    ),
    (
        NeighbourCollective(Alltoallw),
        "Neighbor_alltoallw | Ineighbor_alltoallw | Neighbor_alltoallw_init",
    ),
    (SplitCommunicator, "Comm_split Comm_split_type"),
    (
        MakeCommunicator,
        "Comm_dup Comm_dup_with_info Comm_create Comm_create_group Comm_create_from_group \
         Comm_accept Comm_connect Comm_join Comm_spawn Comm_spawn_multiple Intercomm_create \
         Intercomm_create_from_groups Intercomm_merge Cart_create Cart_sub Graph_create \
         Dist_graph_create Dist_graph_create_adjacent | Comm_idup Comm_idup_with_info",
    ),
    (FreeCommunicator, "Comm_free"),
    (Disconnect, "Comm_disconnect"),
    (MakeWindow, "Win_create Win_create_dynamic Win_allocate Win_allocate_shared"),
    (FreeWindow, "Win_free"),
    (
        OneSidedTransfer,
        "Put Get Accumulate Get_accumulate Fetch_and_op Compare_and_swap | Rput Rget Raccumulate \
         Rget_accumulate",
    ),
    (WindowSync(Win::Fence), "Win_fence"),
    (WindowSync(Win::Post), "Win_post"),
    (WindowSync(Win::Start), "Win_start"),
    (WindowSync(Win::Complete), "Win_complete"),
    (WindowSync(Win::Wait), "Win_wait"),
    (WindowSync(Win::Test), "Win_test"),
    (WindowSync(Win::Lock), "Win_lock Win_lock_all"),
    (WindowSync(Win::Unlock), "Win_unlock Win_unlock_all"),
    (
        WindowSync(Win::Flush),
        "Win_flush Win_flush_all Win_flush_local Win_flush_local_all Win_sync",
    ),
    (
        File,
        "File_open File_delete File_sync File_preallocate File_seek File_seek_shared \
         File_set_view File_set_size File_set_info File_set_atomicity File_get_view File_get_size \
         File_get_info File_get_atomicity File_get_amode File_get_group File_get_position \
         File_get_position_shared File_get_byte_offset File_get_type_extent \
         File_create_errhandler File_set_errhandler File_get_errhandler File_call_errhandler \
         File_c2f File_f2c File_read File_read_at File_read_shared File_read_all File_read_at_all \
         File_read_ordered File_read_all_end File_read_at_all_end File_read_ordered_end \
         File_write File_write_at File_write_shared File_write_all File_write_at_all \
         File_write_ordered File_write_all_end File_write_at_all_end File_write_ordered_end | \
         File_iread File_iread_at File_iread_shared File_iread_all File_iread_at_all File_iwrite \
         File_iwrite_at File_iwrite_shared File_iwrite_all File_iwrite_at_all File_read_all_begin \
         File_read_at_all_begin File_read_ordered_begin File_write_all_begin \
         File_write_at_all_begin File_write_ordered_begin",
    ),
    (CloseFile, "File_close"),
    (
        LocalObject,
        "Type_contiguous Type_vector Type_indexed Type_create_hvector Type_create_hindexed \
         Type_create_indexed_block Type_create_hindexed_block Type_create_struct \
         Type_create_subarray Type_create_darray Type_create_resized Type_dup Type_commit \
         Type_free Type_create_keyval Type_set_attr Group_incl Group_excl Group_range_incl \
         Group_range_excl Group_union Group_intersection Group_difference Group_free Info_create \
         Info_dup Info_set Info_free",
    ),
    (Pack, "Pack Unpack Pack_external Unpack_external"),
];

/// Collectives that the libraries let ranks mix, though the standard does not.
const INTERCHANGEABLE: &[&str] = &[
    "Comm_dup Comm_dup_with_info",
    "File_read_all File_read_at_all",
    "File_write_all File_write_at_all",
    "File_iread_all File_iread_at_all",
    "File_iwrite_all File_iwrite_at_all",
    "File_read_all_begin File_read_at_all_begin",
    "File_write_all_begin File_write_at_all_begin",
];

/// By the name in lower case.
static FUNCTIONS: LazyLock<FxHashMap<String, MpiFunction>> = LazyLock::new(|| {
    let mut functions = FxHashMap::default();
    for &(class, row) in TABLE {
        for (names, form) in row.split('|').zip(FORMS) {
            for name in names.split_whitespace() {
                let key = format!("MPI_{name}").to_ascii_lowercase();
                let earlier = functions.insert(key, MpiFunction { class, form });
                debug_assert_eq!(earlier, None, "{name} is in the table twice");
            }
        }
    }
    functions
});

/// In lower case, and without the ending of a large-count form.
fn plain_name(name: &str) -> String {
    let name = name.to_ascii_lowercase();
    name.strip_suffix("_c").unwrap_or(&name).to_owned()
}

pub(super) fn are_interchangeable(first: &str, second: &str) -> bool {
    let names = [plain_name(first), plain_name(second)];
    let is_in = |row: &str, name: &str| {
        row.split_whitespace().any(|own| format!("MPI_{own}").eq_ignore_ascii_case(name))
    };
    names[0] == names[1]
        || INTERCHANGEABLE.iter().any(|row| names.iter().all(|name| is_in(row, name)))
}

pub(super) fn look_up(name: &str) -> MpiFunction {
    let unknown = MpiFunction { class: Other, form: CallForm::Blocking };
    FUNCTIONS.get(&plain_name(name)).copied().unwrap_or(unknown)
}
