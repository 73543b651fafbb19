//! The binary from end to end, against a stencil that knows nothing of tiles.

use std::{
    fs::{self, File},
    io::BufReader,
    process::{Command, Output},
};

use example_common::testing::{SMALL_BOARD, TINY_BOARD, assert_fails, json, total};
use serde_json::Value;

fn heat(size: usize, steps: usize, args: &[&str]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_heat"));
    command.args([format!("--size={size}"), format!("--steps={steps}")]);
    command.arg("--json").args(args).output().unwrap()
}

/// The cells, as the README defines them.
fn expected(size: usize, steps: usize) -> Vec<f64> {
    let n = size as isize;
    let places = || (0..n).flat_map(|y| (0..n).map(move |x| (y, x)));
    let start = |(y, x): (isize, isize)| {
        let offset = |cell, centre| cell as f64 + 0.5 - centre * size as f64 / 16.0;
        let is_hot = [(5.0, 5.0, 3.0), (11.0, 10.0, 2.0), (4.0, 13.0, 1.0)].iter().any(|disc| {
            let (down, across, radius) =
                (offset(y, disc.0), offset(x, disc.1), disc.2 * size as f64 / 16.0);
            down * down + across * across <= radius * radius
        });
        if is_hot { 100.0 } else { 20.0 }
    };
    (0..steps).fold(places().map(start).collect(), |cells: Vec<f64>, _| {
        let at = |y, x| match (0..n).contains(&y) && (0..n).contains(&x) {
            true => cells[(y * n + x) as usize],
            false => 20.0,
        };
        let around = |y, x| (at(y - 1, x) + at(y + 1, x)) + (at(y, x - 1) + at(y, x + 1));
        places().map(|(y, x)| at(y, x) / 2.0 + around(y, x) / 8.0).collect()
    })
}

#[track_caller]
fn check(size: usize, steps: usize, args: &[&str]) -> Value {
    let mut hash = 14_695_981_039_346_656_037_u64;
    for byte in expected(size, steps).into_iter().flat_map(f64::to_le_bytes) {
        hash = (hash ^ u64::from(byte)).wrapping_mul(1_099_511_628_211);
    }
    let result = json(heat(size, steps, args));
    assert_eq!(result["checksum"], format!("{hash:016x}"), "{size}, {steps}, {args:?}");
    result
}

#[test]
fn any_size_steps_and_tile_give_the_right_bits() {
    // The body has 64 steps at most, so these make no round, whole rounds, and rounds with a rest.
    for (size, steps) in [(0, 3), (1, 1), (2, 5), (13, 0), (13, 1), (13, 64), (13, 131)] {
        for tile in ["--tile=1", "--tile=4", "--tile=100"] {
            check(size, steps, &[tile, "--on=threads:2"]);
            check(size, steps, &[tile, "--serial"]);
        }
    }
}

#[test]
fn every_placement_gives_the_right_bits() {
    for on in ["process:2", "process:1,process:1", "threads:1,process:1,qemu-riscv64:1"] {
        check(45, 67, &["--tile=20", "--on", on]);
    }
}

#[test]
fn the_default_tile_fits_local_memory() {
    for board in [SMALL_BOARD, TINY_BOARD] {
        let result = check(100, 5, &["--on", &format!("{board}:2")]);
        assert!(total(&result["units"], "staged_bytes") > 0, "{result}");
    }
}

#[test]
fn tiles_stay_on_their_array() {
    let (size, steps) = (128, 70);
    let result = check(size, steps, &["--tile=64", "--on=process:2"]);
    // One grid goes out and two come home. Sending the tiles would cost two grids a step.
    assert!(total(&result["links"], "bytes") < 4 * 8 * (size * size) as u64, "{result}");
}

#[test]
fn heat_is_conserved_until_it_reaches_the_rim() {
    let mean = |steps| json(heat(64, steps, &[]))["mean"].as_f64().unwrap();
    assert!((mean(7) - mean(0)).abs() < 1e-12);
    assert!(mean(200) < mean(0) - 0.01);
}

#[test]
fn the_picture_and_the_trace_show_the_run() {
    let directory = tempfile::tempdir().unwrap();
    let [png, trace] = ["heat.png", "trace.json"].map(|name| directory.path().join(name));
    check(30, 9, &["--png", png.to_str().unwrap(), "--trace", trace.to_str().unwrap()]);
    assert!(fs::read_to_string(trace).unwrap().contains("step"));

    let mut reader =
        png::Decoder::new(BufReader::new(File::open(png).unwrap())).read_info().unwrap();
    let mut levels = [0; 30 * 30];
    assert_eq!(reader.next_frame(&mut levels).unwrap().width, 30);
    for (level, cell) in levels.into_iter().zip(expected(30, 9)) {
        assert!((20.0 + f64::from(level) * 80.0 / 255.0 - cell).abs() < 0.16);
    }
}

#[test]
fn bad_usage_is_refused() {
    assert_fails(heat(16_385, 1, &[]), 2, &["0..=16384"]);
    assert_fails(heat(8, 1, &["--tile=0"]), 2, &["1..=16384"]);
    assert_fails(heat(513, 1, &["--tile=1"]), 2, &["use --tile 2 or more"]);
    assert_fails(heat(8, 1, &["--png=absent/heat.png"]), 2, &["cannot write"]);
    assert_fails(heat(0, 1, &["--png=absent/heat.png"]), 2, &["cannot be empty"]);
}

#[cfg(feature = "mpi")]
#[test]
fn four_ranks_give_the_right_bits_and_exchange_only_the_edges_of_their_bands() {
    let mut command = example_common::testing::mpirun(4, env!("CARGO_BIN_EXE_heat"));
    command.args(["--size=160", "--steps=70", "--tile=40", "--on=mpi", "--json"]);
    let result = json(command.output().unwrap());
    assert_eq!(result["checksum"], check(160, 70, &["--serial"])["checksum"]);
    let links = result["links"].as_array().unwrap();
    let between = |from: &str, to: &str| {
        let link = links.iter().find(|link| link["from"] == from && link["to"] == to);
        link.map_or(0, |link| link["bytes"].as_u64().unwrap())
    };
    // The first step's come from the program.
    let edges = 69 * 160 * 8;
    assert_eq!(
        [between("rank1", "rank2"), between("rank3", "rank2"), between("rank1", "rank3")],
        [edges, edges, 0]
    );
}
