//! The child process that has the GPU. It keeps the kernel launched, and copies bytes when asked.
//!
//! A trap spoils CUDA for its whole process, and only that process's end stops a kernel that is
//! stuck. So the host's own never starts anything on the GPU.

use std::convert::Infallible;
use std::ffi::{CStr, c_int};
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::os::fd::{FromRawFd, RawFd};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{env, ptr, thread};

use codelet_core::dock::{LEAD, Launch, MOST_LANES};
use codelet_core::heartbeat::Heart;
use rustix::net::{SendFlags, send};
use serde::{Deserialize, Serialize};

use super::card::{Piece, Request, SharedDock};
use super::driver::{Copy2d, Driver, Handle, NOT_READY, Side};
use super::ptx::MOST_REGISTERS;
use crate::data::Window;

/// Holds a launcher's [`Orders`].
pub const VARIABLE: &str = "CODELET_GPU";

/// The bytes that the blocks' objects share.
const HEAP: usize = 256 << 20;

/// How often it looks whether a block has rung the host. A GPU cannot interrupt a process.
const POLL: Duration = Duration::from_micros(50);

#[derive(Serialize, Deserialize)]
pub struct Orders {
    pub blocks: usize,
    pub stack: usize,
    /// The window, the dock, the image, the wire, its own doorbell and the host's.
    pub files: [RawFd; 6],
}

/// If this process was started as a GPU's launcher, serves instead of returning.
///
/// # Safety
/// The process has one thread, and has not touched the files that it inherited.
pub unsafe fn serve_if_launcher() {
    let orders =
        env::var(VARIABLE).ok().and_then(|text| serde_json::from_str::<Orders>(&text).ok());
    let Some(orders) = orders else { return };
    // SAFETY: there is no other thread. The host left these files open for this process alone.
    let files = unsafe {
        env::remove_var(VARIABLE);
        orders.files.map(|file| File::from_raw_fd(file))
    };
    or_exit(|| serve(&orders, files))
}

/// What it prints goes into the host's error.
fn or_exit(body: impl FnOnce() -> Result<Infallible, Box<dyn std::error::Error>>) -> ! {
    let Err(cause) = body();
    eprintln!("{cause}");
    // SAFETY: it ends the process, without the driver's handlers, which would wait for the kernel.
    unsafe { libc::_exit(1) }
}

/// Calls the driver, and says what could not be done if that fails.
macro_rules! cuda {
    ($driver:expr, $what:literal, $function:ident($($argument:expr),*)) => {
        $driver.check(($driver.$function)($($argument),*))
            .map_err(|cause| format!(concat!("cannot ", $what, ": {}"), cause))
    };
}

/// The GPU, as any of this process's threads can use it.
#[derive(Clone, Copy)]
struct Context {
    driver: &'static Driver,
    device: c_int,
    handle: usize,
}

impl Context {
    /// Makes it the calling thread's, and gives that a stream which waits for no other.
    fn enter(self) -> Result<Handle, String> {
        let mut stream = ptr::null_mut();
        // SAFETY: the context is never released.
        unsafe {
            cuda!(self.driver, "use the GPU", cuCtxSetCurrent(self.handle as Handle))?;
            cuda!(self.driver, "use the GPU", cuStreamCreate(&mut stream, 1))?;
        }
        Ok(stream)
    }

