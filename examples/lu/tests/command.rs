//! The binary from end to end, against determinants that are known or found another way.

use std::{
    fs,
    process::{Command, Output},
};

use example_common::testing::{SMALL_BOARD, TINY_BOARD, assert_fails, json, total};
use serde_json::Value;
use tempfile::NamedTempFile;

fn lu(args: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_lu")).arg("--json").args(args).output().unwrap()
}

/// Factors a file whose banner ends with the first line of `rest`.
fn factor(rest: &str, args: &[&str]) -> Output {
    let file = NamedTempFile::with_suffix(".mtx").unwrap();
    fs::write(&file, format!("%%MatrixMarket matrix {rest}")).unwrap();
    lu(&[&[file.path().to_str().unwrap()], args].concat())
}

fn dense(n: usize, entry: impl Fn(usize, usize) -> f64) -> String {
    let values: String = (0..n * n).map(|at| format!("{:e}\n", entry(at % n, at / n))).collect();
    format!("array real general\n{n} {n}\n{values}")
}

/// Twice the orthogonal matrix of the sine transform, so |det| = 2ⁿ. Without pivoting across
/// tiles its factors are useless: its leading blocks are all but singular.
fn sines(n: usize) -> String {
    let step = std::f64::consts::PI / (n + 1) as f64;
    let scale = 2.0 * (2.0 / (n + 1) as f64).sqrt();
    dense(n, |i, j| scale * (((i + 1) * (j + 1) % (2 * n + 2)) as f64 * step).sin())
}

#[track_caller]
fn check(rest: &str, args: &[&str], logdet: f64) -> Value {
    let result = json(factor(rest, args));
    let error = (result["logdet"].as_f64().unwrap() - logdet).abs();
    assert!(error <= 1e-12 * logdet.abs().max(1.0), "{args:?}: {logdet} is not {result}");
    assert!(result["residual"].as_f64().unwrap() < 1e-14, "{args:?}: {result}");
    result
}

#[test]
fn any_size_and_tile_give_the_determinant() {
    for n in [1, 2, 5, 37] {
        for tile in ["--tile=1", "--tile=4", "--tile=18", "--tile=100"] {
            for how in ["--serial", "--on=threads:2"] {
                assert_eq!(check(&sines(n), &[tile, how], n as f64 * 2f64.ln())["n"], n);
            }
        }
    }
}

#[test]
fn every_placement_gives_the_determinant() {
    for on in ["process:2", "qemu-riscv64:2", "threads:1,process:1,qemu-riscv64:1"] {
        let result = check(&sines(70), &["--tile=16", "--on", on], 70.0 * 2f64.ln());
        assert!(result["subsystems"].is_array() && result["links"].is_array(), "{result}");
    }
}

#[test]
fn panels_larger_than_local_memory_are_factored_by_halves() {
    for (board, n) in [(SMALL_BOARD, 190), (TINY_BOARD, 75)] {
        let result = check(&sines(n), &["--on", &format!("{board}:2")], n as f64 * 2f64.ln());
        assert!(total(&result["units"], "staged_bytes") > 0, "{result}");
    }
}

#[test]
fn a_column_that_cannot_fit_is_refused() {
    let output = lu(&["--size=600", "--on", &format!("{TINY_BOARD}:1")]);
    assert_fails(output, 1, &["bytes of local memory", "has 4096"]);
}

#[test]
fn every_kind_of_file_is_factored() {
    for (rest, determinant) in [
        ("coordinate real general\n2 2 2\n1 2 3\n2 1 5\n", 15.0),
        ("array integer symmetric\n2 2\n1\n3\n2\n", 7.0),
        // The square of the Pfaffian, 1 × 6 − 2 × 5 + 3 × 4.
        ("array real skew-symmetric\n4 4\n1\n2\n3\n4\n5\n6\n", 64.0),
        ("coordinate integer symmetric\n3 3 3\n2 1 1\n3 1 1\n3 2 1\n", 2.0),
        // Badly scaled is not singular.
        ("array real general\n2 2\n1e-150\n1e150\n2e-150\n5e150\n", 3.0),
    ] {
        check(rest, &[], f64::ln(determinant));
    }
}

#[test]
fn a_singular_matrix_fails_however_its_pivot_rounds() {
    for (rest, column) in [
        ("coordinate real general\n2 2 0\n".into(), "column 1 "),
        ("array real skew-symmetric\n3 3\n1\n2\n3\n".into(), "column 3 "),
        (dense(3, |i, j| (3 * i + j + 1) as f64 / 10.0), "column 3 "),
        (dense(20, |i, j| f64::from(i == j && j != 13)), "column 14 "),
    ] {
        assert_fails(factor(&rest, &["--tile=8"]), 1, &["singular", column]);
    }
}

#[test]
fn overflow_is_reported() {
    let rest = "array real general\n2 2\n1e308\n-1e308\n1e308\n1e308\n";
    assert_fails(factor(rest, &[]), 1, &["overflow", "column 2"]);
}

#[test]
fn bad_input_is_refused() {
    for (rest, cause) in [
        ("array real general\n2 3\n", ".mtx:2: the matrix is 2 x 3, not square"),
        ("array real general\n1 1\nnan\n", ".mtx:3: \"nan\" is not finite"),
        ("coordinate pattern general\n1 1 1\n1 1\n", ".mtx:1: a pattern matrix has no values"),
        ("array real general\n16385 16385\n", ".mtx:2: the matrix has 16385 rows, past the limit"),
    ] {
        assert_fails(factor(rest, &[]), 2, &[cause]);
    }
    assert_fails(lu(&["--size=300", "--tile=1"]), 2, &["use --tile 2 or more"]);
}

#[test]
fn a_generated_matrix_follows_its_seed() {
    let logdet = |seed| json(lu(&["--size=50", seed]))["logdet"].clone();
    assert_eq!(logdet("--seed=1"), logdet("--seed=1"));
    assert_ne!(logdet("--seed=1"), logdet("--seed=2"));
}

#[cfg(feature = "mpi")]
#[test]
fn each_rank_factors_its_own_columns_on_its_own_harts() {
    let args = ["--size=96", "--tile=16", "--json"];
    let mut command = example_common::testing::mpirun(3, env!("CARGO_BIN_EXE_lu"));
    let result = json(command.args(args).arg("--on=mpi,qemu-riscv64:2").output().unwrap());
    assert!(result["residual"].as_f64().unwrap() < 1e-14, "{result}");
    let managers = result["subsystems"].as_array().unwrap();
    let names = Vec::from_iter(managers.iter().map(|manager| &manager["name"]));
    assert_eq!(names, ["qemu-riscv64/0-1", "rank1", "rank2"]);
    assert!(managers.iter().all(|manager| manager["tasks"].as_u64() > Some(0)), "{result}");
    assert_eq!(result["units"][5]["name"], "rank2/qemu-riscv64/1");
}
