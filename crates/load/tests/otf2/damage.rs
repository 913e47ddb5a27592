//! Missing, cut and mutated files.

use std::fs;
use std::path::{Path, PathBuf};

use laggard_load::load_otf2;
use laggard_model::{Ending, Run};
use tempfile::tempdir;

use crate::script::Script;
use crate::{assert_sound, codes, load, notice, report, traces};

fn load_after(damage: impl FnOnce(&Path)) -> Run {
    let folder = tempdir().unwrap();
    let anchor = traces::copy_scalasca("ring_halo", folder.path());
    damage(folder.path());
    let run = load(&anchor);
    assert_eq!(report(run.clone()).run.complete, run.complete);
    run
}

fn cut(file: PathBuf, length: usize) {
    fs::write(&file, &fs::read(&file).unwrap()[..length]).unwrap();
}

fn ranks(run: &Run) -> Vec<u32> {
    run.processes.iter().map(|process| process.rank.0).collect()
}

#[test]
fn a_rank_without_events_or_without_its_mapping_tables_is_left_out_and_named() {
    for file in ["traces/2.evt", "traces/2.def"] {
        let removed = load_after(|folder| fs::remove_file(folder.join(file)).unwrap());
        let emptied = load_after(|folder| cut(folder.join(file), 0));
        for run in [removed, emptied] {
            assert_eq!((run.world_size, run.complete), (6, false));
            assert_eq!((ranks(&run), codes(&run)), (vec![0, 1, 3, 4, 5], vec!["missing_ranks"]));
            let message = notice(&run, "missing_ranks");
            assert!(message.contains("rank 2 ") && message.contains(file), "{message}");
        }
    }
}

#[test]
fn a_score_p_trace_without_any_local_definitions_is_doubted() {
    let run = load_after(|folder| {
        (0..6).for_each(|rank| fs::remove_file(folder.join(format!("traces/{rank}.def"))).unwrap());
    });
    assert!(notice(&run, "missing_local_definitions").contains("ranks 0-5"));
}

#[test]
fn a_cut_rank_stops_where_its_file_does() {
    let whole = load_after(|_| {});
    let run = load_after(|f| cut(f.join("traces/4.evt"), 1000));
    assert_eq!((run.complete, codes(&run)), (false, vec!["truncated"]));
    assert!(notice(&run, "truncated").contains("4.evt: the file is cut off after 1000 bytes"));
    let kept = &run.processes[4].threads[0].times;
    let all = &whole.processes[4].threads[0].times;
    assert!(kept.len() > 30 && all.starts_with(&kept[..kept.len() - 1]));
    assert!(matches!(run.processes[4].ending, Ending::Stopped { .. }));
    assert_eq!(run.processes[3].ending, Ending::Finished);
}

#[test]
fn cut_definitions_give_a_result_if_the_ranks_are_known_and_an_error_if_not() {
    let folder = tempdir().unwrap();
    let anchor = traces::copy_scalasca("ring_halo", folder.path());
    let file = anchor.with_extension("def");
    cut(file.clone(), fs::read(&file).unwrap().len() - 20);
    assert_eq!(codes(&load(&anchor))[0], "damaged_definitions");
    cut(file, 100);
    let error = load_otf2(&anchor, &|_, _| {}).unwrap_err().to_string();
    assert!(error.contains("traces.def: the file is cut off"), "{error}");
}

#[test]
fn an_archive_without_its_folder_is_an_error_that_names_a_file() {
    let folder = tempdir().unwrap();
    let anchor = traces::copy_scalasca("chain", folder.path());
    fs::remove_dir_all(folder.path().join("traces")).unwrap();
    let error = load_otf2(&anchor, &|_, _| {}).unwrap_err().to_string();
    assert!(error.contains("0.evt: the file is missing; copy the whole folder"), "{error}");
}

#[test]
fn a_missing_thread_is_named_and_its_rank_is_kept() {
    let mut script = Script::new(1);
    script.rank(0).finalize(10);
    script.thread(0, 1).work("helper", 5);
    let (folder, anchor) = script.write();
    fs::remove_file(folder.path().join("traces/4294967296.evt")).unwrap();
    let run = load(&anchor);
    assert_eq!((ranks(&run), run.complete, codes(&run)), (vec![0], false, vec!["missing_threads"]));
}

