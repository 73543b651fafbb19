//! Nodes on loopback, and machine files that list them.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::{fs, process};

use codelet_host::net::{Key, Node, Settings};

use super::{Watched, prebuilt, start};

static DIRECTORY: LazyLock<PathBuf> = LazyLock::new(|| {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("lab-{}", process::id()));
    _ = fs::remove_dir_all(&directory);
    fs::create_dir_all(&directory).unwrap();
    directory
});

static KEY: LazyLock<Key> = LazyLock::new(|| Key::create(&DIRECTORY.join("lab.key")).unwrap());

/// A node that offers these units, and the suite's own program.
pub fn node(offer: &str) -> Node {
    let image = ("codelet-tests".into(), env!("CARGO_BIN_EXE_codelet-tests").into());
    let (listen, offer) = ("127.0.0.1:0".parse().unwrap(), prebuilt(offer).parse().unwrap());
    Node::start(Settings { listen, offer, images: [image].into(), ..Settings::new(KEY.clone()) })
        .unwrap()
}

/// Writes a machine file that opens with `keys`, and whose nodes are named `a`, `b` and so on.
pub fn machine_file(keys: &str, nodes: &[SocketAddr]) -> String {
    static FILES: AtomicU32 = AtomicU32::new(0);
    let entry = |(address, name)| format!("[[node]]\nname = '{name}'\naddress = '{address}'\n");
    let nodes = String::from_iter(nodes.iter().zip('a'..).map(entry));
    let path = DIRECTORY.join(format!("{}.toml", FILES.fetch_add(1, Relaxed)));
    fs::write(&path, format!("format = 1\nkey = 'lab.key'\n{keys}\n{nodes}")).unwrap();
    path.display().to_string()
}

/// Nodes, and a machine file for them and the host's own units.
pub struct Lab {
    _nodes: Vec<Node>,
    pub file: String,
}

impl Lab {
    /// Each machine's units, the host's first, with `+` between them.
    pub fn of(machines: &str) -> Self {
        let (host, nodes) = machines.split_once('+').expect("there is a node");
        let nodes = Vec::from_iter(nodes.split('+').map(node));
        let on = if host.is_empty() { String::new() } else { format!("on = '{}'", prebuilt(host)) };
        // A crowded machine may keep a process waiting for seconds.
        let keys = format!("{on}\nsilence-timeout = '60s'");
        Self {
            file: machine_file(&keys, &Vec::from_iter(nodes.iter().map(Node::address))),
            _nodes: nodes,
        }
    }

    pub fn start(&self) -> Watched {
        start(&self.file)
    }
}
