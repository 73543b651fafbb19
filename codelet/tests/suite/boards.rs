//! The commands on boards, and `cargo test` through `codelet boot`.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use serde_json::Value;

use crate::tool::{Outcome, Sandbox};

const TOOL: &str = env!("CARGO_BIN_EXE_codelet");
const RISCV: &str = "riscv64gc-unknown-none-elf";
const CORTEX_M: &str = "thumbv7em-none-eabihf";

fn finish(command: &mut Command) -> Outcome {
    let output = command.env_remove("CODELET_LOG").output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    Outcome { status: output.status.code(), stdout, stderr }
}

fn cargo_test(target: &str, arguments: &str) -> Outcome {
    cargo_test_with(&format!("{TOOL} boot"), target, arguments)
}

/// It builds as a host does, and in the same place, so that little is built twice.
fn cargo_test_with(runner: &str, target: &str, arguments: &str) -> Outcome {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["test", "--release", "--target", target]).args(arguments.split(' '));
    cargo.env(format!("CARGO_TARGET_{}_RUNNER", target.to_uppercase().replace('-', "_")), runner);
    cargo.env("CARGO_BUILD_BUILD_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("../firmware"));
    cargo.env("CARGO_PROFILE_RELEASE_DEBUG", "line-tables-only");
    cargo.env("CARGO_PROFILE_RELEASE_STRIP", "false");
    finish(cargo.env("CARGO_ENCODED_RUSTFLAGS", "").env("CODELET_BOARD", ""))
}

#[track_caller]
fn assert_says(outcome: &Outcome, status: i32, phrases: &[&str]) {
    let all = [&outcome.stdout, "\n", &outcome.stderr].concat();
    assert_eq!(outcome.status, Some(status), "{all}");
    phrases.iter().for_each(|phrase| assert!(all.contains(phrase), "no {phrase:?} in: {all}"));
}

/// What `codelet build` says of the tool's own firmware for a Cortex-M4.
pub fn stock_firmware() -> Value {
    let built = finish(Command::new(TOOL).args(["build", "qemu-cortex-m4", "--quick", "--json"]));
    assert_says(&built, 0, &[]);
    serde_json::from_str(&built.stdout).unwrap()
}

#[test]
fn the_cores_own_tests_pass_on_both_architectures() {
    for (target, bits) in [(RISCV, "usize has 64 bits"), (CORTEX_M, "usize has 32 bits")] {
        let outcome = cargo_test(target, "-p codelet-core --test board");
        assert_says(
            &outcome,
            0,
            &["test races::the_cores_run_at_once", "9 passed; 0 failed", bits],
        );
    }
}

#[test]
fn the_runner_tells_how_each_test_ended() {
    let run = |options| cargo_test(RISCV, &format!("-p codelet --test failing -- {options}"));
    let phrases = [
        "[passes/3] info: core 3 of 4",
        "core 0: panicked at codelet/tests/samples/failing.rs:15:5",
        "it is wrong",
        "core 3: panicked at",
        "it did not fail with \"never\"",
        "1 passed; 3 failed; 0 ignored; 0 measured; 1 filtered out",
    ];
    assert_says(&run("--skip hangs"), 1, &phrases);
    assert_says(&run("hangs --timeout 1"), 1, &["it did not end within 1s", "0 passed; 1 failed"]);
    assert_says(&run("--exact passes --cores 2"), 0, &["core 1 of 2", "1 passed; 0 failed"]);
    assert_says(&run("--list"), 0, &["panics_on_the_last_core: test"]);
    assert_says(&run("--cores 17"), 2, &["qemu-riscv64 has from 1 to 16 cores"]);
}

#[test]
fn firmware_with_no_host_runs_graphs_and_objects() {
    for (target, last) in [(RISCV, "3 units, and 1224 on core/3"), (CORTEX_M, "1224 on core/0")] {
        let outcome = cargo_test(target, "-p codelet --test standalone -- --timeout 60");
        assert_says(&outcome, 0, &[last]);
    }
    let bare = "timeout 120 qemu-system-riscv64 -nodefaults -display none -machine virt -smp 16 \
                -m 1G -bios none -kernel";
    assert_says(&cargo_test_with(bare, RISCV, "-p codelet --test standalone"), 42, &[]);
}

#[test]
fn the_manuals_firmware_runs() {
    let outcome = cargo_test(RISCV, "-p codelet --test manual_tests --test manual_standalone");
    assert_says(&outcome, 0, &["3 passed", "the total is 36.0"]);
}

#[test]
fn an_interrupt_handler_can_post_but_not_allocate() {
    assert_says(&cargo_test(CORTEX_M, "-p codelet --test interrupts"), 0, &["2 passed"]);
}

