//! Stands in for `libcuda.so.1`. Whatever image it is given, it runs the resident kernel on the
//! suite's, with a thread for each lead and each lane.
//!
//! That tests the protocols and all of the host's side. It says nothing of PTX, nor of a GPU's caches.

#![cfg(not(target_os = "none"))]
#![allow(unsafe_code, non_snake_case)]

mod threads;

use std::ffi::{c_char, c_int, c_uint};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{ptr, slice};

use codelet_core::dock::{LEAD, Launch};

type Status = c_uint;

const OUT_OF_MEMORY: Status = 2;
const NOT_READY: Status = 600;
const MEMORY: usize = 256 << 20;

/// Defines functions that ignore their other arguments, as C lets them, and that succeed.
macro_rules! answers {
    ($($name:ident($($answer:ident: $type:ty = $value:expr)?);)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($answer: &mut $type)?) -> Status {
            $(*$answer = $value;)?
            0
        }
    )*};
}

answers! {
    cuInit();
    cuDeviceGet();
    cuDeviceGetAttribute(multiprocessors: c_int = 5);
    cuDeviceTotalMem_v2(bytes: usize = MEMORY);
    cuDevicePrimaryCtxRetain();
    cuCtxSetCurrent();
    cuCtxSetLimit();
    cuLinkCreate_v2();
    cuLinkAddData_v2();
    cuLinkComplete();
    cuModuleLoadData();
    cuModuleGetFunction();
    cuFuncGetAttribute(threads: c_int = (LEAD + threads::LANES) as c_int);
    cuMemHostRegister_v2();
    cuMemAddressReserve(address: usize = reserve());
    cuMemMap();
    cuMemSetAccess();
    cuStreamCreate();
    cuStreamSynchronize();
}

/// Memory that is not zeroed, where it is first used.
fn reserve() -> usize {
    let memory = Box::leak(Box::new(memmap2::MmapMut::map_anon(MEMORY).unwrap()));
    memory[..1 << 20].fill(0xa5);
    memory.as_mut_ptr().expose_provenance()
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorString(_: Status, text: &mut *const c_char) -> Status {
    *text = c"the stand-in refuses".as_ptr();
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuMemHostGetDevicePointer_v2(address: &mut usize, host: *mut u8) -> Status {
    *address = host.expose_provenance();
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuMemCreate(_: &mut u64, bytes: usize) -> Status {
    static USED: AtomicUsize = AtomicUsize::new(0);
    let take = |used: usize| Some(used + bytes).filter(|&used| used <= MEMORY);
    USED.try_update(Relaxed, Relaxed, take).map_or(OUT_OF_MEMORY, |_| 0)
}

/// `copy` is a `CUDA_MEMCPY2D`.
#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpy2DAsync_v2(copy: &[usize; 16]) -> Status {
    let [from, to] = [&copy[..7], &copy[7..14]].map(|side| {
        let is_host = side[2] as c_uint == 1;
        (if is_host { side[3] } else { side[4] }, side[6])
    });
    let [.., row_bytes, rows] = *copy;
    assert!([from.1, to.1].iter().all(|pitch| (row_bytes..1 << 31).contains(pitch)));
    for row in 0..rows {
        // SAFETY: the caller has named rows that it can copy.
        let [from, to] = [from, to].map(|(start, pitch)| unsafe {
            slice::from_raw_parts_mut(
                ptr::with_exposed_provenance_mut::<u8>(start + row * pitch),
                row_bytes,
            )
        });
        to.copy_from_slice(from);
    }
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamQuery() -> Status {
    if threads::are_running() { NOT_READY } else { 0 }
}

#[unsafe(no_mangle)]
extern "C" fn cuLaunchCooperativeKernel(
    _entry: usize,
    blocks: c_uint,
    _: c_uint,
    _: c_uint,
    _threads: c_uint,
    _: c_uint,
    _: c_uint,
    _shared_memory: c_uint,
    _stream: usize,
    arguments: &&Launch,
) -> Status {
    threads::launch(blocks as usize, **arguments);
    0
}
