//! Laggard's idea of each library's binary interface is that of its `mpi.h`.

use std::collections::BTreeMap;
use std::process::Command;

use laggard_mpi::{Status, StatusBuffer, load_globally};
use tempfile::TempDir;

use crate::harness::{execute, on_each_mpi, repository};

/// A library cannot be unloaded, so the test runs itself again for each, as one rank.
#[test]
fn constants_and_layouts_are_those_of_the_header() {
    const LIBRARY: &str = "LAGGARD_TEST_CONSTANTS";
    let Ok(library) = std::env::var(LIBRARY) else {
        return on_each_mpi(|mpi| {
            let library =
                mpi.build("constants.c", &["-shared", "-fPIC", "-Wno-deprecated-declarations"]);
            let test = mpi.job_of(std::env::current_exe().unwrap()).ranks(1).args("abi::constants");
            let variables = [(LIBRARY.into(), library.to_str().unwrap().into())];
            assert!(
                execute(TempDir::new().unwrap(), &test.words(), &variables)
                    .succeeded()
                    .stdout
                    .contains("1 passed")
            );
        });
    };
    let address = load_globally(library.as_ref()).unwrap();
    let (mut header, mut status) = ([0isize; 34], StatusBuffer::default());
    // SAFETY: the library has these functions, and both buffers have room.
    let (mpi, status) = unsafe {
        let call = |name, argument: usize| {
            std::mem::transmute::<usize, extern "C" fn(usize)>(address(name).unwrap())(argument)
        };
        let mpi = laggard_mpi::Mpi::detect(&address).unwrap();
        call(c"constants", header.as_mut_ptr() as usize);
        call(c"fill", status.as_mut_ptr() as usize);
        let status = mpi.status(status.as_ptr() as usize, 0);
        call(c"MPI_Finalize", 0);
        (mpi, status)
    };
    let abi = &mpi.abi;
    let layout =
        [8, 8, abi.status_size, abi.source_offset, abi.source_offset + 4, abi.source_offset + 8];
    let handles =
        [abi.comm_world, abi.comm_self, abi.comm_null, abi.request_null, abi.byte, abi.no_op];
    let words = [
        &[abi.handle_size; 7][..],
        &layout,
        &handles.map(|handle| handle.0),
        &[abi.status_ignore, abi.status_ignore, abi.in_place],
    ];
    let ints = [
        abi.any_source,
        abi.any_tag,
        abi.proc_null,
        abi.root,
        abi.undefined,
        abi.cart,
        abi.graph,
        abi.dist_graph,
        abi.err_truncate,
        abi.err_in_status,
        abi.err_pending,
        abi.lock_exclusive,
    ];
    let own: Vec<isize> = words
        .concat()
        .into_iter()
        .map(|word| word as isize)
        .chain(ints.map(|int| int as isize))
        .collect();
    assert_eq!(own, header);
    assert!(abi.status_size <= size_of::<StatusBuffer>());
    assert_eq!(
        status,
        Status { source: 1, tag: 2, error: 3, bytes: 5_000_000_000, cancelled: true }
    );
}

/// The probe passes on as many arguments as its table says, so one too few would be garbage.
#[test]
fn the_probes_table_has_each_functions_number_of_arguments() {
    let table = std::fs::read_to_string(repository("crates/probe/src/table.rs")).unwrap();
    let words: Vec<&str> =
        table.split([' ', ',', ';', '\n']).filter(|word| !word.is_empty()).collect();
    let arities: BTreeMap<&str, usize> =
        words.windows(2).filter_map(|pair| Some((pair[0], pair[1].parse().ok()?))).collect();
    on_each_mpi(|mpi| {
        let source = repository("crates/laggard/tests/programs/constants.c");
        let header =
            Command::new(mpi.tool("mpicc")).args(["-E", "-P"]).arg(source).output().unwrap().stdout;
        let mut checked = 0;
        for declaration in String::from_utf8_lossy(&header).split("int MPI_").skip(1) {
            let Some((name, arguments)) = declaration.split(')').next().unwrap().split_once('(')
            else {
                continue;
            };
            if let Some(&arity) = arities.get(name.trim().trim_end_matches("_c")) {
                let count = arguments
                    .split(',')
                    .filter(|argument| !matches!(argument.trim(), "void" | "..."))
                    .count();
                assert_eq!(arity, count, "MPI_{name}");
                checked += 1;
            }
        }
        assert!(checked > 120, "{checked}");
    });
}