    /// Compiles an image, and gives its entry and the lanes that a block has room for.
    ///
    /// The linker has each function compiled by itself. As a whole program, an image takes five times
    /// as long, and a large one more memory than there is.
    fn load(self, mut image: Vec<u8>) -> Result<(Handle, usize), String> {
        // The most registers, and where errors go.
        const OPTIONS: [c_int; 3] = [0, 5, 6];
        const PTX: c_int = 1;
        let (driver, log) = (self.driver, vec![0_u8; 4096].leak());
        let values =
            vec![MOST_REGISTERS, log.as_mut_ptr().expose_provenance(), log.len() - 1].leak();
        let [mut linker, mut module, mut entry] = [ptr::null_mut(); _];
        let (mut linked, mut threads) = (ptr::null(), 0);
        image.push(0);
        // SAFETY: the image ends with a zero. Each option has its value, which outlasts the linker.
        unsafe {
            cuda!(
                driver,
                "start the linker",
                cuLinkCreate_v2(3, OPTIONS.as_ptr(), values.as_mut_ptr(), &mut linker)
            )?;
            let (text, size, name) = (image.as_ptr(), image.len(), c"image".as_ptr());
            cuda!(
                driver,
                "compile the image",
                cuLinkAddData_v2(linker, PTX, text, size, name, 0, ptr::null(), ptr::null_mut())
            )
            .and_then(|()| {
                cuda!(driver, "link the image", cuLinkComplete(linker, &mut linked, &mut 0))
            })
            .map_err(|cause| {
                let log = CStr::from_bytes_until_nul(log).unwrap_or_default();
                format!("{cause}\n{}", log.to_string_lossy())
            })?;
            cuda!(driver, "load the image", cuModuleLoadData(&mut module, linked))?;
            let name = c"codelet_resident".as_ptr();
            cuda!(
                driver,
                "find codelet in the image",
                cuModuleGetFunction(&mut entry, module, name)
            )?;
            cuda!(driver, "load the image", cuFuncGetAttribute(&mut threads, 0, entry))?;
        }
        Ok((entry, (threads as usize - LEAD).min(MOST_LANES)))
    }

    /// Lets the GPU use some shared memory, and gives its address there.
    fn pin(self, memory: &Window) -> Result<u64, String> {
        const DEVICE_MAP: u32 = 2;
        let (start, mut address) = (memory.as_ptr().cast_mut().cast(), 0);
        // SAFETY: the mapping lasts until the process ends.
        unsafe {
            cuda!(
                self.driver,
                "pin memory",
                cuMemHostRegister_v2(start, 4 * memory.len(), DEVICE_MAP)
            )?;
            cuda!(self.driver, "pin memory", cuMemHostGetDevicePointer_v2(&mut address, start, 0))?;
        }
        Ok(address)
    }
}

