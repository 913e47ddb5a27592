use std::ffi::{c_int, c_void};

use proptest::prelude::*;

use super::*;
use crate::testing::{Library, is_alone, seeded};

/// Calls back from under each kind of frame that compilers make.
const FRAMES: &str = r#"
    #include <alloca.h>
    #include <signal.h>
    #include <stdlib.h>
    typedef void Back(void);
    #define FRAME __attribute__((noinline)) static void
    static Back *back;
    static volatile int sink;
    static const char *rest;
    static void next(void);
    static int compare(const void *a, const void *b) { next(); return a < b; }
    static void handle(int signal) { next(); sink = signal; }
    FRAME plain(void) { next(); sink++; }
    FRAME large(void) { volatile char room[70000]; room[0] = 1; next(); sink += room[0]; }
    FRAME varying(void) { volatile char *room = alloca(sink % 7 * 16 + 16); *room = 1; next(); sink += *room; }
    FRAME realigned(void) {
        volatile char room[64] __attribute__((aligned(128))), *more = alloca(sink % 5 + 1);
        room[0] = *more = 1; next(); sink += room[0];
    }
    FRAME in_libc(void) { int two[2] = {0}; qsort(two, 2, sizeof *two, compare); sink++; }
    FRAME in_handler(void) {
        struct sigaction action = {.sa_handler = handle, .sa_flags = SA_NODEFER};
        sigaction(SIGUSR2, &action, 0); raise(SIGUSR2); sink++;
    }
    static void next(void) {
        static Back *const kinds[] = {plain, large, varying, realigned, in_libc, in_handler};
        if (*rest) kinds[*rest++ - '0'](); else back();
    }
    void descend(const char *kinds, Back *function) { rest = kinds; back = function; next(); }
"#;

/// Walks the calling thread's stack in each way, and checks the frames against glibc's.
extern "C" fn compare_with_backtrace() {
    let mut theirs = [std::ptr::null_mut::<c_void>(); MAX_FRAMES];
    // SAFETY: the array has that many elements.
    let count = unsafe { libc::backtrace(theirs.as_mut_ptr(), MAX_FRAMES as c_int) } as usize;
    let start = Walk::from_instruction(arch::registers_here());
    let mut own = [0; MAX_FRAMES];
    let mut any = [0; MAX_FRAMES];
    let mut stack = OwnStack::interrupted_at(start.registers.stack, &own_bounds());
    let walked = { start }.collect(&mut stack, &mut own, &mut |_| {});
    assert_eq!(walked, Walked { depth: count, stop: Stop::Root });
    assert_eq!({ start }.collect(&mut AnyStack::default(), &mut any, &mut |_| {}), walked);
    assert_eq!(own, any);
    for (ours, theirs) in own[1..count].iter().zip(&theirs[1..]) {
        // glibc gives a return address, and the interrupted instruction itself above a handler.
        assert!([*ours + 1, *ours].contains(&(theirs.addr() as u64)));
    }
}

#[test]
fn walks_agree_with_glibcs_backtrace() {
    if !is_alone() {
        return;
    }
    for flags in [&["-O0"][..], &["-O2"], &["-O2", "-fno-omit-frame-pointer"]] {
        let library = Library::load(FRAMES, flags);
        modules::refresh();
        // SAFETY: the function has this signature.
        let descend: extern "C" fn(*const u8, extern "C" fn()) =
            unsafe { std::mem::transmute(library.symbol(c"descend")) };
        proptest!(seeded(), |(kinds in prop::collection::vec(b'0'..=b'5', 0..12))| {
            descend([&kinds[..], &[0]].concat().as_ptr(), compare_with_backtrace);
        });
    }
}

/// A stack of arbitrary words, between two pages that cannot be read.
fn fenced_stack(words: &[u64]) -> std::ops::Range<u64> {
    let page = arch::page();
    let start = sys::map(3 * page).unwrap().as_ptr();
    // SAFETY: the memory is new, and the words fit in its middle page.
    unsafe {
        start.add(2 * page).cast::<u64>().sub(words.len()).copy_from(words.as_ptr(), words.len());
        assert!(sys::protect(start.addr(), page, libc::PROT_NONE));
        assert!(sys::protect(start.addr() + 2 * page, page, libc::PROT_NONE));
    }
    let end = (start.expose_provenance() + 2 * page) as u64;
    end - 8 * words.len() as u64..end
}

#[test]
fn no_walk_faults_on_stale_words_holes_or_a_module_that_is_gone() {
    if !is_alone() {
        return;
    }
    let library = Library::load(FRAMES, &["-O0"]);
    modules::refresh();
    let gone = modules::find(library.symbol(c"descend") as u64).unwrap();
    drop(library);
    assert!(!sys::is_readable(gone.unwind_index) && modules::find(gone.start).is_some());

    let libc =
        modules::find(libc::qsort as unsafe extern "C" fn(_, _, _, _) as usize as u64).unwrap();
    let word = || prop_oneof![gone.start..gone.end, libc.start..libc.end, any::<u64>()];
    proptest!(seeded(), |(first in word(), words in prop::collection::vec(word(), 1..200), frame in 0..400u64)| {
        let stack = fenced_stack(&words);
        let frame = Some(stack.start + 8 * frame);
        let start = Walk::from_return(Registers { instruction: first, stack: stack.start, frame, link: None });
        let mut frames = [0; MAX_FRAMES];
        // The bounds claim more than is there.
        let mut own = OwnStack::interrupted_at(stack.start, &(stack.start..stack.end + 4096));
        let walked = { start }.collect(&mut own, &mut frames, &mut |_| {});
        // A frame in the module that is gone can only be the last.
        prop_assert!(frames[..walked.depth - 1].iter().all(|&frame| !gone.contains(frame)));

        let mut blocked = Walk::from_instruction(Registers { frame: None, ..start.registers });
        prop_assert!(blocked.collect_blocked(&mut AnyStack::default(), &mut frames).depth >= 1);
    });
}
