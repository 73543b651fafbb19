//! `codelet key` and `codelet node`.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use codelet_host::net::{self, Key, NodeEntry, Wanted};

use crate::tool::Sandbox;

const GRAPH: &str = "digraph { a -> {b c d} -> e }";

fn with_a_key() -> Sandbox {
    let sandbox = Sandbox::with("graph.dot", GRAPH);
    assert_eq!(sandbox.codelet("key new").status, Some(0));
    sandbox
}

fn files(sandbox: &Sandbox) -> Vec<String> {
    let files = fs::read_dir(sandbox.path("")).unwrap();
    let mut names =
        Vec::from_iter(files.map(|file| file.unwrap().file_name().display().to_string()));
    names.sort();
    names
}

fn signal(name: &str, process: u32) {
    let kill = format!("kill -{name} {process}");
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}

/// Dropping it kills it.
struct Node {
    process: Child,
    address: SocketAddr,
}

impl Node {
    fn start(sandbox: &Sandbox, options: &str) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_codelet"));
        command.args("node --key codelet.key --listen 127.0.0.1:0 --stock".split(' '));
        command.args(options.split_whitespace()).current_dir(sandbox.path(""));
        command.env("TMPDIR", sandbox.path("")).env("CODELET_LOG", "warn");
        let (mut process, mut line) =
            (command.stdout(Stdio::piped()).spawn().unwrap(), String::new());
        BufReader::new(process.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let address = line.trim_end().strip_prefix("listening on ").unwrap().parse().unwrap();
        Self { process, address }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

#[test]
fn a_key_is_written_once_for_its_owner_alone() {
    let sandbox = with_a_key();
    let path = sandbox.path("codelet.key");
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    let (first, again) = (fs::read(&path).unwrap(), sandbox.codelet("key new codelet.key"));
    assert_eq!((again.status, fs::read(&path).unwrap()), (Some(2), first));
}

#[test]
fn a_node_does_not_start_without_a_private_key_and_an_image() {
    let sandbox = with_a_key();
    fs::copy(sandbox.path("codelet.key"), sandbox.path("open.key")).unwrap();
    fs::set_permissions(sandbox.path("open.key"), Permissions::from_mode(0o644)).unwrap();
    for (options, expected) in [
        ("--stock", "--key <FILE>"),
        ("--stock --key lost.key", "`codelet key new` writes one"),
        ("--stock --key open.key", "its mode is 644"),
        ("--stock --key graph.dot", "it is not as `codelet key new` wrote it"),
        ("--key codelet.key", "list what hosts may run"),
        ("--key codelet.key --image graph.dot", "cannot run the image \"graph.dot\""),
        ("--key codelet.key --stock --image codelet=/bin/true", "two images are named \"codelet\""),
        ("--key codelet.key --stock --offer gpu:1", "cannot place on \"gpu:1\""),
    ] {
        let outcome = sandbox.codelet(&format!("node --listen 127.0.0.1:0 {options}"));
        assert!(outcome.stderr.contains(expected), "{options}: {outcome:?}");
        assert_eq!((outcome.status, &*outcome.stdout), (Some(2), ""));
    }
    let outcome = sandbox.codelet("node --key lost.key --stock --listen 0");
    assert!(outcome.stderr.contains("that is only a number"), "{outcome:?}");
    assert!(sandbox.codelet("node --help").stdout.contains("[default: 127.0.0.1:7440]"));
}

#[test]
fn a_node_leaves_no_file_when_it_is_killed_or_asked_to_stop() {
    let sandbox = with_a_key();
    let node = Node::start(&sandbox, "");
    assert_ne!(node.address.port(), 0);
    drop(node);
    assert_eq!(files(&sandbox), ["codelet.key", "graph.dot"]);

    let mut node = Node::start(&sandbox, "");
    signal("TERM", node.process.id());
    assert!(node.process.wait().unwrap().success());
    assert_eq!(files(&sandbox), ["codelet.key", "graph.dot"]);
}

#[test]
fn a_graph_file_runs_on_two_nodes() {
    let sandbox = with_a_key();
    let nodes =
        ["--offer threads:2", "--offer process:1"].map(|offer| Node::start(&sandbox, offer));
    let [first, second] = nodes.each_ref().map(|node| node.address);
    let lab = format!(
        "format = 1\nkey = 'codelet.key'\nsilence-timeout = '1h'\n\
         [[node]]\nname = 'a'\naddress = '{first}'\non = 'threads:1'\n\
         [[node]]\nname = 'b'\naddress = '{second}'\n"
    );
    fs::write(sandbox.path("lab.toml"), lab).unwrap();
    let (alone, together) = (sandbox.run("graph.dot"), sandbox.run("graph.dot --on lab.toml"));
    assert_eq!(together["checksum"], alone["checksum"]);
    let units = together["units"].as_array().unwrap().iter().map(|unit| &unit["name"]);
    assert_eq!(Vec::from_iter(units), ["a/threads/0", "b/process/0"]);

    let refusal =
        sandbox.codelet("node --key codelet.key --listen 127.0.0.1:0 --stock --offer lab.toml");
    assert!(refusal.stderr.contains("a node offers only its own units"), "{refusal:?}");
}

#[test]
fn firmware_is_called_on_a_nodes_board_and_on_none_here() {
    let (sandbox, firmware) = (with_a_key(), crate::boards::stock_firmware()["image"].clone());
    let firmware = firmware.as_str().unwrap();
    let node = Node::start(&sandbox, &format!("--offer qemu-cortex-m4:1={firmware}"));
    let run = |image: &str| {
        let head = "format = 1\nkey = 'codelet.key'\nsilence-timeout = '1h'\n[[node]]\nname = 'a'";
        fs::write(
            sandbox.path("lab.toml"),
            format!("{head}\naddress = '{}'\n{image}", node.address),
        )
        .unwrap();
        sandbox.codelet(&format!("run graph.dot --image {firmware} --on lab.toml --json"))
    };
    let task = "s [kernel=stock seed=\"[1,0,0,0,0,0,0,0]\" nanos=0 inputs=\"[]\" value=1]";
    fs::write(sandbox.path("graph.dot"), format!("digraph {{ {task} }}")).unwrap();
    let refusal = run("");
    assert!(refusal.stderr.contains("no program for the node a to run"), "{refusal:?}");
    let outcome = run("image = 'codelet'");
    let units = outcome.stdout.split_once("\"units\":[").and_then(|it| it.1.split_once(']'));
    let is_alone = |units: &str| units.matches("name").count() == 1;
    let is_right = |(units, _): (&str, _)| units.contains("a/qemu-cortex-m4/0") && is_alone(units);
    assert!(units.is_some_and(is_right), "{outcome:?}");
}

#[test]
fn a_runtime_that_is_frozen_still_dies_with_its_node() {
    let sandbox = with_a_key();
    let (mut node, key) =
        (Node::start(&sandbox, ""), Key::read(&sandbox.path("codelet.key")).unwrap());
    let (name, address) = ("a".into(), node.address.to_string());
    let entry = NodeEntry { name, address, on: None, image: None };
    let wanted = Wanted { package: "codelet".into(), identity: 0 };
    let deadline = Instant::now() + Duration::from_secs(60);
    let runtime = net::launch(&entry, &key, &wanted, deadline).unwrap();
    let mut link = net::dial(&runtime.contact, &key, deadline).unwrap().socket;

    let threads = fs::read_dir(format!("/proc/{}/task", node.process.id())).unwrap().flatten();
    let children = threads.filter_map(|it| fs::read_to_string(it.path().join("children")).ok());
    signal("STOP", String::from_iter(children).trim().parse().unwrap());
    node.process.kill().unwrap();
    link.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let ending = link.read(&mut [0]).map_err(|cause| cause.kind());
    assert!(matches!(ending, Ok(0) | Err(ErrorKind::ConnectionReset)), "{ending:?}");
}
