//! Begins to follow a thread, and lets go of it as it ends.

use std::ffi::c_void;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use laggard_format::meta::SampledRole;
use laggard_probe_core::guard::{self, Failure, shielded};

use super::caller::Caller;
use super::registry::{self, Followed};
use crate::recorder;
use crate::signals::{actions, alternate};

/// Its destructor runs as a followed thread ends, however that comes about.
static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();

/// Follows the calling thread from now until it ends. The caller is shielded.
pub fn follow(role: SampledRole, calls_mpi: bool) -> Option<Arc<Followed>> {
    if let Some(own) = Followed::current() {
        own.is_main.fetch_or(role == SampledRole::Main, Relaxed);
        return registry::find(own.position.id);
    }
    let Some(followed) = register(role) else {
        guard::fail(Failure::NoMemory);
        return None;
    };
    registry::add(followed.clone(), calls_mpi);
    Some(followed)
}

fn register(role: SampledRole) -> Option<Arc<Followed>> {
    let key = (*KEY.get_or_init(create_key))?;
    let followed = Arc::new(Followed::new(role));
    let pointer = Arc::into_raw(followed.clone());
    // SAFETY: the key holds the reference until its destructor has cleared the current thread.
    unsafe {
        (libc::pthread_setspecific(key, pointer.cast()) == 0).then_some(())?;
        Followed::set_current(Some(&*pointer));
    }
    actions::begin_relaying();
    alternate::install()?;
    Some(followed)
}

fn create_key() -> Option<libc::pthread_key_t> {
    let mut key = 0;
    // SAFETY: `key` is valid for writing.
    (unsafe { libc::pthread_key_create(&mut key, Some(at_thread_end)) } == 0).then_some(key)
}

unsafe extern "C" fn at_thread_end(followed: *mut c_void) {
    // A forked child has none of its parent's timers, and may have its locks as they were held.
    if recorder::is_forked() {
        return;
    }
    shielded(|| {
        super::team::leave();
        // SAFETY: `register` stored this reference, and the key no longer holds it.
        let followed = unsafe {
            Followed::set_current(None);
            Arc::from_raw(followed.cast::<Followed>())
        };
        followed.sampler().inspect(|sampler| sampler.stop());
        alternate::remove();
        registry::remove(&followed, Caller::detach);
    });
}
