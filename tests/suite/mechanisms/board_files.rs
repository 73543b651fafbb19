//! Kinds of array that a file describes.

use std::fs;
use std::path::Path;

use codelet::{Error, Placement};
use codelet_tests::data::increment;

use crate::support::start;

/// Returns its path.
fn write(name: &str, contents: impl AsRef<[u8]>) -> String {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("board files");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join(name), contents).unwrap();
    folder.join(name).display().to_string()
}

#[track_caller]
fn refusal(kind: &str) -> String {
    let error = format!("{kind}:1").parse::<Placement>().unwrap_err();
    assert!(error.is_bad_input());
    error.to_string()
}

#[test]
fn a_board_file_names_its_units_whether_it_is_given_by_name_or_by_path() {
    let placement = "process-tiny:2,boards/process-tiny.toml:1,process:1";
    assert_eq!(placement.parse::<Placement>().unwrap().to_string(), placement);
    let report = start(placement).graph().run().unwrap();
    let names = Vec::from_iter(report.subsystems.iter().map(|subsystem| &*subsystem.name));
    assert!(names.ends_with(&["process-tiny/0-1", "process-tiny/2", "process/0"]), "{names:?}");
}

#[test]
fn sizes_are_read_as_people_write_them() {
    let file = |size: &str| format!("format = 1\r\nbase = 'process'\r\nlocal-memory = {size}\r\n");
    let utf16 = format!("\u{FEFF}{}", file("'4 KiB'"));
    for (contents, bytes) in [
        (file("\"8 KiB\"").into_bytes(), 8192),
        (file("'8kib' # a comment").into_bytes(), 8192),
        (file("'0.5 MiB'").into_bytes(), 512 << 10),
        (file("0x2000").into_bytes(), 8192),
        // Rounded down to whole lines.
        (file("5_000").into_bytes(), 4992),
        (utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(), 4096),
        (utf16.into_bytes(), 4096),
    ] {
        let universe = start(&format!("{}:1", write("sized.toml", contents)));
        let mut graph = universe.graph();
        let large = graph.zeroed(1 << 20);
        graph.add(increment::task(large));
        let Err(Error::BadTask { cause, .. }) = graph.run() else { panic!("it was not refused") };
        assert!(cause.contains(&format!("of local memory, and sized has {bytes}:")), "{cause}");
    }
}

#[test]
fn the_least_and_the_most_memory_can_be_used() {
    for (name, base, units, local, buffers) in [
        ("least", "process", 1, "4 KiB", "4 KiB"),
        ("most", "process", 2, "8 MiB", "2688 MiB"),
        ("widest", "qemu-riscv64", 16, "8 MiB", "556.5 MiB"),
    ] {
        let memories = format!("local-memory = '{local}'\nbuffer-memory = '{buffers}'");
        let path =
            write(&format!("{name}.toml"), format!("format = 1\nbase = '{base}'\n{memories}"));
        let universe = start(&format!("{path}:{units}"));
        let mut graph = universe.graph();
        let counts = graph.zeroed(700);
        for unit in 0..units {
            let task = graph.add(increment::task(counts));
            graph.pin(task, &format!("{name}/{unit}"));
        }
        graph.run().unwrap();
        assert_eq!(graph.get(counts), [units; 700]);
    }
}

#[test]
fn each_mistake_is_named_with_its_file_and_line() {
    let third = |line: &str| format!("format = 1\nbase = 'qemu-riscv64'\n{line}\n");
    let local = "`local-memory` is from 4.0 KiB to 8.0 MiB";
    for (contents, line, cause) in [
        ("format = 1".into(), 1, "missing field `target`"),
        ("\nformat = 2\nbase = 'process'".into(), 2, "this version reads only format 1"),
        ("format = 2\nharts = 4".into(), 1, "this version reads only format 1"),
        ("format = '1'\nbase = 'process'".into(), 1, "expected u32"),
        ("format = 1\n\nbase = 'threads'".into(), 3, "`base` is one of process, qemu-riscv64"),
        ("format = 1\nbase = process".into(), 2, "must be quoted"),
        (third("local_memory = '64 KiB'"), 3, "unknown field `local_memory`, expected one of"),
        (third("base = 'process'"), 3, "duplicate key"),
        (third("local-memory = 'lots'"), 3, "lots"),
        (third("local-memory = -4096"), 3, "-4096"),
        (third("local-memory = 64"), 3, local),
        (third("local-memory = 4095"), 3, local),
        (third("local-memory = '8193 KiB'"), 3, local),
        (third("buffer-memory = 0"), 3, "`buffer-memory` is from 4.0 KiB to 556.5 MiB"),
        (third("buffer-memory = '1 TiB'"), 3, "`buffer-memory` is from 4.0 KiB to 556.5 MiB"),
    ] {
        let path = write("wrong.toml", &contents);
        let message = refusal(&path);
        let parts = [&format!(": {path}: "), &format!("line {line}"), cause];
        assert!(parts.iter().all(|part| message.contains(part)), "{contents:?}: {message}");
    }
}

#[test]
fn a_file_that_is_no_board_file_is_refused() {
    let good = "format = 1\nbase = 'process'\n";
    for (kind, cause) in [
        ("boards/absent.toml".into(), "boards/absent.toml: No such file or directory"),
        ("absent".into(), "the kinds of unit are threads, process, mpi, and the boards"),
        (write("threads.toml", good), "a board cannot be named `threads`"),
        (write("long.toml", good.to_owned() + &"#\n".repeat(140_000)), "than 262144 bytes"),
        (write("empty.toml", ""), "it must open with `format = 1`"),
        (write("binary.toml", b"\x7FELF\xFF\xC0"), "did not contain valid UTF-8"),
    ] {
        assert!(refusal(&kind).contains(cause), "{}", refusal(&kind));
    }
}
