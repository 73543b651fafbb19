//! The manual's firmware with no host.

#![no_std]
#![no_main]

extern crate alloc;
use alloc::boxed::Box;

codelet::standalone!(IMAGE, main);

fn main(board: &codelet::Standalone) -> Result<(), Box<dyn core::error::Error>> {
    let (xs, mut ys) = ([1.0, 2.0], [10.0, 20.0]);
    let mut graph = board.graph::<8>(); // room for 8 tasks, in the value itself
    let (x, y) = (graph.lend(&xs), graph.lend_mut(&mut ys));
    graph.add(axpy::task(2.0, x, y));
    graph.run()?;

    let total = Total::new_on(board.context("core/1")?);
    codelet::info!("the total is {}", total.add(&ys).wait()?);
    Ok(())
}

#[codelet::kernel]
fn axpy(a: f32, x: &[f32], y: &mut [f32]) {
    y.iter_mut().zip(x).for_each(|(y, x)| *y += a * x);
}

#[derive(Default)]
pub struct Total(f32);

#[codelet::object]
impl Total {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn add(&mut self, values: &[f32]) -> f32 {
        self.0 += values.iter().sum::<f32>();
        self.0
    }
}

codelet::image!(axpy, Total);
