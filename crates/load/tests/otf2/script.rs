//! Made-up traces, written by the real OTF2 library. Times are in milliseconds.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use laggard_model::Run;
use tempfile::TempDir;

use crate::{load, traces};

pub const BARRIER: &str = "MpiCollectiveBegin; MpiCollectiveEnd 0 0 -1 0 0";

/// Communicator 0 is the world, and group 1 is its group.
pub struct Script {
    lines: Vec<String>,
    regions: Vec<String>,
    /// How far each location has got.
    clocks: BTreeMap<u64, u64>,
}

pub struct Thread<'a> {
    script: &'a mut Script,
    location: u64,
}

impl Script {
    pub fn new(ranks: u64) -> Self {
        let mut script = Script { lines: Vec::new(), regions: Vec::new(), clocks: BTreeMap::new() };
        let all: Vec<_> = (0..ranks).map(|rank| rank.to_string()).collect();
        let all = all.join(" ");
        script.define("ClockProperties 1000 0; String 0 ");
        script.define(&format!("Group 0 4 4 0 {all}; Group 1 5 4 0 {all}; Comm 0 1"));
        for rank in 0..ranks {
            script.define(&format!("LocationGroup {rank} 0"));
        }
        script
    }

    /// Adds definitions, separated by semicolons.
    pub fn define(&mut self, records: &str) -> &mut Self {
        self.lines.extend(records.split("; ").map(String::from));
        self
    }

    /// The id of a region, and of the string that is its name. The name decides what kind it is.
    pub fn region(&mut self, name: &str) -> usize {
        if let Some(index) = self.regions.iter().position(|known| known == name) {
            return index + 1;
        }
        self.regions.push(name.into());
        let id = self.regions.len();
        let role_and_paradigm = match name {
            "parallel" => "5 3",
            "barrier" => "16 3",
            "COMPUTE IDLE" => "31 5",
            _ if name.starts_with("cuda") => "2 5",
            _ if name.starts_with("MPI_") => "1 4",
            _ => "1 2",
        };
        self.define(&format!("String {id} {name}; Region {id} {role_and_paradigm}"));
        id
    }

    pub fn thread(&mut self, rank: u64, thread: u64) -> Thread<'_> {
        let location = thread << 32 | rank;
        if !self.clocks.contains_key(&location) {
            self.define(&format!("Location {location} 1 {rank}"));
            self.clocks.insert(location, 0);
        }
        Thread { script: self, location }
    }

    /// A GPU stream in a context of its own, numbered after the rank's threads.
    pub fn stream(&mut self, rank: u64, number: u64) -> Thread<'_> {
        let location = number << 32 | rank;
        let context = 1000 * number + rank;
        self.define(&format!("LocationGroup {context} 0 {rank}; Location {location} 2 {context}"));
        self.clocks.insert(location, 0);
        Thread { script: self, location }
    }

    /// A main thread that has entered `main` and spent its first millisecond in `MPI_Init`.
    pub fn rank(&mut self, rank: u64) -> Thread<'_> {
        self.thread(rank, 0).enter("main").call("MPI_Init", 1, "")
    }

    pub fn write(&self) -> (TempDir, PathBuf) {
        static PROGRAM: LazyLock<PathBuf> =
            LazyLock::new(|| traces::build_with_libotf2("crates/load/tests/otf2/write_archive.c"));
        let mut folder = TempDir::with_prefix("script").unwrap();
        // These traces are also the best seeds for the fuzzer.
        folder.disable_cleanup(std::env::var_os("KEEP_TRACES").is_some());
        let script = folder.path().join("script");
        fs::write(&script, self.lines.join("\n") + "\n").unwrap();
        let mut writer = Command::new(&*PROGRAM);
        traces::output(writer.arg(folder.path()).stdin(File::open(script).unwrap()));
        let anchor = folder.path().join("traces.otf2");
        (folder, anchor)
    }

    pub fn load(&self) -> Run {
        load(&self.write().1)
    }
}

impl Thread<'_> {
    pub fn at(self, time: u64) -> Self {
        self.script.clocks.insert(self.location, time);
        self
    }

    /// Adds events, separated by semicolons, at the current time.
    pub fn events(self, records: &str) -> Self {
        let location = self.location;
        let time = self.script.clocks[&self.location];
        for record in records.split("; ").filter(|record| !record.is_empty()) {
            let (name, numbers) = record.split_once(' ').unwrap_or((record, ""));
            self.script.lines.push(format!("{name} {location} {time} {numbers}"));
        }
        self
    }

    pub fn enter(self, name: &str) -> Self {
        let region = self.script.region(name);
        self.events(&format!("Enter {region}"))
    }

    pub fn leave(self, name: &str) -> Self {
        let region = self.script.region(name);
        self.events(&format!("Leave {region}"))
    }

    /// A region from now to `until`. Events that begin or request something stand at its enter, and
    /// the others at its leave.
    pub fn call(self, name: &str, until: u64, records: &str) -> Self {
        let is_early = |record: &&str| record.contains("Begin") || record.contains("Request ");
        let (early, late): (Vec<_>, Vec<_>) = records.split("; ").partition(is_early);
        self.enter(name).events(&early.join("; ")).at(until).events(&late.join("; ")).leave(name)
    }

    pub fn work(self, name: &str, until: u64) -> Self {
        self.call(name, until, "")
    }

    pub fn pause(self, until: u64) -> Self {
        self.events("MeasurementOnOff 2").at(until).events("MeasurementOnOff 1")
    }

    /// Works until `time`, so that no rank waits in `MPI_Finalize`, and ends.
    pub fn finalize(self, time: u64) {
        self.work("tidy", time).call("MPI_Finalize", time + 1, "").leave("main");
    }
}
