//! What each thread does, from a launch until the kernel ends.

use alloc::boxed::Box;
use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicPtr, AtomicU32};
use core::time::Duration;

use codelet_core::context::Site;
use codelet_core::dock::{LEAD, Launch};
use codelet_core::kernel::Image;
use codelet_core::mailbox::{Bells, Doorbell, Port};
use codelet_core::package::Endpoint;
use codelet_core::window::{Identity, Layout, MAX_UNITS};
use codelet_objects::link::{self, Charter, Guest, Switchboard};
use codelet_objects::{Plane, sys};

use crate::post::{self, Doorbells, Post, Unit};
use crate::strands::{self, Runner};
use crate::{Hardware, Level, porter};

type Window = &'static [AtomicU32];
type Duty = link::Duty<'static, Window, Doorbells, [AtomicU32], Doorbells>;

static GUEST: spin::Once<Guest<Window, Doorbells>> = spin::Once::new();

/// Each is used by its own block's lead alone.
static DUTIES: [AtomicPtr<Duty>; MAX_UNITS] = [const { AtomicPtr::new(ptr::null_mut()) }; _];
static PLANES: [spin::Once<Plane>; MAX_UNITS] = [const { spin::Once::new() }; _];

/// The body of every thread. There are `blocks` blocks before the porter's.
///
/// # Safety
/// All the blocks run at once. A launch starts only when the last has ended, and has the same
/// arguments. Their addresses are good for ever, and the host is trusted with its loans and batches.
#[inline(always)]
pub unsafe fn resident<H: Hardware>(image: &'static Image, launch: &Launch, blocks: usize) {
    let (block, post) = (H::block(), Post::of(H::block()));
    // Each of a block's threads is a subsystem by itself, as a host thread is.
    let site = Site { image, unit: 0, units: 1, clock: || Duration::from_nanos(H::nanos()) };
    match H::thread() {
        0 => {
            // SAFETY: the caller's.
            unsafe {
                post::settle(launch);
                if block == blocks { porter::lead::<H>(blocks) } else { lead::<H>(&site, launch) }
            }
            post.errand.store(0, Relaxed);
            H::meet();
        }
        1..LEAD => {}
        LEAD.. => {
            let mut entered = None;
            loop {
                H::meet();
                match post.errand.load(Relaxed) {
                    0 => break,
                    _ if block == blocks => porter::pass_rings_on::<H>(blocks),
                    step => {
                        entered.get_or_insert_with(|| PLANES[block].wait().enter());
                        // SAFETY: the lead has claimed its strand, and waits for this thread.
                        unsafe { strands::take_lane::<H>(&site, step) };
                    }
                }
                H::meet();
            }
        }
    }
}

/// # Safety
/// As for [`resident`].
#[inline(never)]
unsafe fn lead<H: Hardware>(site: &Site, launch: &Launch) {
    let (block, post) = (H::block(), Post::of(H::block()));
    // SAFETY: it is leaked, and this block's last lead has ended.
    let known = unsafe { DUTIES[block].load(Relaxed).as_mut() };
    // An earlier launch has left it asleep.
    let mut may_rest = known.is_some();
    // SAFETY: the caller's.
    let Some(duty) = known.or_else(|| unsafe { join::<H>(site, launch) }) else { return };
    let _entered = duty.plane().enter();
    // SAFETY: the caller's.
    let mut runner = unsafe { Runner::<H>::new(site) };
    loop {
        if may_rest {
            post.lie_down();
            while !post.is_called() {
                if !runner.work(|| post.is_called()) {
                    H::pause();
                }
            }
            if !post.get_up() {
                return;
            }
        }
        may_rest = serve(duty, &mut runner);
    }
}

/// Returns whether the block may now rest. Apart, so that the loop of batches is a small one.
#[inline(never)]
fn serve<H: Hardware>(duty: &mut Duty, runner: &mut Runner<'_, H>) -> bool {
    duty.get_up();
    duty.work(|| runner.work(|| true), |_| (H::pause(), true).1, || H::exit());
    duty.lie_down()
}

/// Makes this block a unit. `None` if the host is another version.
///
/// # Safety
/// As for [`resident`].
#[inline(never)]
unsafe fn join<H: Hardware>(site: &Site, launch: &Launch) -> Option<&'static mut Duty> {
    let (block, start) = (H::block(), ptr::with_exposed_provenance(launch.window as usize));
    // SAFETY: the caller's.
    let window: Window = unsafe { core::slice::from_raw_parts(start, launch.words as usize) };
    let layout = Layout::read(window);
    if block == 0 {
        Identity::publish(window, layout, site.image);
        Doorbells.ring(Endpoint::HOST);
    }
    let layout = layout?;
    let port = Port::open(window, layout, Endpoint::unit(block), Doorbells);
    let site = Site { unit: block, units: layout.units, ..*site };
    // SAFETY: the port's memory is the window, and the caller vouches for the host.
    let unit = unsafe { Unit::new(port, site, NonNull::from(window).cast(), None) };
    let unit = Box::leak(Box::new(unit));
    Post::of(block).set_unit(unit);
    if block == 0 {
        sys::warn_through(|message| crate::log::<H>(Level::Warn, format_args!("{message}")));
        let charter = Charter::read(window, layout).expect("the host has written a charter");
        let board = Switchboard::new(charter, Bells::new(window, layout, Doorbells));
        GUEST.call_once(|| Guest::join(board, 0, site.image));
    }
    while !GUEST.is_completed() {
        H::pause();
    }
    let duty = Box::leak(Box::new(GUEST.wait().duty(unit)));
    PLANES[block].call_once(|| duty.plane().clone());
    DUTIES[block].store(duty, Relaxed);
    // SAFETY: it has just been leaked.
    unsafe { DUTIES[block].load(Relaxed).as_mut() }
}
