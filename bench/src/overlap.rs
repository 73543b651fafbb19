//! The heat example on two machines, over a link whose delay is one step's compute.
//!
//! Each machine has half of the plate's rows. Both contenders call the example's kernel on the same
//! strips, go through the same proxy, and must give the bits of a serial run.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use codelet::{Tile, TileMut, TileOut, Universe};
use codelet_proxy::Proxy;
use heat::step;
use zerocopy::IntoBytes;

use crate::Result;
use crate::lab::Lab;

/// Cells along a side. The plate has a rim around them.
const SIZE: usize = 2048;
const WIDTH: usize = SIZE + 2;
const STRIP: usize = 64;
/// In the warm-up, and again in the timed run. It is even, so each starts from the first grid.
const STEPS: usize = 64;

/// The old and the new.
type Plates = [Vec<f64>; 2];
/// Runs twice, and gives the second run's time and the plate.
type Contender = fn(Plates, Duration) -> Result<(Duration, Vec<f64>)>;

/// Milliseconds a step.
pub fn measure(is_ours: bool) -> Result<f64> {
    let mut random = fastrand::Rng::with_seed(1);
    let plate = Vec::from_iter((0..WIDTH * WIDTH).map(|_| random.f64()));
    let (plates, mut expected) = ([plate.clone(), plate.clone()], [plate.clone(), plate]);
    let mut times = [(); 2 * STEPS].map(|()| {
        let start = Instant::now();
        advance(&mut expected, SIZE);
        start.elapsed()
    });
    times.sort();
    let contender: Contender = if is_ours { as_a_graph } else { in_lockstep };
    let (time, plate) = contender(plates, times[STEPS] / 2)?;
    if plate != expected[0] {
        return Err("the plate differs from a serial run's".into());
    }
    Ok(time.as_secs_f64() * 1e3 / STEPS as f64)
}

/// Each strip of so many rows, and its halos above, below, on the left and on the right.
fn strips(rows: usize) -> impl Iterator<Item = [(Range<usize>, Range<usize>); 5]> {
    (1..=rows).step_by(STRIP).map(|top| {
        let (end, inside) = (top + STRIP, 1..SIZE + 1);
        [
            (top..end, inside.clone()),
            (top - 1..top, inside.clone()),
            (end..end + 1, inside),
            (top..end, 0..1),
            (top..end, SIZE + 1..WIDTH),
        ]
    })
}

/// Takes one step, and leaves the result in the first plate.
fn advance(plates: &mut Plates, rows: usize) {
    let [old, new] = &mut *plates;
    let (old, mut new) = (Tile::new(old, WIDTH), TileMut::new(new, WIDTH));
    for parts in strips(rows) {
        let out = TileOut::new(new.tile_mut(parts[0].0.clone(), parts[0].1.clone()));
        let [centre, above, below, left, right] = parts.map(|part| old.tile(part.0, part.1));
        step(centre, above, below, left, right, out);
    }
    plates.swap(0, 1);
}

fn as_a_graph(plates: Plates, delay: Duration) -> Result<(Duration, Vec<f64>)> {
    let mut lab = Lab::start(&heat::IMAGE)?;
    let proxy = Proxy::to(lab.address)?;
    lab.address = proxy.address();
    proxy.set_delay(delay);
    let universe = Universe::start(&heat::IMAGE, lab.placement("threads:1")?)?;
    let mut graph = universe.graph();
    let [mut old, mut new] = plates.map(|plate| graph.grid(plate, WIDTH));
    for grid in [old, new] {
        graph.distribute_with(grid.tile(1.., ..), [SIZE / 2, WIDTH], |half, _| half.min(1));
    }
    for _ in 0..STEPS {
        for parts in strips(SIZE) {
            let (rows, columns) = parts[0].clone();
            let [centre, above, below, left, right] = parts.map(|part| old.tile(part.0, part.1));
            graph.add(step::task(centre, above, below, left, right, new.tile(rows, columns)));
        }
        (old, new) = (new, old);
    }
    graph.run()?;
    let start = Instant::now();
    graph.run()?;
    Ok((start.elapsed(), graph.get(old).iter().flatten().copied().collect()))
}

/// Exchange, wait, compute: a thread for each machine, and plain TCP.
fn in_lockstep([plate, _]: Plates, delay: Duration) -> Result<(Duration, Vec<f64>)> {
    const HALF: usize = SIZE / 2;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let proxy = Proxy::to(listener.local_addr()?)?;
    proxy.set_delay(delay);
    let (near, far) = (TcpStream::connect(proxy.address())?, listener.accept()?.0);

    let run = |mut link: TcpStream, first_row: usize, [edge, halo]: [usize; 2]| {
        link.set_nodelay(true)?;
        let mut half = [(); 2].map(|()| plate[first_row * WIDTH..][..(HALF + 2) * WIDTH].to_vec());
        let mut start = Instant::now();
        for step in 0..2 * STEPS {
            start = if step == STEPS { Instant::now() } else { start };
            link.write_all(half[0][edge * WIDTH..][..WIDTH].as_bytes())?;
            link.read_exact(half[0][halo * WIDTH..][..WIDTH].as_mut_bytes())?;
            advance(&mut half, HALF);
        }
        let [last, _] = half;
        io::Result::Ok((start.elapsed(), last))
    };
    let ((first, upper), (second, lower)) = thread::scope(|scope| {
        let lower = scope.spawn(|| run(far, HALF, [1, 0]));
        io::Result::Ok((run(near, 0, [HALF, HALF + 1])?, lower.join().expect("it ends")?))
    })?;
    Ok((first.max(second), [&upper[..(HALF + 1) * WIDTH], &lower[WIDTH..]].concat()))
}
