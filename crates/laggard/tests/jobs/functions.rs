//! The probe's table of functions against each library's `mpi.h`. With `scripts/test-other-mpis`
//! that is also the header of MPI 5.0's standard ABI.

use std::collections::BTreeSet;

use crate::harness::{Mpi, on_each_mpi, shell};

/// The functions that neither wait for other ranks, send data, nor make an object that can leak.
/// A `*` stands for any beginning or ending. Large-count forms go with their functions.
const LOCAL: &str = "Abi_* Add_error_* Address Aint_* Attr_delete Attr_get Cart_coords Cart_get \
    Cart_map Cart_rank Cart_shift Cartdim_get Comm_compare Comm_get_name Comm_get_parent Comm_rank \
    Comm_remote_size Comm_set_name Comm_size Comm_test_inter Dims_create Dist_graph_neighbors* \
    Errhandler_* Error_* File_get_* File_seek Finalized Free_mem Get_* Graph_get Graph_map \
    Graph_neighbors* Graphdims_get Grequest_complete Group_compare Group_rank Group_size \
    Group_translate_ranks Info_delete Info_get* Initialized Is_thread_main Keyval_free \
    Op_commutative Pack* Query_thread Reduce_local Register_datarep Remove_error_* Session_get_n* \
    Session_set_info Status_* T_* Test_cancelled Topo_test Type_create_f90_* Type_extent Type_get_* Type_lb \
    Type_match_size Type_set_name Type_size* Type_ub Unpack* Win_detach Win_get_name Win_set_name \
    Win_shared_query Wtick Wtime *_call_errhandler *_get_errhandler *_set_errhandler *_get_attr \
    *_delete_attr *_free_keyval *_c2f *_f2c *_fromint *_toint";
/// MPI 3.0 removed these, which MPICH still declares. They are local too.
const REMOVED: &str = "Type_hindexed Type_hvector Type_struct";

fn is_left_alone(function: &str) -> bool {
    let function = function.strip_suffix("_c").unwrap_or(function);
    LOCAL.split_whitespace().chain(REMOVED.split(' ')).any(|pattern| {
        match pattern.split_once('*') {
            Some((start, end)) => function.starts_with(start) && function.ends_with(end),
            None => function == pattern,
        }
    })
}

/// The header's functions, without `MPI_`.
fn declared(mpi: &Mpi) -> BTreeSet<String> {
    let script = r#"echo '#include <mpi.h>' >all.c; "$1" -E -P all.c -o all.i"#;
    let outcome = shell(script, &[&mpi.tool("mpicc")]).succeeded();
    let header = std::fs::read_to_string(outcome.folder.path().join("all.i")).unwrap();
    let declarations = header.split(" PMPI_").skip(1).filter_map(|text| text.split_once('('));
    let names = declarations.map(|(name, _)| name.trim().to_owned());
    // Messages on deprecated functions name others.
    names.filter(|name| !name.contains(' ')).collect()
}

/// The functions that the probe exports, without `MPI_`.
fn wrapped() -> BTreeSet<String> {
    let script = r#""$0" run --no-report -o out -- sh -c 'nm -D --defined-only "${LD_PRELOAD%%:*}" >symbols'"#;
    let outcome = shell(script, &[]).succeeded();
    let symbols = std::fs::read_to_string(outcome.folder.path().join("symbols")).unwrap();
    symbols.lines().filter_map(|line| Some(line.split_once(" MPI_")?.1.to_owned())).collect()
}

#[test]
fn every_function_of_the_header_is_wrapped_or_is_local() {
    let wrapped = wrapped();
    on_each_mpi(|mpi| {
        let declared = declared(mpi);
        assert!(declared.len() > 400, "{declared:?}");
        let missing = declared.difference(&wrapped).filter(|own| !is_left_alone(own));
        assert_eq!(missing.collect::<Vec<_>>(), [""; 0]);
    });
}
