//! The binary from end to end, against a serial count.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::process::{Command, Output, Stdio};

use serde_json::{Value, json};
use tempfile::NamedTempFile;

const SPACES: &[u8] = b" \t\n\x0b\x0c\r";
const MIXED: &str = "threads:1,process:2,qemu-riscv64:2";

/// Runs the command with `input` in a pipe.
fn wordcount(args: &[&str], input: &[u8]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_wordcount"));
    command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    // A command that fails need not read it all.
    let _ = child.stdin.take().unwrap().write_all(input);
    child.wait_with_output().unwrap()
}

#[track_caller]
fn json(output: Output) -> Value {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[track_caller]
fn count(text: &[u8], on: &str) -> Value {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    json(wordcount(&[file.path().to_str().unwrap(), "--on", on, "--json"], b""))
}

#[track_caller]
fn assert_fails(output: Output, status: i32, phrase: &str) {
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!((output.status.code(), &*output.stdout), (Some(status), &b""[..]), "{message}");
    assert!(message.contains(phrase), "{message}");
}

fn counts(result: &Value) -> Value {
    json!([result["words"], result["distinct"], result["top"]])
}

fn serial_counts(text: &str) -> Value {
    let mut table = BTreeMap::<&str, u64>::new();
    let words = text.split(|letter| SPACES.iter().any(|&space| char::from(space) == letter));
    words.filter(|word| !word.is_empty()).for_each(|word| *table.entry(word).or_default() += 1);
    let mut top = Vec::from_iter(&table);
    top.sort_by_key(|&(_, count)| Reverse(count));
    top.truncate(10);
    json!([table.values().sum::<u64>(), table.len(), top])
}

/// Words of 1 to about 40 bytes, with many prefixes of each other, some far commoner than others.
fn text(seed: u64, words: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut word = || -> String {
        (0..random.usize(1..25))
            .map(|_| random.choice(['a', 'B', '\0', 'é', '\u{a0}']).unwrap())
            .collect()
    };
    let vocabulary: Vec<_> = (0..=words / 10).map(|_| word()).collect();
    let mut text = String::new();
    for _ in 0..words {
        text.extend((0..random.usize(1..3)).map(|_| char::from(*random.choice(SPACES).unwrap())));
        text += &vocabulary[(random.f64().powi(3) * vocabulary.len() as f64) as usize];
    }
    text
}

#[test]
fn every_placement_agrees_with_a_serial_count() {
    let placements = ["threads:1", "threads:3", "process:2", "qemu-riscv64:3", MIXED];
    for (seed, on) in (0..).zip(placements) {
        for words in [0, 1, 150, 60_000] {
            let text = text(seed, words);
            assert_eq!(
                counts(&count(text.as_bytes(), on)),
                serial_counts(&text),
                "{words} on {on}"
            );
        }
    }
}

#[test]
fn each_plane_of_the_placement_owns_a_part() {
    let owners = |on| {
        let result = count(text(1, 2000).as_bytes(), on);
        let units = result["units"].as_array().unwrap();
        assert!(units.iter().all(|unit| unit["tasks"] == 1 && unit["words"] != 0), "{result}");
        Value::from_iter(units.iter().map(|unit| unit["name"].clone()))
    };
    assert_eq!(owners("process:2"), json!(["process/0", "process/1"]));
    let all = ["threads/0", "process/0", "process/1", "qemu-riscv64/0", "qemu-riscv64/1"];
    assert_eq!(owners(MIXED), json!(all));
}

#[test]
fn ties_are_in_byte_order_at_any_length() {
    let text: String = (10..22).rev().map(|len| format!("{} b{len} ", "a".repeat(len))).collect();
    for on in ["threads:1", "threads:4"] {
        assert_eq!(counts(&count(text.as_bytes(), on)), serial_counts(&text));
    }
}

#[test]
fn a_pipe_may_carry_words_longer_than_a_block() {
    let long = "x".repeat(1_500_000);
    let text = format!("{long} a {long}y{}\n{long}", text(2, 20));
    let result = json(wordcount(&["-", "--on", MIXED, "--json"], text.as_bytes()));
    assert!(counts(&result) == serial_counts(&text));
}

#[test]
fn bytes_that_are_not_utf8_stay_apart_and_are_escaped() {
    let text = b"caf\xe9 caf\xe8 caf\xc3\xa9 caf\xe9 \x1b[2J";
    let top = json!([["caf\\xe9", 2], ["\x1b[2J", 1], ["café", 1], ["caf\\xe8", 1]]);
    assert_eq!(counts(&count(text, "threads:2")), json!([5, 4, top]));

    let summary = String::from_utf8(wordcount(&["-"], text).stdout).unwrap();
    assert!(summary.starts_with("5 words, 4 distinct") && summary.contains("\\u{1b}[2J"));
}

#[test]
fn a_word_too_large_for_a_hart_fails_the_count() {
    // Each of 16 harts has under 16 MiB. The first word arrives and has no room in the table.
    for mebibytes in [9, 17] {
        let output = wordcount(&["-", "--on", "qemu-riscv64:16"], &vec![b'x'; mebibytes << 20]);
        assert_fails(output, 1, "does not fit: the heap is full");
    }
}

#[test]
fn a_shard_that_outgrows_its_hart_says_so_from_then_on() {
    let placement = "qemu-riscv64:16".parse().unwrap();
    let universe = codelet::Universe::start(&wordcount::IMAGE, placement).unwrap();
    let shard = wordcount::Shard::new_on(universe.context("qemu-riscv64/0").unwrap());
    let add = |batch: u64| {
        let word = |index: u64| wordcount::pack(&(batch << 32 | index).to_le_bytes(), 8).unwrap();
        shard.add(&Vec::from_iter((0..10_000).map(word)), 10_000, &[], &[]).wait().unwrap()
    };
    let full = (0..100).try_for_each(add).unwrap_err();
    assert!(full.distinct > 100_000);
    assert_eq!(add(0), Err(full));
    assert_eq!(shard.finish().wait().unwrap().unwrap_err(), full);
}

#[test]
fn bad_usage_gives_status_2() {
    assert_fails(wordcount(&["absent.txt"], b""), 2, "cannot read \"absent.txt\"");
    assert_fails(wordcount(&["."], b""), 2, "Is a directory");
}

#[test]
fn dot_has_each_units_batches_in_a_chain() {
    let text = "many words ".repeat(100_000);
    let output = wordcount(&["-", "--on", "threads:1", "--dot", "/dev/stderr"], text.as_bytes());
    let dot = String::from_utf8(output.stderr).unwrap();
    let [calls, edges] = ["[cost=", " -> "].map(|part| dot.matches(part).count());
    assert!(dot.contains("label=\"threads/0\"") && edges > 0 && calls == edges + 1, "{dot}");
}

#[test]
fn a_trace_has_each_batch() {
    let output = wordcount(&["-", "--on", "process:1", "--trace", "/dev/stderr"], b"one batch");
    let trace: serde_json::Value = serde_json::from_slice(&output.stderr).unwrap();
    let [track, batch] = &trace["traceEvents"].as_array().unwrap()[..] else { panic!("{trace}") };
    assert_eq!([&track["args"]["name"], &batch["name"]], ["process/0", "Shard::add"]);
}
