//! Runs commands, and compares what they print with a file.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::digest;

const UPDATE: &str = "LAGGARD_UPDATE_SNAPSHOTS";

fn crate_folder() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn data_folder() -> PathBuf {
    crate_folder().join("../../tests/data")
}

/// The recordings or traces in a folder of `tests/data`, as paths from there.
pub fn inputs_in(folder: &str) -> Vec<String> {
    let mut inputs = Vec::new();
    for entry in data_folder().join(folder).read_dir().unwrap() {
        let entry = entry.unwrap();
        if entry.path().is_dir() {
            inputs.push(format!("{folder}/{}", entry.file_name().display()));
        }
    }
    assert!(!inputs.is_empty());
    inputs
}

/// A transcript of commands, each with its output.
pub struct Snapshot {
    expected: PathBuf,
    /// Where the commands run. They get copies of their inputs, since a report may save names.
    folder: TempDir,
    transcript: String,
}

impl Snapshot {
    /// An empty transcript, to be compared with `expected/NAME.txt`.
    pub fn of(name: &str) -> Snapshot {
        Snapshot {
            expected: crate_folder().join(format!("tests/snapshots/expected/{name}.txt")),
            folder: TempDir::new().unwrap(),
            transcript: String::new(),
        }
    }

    pub fn text(&mut self, arguments: &str) {
        self.run(arguments, str::to_owned);
    }

    pub fn json(&mut self, arguments: &str) {
        self.run(&format!("{arguments} --json"), digest::of_document);
    }

    pub fn text_and_json(&mut self, arguments: &str) {
        self.text(arguments);
        self.json(arguments);
    }

    pub fn schema(&mut self, command: &str) {
        self.run(&format!("schema {command}"), digest::of_schema);
    }

    fn run(&mut self, arguments: &str, digest: fn(&str) -> String) {
        for word in arguments.split(' ') {
            self.copy_if_input(word);
        }
        let output = Command::new(env!("CARGO_BIN_EXE_laggard"))
            .args(arguments.split(' '))
            .current_dir(self.folder.path())
            .env_clear()
            .output()
            .unwrap();
        self.transcript += &format!("$ laggard {arguments}\n");
        if !output.stdout.is_empty() {
            self.transcript += &digest(str::from_utf8(&output.stdout).unwrap());
        }
        self.transcript += str::from_utf8(&output.stderr).unwrap();
        if !output.status.success() {
            self.transcript += &format!("{}\n", output.status);
        }
        self.transcript += "\n";
    }

    fn copy_if_input(&self, word: &str) {
        let is_input = word.contains('/') && data_folder().join(word).is_dir();
        if is_input && !self.folder.path().join(word).exists() {
            let mut copy = Command::new("cp");
            copy.args(["-r", "--parents", word]).arg(self.folder.path());
            assert!(copy.current_dir(data_folder()).status().unwrap().success());
        }
    }

    /// Fails with a diff unless the transcript is the expected one.
    pub fn check(self) {
        if std::env::var_os(UPDATE).is_some() {
            fs::create_dir_all(self.expected.parent().unwrap()).unwrap();
            fs::write(&self.expected, &self.transcript).unwrap();
            return;
        }
        let found = self.folder.path().join("found.txt");
        fs::write(&found, &self.transcript).unwrap();
        let diff = Command::new("diff").arg("-uN").arg(&self.expected).arg(found).output().unwrap();
        assert!(
            diff.status.success(),
            "{}\nIf that is meant, run this test with {UPDATE}=1.",
            String::from_utf8_lossy(&diff.stdout)
        );
    }
}
