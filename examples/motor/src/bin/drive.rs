//! Attaches to the firmware, runs its motor for ten pulses, and detaches.

use codelet::{Blocks, Universe};
use motor::{IMAGE, Motor};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let placement = std::env::args().nth(1).ok_or("give a placement: serial:/dev/pts/3")?;
    let universe = Universe::start(&IMAGE, placement.parse()?)?;
    let motor = universe.find::<Motor>("motor")?;
    motor.set_speed(200);
    let (outlet, pulses) = Blocks::<u32>::open(&universe, 8)?;
    motor.watch(outlet);
    for block in pulses.take(10) {
        println!("{:?}", block?.items);
    }
    println!("{:?}", motor.status().wait()?);
    Ok(())
}
