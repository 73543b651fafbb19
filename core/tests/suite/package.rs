//! The wire format.

use codelet_core::package::{
    Body, CHUNK, Chunk, Costs, Endpoint, Invocation, Package, Reply, WORDS,
};

fn package(body: Body) -> Package {
    let (source, destination) = (Endpoint(0x8001), Endpoint(0x8002));
    let reply = Reply { to: Endpoint(0x8003), slot: 0x8004 };
    Package { source, destination, generation: 0x8000_0005, reply, body }
}

#[test]
fn each_body_has_its_documented_words_and_comes_back_the_same() {
    let chunk = |bytes: &[u8]| Chunk::from_slice(bytes).unwrap();
    let call = Invocation {
        function: 6,
        job: 7,
        loans: !0,
        pieces: 3,
        body: 9,
        values: 8,
        is_delegated: false,
    };
    let costs = Costs { nanos: 0xf000_0001_e000_0002, staged: 3, staged_early: 4 };
    let cases: [(_, u32, &[u32]); 10] = [
        (Body::Call(call), 1, &[6, 7, !0, 9, 8, 0, 3]),
        (Body::Call(Invocation { is_delegated: true, ..call }), 1, &[6, 7, !0, 9, 8, 1, 3]),
        (Body::Done, 2, &[]),
        (Body::Failed, 3, &[]),
        (Body::Halted, 4, &[]),
        (Body::Spent(costs), 5, &[0xe000_0002, 0xf000_0001, 3, 4]),
        (Body::Text(chunk(b"abcde")), 0x5_0006, &[0x6463_6261, 0x65]),
        (Body::Text(chunk(b"")), 6, &[]),
        (Body::Log(chunk(&[0xff; CHUNK])), 0x2c_0007, &[!0; 11]),
        (Body::Steps(chunk(b"a")), 0x1_0008, &[0x61]),
    ];
    for (body, head, fields) in cases {
        let package = package(body);
        let mut words = [&[head, 0x8002_8001, 0x8000_0005, 0x8003_8004], fields].concat();
        words.resize(WORDS, 0);
        assert_eq!(package.encode()[..], words);
        assert_eq!(Package::decode(&package.encode()), Some(package));
    }
}

#[test]
fn junk_is_refused_unless_its_kind_and_count_are_possible() {
    let mut rng = fastrand::Rng::with_seed(1);
    for kind in (0..11).chain([0x101, 0xffff]) {
        for count in (0..50).chain([0x100, 0xffff]) {
            let mut words = [(); WORDS].map(|()| rng.u32(..));
            words[0] = kind | count << 16;
            let is_possible = matches!((kind, count), (1..=5 | 9, _) | (6..=8, 0..=44));
            let package = Package::decode(&words);
            assert_eq!(package.is_some(), is_possible, "kind {kind}, count {count}");
            assert_eq!(
                package.as_ref().and_then(|package| Package::decode(&package.encode())),
                package
            );
        }
    }
}
