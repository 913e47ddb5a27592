//! Every wrapped function, by family, with its number of arguments.
//!
//! Local queries such as `MPI_Comm_rank` neither wait, move data nor allocate, and are left alone.

use crate::entry::export;
use crate::shapes;
use crate::wrappers::collective::collective;
use crate::wrappers::communicator::{self, Making};
use crate::wrappers::file::{self, AT, HERE, READS, WRITES};
use crate::wrappers::tools::{self, categories, variables};
use crate::wrappers::{
    completion, datatype, lifecycle, local, one_sided, plain, point_to_point as p2p,
};

/// Functions that have one form.
macro_rules! single {
    ($($form:ident $wrapper:expr => $($name:ident $arity:literal),+;)*) => {
        $($(export!([$name], $wrapper, $arity, $form, false);)+)*
    };
}

/// Functions that also have a large-count form.
macro_rules! counted {
    ($($form:ident $wrapper:expr => $($name:ident $arity:expr),+;)*) => {$($(
        export!([$name], $wrapper, $arity, $form, false);
        export!([$name _c], $wrapper, $arity, $form, true);
    )+)*};
}

/// Collectives, in their blocking, immediate and persistent forms.
macro_rules! collectives {
    ($($name:ident $immediate:ident => $shape:ident;)*) => {$(
        const _: () = {
            use shapes::Shaped;
            const ARITY: usize = shapes::$shape::SHAPE.comm + 1;
            counted! {
                Blocking collective::<shapes::$shape> => $name ARITY;
                Immediate collective::<shapes::$shape> => $immediate ARITY + 1;
            }
            export!([$name _init], collective::<shapes::$shape>, ARITY + 2, Persistent, false);
            export!([$name _init_c], collective::<shapes::$shape>, ARITY + 2, Persistent, true);
        };
    )*};
}

single! {
    Blocking lifecycle::init => Init 2, Init_thread 4;
    Blocking lifecycle::finalize => Finalize 0;
    Blocking lifecycle::abort => Abort 2;
    Blocking lifecycle::pcontrol => Pcontrol 1;
    Blocking lifecycle::session_init => Session_init 3;
    Blocking plain => Session_finalize 1;
    Blocking plain => Open_port 2, Close_port 1, Publish_name 3, Unpublish_name 3, Lookup_name 3;
}

// Point-to-point
counted! {
    Blocking p2p::send::<false> => Send 6, Ssend 6, Rsend 6;
    Immediate p2p::send::<false> => Isend 7, Issend 7, Irsend 7;
    Persistent p2p::send::<false> => Send_init 7, Ssend_init 7, Rsend_init 7;
    Blocking p2p::send::<true> => Bsend 6;
    Immediate p2p::send::<true> => Ibsend 7;
    Persistent p2p::send::<true> => Bsend_init 7;
    Blocking p2p::receive => Recv 7;
    Immediate p2p::receive => Irecv 7;
    Persistent p2p::receive => Recv_init 7;
    Blocking p2p::send_receive::<8> => Sendrecv 12;
    Immediate p2p::send_receive::<8> => Isendrecv 12;
    Blocking p2p::send_receive::<5> => Sendrecv_replace 9;
    Immediate p2p::send_receive::<5> => Isendrecv_replace 9;
    Blocking p2p::receive_matched => Mrecv 5;
    Immediate p2p::receive_matched => Imrecv 5;
    Blocking plain => Buffer_detach 2, Comm_detach_buffer 3, Session_detach_buffer 3;
    Persistent p2p::partitioned::<true> => Psend_init 9;
    Persistent p2p::partitioned::<false> => Precv_init 9;
}
single! {
    Blocking plain => Buffer_flush 0, Comm_flush_buffer 1, Session_flush_buffer 1;
    Immediate plain => Buffer_iflush 1, Comm_iflush_buffer 2, Session_iflush_buffer 2;
    Blocking p2p::ready => Pready 2, Pready_range 3, Pready_list 3;
    Blocking p2p::arrived => Parrived 3;
    Blocking p2p::probe::<false> => Probe 4;
    Blocking p2p::probe::<true> => Mprobe 5;
    Blocking p2p::poll_probe::<false> => Iprobe 5;
    Blocking p2p::poll_probe::<true> => Improbe 6;
}

