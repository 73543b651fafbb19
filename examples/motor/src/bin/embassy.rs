//! The firmware as a task of Embassy's, beside another that calls the same objects.

#![no_std]
#![no_main]
#![allow(unsafe_code)]

use cortex_m_rt::exception;
use embassy_executor::Spawner;
use embassy_time::driver_cmsdk::{self, regs::Registers};
use embassy_time::{Duration, Instant, Timer, with_timeout};
use motor::{Notebook, NotebookHandle, board};

/// Embassy's two timers, and their interrupts.
const TIMERS: [usize; 2] = [0x4000_0000, 0x4000_1000];
const CLOCK_INTERRUPT: i16 = 8;
const ALARM_INTERRUPT: i16 = 9;

#[embassy_executor::main]
async fn main(spawner: Spawner) {
    // SAFETY: nothing else uses these timers.
    let [clock, alarm] = TIMERS.map(|address| unsafe { Registers::new_mmio_at(address) });
    driver_cmsdk::init(board::CLOCK, clock, alarm);
    let now = || core::time::Duration::from_micros(Instant::now().as_micros());
    let (mut context, mut uart) = board::start(now, 1 << CLOCK_INTERRUPT | 1 << ALARM_INTERRUPT);

    let diary = context.publish("diary", Notebook::new()).expect("there is room");
    spawner.spawn(keep(diary).expect("it is spawned once"));
    loop {
        match context.poll(&mut uart).map(|pause| Duration::from_micros(pause.as_micros() as u64)) {
            Some(pause) => _ = with_timeout(pause, context.woken()).await,
            None => context.woken().await,
        }
    }
}

#[embassy_executor::task]
async fn keep(diary: NotebookHandle) {
    for day in 1..=10 {
        Timer::after_millis(10).await;
        assert!(diary.write(&[day]).await.is_ok());
    }
}

#[exception]
fn SysTick() {
    board::on_tick();
}

#[exception]
unsafe fn DefaultHandler(interrupt: i16) {
    match interrupt {
        // SAFETY: this is that timer's interrupt.
        CLOCK_INTERRUPT => unsafe { driver_cmsdk::on_interrupt_timekeeping() },
        // SAFETY: as above.
        ALARM_INTERRUPT => unsafe { driver_cmsdk::on_interrupt_alarm() },
        _ => board::on_uart(),
    }
}
