//! What the commands print for the kept recordings and traces, against the files in `expected/`.
//!
//! The tests need no MPI. After a change of output that is meant, update the files and read their diff:
//!
//! ```sh
//! LAGGARD_UPDATE_SNAPSHOTS=1 cargo test -p laggard --test snapshots
//! ```

mod digest;
mod snapshot;

use snapshot::{Snapshot, inputs_in};

#[test]
fn recordings() {
    for input in inputs_in("recordings/v1") {
        let mut snapshot = Snapshot::of(&input);
        snapshot.text_and_json(&format!("report {input}"));
        snapshot.text(&format!("report {input} --memory"));
        snapshot.text(&format!("report {input} --placement"));
        snapshot.text_and_json(&format!("predict {input}"));
        snapshot.text_and_json(&format!("sensitivity {input}"));
        snapshot.check();
    }
}

#[test]
fn traces() {
    for input in inputs_in("scalasca") {
        let mut snapshot = Snapshot::of(&input);
        snapshot.text_and_json(&format!("report {input}"));
        snapshot.json(&format!("predict {input} --add-latency 50us"));
        snapshot.check();
    }
}

#[test]
fn comparisons() {
    let mut snapshot = Snapshot::of("compare");
    snapshot.text_and_json("compare recordings/v1/delay recordings/v1/summary");
    snapshot.text_and_json("compare recordings/v1/calls recordings/v1/deadlock");
    snapshot.text_and_json("compare scalasca/late_sender scalasca/ring_halo scalasca/wavefront");
    snapshot.check();
}

#[test]
fn predictions() {
    let mut snapshot = Snapshot::of("predict");
    snapshot.text_and_json("predict scalasca/ring_halo");
    snapshot.text_and_json("predict scalasca/random_1 --ideal");
    snapshot.text_and_json("predict scalasca/p2p_variants --bandwidth 100Mbit/s --transport tcp");
    snapshot.text_and_json("predict scalasca/wavefront --latency 1ms --overhead 5us");
    snapshot.text_and_json("predict scalasca/chain --balance main");
    snapshot.text_and_json("predict recordings/v1/delay --speed-up main=2x");
    snapshot.text_and_json("sensitivity scalasca/wavefront");
    snapshot.check();
}

#[test]
fn schemas() {
    for command in
        ["report", "compare", "predict", "sensitivity", "breakdown", "variables", "doctor"]
    {
        let mut snapshot = Snapshot::of(&format!("schema/{command}"));
        snapshot.schema(command);
        snapshot.check();
    }
}