// Requests
single! {
    Blocking completion::wait => Wait 2;
    Blocking completion::test::<false> => Test 3;
    Blocking completion::test::<true> => Request_get_status 3;
    Blocking completion::many::<completion::All, false> => Waitall 3;
    Blocking completion::many::<completion::All, true> => Testall 4, Request_get_status_all 4;
    Blocking completion::many::<completion::Any, false> => Waitany 4;
    Blocking completion::many::<completion::Any, true> => Testany 5, Request_get_status_any 5;
    Blocking completion::many::<completion::Several, false> => Waitsome 5;
    Blocking completion::many::<completion::Several, true> => Testsome 5, Request_get_status_some 5;
    Blocking completion::start => Start 1, Startall 2;
    Blocking completion::free => Request_free 1;
    Blocking plain => Cancel 1;
    Immediate plain => Grequest_start 5;
}

// Collectives
single! {
    Blocking collective::<shapes::Barrier> => Barrier 1;
    Immediate collective::<shapes::Barrier> => Ibarrier 2;
    Persistent collective::<shapes::Barrier> => Barrier_init 3;
}
collectives! {
    Bcast Ibcast => Bcast;
    Gather Igather => Gather;
    Gatherv Igatherv => Gatherv;
    Scatter Iscatter => Scatter;
    Scatterv Iscatterv => Scatterv;
    Allgather Iallgather => Allgather;
    Allgatherv Iallgatherv => Allgatherv;
    Alltoall Ialltoall => Alltoall;
    Alltoallv Ialltoallv => Alltoallv;
    Alltoallw Ialltoallw => Alltoallw;
    Reduce Ireduce => Reduce;
    Allreduce Iallreduce => Allreduce;
    Reduce_scatter Ireduce_scatter => ReduceScatter;
    Reduce_scatter_block Ireduce_scatter_block => ReduceScatterBlock;
    Scan Iscan => Scan;
    Exscan Iexscan => Scan;
    Neighbor_allgather Ineighbor_allgather => NeighbourAllgather;
    Neighbor_allgatherv Ineighbor_allgatherv => NeighbourAllgatherv;
    Neighbor_alltoall Ineighbor_alltoall => NeighbourAlltoall;
    Neighbor_alltoallv Ineighbor_alltoallv => NeighbourAlltoallv;
    Neighbor_alltoallw Ineighbor_alltoallw => NeighbourAlltoallw;
}

// Communicators
single! {
    Blocking communicator::duplicate::<0> => Comm_dup 2, Comm_dup_with_info 3;
    Immediate communicator::duplicate::<0> => Comm_idup 3, Comm_idup_with_info 4;
    Blocking communicator::make::<{ Making::FROM_PARENT }> =>
        Comm_create 3, Comm_split 4, Comm_split_type 5, Intercomm_merge 3, Cart_create 6,
        Cart_sub 3, Graph_create 6, Dist_graph_create 9, Dist_graph_create_adjacent 10;
    Blocking communicator::make::<{ Making::FROM_GROUP }> => Comm_create_group 4;
    Blocking communicator::make::<{ Making::BRIDGE }> => Intercomm_create 6;
    Blocking communicator::from_session =>
        Comm_create_from_group 5, Intercomm_create_from_groups 8;
    Blocking communicator::connect::<1> => Comm_accept 5, Comm_connect 5, Comm_join 2;
    Blocking communicator::connect::<2> => Comm_spawn 8, Comm_spawn_multiple 9;
    Blocking communicator::free => Comm_free 1, Comm_disconnect 1;
}

