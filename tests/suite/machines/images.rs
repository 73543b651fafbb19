//! Which of a binary's images a node's runtime serves.

use std::fs;

use codelet::Image;
use codelet_host::net::{Key, Node, Settings};
use codelet_tests::objects::{Counter, Probe};

use crate::support::try_start;

mod counters {
    codelet::image!(super::Counter);
}

mod probes {
    codelet::image!(super::Probe);
}

#[test]
fn a_binary_with_several_images_serves_the_one_that_its_host_has() {
    let directory = format!("{}/images-{}", env!("CARGO_TARGET_TMPDIR"), std::process::id());
    _ = fs::remove_dir_all(&directory);
    fs::create_dir_all(&directory).unwrap();
    let node = Node::start(Settings {
        listen: "127.0.0.1:0".parse().unwrap(),
        offer: "threads:1".parse().unwrap(),
        images: [("codelet-tests".into(), "/proc/self/exe".into())].into(),
        ..Settings::new(Key::create(format!("{directory}/key").as_ref()).unwrap())
    });
    let (node, file) = (node.unwrap(), format!("{directory}/lab.toml"));
    let entry = format!("[[node]]\nname = 'a'\naddress = '{}'", node.address());
    fs::write(&file, format!("format = 1\nkey = 'key'\nsilence-timeout = '1h'\n{entry}")).unwrap();

    let served = |image: &'static Image| {
        let universe = try_start(image, &file).unwrap();
        let plane = universe.context("a/threads/0").unwrap();
        [Counter::new_on(&plane, 0).ready().wait(), Probe::new_on(&plane).ready().wait()]
            .map(|outcome| outcome.is_ok())
    };
    assert_eq!(served(&counters::IMAGE), [true, false]);
    assert_eq!(served(&probes::IMAGE), [false, true]);
    assert_eq!(served(&codelet_tests::IMAGE), [true, true]);
    fs::remove_dir_all(directory).unwrap();
}
