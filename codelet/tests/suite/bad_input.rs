//! The tool's exit statuses, and the messages that go with them.

use crate::tool::Sandbox;

/// The first line on stderr of a command that must fail with `status`, and print no result.
#[track_caller]
fn complaint(sandbox: &Sandbox, arguments: &str, status: i32) -> String {
    let outcome = sandbox.codelet(&format!("run {arguments} --json"));
    assert_eq!((outcome.status, &*outcome.stdout), (Some(status), ""), "{outcome:?}");
    outcome.stderr.lines().next().unwrap().strip_prefix("error: ").unwrap().into()
}

#[test]
fn a_bad_file_gives_status_2_with_the_line_and_the_cause() {
    for (name, text, expected) in [
        (
            "g.dot",
            "digraph {\na -> b\nb -> c\nc -> a\n}",
            "g.dot:4: the graph has a cycle: a -> b -> c -> a",
        ),
        (
            "g.dot",
            "digraph {\na -> b\nb ->",
            "g.dot:3: the file is cut off: expected a node or subgraph after `->`",
        ),
        (
            "g.dot",
            "digraph {\nb [cost=-1]\n}",
            "g.dot:2: the cost of task `b` is `-1`; it must be a finite number, zero or more",
        ),
        (
            "g.stg",
            "1\n0 0 0\n1 3 1 60\n2 0 1 1\n",
            "g.stg:3: task 1 has the unknown predecessor 60: tasks run from 0 to 2",
        ),
        (
            "g.stg",
            "1\n0 0 0\n9 3 1 0\n2 0 1 1\n",
            "g.stg:3: task 9 is out of range: the task count allows 0 to 2",
        ),
        (
            "g.stg",
            "2\n0 0 0\n1 3 1 0\n",
            "g.stg:3: the file is cut off: it has 2 of 4 tasks, counting the two dummies",
        ),
    ] {
        assert_eq!(complaint(&Sandbox::with(name, text), name, 2), expected);
    }
}

#[test]
fn bad_usage_gives_status_2_and_names_the_argument() {
    let sandbox = Sandbox::with("g.dot", "digraph { a }");
    for (arguments, phrases) in [
        ("absent.dot", ["absent.dot", "No such file or directory"]),
        (
            "g.dot --on gpu:1",
            ["--on", "the kinds of unit are threads, process, mpi, and the boards"],
        ),
        ("g.dot --on qemu-riscv64:17", ["--on", "`qemu-riscv64` takes a count from 1 to 16"]),
        (
            "g.dot --on qemu-riscv64:1=g.dot",
            ["\"g.dot\"", "it is not an ELF file for 64-bit RISC-V"],
        ),
        ("g.dot --grain 10", ["--grain", "expected a time with its unit"]),
        ("g.dot --repeat 0", ["--repeat", "0 is not in 1.."]),
        ("g.dot --trace absent/out.json", ["cannot write \"absent/out.json\"", "No such file"]),
        ("g.dot --fast", ["--fast", "unexpected argument"]),
    ] {
        let message = complaint(&sandbox, arguments, 2);
        assert!(phrases.iter().all(|phrase| message.contains(phrase)), "{arguments}: {message}");
    }
}

#[test]
fn a_trace_that_does_not_fit_on_the_disk_gives_status_1() {
    let message = complaint(&Sandbox::with("g.dot", "digraph { a }"), "g.dot --trace /dev/full", 1);
    assert_eq!(message, "cannot write \"/dev/full\": No space left on device (os error 28)");
}

#[test]
fn what_is_past_a_limit_is_refused_before_it_takes_memory() {
    let names = |prefix| String::from_iter((0..20_000).map(|number| format!("{prefix}{number} ")));
    let dot = |body: String| ("g.dot", format!("digraph {{ {body}"));
    for ((name, text), on, expected) in [
        (dot("{".repeat(100_000)), "threads:1", "nested deeper than the limit of 500"),
        (
            dot(format!("{{{}}} -> {{{}}} }}", names('a'), names('b'))),
            "threads:1",
            "250000000 edges",
        ),
        (dot("a".repeat(17 << 20)), "threads:1", "longer than the limit of 16777216 bytes"),
        (("g.stg", "1000000000\n0 0 0\n".into()), "threads:1", "the limit of 100000000 tasks"),
        (("g.stg", "99000000\n0 0 0\n".into()), "threads:1", "the file is cut off"),
        (dot("a }".into()), "threads:1000000", "takes a count from 1 to 256"),
        (dot("a }".into()), &["process:16"; 17].join(","), "16 other entries"),
    ] {
        assert_refused_under_a_cap(&Sandbox::with(name, &text), &[name, "--on", on], expected);
    }
}

#[test]
fn a_file_past_its_limit_is_refused_before_it_is_read() {
    let sandbox = Sandbox::with("g.dot", "digraph { a }");
    // It is one hole, which takes no room.
    std::fs::File::create(sandbox.path("vast.toml")).unwrap().set_len(17 << 30).unwrap();
    for (arguments, expected) in [
        (&["vast.toml"][..], "longer than the limit of 8589934592 bytes"),
        (&["g.dot", "--on", "qemu-riscv64:1=vast.toml"], "the limit of 1073741824 bytes"),
        (&["g.dot", "--on", "vast.toml"], "longer than"),
        (&["g.dot", "--on", "vast.toml:1"], "longer than"),
    ] {
        assert_refused_under_a_cap(&sandbox, arguments, expected);
    }
}

#[track_caller]
fn assert_refused_under_a_cap(sandbox: &Sandbox, arguments: &[&str], expected: &str) {
    let mut command = std::process::Command::new("sh");
    command.args(["-ec", "ulimit -v 300000; exec \"$@\"", "sh", env!("CARGO_BIN_EXE_codelet")]);
    let output = command.arg("run").args(arguments).current_dir(sandbox.path("")).output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(2) && message.contains(expected), "{message}");
}