// One-sided
counted! {
    Blocking communicator::window::<4> => Win_create 6;
    Blocking communicator::window::<3> => Win_allocate 6, Win_allocate_shared 6;
    Blocking one_sided::put_or_get::<true> => Put 8, Accumulate 9;
    Immediate one_sided::put_or_get::<true> => Rput 9, Raccumulate 10;
    Blocking one_sided::get_accumulate => Get_accumulate 12;
    Immediate one_sided::get_accumulate => Rget_accumulate 13;
    Blocking one_sided::put_or_get::<false> => Get 8;
    Immediate one_sided::put_or_get::<false> => Rget 9;
}
single! {
    Blocking communicator::window::<1> => Win_create_dynamic 3;
    Blocking one_sided::free => Win_free 1;
    Blocking one_sided::atomic::<2> => Fetch_and_op 7;
    Blocking one_sided::atomic::<3> => Compare_and_swap 7;
    Blocking one_sided::fence => Win_fence 2;
    Blocking one_sided::open::<true> => Win_start 3;
    Blocking one_sided::open::<false> => Win_post 3;
    Blocking one_sided::close::<true> => Win_complete 1;
    Blocking one_sided::close::<false> => Win_wait 1;
    Blocking one_sided::test => Win_test 2;
    Blocking one_sided::lock::<false> => Win_lock 4;
    Blocking one_sided::lock::<true> => Win_lock_all 2;
    Blocking one_sided::unlock::<false> => Win_unlock 2;
    Blocking one_sided::unlock::<true> => Win_unlock_all 1;
    Blocking one_sided::flush::<false> => Win_flush 2, Win_flush_local 2;
    Blocking one_sided::flush::<true> => Win_flush_all 1, Win_flush_local_all 1;
    Blocking plain => Win_sync 1;
}

// Files
counted! {
    Blocking file::independent::<READS, HERE> => File_read 5, File_read_shared 5;
    Blocking file::independent::<READS, AT> => File_read_at 6;
    Blocking file::independent::<WRITES, HERE> => File_write 5, File_write_shared 5;
    Blocking file::independent::<WRITES, AT> => File_write_at 6;
    Immediate file::independent::<READS, HERE> => File_iread 5, File_iread_shared 5;
    Immediate file::independent::<READS, AT> => File_iread_at 6;
    Immediate file::independent::<WRITES, HERE> => File_iwrite 5, File_iwrite_shared 5;
    Immediate file::independent::<WRITES, AT> => File_iwrite_at 6;
    Blocking file::collective::<READS, HERE> => File_read_all 5, File_read_ordered 5;
    Blocking file::collective::<READS, AT> => File_read_at_all 6;
    Blocking file::collective::<WRITES, HERE> => File_write_all 5, File_write_ordered 5;
    Blocking file::collective::<WRITES, AT> => File_write_at_all 6;
    Immediate file::collective::<READS, HERE> => File_iread_all 5;
    Immediate file::collective::<READS, AT> => File_iread_at_all 6;
    Immediate file::collective::<WRITES, HERE> => File_iwrite_all 5;
    Immediate file::collective::<WRITES, AT> => File_iwrite_at_all 6;
    Blocking file::begin::<READS, HERE> => File_read_all_begin 4, File_read_ordered_begin 4;
    Blocking file::begin::<READS, AT> => File_read_at_all_begin 5;
    Blocking file::begin::<WRITES, HERE> => File_write_all_begin 4, File_write_ordered_begin 4;
    Blocking file::begin::<WRITES, AT> => File_write_at_all_begin 5;
}
single! {
    Blocking file::open => File_open 5;
    Blocking file::close => File_close 1;
    Blocking file::manage =>
        File_set_view 6, File_set_size 2, File_preallocate 2, File_sync 1, File_set_atomicity 2,
        File_set_info 2, File_seek_shared 3;
    Blocking file::end =>
        File_read_all_end 3, File_read_at_all_end 3, File_read_ordered_end 3,
        File_write_all_end 3, File_write_at_all_end 3, File_write_ordered_end 3;
    Blocking plain => File_delete 2;
}

