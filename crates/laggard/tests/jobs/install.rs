//! The executable away from its checkout, and what comes with it.

use std::process::Command;

use object::{Object, ObjectSymbol};

use crate::harness::{LAGGARD, Mpi, repository, shell, skip};

#[test]
fn a_plain_user_records_with_a_read_only_home_and_tmp_mounted_noexec() {
    if !Command::new("unshare").args(["--mount", "true"]).status().unwrap().success() {
        return skip("it needs root and mount namespaces");
    }
    // Only the executable and the program are copied into the new /tmp, and the checkout is hidden.
    let script = r#"exec 3<"$0" 4<"$1"; checkout=$(realpath "$2")
        mount -t tmpfs tmpfs "$checkout"
        for place in /tmp /var/tmp /dev/shm; do mount -t tmpfs -o noexec tmpfs $place; done
        mkdir /tmp/home /tmp/work; mount -t tmpfs -o ro tmpfs /tmp/home; mount -t tmpfs tmpfs /tmp/work
        cd /tmp/work; cat <&3 >laggard; cat <&4 >app; chmod 755 laggard app
        exec env -u XDG_CACHE_HOME -u TMPDIR HOME=/tmp/home setpriv --reuid 65534 --regid 65534 --clear-groups sh -ec '
            ./laggard run -o out -- mpirun.mpich -n 2 ./app sleeper 2>&1; ls out/.probe out/report.html
            ./laggard demo --launcher mpirun.mpich
            ./laggard doctor --launcher mpirun.mpich'"#;
    let (program, checkout) = (Mpi::debian("mpich").build("causes.c", &[]), repository(""));
    let arguments = [script, program.to_str().unwrap(), checkout.to_str().unwrap()];
    let outcome =
        shell(r#"exec unshare --mount sh -ec "$1" "$0" "$2" "$3""#, &arguments).succeeded();
    for words in
        ["doze on rank 0", "liblaggard_probe", "demo::refine on rank 0", "probe       limited"]
    {
        assert!(outcome.stdout.contains(words), "{words}");
    }
}

#[test]
fn the_executable_links_to_no_mpi() {
    let bytes = std::fs::read(LAGGARD).unwrap();
    let elf = object::read::elf::ElfFile64::<object::Endianness>::parse(&*bytes).unwrap();
    let names: Vec<_> = elf.dynamic_symbols().flat_map(|symbol| symbol.name()).collect();
    assert!(names.contains(&"dlopen") && names.iter().all(|name| !name.contains("MPI_")));
    let libraries = shell(r#"ldd "$0""#, &[]).succeeded().stdout;
    assert!(libraries.contains("libc.so") && !libraries.contains("libmpi"));
}

/// `cargo install --git` searches all folders but hidden ones, and wants one package with programs.
#[test]
fn only_one_package_in_sight_has_a_program() {
    let script = r#"cd "$1"; find . -name '.?*' -prune -o -name target -prune -o -name node_modules -prune \
        -o -path '*/src/main.rs' -print -o -path '*/src/bin' -print \
        -o -name Cargo.toml -exec grep -lF '[[bin]]' {} \;"#;
    let found = shell(script, &[repository("").to_str().unwrap()]).succeeded().stdout;
    assert_eq!(found, "./crates/laggard/src/main.rs\n");
}

#[test]
fn manual_pages_and_completions_have_the_users_commands_and_no_others() {
    let script = r#""$0" manual-pages . && "$0" completions bash >completions && ls && cat laggard-run.1
        bash -c '. ./completions; COMP_WORDS=(laggard run --stop); COMP_CWORD=2
            _laggard laggard --stop run; echo "completed ${COMPREPLY[*]}"'
        ! grep -l sidecar ./*"#;
    let printed = shell(script, &[]).succeeded().stdout;
    for words in ["laggard.1", "laggard-doctor.1", ".SH EXAMPLES", "completed --stop-on-hang\n"] {
        assert!(printed.contains(words), "{words}");
    }
}
