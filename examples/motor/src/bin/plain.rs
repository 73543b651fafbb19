//! The firmware as a plain main loop.

#![no_std]
#![no_main]
#![allow(unsafe_code)]

use cortex_m_rt::{entry, exception};
use motor::board;

#[entry]
fn main() -> ! {
    let (mut context, mut uart) = board::start(board::now, 0);
    loop {
        let due = context.poll(&mut uart).map(|pause| board::now() + pause);
        // The firmware's own work goes here. Each tick ends the sleep.
        while !context.is_woken() && due.is_none_or(|due| board::now() < due) {
            cortex_m::asm::wfi();
        }
    }
}

#[exception]
fn SysTick() {
    board::on_tick();
}

#[exception]
unsafe fn DefaultHandler(_interrupt: i16) {
    board::on_uart();
}