// Local calls that allocate
counted! {
    Blocking local::makes::<{ local::DATATYPE }> =>
        Type_contiguous 3, Type_vector 5, Type_create_hvector 5, Type_indexed 5,
        Type_create_hindexed 5, Type_create_indexed_block 5, Type_create_hindexed_block 5,
        Type_create_struct 5, Type_create_subarray 7, Type_create_darray 10, Type_create_resized 4;
    Blocking local::makes::<{ local::OPERATION }> => Op_create 3;
    Blocking local::allocates => Buffer_attach 2, Comm_attach_buffer 3, Session_attach_buffer 3;
}
single! {
    Blocking local::makes::<{ local::DATATYPE }> => Type_dup 2;
    Blocking local::makes::<{ local::GROUP }> =>
        Comm_group 2, Comm_remote_group 2, Win_get_group 2, File_get_group 2, Group_incl 4,
        Group_excl 4, Group_range_incl 4, Group_range_excl 4, Group_union 3, Group_intersection 3,
        Group_difference 3, Group_from_session_pset 3;
    Blocking local::makes::<{ local::INFO }> =>
        Info_create 1, Info_dup 2, Comm_get_info 2, Win_get_info 2, File_get_info 2,
        Info_create_env 3, Get_hw_resource_info 1, Session_get_info 2, Session_get_pset_info 3;
    Blocking local::frees::<{ local::DATATYPE }> => Type_free 1;
    Blocking local::frees::<{ local::GROUP }> => Group_free 1;
    Blocking local::frees::<{ local::INFO }> => Info_free 1;
    Blocking local::frees::<{ local::OPERATION }> => Op_free 1;
    Blocking local::registers::<1> =>
        Comm_create_errhandler 2, Win_create_errhandler 2, File_create_errhandler 2,
        Session_create_errhandler 2;
    Blocking local::registers::<2> =>
        Comm_create_keyval 4, Type_create_keyval 4, Win_create_keyval 4, Keyval_create 4;
    Blocking datatype::commit => Type_commit 1;
    Blocking local::allocates =>
        Alloc_mem 3, Info_set 3, Comm_set_info 2, Win_set_info 2, Comm_set_attr 3,
        Type_set_attr 3, Win_set_attr 3, Attr_put 3, Win_attach 3;
}

// The tool information interface
single! {
    Blocking tools::init => T_init_thread 2;
    Blocking tools::finalize => T_finalize 0;
    Blocking variables::count => T_pvar_get_num 1;
    Blocking variables::info => T_pvar_get_info 13;
    Blocking variables::index => T_pvar_get_index 3;
    Blocking variables::open => T_pvar_handle_alloc 5;
    Blocking variables::close => T_pvar_handle_free 2;
    Blocking variables::close_session => T_pvar_session_free 1;
    Blocking variables::read => T_pvar_read 3;
    Blocking variables::refuse::<false> => T_pvar_start 2, T_pvar_stop 2;
    Blocking variables::refuse::<true> => T_pvar_write 3, T_pvar_reset 2, T_pvar_readreset 3;
    Blocking categories::count => T_category_get_num 1;
    Blocking categories::info => T_category_get_info 8;
    Blocking categories::index => T_category_get_index 2;
    Blocking categories::count_events => T_category_get_num_events 2;
    Blocking categories::members::<{ categories::VARIABLE }> => T_category_get_pvars 3;
    Blocking categories::members::<{ categories::SUBCATEGORY }> => T_category_get_categories 3;
    Blocking categories::members::<{ categories::OTHER }> =>
        T_category_get_cvars 3, T_category_get_events 3;
}
