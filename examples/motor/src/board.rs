//! Stands for the HAL of QEMU's MPS2 AN386, and for what any firmware has: a heap and a panic handler.

use core::convert::Infallible;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use core::time::Duration;

use codelet::{Embedded, Feed};
use cortex_m::peripheral::syst::SystClkSource;
use defmt_rtt as _;
use embedded_alloc::LlffHeap;
use embedded_io::{ErrorType, Read, ReadReady, Write, WriteReady};

use crate::{Drive, IMAGE, Motor, Notebook};

pub const CLOCK: u32 = 25_000_000;
const HEAP_SIZE: usize = 48 << 10;

#[global_allocator]
pub static HEAP: LlffHeap = LlffHeap::empty();

codelet::embed!(heap = HEAP_SIZE, free_heap = HEAP.free());

#[panic_handler]
fn panicked(_: &core::panic::PanicInfo<'_>) -> ! {
    cortex_m::peripheral::SCB::sys_reset()
}

#[derive(Clone, Copy)]
enum Register {
    UartData = 0x4000_4000,
    UartState = 0x4000_4004,
    UartControl = 0x4000_4008,
    UartClear = 0x4000_400c,
    UartDivisor = 0x4000_4010,
    /// Eight LEDs.
    Duty = 0x4002_f004,
}

impl Register {
    fn get(self) -> u32 {
        // SAFETY: a device's register, which no Rust value overlaps.
        unsafe { core::ptr::with_exposed_provenance::<u32>(self as usize).read_volatile() }
    }

    fn set(self, value: u32) {
        // SAFETY: as above.
        unsafe {
            core::ptr::with_exposed_provenance_mut::<u32>(self as usize).write_volatile(value)
        }
    }
}

static MILLIS: AtomicU32 = AtomicU32::new(0);
static PULSES: Feed<16> = Feed::new();
/// What the UART has received. A byte that does not fit is lost, and the line sends it again.
static RECEIVED: Feed<1024> = Feed::new();

/// Starts the devices, and publishes the objects. `interrupts` has a bit for each more to enable.
pub fn start(clock: fn() -> Duration, interrupts: u32) -> (Embedded, Uart) {
    const UART_INTERRUPTS: u32 = 0b11;
    let mut core = cortex_m::Peripherals::take().expect("it starts once");
    // SAFETY: this comes once, and before any allocation.
    unsafe {
        embedded_alloc::init!(HEAP, HEAP_SIZE);
    }

    let mut context = Embedded::new(&IMAGE, clock);
    let motor = context.publish("motor", Motor::new(Pwm(()))).expect("there is room");
    context.publish("notebook", Notebook::new()).expect("there is room");
    PULSES.forward(move |pulses| motor.count(pulses));

    Register::UartDivisor.set(CLOCK / 115_200);
    // Both directions, and both their interrupts.
    Register::UartControl.set(0b1111);
    // SAFETY: each has a handler, and no critical section rests on their being masked.
    unsafe { core.NVIC.iser[0].write(UART_INTERRUPTS | interrupts) };
    core.SYST.set_clock_source(SystClkSource::Core);
    core.SYST.set_reload(CLOCK / 1000 - 1);
    core.SYST.clear_current();
    core.SYST.enable_interrupt();
    core.SYST.enable_counter();
    (context, Uart(()))
}

/// SysTick's handler: the clock, and an encoder that gives a pulse in each 16 ms.
pub fn on_tick() {
    if MILLIS.fetch_add(1, Relaxed).is_multiple_of(16) {
        PULSES.post(1);
    }
}

/// The time, for the first 49 days.
pub fn now() -> Duration {
    Duration::from_millis(MILLIS.load(Relaxed).into())
}

/// The handler of the UART's two interrupts.
pub fn on_uart() {
    const HAS_BYTE: u32 = 0b10;
    Register::UartClear.set(0b11);
    while Register::UartState.get() & HAS_BYTE != 0 {
        RECEIVED.post(Register::UartData.get());
    }
    Embedded::wake();
}

struct Pwm(());

impl Drive for Pwm {
    fn set_duty(&mut self, duty: u8) {
        Register::Duty.set(duty.into());
    }

    fn duty(&self) -> u8 {
        Register::Duty.get() as u8
    }
}

pub struct Uart(());

impl ErrorType for Uart {
    type Error = Infallible;
}

impl ReadReady for Uart {
    fn read_ready(&mut self) -> Result<bool, Infallible> {
        Ok(!RECEIVED.is_empty())
    }
}

impl Read for Uart {
    fn read(&mut self, room: &mut [u8]) -> Result<usize, Infallible> {
        while !room.is_empty() && RECEIVED.is_empty() {}
        let received = core::iter::from_fn(|| RECEIVED.take());
        Ok(room.iter_mut().zip(received).map(|(place, byte)| *place = byte as u8).count())
    }
}

impl WriteReady for Uart {
    fn write_ready(&mut self) -> Result<bool, Infallible> {
        const IS_FULL: u32 = 1;
        Ok(Register::UartState.get() & IS_FULL == 0)
    }
}

impl Write for Uart {
    fn write(&mut self, bytes: &[u8]) -> Result<usize, Infallible> {
        let Some(&byte) = bytes.first() else { return Ok(0) };
        self.flush()?;
        Register::UartData.set(byte.into());
        Ok(1)
    }

    fn flush(&mut self) -> Result<(), Infallible> {
        while !self.write_ready()? {}
        Ok(())
    }
}