#[test]
fn boards_lists_the_built_in_and_the_users_own() {
    let file = Sandbox::with("x", "").codelet("boards qemu-cortex-m4").stdout;
    let directory = tempfile::tempdir().unwrap();
    fs::create_dir(directory.path().join("boards")).unwrap();
    fs::write(directory.path().join("boards/mine.toml"), file).unwrap();
    let list = |options: &[&str]| {
        finish(Command::new(TOOL).arg("boards").args(options).current_dir(&directory))
    };
    let result: Value = serde_json::from_str(&list(&["--json"]).stdout).unwrap();
    let names = result["boards"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap());
    let all = "qemu-riscv64 qemu-riscv32 qemu-icicle qemu-cortex-m7 qemu-cortex-m4 qemu-cortex-m0 \
         imx8mp mine";
    assert_eq!(Vec::from_iter(names).join(" "), all);
    assert_says(&list(&[]), 0, &["\nmine            thumbv7em-none-eabihf"]);
    assert_says(&list(&["imx8mp", "--device-tree"]), 0, &["compatible = \"generic-uio\";"]);
    assert_says(&list(&["mine"]), 2, &["no built-in board is named \"mine\""]);
}

#[test]
fn firmware_describes_itself_in_a_section_that_is_not_loaded() {
    let built = stock_firmware();
    let image = built["image"].as_str().unwrap();
    // Binutils lists the sections that a segment holds.
    let segments = finish(Command::new("readelf").args(["--segments", image])).stdout;
    assert!(segments.contains(".text") && !segments.contains(".codelet"), "{segments}");

    let signature = "stock(seed: [u8; 8], nanos: u64, inputs: Inputs<u64>, value: &mut [u64])";
    assert_says(&finish(Command::new(TOOL).args(["describe", image])), 0, &[signature]);
    let call = ["call", image, "stock", "[1,0,0,0,0,0,0,0]", "0", "[[2],[3]]", "1", "--json"];
    let value = format!("[{}]", 0x9E37_79B9_7F4A_7C15_u64.wrapping_mul(6));
    assert_says(&finish(Command::new(TOOL).args(call)), 0, &[&value, "qemu-cortex-m4/0"]);
    let on_processes = finish(Command::new(TOOL).args(call).args(["--on", "process:1"]));
    assert_says(&on_processes, 2, &["is firmware: name only boards"]);
}

#[test]
fn build_gives_an_images_sizes_and_flash_hands_it_to_probe_rs() {
    let sizes = stock_firmware();
    let (image, size) =
        (sizes["image"].as_str().unwrap(), |key: &str| sizes[key].as_u64().unwrap());
    // Binutils reads the same file. Its text is all that is not marked as written, stacks too.
    let table = finish(Command::new("size").arg(image)).stdout;
    let theirs = table.lines().last().unwrap().split_whitespace().take(3);
    let (fixed, data, zeroed) = (size("code") + size("constants"), size("data"), size("zeroed"));
    let ours = [fixed + size("stacks"), data, zeroed];
    assert_eq!(Vec::from_iter(theirs.map(|it| it.parse::<u64>().unwrap())), ours);
    assert_eq!(sizes["memories"][0]["used"], fixed + data);
    assert!((4 << 20) - (256 << 10) - data - zeroed - size("heap") < 32);

    let directory = tempfile::tempdir().unwrap();
    let path = |name| directory.path().join(name);
    let flash = |board: &str| {
        let mut tool = Command::new(TOOL);
        tool.args(["flash", board, "--image", image]).env("PATH", directory.path());
        finish(tool.current_dir(&directory))
    };
    fs::write(path("own.toml"), "format = 1\nbase = 'qemu-cortex-m4'\nchip = 'a chip'").unwrap();
    assert_says(&flash("qemu-cortex-m4"), 2, &["names no `chip`"]);
    assert_says(&flash("own.toml"), 2, &["probe-rs is not installed"]);
    let calls = format!("download|--chip=a chip|{image}|reset|--chip=a chip|");
    for (exit, status, phrase) in [(0, 0, &*calls), (3, 1, "`probe-rs download` failed")] {
        // Written by a child, since no program can be run while a fork has it open.
        let script = format!("#!/bin/sh\nprintf '%s|' \"$@\"; exit {exit}");
        let mut writer = Command::new("sh");
        finish(writer.args(["-c", "printf %s \"$0\" >\"$1\"", &script]).arg(path("probe-rs")));
        fs::set_permissions(path("probe-rs"), fs::Permissions::from_mode(0o755)).unwrap();
        assert_says(&flash("own.toml"), status, &[phrase]);
    }
}
