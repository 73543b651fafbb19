//! Processes as units: starting them, and what they do instead of `main`.
//!
//! `codelet::image!` has [`serve_if_plane`] called before `main`. So any binary that has the image
//! will do, a test's too, and none of the program's own start-up runs twice.

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, Thread};
use std::time::Duration;
use std::{env, io};

use codelet_core::context::Site;
use codelet_core::heartbeat::Heart;
use codelet_core::job::ALIGN;
use codelet_core::kernel::Image;
use codelet_core::local::{CpuCopy, Local};
use codelet_core::mailbox::{Bells, Doorbell, Port};
use codelet_core::package::Endpoint;
use codelet_core::unit::Unit;
use codelet_core::window::{Identity, Layout};
use codelet_objects::link::{Charter, Guest, Switchboard};
use codelet_objects::sys;
use rustix::event::{EventfdFlags, eventfd};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::{SendFlags, send};
use serde::{Deserialize, Serialize};

use super::Array;
use super::link::{Launched, Link};
use super::machine::Machine;
use crate::clock;
use crate::data::Window;
use crate::log::{self, Level};

/// Holds a process's [`Orders`].
const VARIABLE: &str = "CODELET_PLANE";

#[derive(Serialize, Deserialize)]
struct Orders {
    name: String,
    unit: usize,
    /// The fingerprints of the image to serve, where a binary may have several.
    image: Option<u64>,
    /// Whether the host has yet to learn what the image has.
    introduces: bool,
    window: RawFd,
    /// The host's doorbell, then each unit's.
    doorbells: Vec<RawFd>,
}

/// The host's socket, then an eventfd for each unit.
struct Doorbells(Vec<OwnedFd>);

impl Doorbell for Doorbells {
    fn ring(&self, endpoint: Endpoint) {
        let bell = &self.0[usize::from(endpoint.0)];
        // It fails only if it is ringing already, or there is no one left to hear it.
        let _ = match endpoint {
            Endpoint::HOST => send(bell, &[0], SendFlags::DONTWAIT | SendFlags::NOSIGNAL),
            _ => rustix::io::write(bell, &1_u64.to_ne_bytes()),
        };
    }
}

/// One number for a whole function table.
pub fn digest(fingerprints: impl Iterator<Item = u64>) -> u64 {
    fingerprints.fold(0, |sum, fingerprint| sum.rotate_left(1) ^ fingerprint)
}

/// Tells an image from the others in its binary.
pub fn identify(image: &Image) -> u64 {
    digest(image.functions.iter().map(|function| function.fingerprint))
}

/// Starts a process for each unit, once `format` has prepared their window.
pub fn launch(array: &Array, image: &Image, format: impl FnOnce(&Window)) -> io::Result<Launched> {
    let (file, window) = Window::new(array.kind.window, 0..array.kind.window)?;
    format(&window);
    let (mut machine, host) = Machine::new()?;
    let units = (0..array.units).map(|_| eventfd(0, EventfdFlags::CLOEXEC));
    let doorbells =
        [Ok(host.into())].into_iter().chain(units).collect::<Result<Vec<OwnedFd>, _>>()?;
    let files: Vec<_> = doorbells.iter().map(AsFd::as_fd).chain([file.as_fd()]).collect();
    for (unit, name) in array.unit_names().enumerate() {
        let orders = Orders {
            name: name.clone(),
            unit,
            image: array.image.is_none().then(|| identify(image)),
            introduces: unit == 0,
            window: file.as_raw_fd(),
            doorbells: doorbells.iter().map(AsRawFd::as_raw_fd).collect(),
        };
        // This very binary, even if its file has been replaced since.
        let path =
            std::path::absolute(array.image.as_deref().unwrap_or(Path::new("/proc/self/exe")))?;
        let mut command = Command::new(path);
        command.arg0(format!("codelet {name}")).env(VARIABLE, serde_json::to_string(&orders)?);
        machine.spawn(name, command, &files)?;
    }
    machine.heirlooms.push(file.into());
    Ok((machine, window, Arc::new(Doorbells(doorbells))))
}

/// Starts one unit again, in the window that the others still use. It serves only an image with the
/// same `digest`, since its file may have changed.
pub fn relaunch(link: &mut Link<'_>, unit: usize, digest: u64) -> io::Result<()> {
    let change = |command: &mut Command| {
        let text = command.get_envs().find_map(|(name, text)| text.filter(|_| name == VARIABLE));
        let orders = serde_json::from_slice(text.unwrap_or_default().as_encoded_bytes());
        let orders = Orders {
            image: Some(digest),
            introduces: false,
            ..orders.expect("`launch` wrote them")
        };
        command.env(VARIABLE, serde_json::to_string(&orders).expect("orders can be encoded"));
    };
    // SAFETY: the link's machine keeps the window's file, and its port the doorbells.
    unsafe { link.machine.respawn(unit, change) }
}

