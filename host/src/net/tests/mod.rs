//! Nodes on loopback, whose runtimes are this test binary serving as an echo.

#[allow(unsafe_code)]
mod echo;
mod files;
mod guards;
mod links;
mod sessions;

use std::net::Ipv4Addr;
use std::thread;
use std::time::{Duration, Instant};

use super::{Key, Launched, Node, NodeEntry, Settings, Wanted, dial, launch};
use crate::Error;
use echo::Talk;

/// A deadline that only a hang misses.
fn in_good_time() -> Instant {
    Instant::now() + Duration::from_secs(60)
}

#[track_caller]
fn eventually(mut holds: impl FnMut() -> bool) {
    let deadline = in_good_time();
    while !holds() {
        assert!(Instant::now() < deadline, "it never came to hold");
        thread::sleep(Duration::from_millis(2));
    }
}

fn wanted() -> Wanted {
    Wanted { package: "echo".into(), identity: 0 }
}

fn settings(offer: &str) -> Settings {
    Settings {
        listen: (Ipv4Addr::LOCALHOST, 0).into(),
        offer: offer.parse().unwrap(),
        images: [("echo".into(), "/proc/self/exe".into())].into(),
        patience: Duration::from_secs(60),
        ..Settings::new(Key::generate().unwrap())
    }
}

fn entry(address: impl ToString, on: Option<&str>) -> NodeEntry {
    let (address, on) = (address.to_string(), on.map(Into::into));
    NodeEntry { name: "alpha".into(), address, on, image: None }
}

struct Lab {
    key: Key,
    node: Node,
}

impl Lab {
    fn offering(offer: &str) -> Self {
        Self::start(settings(offer))
    }

    fn start(settings: Settings) -> Self {
        Self { key: settings.key.clone(), node: Node::start(settings).unwrap() }
    }

    fn entry(&self, on: Option<&str>) -> NodeEntry {
        entry(self.node.address(), on)
    }

    fn launch(&self, on: Option<&str>) -> Result<Launched, Error> {
        launch(&self.entry(on), &self.key, &wanted(), in_good_time())
    }

    #[track_caller]
    fn dial(&self, runtime: &Launched) -> Talk {
        Talk::new(dial(&runtime.contact, &self.key, in_good_time()).unwrap())
    }

    /// What an error says after the node's name and address.
    #[track_caller]
    fn cause(&self, error: &Error) -> String {
        let prefix = format!("node alpha at {}: ", self.node.address());
        error.to_string().strip_prefix(&prefix).expect("it names the node").into()
    }
}
