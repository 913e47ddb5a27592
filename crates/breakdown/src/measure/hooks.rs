//! Puts marks at the borders between the layers inside a running MPI library.
//!
//! A hook is in place only during the passes that need it, so the observed totals are those of
//! the untouched library.

use std::ffi::{CStr, c_int};
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering::Relaxed};

use super::marks::{self, Mark, Mark::*, Marks};
use super::slots::{FunctionSlot, Import, imports};
use super::uct;

/// No hooked function has more than six arguments, and all travel in integer registers.
type HookFn = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> isize;

/// A function through which one layer calls the next.
#[derive(Clone, Copy)]
struct Border {
    name: &'static CStr,
    hook: HookFn,
    start: Mark,
    end: Mark,
}

const fn border(name: &'static CStr, hook: HookFn, start: Mark, end: Mark) -> Border {
    Border { name, hook, start, end }
}

/// Each hook's parameter is its own index here.
const BORDERS: [Border; 15] = [
    border(c"ucp_tag_send_nbx", around::<0>, UcpIn, UcpOut),
    border(c"ucp_tag_send_nbr", around::<1>, UcpIn, UcpOut),
    border(c"ucp_tag_send_nb", around::<2>, UcpIn, UcpOut),
    border(c"ucp_worker_progress", around::<3>, PollIn, PollOut),
    border(c"mca_btl_base_active_message_trigger", before::<MATCH>, Match, Match),
    border(c"send", write::<5>, WriteIn, WriteOut),
    border(c"sendto", write::<6>, WriteIn, WriteOut),
    border(c"sendmsg", write::<7>, WriteIn, WriteOut),
    border(c"write", write::<8>, WriteIn, WriteOut),
    border(c"writev", write::<9>, WriteIn, WriteOut),
    border(c"recv", read::<10>, ReadIn, ReadOut),
    border(c"recvfrom", read::<11>, ReadIn, ReadOut),
    border(c"recvmsg", read::<12>, ReadIn, ReadOut),
    border(c"read", read::<13>, ReadIn, ReadOut),
    border(c"readv", read::<14>, ReadIn, ReadOut),
];

/// The border that is not a function, but Open MPI's table of callbacks by kind of message.
const MATCH: usize = 4;
/// The offset of the callback for `MCA_PML_OB1_HDR_TYPE_MATCH` in that table.
const MATCH_OFFSET: usize = 0x41 * 16;

/// The function that each hook stands in for.
static REAL: [AtomicUsize; BORDERS.len()] = [const { AtomicUsize::new(0) }; BORDERS.len()];
/// The descriptor of the last marked write.
static WRITTEN_TO: AtomicI32 = AtomicI32::new(-1);

/// Defines a hook for border `B`, in which `$call` calls the real function.
macro_rules! hook {
    ($name:ident($first:ident, $call:ident) $body:block) => {
        unsafe extern "C" fn $name<const B: usize>(
            $first: usize,
            b: usize,
            c: usize,
            d: usize,
            e: usize,
            f: usize,
        ) -> isize {
            // SAFETY: `Hooks::find` stored the function that the caller meant.
            let real = unsafe { std::mem::transmute::<usize, HookFn>(REAL[B].load(Relaxed)) };
            // SAFETY: it gets the caller's arguments.
            let $call = || unsafe { real($first, b, c, d, e, f) };
            $body
        }
    };
}

hook!(around(_first, call) {
    marks::pass(BORDERS[B].start);
    let result = call();
    marks::pass(BORDERS[B].end);
    result
});

hook!(before(_first, call) {
    marks::pass(BORDERS[B].start);
    call()
});

hook!(write(descriptor, call) {
    marks::pass(WriteIn);
    let result = call();
    if marks::is_armed(WriteOut) {
        marks::pass(WriteOut);
        WRITTEN_TO.store(descriptor as c_int, Relaxed);
    }
    result
});

hook!(read(_descriptor, call) {
    let start = (marks::is_armed(ReadIn) && marks::stamp(ReadIn) == 0).then(marks::now);
    let result = call();
    if result > 0 {
        marks::pass(ReadOut);
        start.inspect(|&ticks| marks::set(ReadIn, ticks));
    }
    result
});

/// Whether the last marked write went to a TCP socket.
pub fn wrote_to_tcp() -> bool {
    let mut protocol: c_int = 0;
    let mut size = size_of::<c_int>() as libc::socklen_t;
    let socket = WRITTEN_TO.load(Relaxed);
    let answer = (&raw mut protocol).cast();
    // SAFETY: the answer has the size given.
    unsafe { libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PROTOCOL, answer, &mut size) };
    protocol == libc::IPPROTO_TCP
}

/// The slots for hooks in an initialised library, which unloads nothing until it is finalised.
pub struct Hooks(Vec<Import>);

impl Hooks {
    pub fn find() -> Hooks {
        let mut found = imports("", &BORDERS.map(|border| border.name));
        let table = found.iter().find(|import| import.index == MATCH).map(|import| import.function);
        found.retain(|import| import.index != MATCH);
        if let Some(slot) = table.map(|table| FunctionSlot(table + MATCH_OFFSET)) {
            // SAFETY: the table has 256 entries, each a function and its argument.
            let function = unsafe { *(slot.0 as *const usize) };
            found.extend((function != 0).then_some(Import { index: MATCH, slot, function }));
        }
        found.iter().for_each(|import| REAL[import.index].store(import.function, Relaxed));
        Hooks(found)
    }

    /// Does `work` with the hooks in place that these marks need.
    pub fn with<T>(&self, wanted: Marks, work: impl FnOnce() -> T) -> T {
        let mut replaced: Vec<(FunctionSlot, usize)> = Vec::new();
        for import in &self.0 {
            let Border { hook, start, end, .. } = BORDERS[import.index];
            if wanted.has(start) || wanted.has(end) {
                // SAFETY: the library is loaded, and the hook passes everything on.
                replaced.push((import.slot, unsafe { import.slot.swap(hook as usize) }));
            }
        }
        uct::hook(wanted, true);
        let result = work();
        marks::arm(Marks::NONE);
        uct::hook(wanted, false);
        for (slot, function) in replaced {
            // SAFETY: this is what was there.
            unsafe { slot.swap(function) };
        }
        result
    }
}
