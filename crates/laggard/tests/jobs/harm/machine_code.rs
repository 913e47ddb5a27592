//! Reads the probe's machine code, and checks who can call whom.
//!
//! Guarded work is called through a pointer, so the direct calls from a wrapper are exactly what it
//! runs without a guard.

#![cfg(target_arch = "x86_64")]

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::process::Command;

const PROBE: &str = concat!(env!("OUT_DIR"), "/probe.so");

/// Parts of the names of the functions that lock or allocate.
const LOCKS_OR_ALLOCATES: &[&str] = &[
    "allocator::Heap",
    "lock::wait_for",
    "sys::sync",
    "dl_iterate_phdr",
    "pthread_mutex",
    "malloc@",
    "dlsym@",
    "dlopen@",
];
/// The same for those that panic, or that run a destructor while the stack is unwound.
const UNWINDS: &[&str] = &["core::panicking", "_Unwind_Resume"];

#[derive(Default)]
struct Function {
    name: String,
    calls: Vec<u64>,
    takes_address_of: Vec<u64>,
}

/// The probe's functions and those that it imports, by address.
struct Code(HashMap<u64, Function>);

fn objdump(options: &[&str]) -> String {
    let output = Command::new("objdump").args(options).arg(PROBE).output().unwrap();
    String::from_utf8(output.stdout).unwrap()
}

fn hexadecimal(text: &str) -> Option<u64> {
    u64::from_str_radix(text, 16).ok()
}

impl Code {
    fn read() -> Code {
        let mut functions: HashMap<u64, Function> = HashMap::new();
        // A slot of the offset table counts as a function that calls what it points to.
        for line in objdump(&["--dynamic-reloc"]).lines() {
            let [slot, _, target] = line.split_whitespace().collect::<Vec<_>>()[..] else {
                continue;
            };
            let Some(slot) = hexadecimal(slot) else { continue };
            let calls = target.strip_prefix("*ABS*+0x").and_then(hexadecimal).into_iter().collect();
            functions.insert(slot, Function { name: target.into(), calls, ..Function::default() });
        }
        let mut current = 0;
        for line in objdump(&["--disassemble", "--demangle", "--no-show-raw-insn"]).lines() {
            let Some((before, name)) = line.split_once(" <") else { continue };
            let Some(address) = before.rsplit(' ').next().and_then(hexadecimal) else { continue };
            match name.strip_suffix(">:") {
                Some(name) => {
                    current = address;
                    functions
                        .insert(address, Function { name: name.into(), ..Function::default() });
                }
                None if before.contains("\tlea ") => {
                    functions.get_mut(&current).unwrap().takes_address_of.push(address)
                }
                None => functions.get_mut(&current).unwrap().calls.push(address),
            }
        }
        Code(functions)
    }

    fn named(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<u64> {
        let wanted = self.0.iter().filter(|(_, function)| is_wanted(&function.name));
        wanted.map(|(&address, _)| address).collect()
    }

    /// A chain of calls from one of `roots` to a function with one of `parts` in its name.
    fn chain(
        &self,
        roots: &[u64],
        parts: &[&str],
        callees: impl Fn(&Function) -> Vec<u64>,
    ) -> Option<Vec<&str>> {
        let mut callers: HashMap<u64, Option<u64>> =
            roots.iter().map(|&root| (root, None)).collect();
        let mut queue: VecDeque<u64> = roots.iter().copied().collect();
        while let Some(address) = queue.pop_front() {
            let function = &self.0[&address];
            if parts.iter().any(|part| function.name.contains(part)) {
                let chain = std::iter::successors(Some(address), |address| callers[address]);
                return Some(chain.map(|address| self.0[&address].name.as_str()).collect());
            }
            for callee in callees(function) {
                if self.0.contains_key(&callee) && !callers.contains_key(&callee) {
                    callers.insert(callee, Some(address));
                    queue.push_back(callee);
                }
            }
        }
        None
    }

    /// The wrappers of MPI functions: their addresses are in the table of functions.
    fn wrappers(&self) -> Vec<u64> {
        let slots = self.named(|name| name.starts_with("*ABS*"));
        let mut wrappers: Vec<u64> =
            slots.iter().flat_map(|slot| self.0[slot].calls.clone()).collect();
        wrappers.retain(|address| {
            self.0.get(address).is_some_and(|f| f.name.starts_with("laggard_probe::wrappers::"))
        });
        wrappers
    }
}

/// What a function calls with or without a guard. A panic goes on in the hook, which is checked too.
fn all_callees(function: &Function) -> Vec<u64> {
    match ["core::panicking", "_outside_handler"].iter().any(|end| function.name.contains(end)) {
        true => Vec::new(),
        false => [&function.calls[..], &function.takes_address_of].concat(),
    }
}

#[test]
fn without_a_guard_no_wrapper_locks_allocates_panics_or_drops() {
    let code = Code::read();
    let wrappers = code.wrappers();
    assert!(wrappers.len() > 100);
    for parts in [LOCKS_OR_ALLOCATES, UNWINDS] {
        let chains: BTreeSet<Vec<&str>> = wrappers
            .iter()
            .filter_map(|&wrapper| code.chain(&[wrapper], parts, |caller| caller.calls.clone()))
            .collect();
        assert!(chains.is_empty(), "{chains:#?}");
        // Within their guards they do, which shows that the search can find it.
        assert!(code.chain(&wrappers, parts, all_callees).is_some());
    }
}

#[test]
fn without_a_guard_nothing_that_an_openmp_runtime_calls_does_either() {
    let code = Code::read();
    let modules = ["laggard_probe::openmp::gomp::", "laggard_probe::openmp::ompt::"];
    let is_entry = |name: &str| modules.iter().any(|module| name.starts_with(module));
    let entries = code.named(|name| is_entry(name) && !name.contains("closure"));
    assert!(entries.len() > 2000);
    for parts in [LOCKS_OR_ALLOCATES, UNWINDS] {
        assert_eq!(code.chain(&entries, parts, |caller| caller.calls.clone()), None);
    }
}

#[test]
fn no_function_of_files_locks_or_allocates_and_without_a_guard_none_panics() {
    let code = Code::read();
    let exported = ["read", "pwrite", "open", "fopen", "stat", "statx", "close", "dup2", "lseek"];
    let roots = code.named(|name| {
        let name = name.split('@').next().unwrap();
        exported.contains(&name) || name.starts_with("laggard_probe::files::streams::write")
    });
    assert!(roots.len() >= exported.len() / 2);
    assert_eq!(code.chain(&roots, LOCKS_OR_ALLOCATES, all_callees), None);
    assert_eq!(code.chain(&roots, UNWINDS, |caller| caller.calls.clone()), None);
}

#[test]
fn nothing_that_may_run_in_a_handler_locks_or_allocates() {
    let code = Code::read();
    for name in [
        "handlers::on_sample",
        "handlers::on_crash",
        "signals::actions::relay",
        "signals::actions::answer",
        "session::on_panic",
        "session::on_failure",
        "session::end_early",
        "phases::end_shutdown",
        "phases::after_destructors",
        "files::descriptors::ask_kernel",
        "sampling::phase::after_long_call",
        "interpose::python::look_for_exception",
    ] {
        let roots = code.named(|found| found.strip_prefix("laggard_probe::") == Some(name));
        assert!(!roots.is_empty(), "{name} was renamed or inlined");
        assert_eq!(code.chain(&roots, LOCKS_OR_ALLOCATES, all_callees), None);
    }
}
