//! The binary from end to end, on the host, on a board, and on both at once.

use std::{
    fs,
    process::{Command, Output},
};

use example_common::testing::{assert_fails, json};
use serde_json::Value;
use tempfile::NamedTempFile;

const THREADS: &str = "threads:2";
const PLACEMENTS: [&str; 3] = [THREADS, "qemu-riscv64:2", "threads:1,qemu-riscv64:2"];

/// Not a multiple of the tile of 8 that the tests use: five tiles a side, the last one ragged.
const ORDER: usize = 37;

fn cholesky(args: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_cholesky")).args(args).output().unwrap()
}

fn factor(file: &NamedTempFile, on: &str) -> Output {
    cholesky(&[file.path().to_str().unwrap(), "--tile", "8", "--on", on, "--json"])
}

/// A file whose banner ends with the first line of `rest`.
fn save(rest: &str) -> NamedTempFile {
    let file = NamedTempFile::with_suffix(".mtx").unwrap();
    fs::write(&file, format!("%%MatrixMarket matrix {rest}")).unwrap();
    file
}

fn save_symmetric(entry: impl Fn(usize, usize) -> f64) -> NamedTempFile {
    let values: String =
        matrix_market::lower_triangle(ORDER).map(|(i, j)| format!("{:e}\n", entry(i, j))).collect();
    save(&format!("array real symmetric\n{ORDER} {ORDER}\n{values}"))
}

/// An entry of L Lᵀ for an L of small integers, whose diagonal is all ones but for a 2 at the end.
/// Factoring it rounds nothing, and its determinant is 4.
fn exact(i: usize, j: usize) -> f64 {
    let l = |row: usize, column: usize| match row - column {
        0 if row == ORDER - 1 => 2.0,
        0 => 1.0,
        _ => fastrand::Rng::with_seed((row * ORDER + column) as u64).i8(-3..=3).into(),
    };
    (0..=j).map(|k| l(i, k) * l(j, k)).sum()
}

#[test]
fn every_placement_finds_the_exact_factor() {
    let file = save_symmetric(exact);
    for (on, unit_count) in PLACEMENTS.into_iter().zip([2, 2, 3]) {
        let result = json(factor(&file, on));
        assert_eq!(result["n"], ORDER, "{on}");
        assert_eq!(result["logdet"], 4f64.ln(), "{on}");
        assert_eq!(result["residual"], 0.0, "{on}");
        assert_eq!(result["tile"], 8, "{on}");
        assert_eq!(result["tasks"], 5 + 10 + 10 + 10, "{on}");
        for measure in ["seconds", "gflops"] {
            assert!(result[measure].as_f64().unwrap() > 0.0, "{measure} on {on}");
        }
        let units = result["units"].as_array().unwrap();
        let tasks_run: u64 = units.iter().map(|unit| unit["tasks"].as_u64().unwrap()).sum();
        assert_eq!((units.len(), tasks_run), (unit_count, 35), "{on}");
    }
}

#[test]
fn placement_and_tile_change_only_the_rounding() {
    let run = |on, tile| json(cholesky(&["--size", "70", "--tile", tile, "--on", on, "--json"]));
    let logdet = |result: &Value| result["logdet"].as_f64().unwrap();
    let untiled = run(THREADS, "1000");
    assert_eq!((&untiled["tile"], &untiled["tasks"]), (&70.into(), &1.into()));
    let others = [(THREADS, "1"), (THREADS, "35"), (THREADS, "69")];
    for (on, tile) in PLACEMENTS.map(|on| (on, "16")).into_iter().chain(others) {
        let result = run(on, tile);
        assert!((logdet(&result) - logdet(&untiled)).abs() < 1e-12, "{on}: {result}");
        assert!(result["residual"].as_f64().unwrap() < 1e-15, "{on}: {result}");
    }
}

#[test]
fn huge_and_tiny_matrices_are_factored_exactly() {
    for scale in [2f64.powi(1010), 2f64.powi(-1010)] {
        let result = json(factor(&save_symmetric(|i, j| scale * exact(i, j)), THREADS));
        let expected = 4f64.ln() + ORDER as f64 * scale.ln();
        assert!((result["logdet"].as_f64().unwrap() / expected - 1.0).abs() < 1e-14, "{result}");
        assert_eq!(result["residual"], 0.0);
    }
}

#[test]
fn a_negative_pivot_names_its_task_and_row() {
    let file = save_symmetric(|i, j| exact(i, j) - if (i, j) == (20, 20) { 2.0 } else { 0.0 });
    for on in PLACEMENTS {
        assert_fails(factor(&file, on), 1, &["not positive definite", "potrf(2)", "row 21 "]);
    }
}

#[test]
fn a_pivot_that_becomes_nan_names_its_task_and_row() {
    // L(8, 0) overflows, and then meets the zeros of column 0.
    let file = save_symmetric(|i, j| match (i, j) {
        (0, 0) => 1e-300,
        (8, 0) => 1e300,
        _ => f64::from(i == j),
    });
    for on in PLACEMENTS {
        assert_fails(factor(&file, on), 1, &["not positive definite", "potrf(1)", "row 9 "]);
    }
}

#[test]
fn a_singular_matrix_fails_whichever_way_its_pivot_rounds() {
    let file = save("array integer symmetric\n2 2\n2\n2\n2\n");
    for on in PLACEMENTS {
        assert_fails(factor(&file, on), 1, &["not positive definite", "potrf(0)", "row 2"]);
    }
}

#[test]
fn a_general_matrix_must_be_symmetric() {
    let general = |upper| save(&format!("array real general\n2 2\n1\n2\n{upper}\n8\n"));
    assert_eq!(json(factor(&general("2.000000000000001"), THREADS))["logdet"], 4f64.ln());
    let message = "not symmetric positive definite: entry (2, 1) is 2.0 but (1, 2) is 2.001";
    assert_fails(factor(&general("2.001"), THREADS), 1, &[message]);
}

#[test]
fn bad_input_names_file_line_and_cause() {
    for (rest, cause) in [
        ("coordinate pattern symmetric\n1 1 1\n1 1\n", "1: a pattern matrix"),
        ("array real general\n16385 16385\n", "2: the matrix has 16385 rows, past the limit"),
        ("coordinate real general\n1 1 1\n1 2 1\n", "3: column index 2 is out of range"),
    ] {
        let file = save(rest);
        assert_fails(factor(&file, THREADS), 2, &[&format!("{}:{cause}", file.path().display())]);
    }
}

#[test]
fn bad_usage_is_refused() {
    for (args, phrase) in [
        (&["--size", "0"][..], "1..=16384"),
        (&["--size", "16385"], "1..=16384"),
        (&["--tile", "0"], "1..=16384"),
        (&["--size", "300", "--tile", "1"], "use --tile 2 or more"),
        (&["a.mtx", "--size", "4"], "cannot be used with"),
        (&["absent.mtx"], "absent.mtx: "),
    ] {
        assert_fails(cholesky(args), 2, &[phrase]);
    }
}

#[test]
fn with_no_arguments_it_summarises_a_generated_matrix() {
    let output = cholesky(&[]);
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success());
    assert!(text.starts_with("matrix    512 x 512, in tiles of 64\nlogdet    3193.977"), "{text}");
}
