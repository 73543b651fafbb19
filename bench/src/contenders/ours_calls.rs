//! codelet's side of the call cases, through its public API and with default settings.

use codelet::{Pending, Shared, Universe};
use codelet_bench_calls::bulk;
use codelet_bench_calls::timing::{Caller, Load};
use codelet_bench_counter::{Counter, CounterHandle, IMAGE};
use serde::{Deserialize, Serialize};

use super::built;
use crate::Result;
use crate::lab::Lab;

/// Where the object lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Owner {
    Thread,
    Process,
    Board,
    Node,
}

pub fn measure(owner: Owner, load: Load) -> Result<f64> {
    let (kind, image) = match owner {
        Owner::Thread => ("threads", String::new()),
        Owner::Process => ("process", String::new()),
        Owner::Node => return measure_on_a_node(load),
        Owner::Board => {
            // Named, or Cargo would run between the probe and the sample.
            let firmware = built("riscv64gc-unknown-none-elf/release/codelet-bench-counter")?;
            ("qemu-riscv64", format!("={}", firmware.display()))
        }
    };
    let universe = Universe::start(&IMAGE, format!("{kind}:1{image}").parse()?)?;
    let plane = universe.context(&format!("{kind}/0"))?;
    let counter = Counter::new_on(&plane);
    if load != Load::Bulk {
        return load.measure(&mut Adder(counter));
    }
    let buffers = (0..bulk::BUFFERS).map(|_| Ok(plane.share(bulk::WORDS)?));
    load.measure(&mut Summer { counter, buffers: buffers.collect::<Result<_>>()? })
}

fn measure_on_a_node(load: Load) -> Result<f64> {
    let lab = Lab::start(&IMAGE)?;
    let universe = Universe::start(&IMAGE, lab.placement("")?)?;
    let counter = Counter::new_on(&universe.context(Lab::UNIT)?);
    match load {
        Load::Bulk => load.measure(&mut Copier { counter, words: vec![0; bulk::WORDS] }),
        _ => load.measure(&mut Adder(counter)),
    }
}

/// A call takes a copy of the words, so one buffer is written while another is summed.
struct Copier {
    counter: CounterHandle,
    words: Vec<u64>,
}

impl Caller for Copier {
    type Pending = Pending<u64>;

    fn call(&mut self, number: u64) -> Result<Pending<u64>> {
        bulk::write(&mut self.words, number);
        Ok(self.counter.sum(&self.words[..]))
    }

    fn wait(&mut self, pending: Pending<u64>) -> Result<u64> {
        Ok(pending.wait()?)
    }
}

struct Adder(CounterHandle);

impl Caller for Adder {
    type Pending = Pending<u64>;

    #[inline]
    fn call(&mut self, amount: u64) -> Result<Pending<u64>> {
        Ok(self.0.add(amount))
    }

    #[inline]
    fn wait(&mut self, pending: Pending<u64>) -> Result<u64> {
        Ok(pending.wait()?)
    }
}

struct Summer {
    counter: CounterHandle,
    buffers: Vec<Shared<u64>>,
}

impl Caller for Summer {
    type Pending = Pending<u64>;

    fn call(&mut self, number: u64) -> Result<Pending<u64>> {
        let buffer = &mut self.buffers[number as usize % bulk::BUFFERS];
        bulk::write(buffer.get_mut().ok_or("an answered call still borrows its buffer")?, number);
        Ok(self.counter.sum(&*buffer))
    }

    fn wait(&mut self, pending: Pending<u64>) -> Result<u64> {
        Ok(pending.wait()?)
    }
}
