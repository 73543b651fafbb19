//! The binary from end to end.

use std::process::{Command, Output};

use example_common::testing::{SMALL_BOARD, assert_fails, json, total};

/// Sequence A000170 of the OEIS, from the empty board on.
const SOLUTIONS: [u64; 11] = [1, 1, 0, 0, 2, 10, 4, 40, 92, 352, 724];

fn nqueens(args: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_nqueens")).args(args).output().unwrap()
}

#[test]
fn every_size_has_its_known_count() {
    for (n, solutions) in SOLUTIONS.into_iter().enumerate() {
        for how in ["--serial", "--on=threads:2"] {
            let result = json(nqueens(&[&n.to_string(), how, "--json"]));
            assert_eq!(result["solutions"], solutions, "{n} {how}");
        }
    }
}

#[test]
fn every_placement_spawns_and_agrees() {
    for on in ["process:2", &format!("{SMALL_BOARD}:2"), "threads:1,process:1,qemu-riscv64:1"] {
        let result = json(nqueens(&["9", "--on", on, "--json"]));
        assert_eq!(result["solutions"], SOLUTIONS[9], "{on}");
        assert!(total(&result["units"], "tasks") > 1, "{on}: {result}");
        assert!(result["subsystems"].is_array() && result["links"].is_array(), "{on}: {result}");
    }
}

#[test]
fn bad_usage_is_refused() {
    assert_fails(nqueens(&["28"]), 2, &["0..=27"]);
    assert_fails(nqueens(&["8", "--serial", "--on", "threads:2"]), 2, &["cannot be used with"]);
}