#[test]
fn an_absurd_timestamp_ends_the_rank_and_one_that_runs_backwards_is_reported() {
    const TIMESTAMP: usize = 0x8a;
    for (byte, value, code) in
        [(TIMESTAMP + 8, 0x7f, "truncated"), (TIMESTAMP + 4, 0, "time_runs_backwards")]
    {
        let folder = tempdir().unwrap();
        let anchor = traces::copy_scalasca("chain", folder.path());
        let file = folder.path().join("traces/1.evt");
        let mut bytes = fs::read(&file).unwrap();
        assert_eq!(bytes[TIMESTAMP], 5);
        bytes[byte] = value;
        fs::write(file, bytes).unwrap();
        assert_eq!(codes(&load(&anchor)), [code]);
    }
}

#[test]
fn undefined_regions_and_peers_are_reported() {
    let mut script = Script::new(1);
    let rank = script.rank(0).events("Enter 4000000000").at(3).events("Leave 4000000000");
    rank.call("MPI_Send", 4, "MpiSend 9 0 0 8").call("MPI_Send", 5, "MpiSend 0 77 0 8").finalize(9);
    let run = script.load();
    assert!(notice(&run, "undefined_references").contains("3 in all"));
    assert!(run.processes[0].threads[0].sends.is_empty());
}

#[test]
fn deep_recursion_is_folded_and_keeps_its_mpi_calls() {
    let mut script = Script::new(1);
    let deep = (0..5000).fold(script.rank(0), |thread, _| thread.enter("descend"));
    let deep = deep.call("MPI_Comm_rank", 2, "");
    (0..5000).fold(deep, |thread, _| thread.leave("descend")).finalize(3);
    let run = script.load();
    assert_eq!(codes(&run), ["call_paths_shortened"]);
    let paths = run.processes[0].threads[0].activities.iter().map(|a| a.path().unwrap());
    let deepest = paths.map(|path| run.tree.names(path)).max_by_key(Vec::len).unwrap();
    assert_eq!((deepest.len(), deepest[1000]), (1001, "MPI_Comm_rank"));
}

#[test]
fn communicators_past_the_limit_are_refused_before_they_are_built() {
    let mut script = Script::new(900);
    script.rank(0).finalize(2);
    (0..300_000).for_each(|window| _ = script.define(&format!("RmaWin {window} 0")));
    let error = load_otf2(&script.write().1, &|_, _| {}).unwrap_err().to_string();
    assert!(error.contains("more than 268435456 members"), "{error}");
}

/// Changes a few bytes of each file of an archive in turn, many times over.
pub fn assert_survives_mutation(anchor: &Path, rounds: usize) {
    let mut state = 0x9e37_79b9_7f4a_7c15u64;
    let mut below = |limit: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % limit
    };
    let listed = fs::read_dir(anchor.with_extension("")).unwrap();
    let mut files: Vec<_> = listed.map(|entry| entry.unwrap().path()).collect();
    files.extend([anchor.into(), anchor.with_extension("def")]);
    files.sort();
    let mut loaded = 0;
    for file in files.iter().cycle().take(rounds) {
        let whole = fs::read(file).unwrap();
        let mut bytes = whole.clone();
        for _ in 0..=below(3) {
            let at = below(bytes.len());
            bytes[at] = [0, 1, 0xff, bytes[at] ^ 1, below(90) as u8, below(256) as u8][below(6)];
        }
        fs::write(file, bytes).unwrap();
        if let Ok(run) = load_otf2(anchor, &|_, _| {}) {
            assert_sound(&run);
            report(run);
            loaded += 1;
        }
        fs::write(file, whole).unwrap();
    }
    assert!(loaded > rounds / 2);
}

#[test]
fn mutated_score_p_traces_never_panic() {
    for name in ["p2p_variants", "split_comm"] {
        let folder = tempdir().unwrap();
        assert_survives_mutation(&traces::copy_scalasca(name, folder.path()), 400);
    }
}
