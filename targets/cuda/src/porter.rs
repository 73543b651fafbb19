//! The block that polls the host for all the others, and that ends the kernel when it is idle.

use core::sync::atomic::Ordering::{Acquire, Relaxed};
use core::sync::atomic::{AtomicU32, AtomicU64};

use codelet_core::batch::Order;
use codelet_core::dock::{Dock, LEAD};
use codelet_core::sleep::Activity;
use codelet_core::window::MAX_UNITS;

use crate::post::{Post, dock};
use crate::{Hardware, strands};

/// The nanoseconds between two pulses, at each of which it also looks whether all is quiet.
const PULSE: u64 = 10_000_000;
/// How many quiet pulses end the kernel. Another launch costs about a thousandth of them.
const LINGER: u32 = 10;

/// What it has passed on, in this launch or an earlier one.
static ORDER: AtomicU64 = AtomicU64::new(0);
static NEWS: AtomicU32 = AtomicU32::new(0);
static RINGS: [AtomicU32; MAX_UNITS] = [const { AtomicU32::new(0) }; _];

pub fn lead<H: Hardware>(blocks: usize) {
    let (dock, post) = (dock(), Post::of(blocks));
    let mut seen = (Order(ORDER.load(Relaxed)), NEWS.load(Relaxed));
    let (mut last_pulse, mut quiet_pulses) = (H::nanos(), 0);
    Dock::PRESENCE.announce(&dock.presence[..], Activity::Working);
    loop {
        // Both cross the bus at once. Acquire: pairs with the host's `Card::give`.
        let (news, order) =
            (dock.wishes.news.load(Relaxed), Order(dock.wishes.order.load(Acquire)));
        if order != seen.0 {
            strands::pass_on::<H>(order, seen.0, blocks);
        }
        if news != seen.1 {
            post.errand.store(1, Relaxed);
            H::meet();
            H::meet();
        }
        if core::mem::replace(&mut seen, (order, news)) != (order, news) {
            quiet_pulses = 0;
        }
        let now = H::nanos();
        if now.wrapping_sub(last_pulse) >= PULSE {
            last_pulse = now;
            dock.signs.pulse.store((now / PULSE) as u32, Relaxed);
            let is_quiet = order == order.over() && Post::are_resting(blocks);
            quiet_pulses = if is_quiet { quiet_pulses + 1 } else { 0 };
            if quiet_pulses >= LINGER && may_leave(dock, seen) {
                break;
            }
        }
        H::pause();
    }
    ORDER.store(seen.0.0, Relaxed);
    NEWS.store(seen.1, Relaxed);
    Post::dismiss(blocks);
}

/// Once this has said so, the host launches the kernel again for whatever it wants next.
fn may_leave(dock: &Dock, seen: (Order, u32)) -> bool {
    let has_news =
        || (Order(dock.wishes.order.load(Relaxed)), dock.wishes.news.load(Relaxed)) != seen;
    let leaves = Dock::PRESENCE.sleep(&dock.presence[..], Activity::Waiting, has_news, || ());
    if !leaves {
        Dock::PRESENCE.announce(&dock.presence[..], Activity::Working);
    }
    leaves
}

/// A lane's share of ringing the blocks that the host has rung.
pub fn pass_rings_on<H: Hardware>(blocks: usize) {
    for block in (H::thread() - LEAD..blocks).step_by(H::threads() - LEAD) {
        // Acquire: pairs with the host's `Card::ring`.
        let rings = dock().rings[block].load(Acquire);
        if RINGS[block].load(Relaxed) != rings {
            RINGS[block].store(rings, Relaxed);
            Post::of(block).ring();
        }
    }
}
