//! Builds the probe, for the executable to carry: `cargo install` installs nothing else.

use std::env::var;
use std::path::Path;
use std::process::Command;

/// Starts functions at 64 bytes and loops at 32. Left to chance, their place adds up to 5 ns to a call.
const ALIGN_CODE: [&str; 2] = [
    "-Cllvm-args=-align-all-functions=6",
    "-Cllvm-args=-x86-experimental-pref-innermost-loop-alignment=5",
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    for source in [
        "probe",
        "probe-core",
        "format",
        "governor",
        "host",
        "monitor",
        "mpi",
        "../Cargo.toml",
        "../Cargo.lock",
    ] {
        println!("cargo::rerun-if-changed=../{source}");
    }
    // The outer build holds the lock of its own folder. All its profiles share this one.
    let (out, target) = (var("OUT_DIR")?, var("TARGET")?);
    let profile_folder =
        Path::new(&out).ancestors().nth(3).filter(|_| out.contains("/build/laggard-"));
    let folder =
        profile_folder.and_then(Path::parent).unwrap_or(Path::new(&out)).join("probe-build");
    let status = Command::new(var("CARGO")?)
        .args([
            "rustc",
            "--locked",
            "--package",
            "laggard-probe",
            "--profile",
            "probe",
            "--target",
            &target,
        ])
        .arg("--target-dir")
        .arg(&folder)
        .arg("--")
        .args(ALIGN_CODE)
        // Under clippy, this would lint the probe a second time and build it anew.
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()?;
    if !status.success() {
        return Err("the probe did not build".into());
    }
    let built = folder.join(target).join("probe/liblaggard_probe.so");
    std::fs::copy(built, Path::new(&out).join("probe.so"))?;
    Ok(())
}
