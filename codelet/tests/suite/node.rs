//! `codelet key` and `codelet node`.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};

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

    let mut node = Node::start(&sandbox, "--socket node.sock");
    assert_eq!(files(&sandbox), ["codelet.key", "graph.dot", "node.sock"]);
    let stop = format!("kill -TERM {}", node.process.id());
    assert!(Command::new("sh").args(["-c", &stop]).status().unwrap().success());
    assert!(node.process.wait().unwrap().success());
    assert_eq!(files(&sandbox), ["codelet.key", "graph.dot"]);
}
