//! `codelet node`.

use std::io::{self, Write};
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use codelet::Placement;
use codelet::cli::Failure;
use codelet_host::Level;
use codelet_host::net::{DEFAULT_PORT, Key, Node, Settings, Wanted};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::stock::IMAGE;

pub const EXAMPLES: &str = "\
Examples:
  codelet node --key codelet.key --stock
  codelet node --key codelet.key --listen 10.0.0.2 --image target/release/heat \\
      --offer threads:8,qemu-riscv64:4=heat.elf";

#[derive(clap::Args)]
pub struct Arguments {
    /// The key that hosts must have, from `codelet key new`
    #[arg(long, value_name = "FILE")]
    key: PathBuf,

    /// Where to listen; port 0 is any free one
    #[arg(long, value_name = "HOST[:PORT]", value_parser = parse_address)]
    #[arg(default_value_t = Settings::LOOPBACK)]
    listen: SocketAddr,

    /// The units that hosts may ask for, such as threads:8,qemu-riscv64:4=firmware.elf
    #[arg(long, value_name = "SPEC", default_value_t)]
    offer: Placement,

    /// A program that hosts may run, known by its file's name unless given another; repeatable
    #[arg(long, value_name = "[NAME=]PATH", value_parser = parse_image)]
    image: Vec<(String, PathBuf)>,

    /// List this tool as an image, for `codelet run`
    #[arg(long)]
    stock: bool,
}

fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let addresses = match text.parse::<IpAddr>() {
        Ok(host) => return Ok((host, DEFAULT_PORT).into()),
        // The resolver would take a bare port for an address.
        Err(_) if text.parse::<u32>().is_ok() => Err(io::Error::other("that is only a number")),
        Err(_) if text.contains(':') => text.to_socket_addrs(),
        Err(_) => (text, DEFAULT_PORT).to_socket_addrs(),
    };
    let address = addresses.and_then(|mut all| all.next().ok_or(io::ErrorKind::NotFound.into()));
    address.map_err(|cause| format!("expected an address such as {}: {cause}", Settings::LOOPBACK))
}

fn parse_image(text: &str) -> Result<(String, PathBuf), &'static str> {
    let named = text.split_once('=').filter(|(name, _)| !name.contains('/'));
    let (name, path) = named.unwrap_or((text.rsplit('/').next().unwrap_or(text), text));
    match name.is_empty() || path.is_empty() {
        true => Err("expected a program's file, or NAME=FILE"),
        false => Ok((name.into(), path.into())),
    }
}

pub fn run(arguments: Arguments) -> Result<(), Failure> {
    let Arguments { key, listen, offer, image, stock } = arguments;
    let defaults = Settings::new(Key::read(&key)?);
    let mut settings = Settings { listen, offer, journal: Level::Info, ..defaults };
    // This very binary, even if its file has been replaced since.
    let stock = stock.then(|| (Wanted::of(&IMAGE).package, "/proc/self/exe".into()));
    for (name, path) in image.into_iter().chain(stock) {
        if settings.images.insert(name.clone(), path).is_some() {
            let cause = format!("two images are named {name:?}: give one as NAME=PATH");
            return Err(Failure::bad_input(cause));
        }
    }
    if settings.images.is_empty() {
        return Err(Failure::bad_input("list what hosts may run, with `--image` or `--stock`"));
    }

    let mut signals = Signals::new([SIGINT, SIGTERM]).map_err(Failure::failed)?;
    let node = Node::start(settings)?;
    // It serves whether or not anyone reads this.
    let _ = writeln!(io::stdout(), "listening on {}", node.address());
    signals.forever().next();
    Ok(())
}
