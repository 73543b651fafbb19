//! `status`, `doctor`, help and completions.

use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use codelet::Universe;
use serde_json::{Value, json};

use crate::kernels::{IMAGE, Total};
use crate::tool::Sandbox;

/// Dropping it sends SIGKILL.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

fn universes(sandbox: &Sandbox, pid: u32) -> Vec<Value> {
    let status = serde_json::from_str(&sandbox.codelet(&format!("status {pid} --json")).stdout);
    status.map_or(Vec::new(), |status: Value| status["universes"].as_array().unwrap().clone())
}

#[test]
fn status_shows_a_running_graph_and_sigkill_leaves_nothing() {
    let sandbox = Sandbox::with("g.dot", "digraph { \"slow\u{1b}[2J\" -> next }");
    let mut command = Command::new(env!("CARGO_BIN_EXE_codelet"));
    command.args("run g.dot --on threads:1 --grain 300s".split(' ')).stdout(Stdio::null());
    for variable in ["TMPDIR", "XDG_RUNTIME_DIR", "HOME"] {
        command.env(variable, sandbox.path(""));
    }
    let run = Running(command.current_dir(sandbox.path("")).spawn().unwrap());
    let (pid, start) = (run.0.id(), Instant::now());
    let is_running = |universe: &Value| universe["subsystems"][0]["units"][0]["state"] == "running";
    while !universes(&sandbox, pid).iter().any(is_running) {
        assert!(start.elapsed() < Duration::from_secs(60), "it never ran");
        thread::sleep(Duration::from_millis(10));
    }

    let text = sandbox.codelet(&format!("status {pid}")).stdout;
    let rows = Vec::from_iter(text.lines().map(|line| Vec::from_iter(line.split_whitespace())));
    assert!(
        rows.contains(&vec!["threads/0", "0", "threads/0", "running", "0", "slow\\u{1b}[2J"]),
        "{text}"
    );
    assert!(rows.contains(&vec!["next", "task", "slow\\u{1b}[2J"]), "{text}");

    drop(run);
    assert_eq!(fs::read_dir(sandbox.path("")).unwrap().count(), 1);
    let sockets = String::from_utf8_lossy(&fs::read("/proc/net/unix").unwrap()).into_owned();
    assert!(!sockets.contains(&format!("codelet-status-{pid}-")));
    assert_eq!(sandbox.codelet(&format!("status {pid}")).status, Some(2));
}

#[test]
fn status_counts_each_planes_objects() {
    let universe = Universe::start(&IMAGE, "threads:1,process:3".parse().unwrap()).unwrap();
    let totals = [(); 2].map(|()| Total::new_on(universe.context("process/2").unwrap()));
    totals.iter().for_each(|total| total.ready().wait().unwrap());
    // A plane that is not given a CPU in time has no count.
    let (sandbox, start) = (Sandbox::with("unused", ""), Instant::now());
    let count = || {
        let universes = universes(&sandbox, std::process::id());
        let planes = universes.iter().map(|universe| &universe["planes"][3]);
        planes.filter(|plane| plane["name"] == "process/2").find_map(|it| it["objects"].as_u64())
    };
    let tries = std::iter::repeat_with(count).take_while(|_| start.elapsed().as_secs() < 60);
    assert_eq!(tries.flatten().next(), Some(2));
}

#[test]
fn doctor_says_how_to_install_what_a_board_lacks() {
    let board = "format = 1\nbase = \"qemu-riscv64\"\n[qemu]\nprogram = \"absent-qemu\"\n\
                 install = \"apt-get install absent\"\narguments = \"\"\n\
                 ram = { origin = 0x8000_0000, size = \"1 GiB\" }";
    let sandbox = Sandbox::with("odd.toml", board);
    let outcome = sandbox.codelet("doctor odd.toml");
    assert_eq!(outcome.status, Some(1), "{outcome:?}");
    assert!(
        outcome.stdout.ends_with("To install what is missing:\n  apt-get install absent\n"),
        "{outcome:?}"
    );

    let outcome = sandbox.codelet("doctor qemu-riscv64 --json");
    assert_eq!(outcome.status, Some(0), "{outcome:?}");
    let checks = &serde_json::from_str::<Value>(&outcome.stdout).unwrap()["checks"];
    assert_eq!(
        [&checks[4]["name"], &checks[4]["boards"]],
        [&json!("qemu-system-riscv64"), &json!(["qemu-riscv64"])]
    );
}

#[test]
fn every_command_has_examples_and_completions() {
    let sandbox = Sandbox::with("unused", "");
    let (help, script) =
        (sandbox.codelet("--help").stdout, sandbox.codelet("completions fish").stdout);
    let lines = help.split_once("Commands:\n").unwrap().1.lines().take_while(|it| !it.is_empty());
    let commands = Vec::from_iter(lines.filter_map(|line| line.split_whitespace().next()));
    assert!(commands.contains(&"status"));
    for command in commands.into_iter().filter(|&command| command != "help") {
        let help = sandbox.codelet(&format!("{command} --help")).stdout;
        assert!(
            help.split_once("Examples:")
                .is_some_and(|(_, it)| it.contains(&format!("codelet {command}"))),
            "{help}"
        );
        assert!(script.contains(&format!("-a \"{command}\"")), "{command}");
    }
}