fn serve(orders: &Orders, files: [File; 6]) -> Result<Infallible, Box<dyn std::error::Error>> {
    const STACK_SIZE: c_int = 0;
    const HEAP_SIZE: c_int = 2;
    let [window, dock, mut file, mut wire, mut bell, host] = files;
    let (window, dock) = (Window::open(&window)?, SharedDock::of(Window::open(&dock)?));
    let (driver, mut handle, mut image) = (Driver::get()?, ptr::null_mut(), Vec::new());
    let (device, multiprocessors) = driver.device()?;
    if orders.blocks >= multiprocessors {
        let most = multiprocessors - 1;
        return Err(format!("this GPU has room for {most} blocks").into());
    }
    // SAFETY: it only fills in the handle.
    unsafe { cuda!(driver, "use the GPU", cuDevicePrimaryCtxRetain(&mut handle, device)) }?;
    let context = Context { driver, device, handle: handle as usize };
    let stream = context.enter()?;
    // SAFETY: they only set limits.
    unsafe {
        cuda!(driver, "make room for stacks", cuCtxSetLimit(STACK_SIZE, orders.stack))?;
        cuda!(driver, "make room for a heap", cuCtxSetLimit(HEAP_SIZE, HEAP))?;
    }
    file.rewind().and_then(|()| file.read_to_end(&mut image))?;
    let (entry, lanes) = context.load(image)?;
    let mut launch = Launch {
        window: context.pin(&window)?,
        words: window.len() as u64,
        dock: context.pin(dock.memory())?,
        heap: HEAP as u64,
        log_level: crate::log::least() as u64,
    };
    let hearts = || (0..orders.blocks).map(Heart::of);
    let period = hearts().fold(None, |_, heart| heart.start(&*window));
    wire.write_all(&(lanes as u64).to_le_bytes())?;
    let staging = dock.clone();
    thread::Builder::new().spawn(move || or_exit(|| answer(context, &staging, wire)))?;

    let (mut knock, mut pulse, mut last_beat) = (0, 0, Instant::now());
    loop {
        let (blocks, threads) = (orders.blocks as u32 + 1, (LEAD + lanes) as u32);
        let mut arguments = [ptr::from_mut(&mut launch).cast()];
        let arguments = arguments.as_mut_ptr();
        // SAFETY: the entry takes a `Launch`. This way of launching has all the blocks run at once.
        unsafe {
            cuda!(
                driver,
                "launch the kernel",
                cuLaunchCooperativeKernel(entry, blocks, 1, 1, threads, 1, 1, 0, stream, arguments)
            )
        }?;
        let mut status = NOT_READY;
        while status == NOT_READY {
            thread::sleep(POLL);
            // SAFETY: the stream is never destroyed.
            status = unsafe { (driver.cuStreamQuery)(stream) };
            let signs = [&dock.signs.knock, &dock.signs.pulse].map(|sign| sign.load(Relaxed));
            if std::mem::replace(&mut knock, signs[0]) != knock {
                // It fails only if it is ringing already, or there is no one left to hear it.
                let _ = send(&host, &[0], SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
            }
            // So the beats stop if either this process or the GPU does.
            if pulse != signs[1] && period.is_some_and(|period| last_beat.elapsed() >= period) {
                hearts().for_each(|heart| heart.beat(&*window));
                (pulse, last_beat) = (signs[1], Instant::now());
            }
        }
        driver.check(status).map_err(|cause| format!("the GPU trapped: {cause}"))?;
        bell.read_exact(&mut [0; 8])?;
    }
}

/// Answers each of the host's requests with a number.
fn answer(
    context: Context,
    dock: &SharedDock,
    mut wire: File,
) -> Result<Infallible, Box<dyn std::error::Error>> {
    let (driver, stream, mut whole, mut end) = (context.driver, context.enter()?, 0, 0);
    // SAFETY: these only fill in what they are given.
    unsafe {
        cuda!(driver, "use the GPU", cuDeviceTotalMem_v2(&mut whole, context.device))?;
        whole = whole.next_multiple_of(Request::GROWTH);
        cuda!(driver, "reserve addresses", cuMemAddressReserve(&mut end, whole, 0, 0, 0))?;
    }
    let last = end + whole as u64;
    loop {
        let answer = match Request::read(&mut wire)? {
            Request::Copy { is_upload, pieces } => {
                for Piece { address, pitch, staged, rows, row_bytes } in pieces {
                    let (host, device) = (
                        Side::host(dock.staging(staged).as_ptr(), row_bytes),
                        Side::device(address, pitch),
                    );
                    let (from, to) = if is_upload { (host, device) } else { (device, host) };
                    let copy = Copy2d { from, to, row_bytes, rows };
                    // SAFETY: the host has made the piece fit both memories.
                    unsafe { cuda!(driver, "copy a buffer", cuMemcpy2DAsync_v2(&copy, stream)) }?;
                }
                // SAFETY: the stream is never destroyed.
                unsafe { cuda!(driver, "copy a buffer", cuStreamSynchronize(stream)) }?;
                0
            }
            Request::Grow(bytes) if bytes as u64 <= last - end && grow(context, end, bytes)? => {
                end += bytes as u64;
                end - bytes as u64
            }
            Request::Grow(_) => 0,
        };
        wire.write_all(&answer.to_le_bytes())?;
    }
}

/// Puts memory behind some reserved addresses, and returns whether there was enough.
fn grow(
    Context { driver, device, .. }: Context,
    address: u64,
    bytes: usize,
) -> Result<bool, String> {
    const OUT_OF_MEMORY: u32 = 2;
    // Pinned, with no handle to export, on this device; and there it can be read and written.
    let (properties, access, mut memory) = ([1, 0, 1, device, 0, 0, 0, 0], [1, device, 3], 0);
    // SAFETY: those are laid out as the driver's structs are, and the addresses are free.
    unsafe {
        match (driver.cuMemCreate)(&mut memory, bytes, &properties, 0) {
            OUT_OF_MEMORY => return Ok(false),
            status => {
                driver.check(status).map_err(|cause| format!("cannot get memory: {cause}"))?
            }
        }
        cuda!(driver, "map memory", cuMemMap(address, bytes, 0, memory, 0))?;
        cuda!(driver, "map memory", cuMemSetAccess(address, bytes, &access, 1))?;
    }
    Ok(true)
}
