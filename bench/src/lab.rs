//! A node on loopback, which offers one thread and the program of an image's package.

use std::net::{Ipv4Addr, SocketAddr};
use std::{env, fs};

use codelet::{Image, Placement};
use codelet_host::net::{Key, Node, Settings, Wanted};
use tempfile::TempDir;

use crate::Result;

pub struct Lab {
    /// Where a host is to call it.
    pub address: SocketAddr,
    directory: TempDir,
    _node: Node,
}

impl Lab {
    pub const UNIT: &str = "node/threads/0";

    pub fn start(image: &Image) -> Result<Self> {
        let (directory, package) = (TempDir::new()?, Wanted::of(image).package);
        let node = Node::start(Settings {
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            offer: "threads:1".parse()?,
            images: [(package.clone(), env::current_exe()?.with_file_name(package))].into(),
            ..Settings::new(Key::create(&directory.path().join("key"))?)
        })?;
        Ok(Self { address: node.address(), directory, _node: node })
    }

    /// The node's thread and these units of the host's own, which may be none.
    pub fn placement(&self, own: &str) -> Result<Placement> {
        let (path, address) = (self.directory.path().join("lab.toml"), self.address);
        let node = format!("[[node]]\nname = 'node'\naddress = '{address}'");
        fs::write(&path, format!("format = 1\nkey = 'key'\non = '{own}'\n{node}"))?;
        Ok(path.to_string_lossy().parse()?)
    }
}
