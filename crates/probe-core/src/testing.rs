//! What the unit tests share.

use std::ffi::{CString, c_void};
use std::process::Command;

use proptest::test_runner::{Config, RngSeed};
use tempfile::TempDir;

/// The settings of a property test: quick, and the same every time.
pub fn seeded() -> Config {
    Config {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// A shared library that is compiled from C, and unloaded when this is dropped.
pub struct Library {
    handle: *mut c_void,
    _folder: TempDir,
}

impl Library {
    pub fn load(source: &str, flags: &[&str]) -> Library {
        let folder = TempDir::new().unwrap();
        std::fs::write(folder.path().join("test.c"), source).unwrap();
        let mut compiler = Command::new("cc");
        compiler.current_dir(&folder).args(["-shared", "-fPIC", "test.c", "-o", "libtest.so"]);
        assert!(compiler.args(flags).status().unwrap().success());
        let path = CString::new(folder.path().join("libtest.so").to_str().unwrap()).unwrap();
        // SAFETY: the path is a C string.
        let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW) };
        assert!(!handle.is_null());
        Library { handle, _folder: folder }
    }

    /// The address of a symbol, as the dynamic loader finds it.
    pub fn symbol(&self, name: &std::ffi::CStr) -> usize {
        // SAFETY: the handle is open.
        unsafe { libc::dlsym(self.handle, name.as_ptr()) }.addr()
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        // SAFETY: the handle is open, and is not used again.
        unsafe { libc::dlclose(self.handle) };
    }
}

/// Says whether this is a process of its own for the calling test. If not, it runs the test in one
/// and checks that it passes. That is for tests which change the state of the whole process.
pub fn is_alone() -> bool {
    if std::env::var_os("LAGGARD_TEST_ALONE").is_some() {
        return true;
    }
    let test = std::thread::current();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", test.name().unwrap()]).env("LAGGARD_TEST_ALONE", "1");
    let output = command.output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(printed.contains(" 1 passed"), "{}\n{printed}", output.status);
    false
}
