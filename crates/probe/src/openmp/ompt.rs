//! The probe as a tool of OMPT. The callbacks run without a guard, and own nothing with a destructor.
//!
//! A runtime takes one tool. If the job has another, that one gets the place.

use std::ffi::{CStr, c_char, c_int, c_uint};
use std::ptr::null;

use laggard_format::settings::Settings;
use laggard_probe_core::guard::shielded;
use laggard_probe_core::team::Member;

use crate::thread::team::{enrolled, fork, member};
use crate::{library, session};

/// A word that the runtime keeps for the tool with each region and each task: `ompt_data_t`.
type Data = *mut u64;
type Start = unsafe extern "C-unwind" fn(c_uint, *const c_char) -> *const Tool;
type SetCallback = unsafe extern "C" fn(c_int, *const ()) -> c_int;
type LookUp = unsafe extern "C" fn(*const c_char) -> Option<SetCallback>;

/// `ompt_scope_begin`.
const BEGIN: c_int = 1;
/// `ompt_task_initial`.
const INITIAL_TASK: c_int = 1;
/// `ompt_set_always`.
const ALWAYS_CALLED: c_int = 5;
/// In a region's word: it is not recorded. Otherwise that has the region's number plus 1.
const UNRECORDED: u64 = 0;
/// In a task's word: it was in a barrier, or waited for other tasks, when its thread last left it.
const TASK_WAITS: u64 = 1;

/// `ompt_start_tool_result_t`.
#[repr(C)]
struct Tool {
    initialize: unsafe extern "C" fn(LookUp, c_int, Data) -> c_int,
    finalize: extern "C" fn(Data),
    data: std::sync::atomic::AtomicU64,
}

static TOOL: Tool = Tool { initialize, finalize, data: std::sync::atomic::AtomicU64::new(0) };

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ompt_start_tool(
    version: c_uint,
    runtime: *const c_char,
) -> *const Tool {
    const NAME: &CStr = c"ompt_start_tool";
    // The next definition is another tool's, or the runtime's own, which searches on.
    if let Some(next) = shielded(|| library::next_function(NAME)).flatten() {
        // SAFETY: the standard gives the symbol this type, and the arguments are the runtime's.
        let other = unsafe { std::mem::transmute::<usize, Start>(next)(version, runtime) };
        if !other.is_null() {
            return other;
        }
    }
    let is_wanted = shielded(|| {
        let names_tools =
            std::env::var_os("OMP_TOOL_LIBRARIES").is_some_and(|list| !list.is_empty());
        !names_tools && Settings::from_environment().is_some_and(|settings| !settings.summary)
    });
    if is_wanted == Some(true) && !session::is_aside() { &TOOL } else { null() }
}

unsafe extern "C" fn initialize(look_up: LookUp, _device: c_int, _: Data) -> c_int {
    // With the numbers of `ompt_callbacks_t`.
    let needed = [
        (3, parallel_begin as *const ()),
        (4, parallel_end as *const ()),
        (6, task_schedule as *const ()),
        (7, implicit_task as *const ()),
        (16, sync_region_wait as *const ()),
    ];
    let optional = [
        (17, mutex_released as *const ()),
        (26, mutex_acquire as *const ()),
        (27, mutex_acquired as *const ()),
        (28, nest_lock as *const ()),
    ];
    // SAFETY: the standard gives this function and each callback their types. A callback may leave out
    // its last arguments.
    unsafe {
        let Some(set) = look_up(c"ompt_set_callback".as_ptr()) else { return 0 };
        for (event, callback) in optional {
            set(event, callback);
        }
        needed.into_iter().all(|(event, callback)| set(event, callback) == ALWAYS_CALLED).into()
    }
}

extern "C" fn finalize(_: Data) {}

unsafe extern "C-unwind" fn parallel_begin(
    _task: Data,
    _frame: usize,
    region: Data,
    _threads: c_uint,
    _flags: c_int,
    caller: usize,
) {
    // A runtime need not know the caller, and 0 is no address.
    let word = fork(caller.max(1)).map_or(UNRECORDED, |(_, id)| u64::from(id) + 1);
    // SAFETY: the word is the tool's.
    unsafe { region.write(word) };
}

unsafe extern "C-unwind" fn parallel_end(region: Data) {
    // SAFETY: the word is the tool's, if there is one.
    if unsafe { region.as_ref() } != Some(&UNRECORDED) {
        member().into_iter().for_each(Member::join);
    }
}

unsafe extern "C-unwind" fn implicit_task(
    endpoint: c_int,
    region: Data,
    _task: Data,
    _threads: c_uint,
    _index: c_uint,
    flags: c_int,
) {
    if flags & INITIAL_TASK != 0 {
        return;
    }
    if endpoint != BEGIN {
        member().map(Member::wait);
    // SAFETY: the word is the tool's, if there is one.
    } else if let Some(id) = unsafe { region.as_ref() }.and_then(|word| word.checked_sub(1)) {
        enrolled().inspect(|member| member.begin_work(id as u16));
    }
}

unsafe extern "C-unwind" fn sync_region_wait(_kind: c_int, endpoint: c_int, region: Data) {
    let Some(member) = member() else { return };
    if endpoint == BEGIN {
        member.wait();
    // The last barrier's end has no region, and a worker hears of it only as the next one begins.
    // SAFETY: the word is the tool's, if there is one.
    } else if unsafe { region.as_ref() }.is_some_and(|&word| word != UNRECORDED) {
        member.resume();
    }
}

unsafe extern "C-unwind" fn task_schedule(prior: Data, _status: c_int, next: Data) {
    // SAFETY: the word is the tool's, if there is one. A new task's is 0.
    let Some((member, next)) = member().zip(unsafe { next.as_ref() }.copied()) else { return };
    // SAFETY: as above.
    if let Some(prior) = unsafe { prior.as_mut() } {
        *prior = if member.is_waiting() { TASK_WAITS } else { 0 };
    }
    if next == TASK_WAITS {
        member.wait();
    } else {
        member.resume();
    }
}

extern "C-unwind" fn mutex_acquire() {
    member().into_iter().for_each(Member::ask_for_lock);
}

extern "C-unwind" fn mutex_acquired() {
    member().into_iter().for_each(Member::take_lock);
}

extern "C-unwind" fn mutex_released() {
    member().into_iter().for_each(Member::release_lock);
}

/// The owner of a nestable lock takes it again, or gives that back.
extern "C-unwind" fn nest_lock(endpoint: c_int) {
    if endpoint == BEGIN { mutex_acquired() } else { mutex_released() }
}