/// Whether this process was started as a unit, yet has no image for it, and so has reached `main`.
pub fn is_unserved_plane() -> bool {
    env::var_os(VARIABLE).is_some()
}

/// If this process was started as a unit of `image`, or by a node, serves instead of returning.
///
/// # Safety
/// The process has one thread, and has not touched the files that it inherited.
pub unsafe fn serve_if_plane(image: &'static Image) {
    // SAFETY: the caller's.
    if let Some(lobby) = unsafe { crate::net::Lobby::from_env(image) } {
        crate::remote::serve_node(image, lobby);
    }
    let orders =
        env::var(VARIABLE).ok().and_then(|text| serde_json::from_str::<Orders>(&text).ok());
    let Some(orders) = orders.filter(|orders| orders.image.is_none_or(|id| id == identify(image)))
    else {
        return;
    };
    // SAFETY: there is no other thread. The host left these files open for this process alone.
    let (window, doorbells) = unsafe {
        env::remove_var(VARIABLE);
        let doorbells = orders.doorbells.iter().map(|&file| OwnedFd::from_raw_fd(file));
        (File::from_raw_fd(orders.window), Doorbells(doorbells.collect()))
    };
    log::speak_as(orders.name);
    let Err(cause) = serve(image, (orders.unit, orders.introduces), window, doorbells);
    log::log(Level::Error, None, format_args!("cannot join the universe: {cause}"));
    std::process::exit(1);
}

fn serve(
    image: &'static Image,
    (unit, introduces): (usize, bool),
    file: File,
    doorbells: Doorbells,
) -> io::Result<std::convert::Infallible> {
    for doorbell in &doorbells.0 {
        fcntl_setfd(doorbell, FdFlags::CLOEXEC)?;
    }
    let (window, doorbells) = (Window::open(&file)?, Arc::new(doorbells));
    drop(file);
    // It serves until it is killed.
    let window: &Window = Box::leak(Box::new(window));
    let layout = Layout::read(&**window);
    let period = layout.and_then(|_| Heart::of(unit).start(&**window));
    if introduces {
        Identity::publish(&**window, layout, image);
        doorbells.ring(Endpoint::HOST);
    }
    let charter = layout.and_then(|layout| Some((layout, Charter::read(&**window, layout)?)));
    let (layout, charter) =
        charter.ok_or_else(|| io::Error::other("the host is another version"))?;
    if !sys::register_shared_barrier() && charter.has_barrier {
        return Err(io::Error::other("`membarrier` was refused"));
    }
    sys::warn_through(log::warn);
    sys::note_where_panics_are();

    let board = Switchboard::new(charter, Bells::new(window.clone(), layout, doorbells.clone()));
    let port = Port::open(&**window, layout, Endpoint::unit(unit), doorbells.clone());
    let site = Site { image, unit, units: layout.units, clock: clock::now_as_duration };
    let local = vec![0_u8; layout.local as usize + ALIGN].leak();
    let start = local.as_ptr().align_offset(ALIGN);
    let local =
        Some(&mut local[start..][..layout.local as usize]).filter(|local| !local.is_empty());
    // SAFETY: the port's memory is the window, and the host is trusted with its loans. Nothing else
    // has the local memory.
    let server = unsafe {
        let local = local.map(|local| Local::new(local.into(), &CpuCopy));
        Unit::new(port, site, NonNull::from(&**window).cast(), local).ending_alone()
    };
    // Whoever it waits for may need this very core.
    let pause = |polls: u32| !polls.is_multiple_of(256) || sys::give_way();
    let timer = period.map(|period| keep_beating(window, unit, period)).transpose()?;
    let block = || {
        IS_BLOCKED.store(true, Relaxed);
        // After a signal the loop looks round, and waits again.
        let _ = rustix::io::read(&doorbells.0[unit + 1], &mut [0; 8]);
        IS_BLOCKED.store(false, Relaxed);
        timer.iter().for_each(Thread::unpark);
    };
    Guest::join(board, unit, image).serve(Box::leak(Box::new(server)), pause, block)
}

/// Whether this process's unit waits for its doorbell. Unparking orders the end of that.
static IS_BLOCKED: AtomicBool = AtomicBool::new(false);

/// Starts a thread that beats unless the unit is blocked, and must be unparked when that ends.
fn keep_beating(window: &'static Window, unit: usize, period: Duration) -> io::Result<Thread> {
    let beat = move || {
        loop {
            thread::sleep(period);
            if IS_BLOCKED.load(Relaxed) { thread::park() } else { Heart::of(unit).beat(&**window) }
        }
    };
    Ok(thread::Builder::new().name("heartbeat".into()).spawn(beat)?.thread().clone())
}
