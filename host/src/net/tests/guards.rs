//! What a node and its runtimes refuse, while they go on serving.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;

use super::*;
use crate::net::Contact;
use crate::net::client::connect;
use crate::net::named::{Listener, check_user};
use crate::net::porch::{MOST_STRANGERS, STAY};
use crate::net::tls::Credentials;
use crate::net::wire::{self, LONGEST_MESSAGE, SessionId};

/// A node with one runtime, and a link to that.
fn serving() -> (Lab, SessionId, Talk) {
    let lab = Lab::offering("threads:2");
    let runtime = lab.launch(Some("threads:1")).unwrap();
    let talk = lab.dial(&runtime);
    (lab, runtime.contact.session, talk)
}

/// Connects, and says `opening` unless it is hung up on first.
fn call(lab: &Lab, opening: &[u8]) -> TcpStream {
    let mut socket = TcpStream::connect(lab.node.address()).unwrap();
    let _ = socket.write_all(opening);
    socket
}

fn is_hung_up_on(mut socket: &TcpStream, within: Duration) -> bool {
    socket.set_read_timeout(Some(within)).unwrap();
    !io::copy(&mut socket, &mut io::sink()).is_err_and(|it| it.kind() == ErrorKind::WouldBlock)
}

const A_MINUTE: Duration = Duration::from_secs(60);

/// Whether it is dropped for what it said, before it could be for its silence.
fn is_dropped_at_once(caller: impl Fn() -> TcpStream) -> bool {
    // One attempt may meet a stall of the whole machine.
    (0..3).any(|_| is_hung_up_on(&caller(), STAY - Duration::from_millis(500)))
}

#[test]
fn a_host_with_another_key_is_told_so_at_once() {
    let (lab, session, mut talk) = serving();
    let other = Key::generate().unwrap();
    let error = launch(&lab.entry(None), &other, &wanted(), in_good_time()).unwrap_err();
    assert_eq!((&*lab.cause(&error), error.is_bad_input()), ("it has another key", true));
    let error = connect(&lab.node.address().to_string(), session, &other, in_good_time());
    assert_eq!(error.unwrap_err().kind(), ErrorKind::PermissionDenied);
    assert_eq!((lab.node.runtimes(), &*talk.ask("served").unwrap()), (1, "served"));
}

#[test]
fn a_caller_that_trusts_the_node_but_lacks_its_key_is_refused() {
    let (lab, session, _talk) = serving();
    let (ours, other) = (&lab.key.credentials, Key::generate().unwrap());
    // The second shows the right public key, which is no secret, but cannot sign for it.
    let mut claim = (*other.credentials.shown).clone();
    claim.cert = ours.shown.cert.clone();
    for shown in [other.credentials.shown.clone(), claim.into()] {
        let (trusted, provider) = (ours.trusted.clone(), ours.provider.clone());
        let credentials = Credentials { shown, trusted, provider }.into();
        let key = Key { credentials, ..other.clone() };
        for session in [SessionId::NODE, session] {
            let address = lab.node.address().to_string();
            // In TLS 1.3 the caller is done before it has been judged.
            let (mut socket, mut tls) = connect(&address, session, &key, in_good_time()).unwrap();
            let error = rustls::Stream::new(&mut tls, &mut socket).read(&mut [0]).unwrap_err();
            assert!(error.to_string().starts_with("received fatal alert"), "{error}");
        }
    }
}

#[test]
fn junk_is_dropped_at_once() {
    let (lab, session, mut talk) = serving();
    let mut random = fastrand::Rng::with_seed(6);
    let noise: Vec<_> = (0..1 << 20).map(|_| random.u8(..)).collect();
    // The start of a handshake message that claims 60,000 bytes, in a record of 16,000.
    let long_hello = [&b"\x16\x03\x01\x3e\x80\x01\x00\xea\x60"[..], &[0; 15_996]].concat();
    assert!(is_dropped_at_once(|| call(&lab, b"GET / HTTP/1.1\r\n\r\n")));
    assert!(is_dropped_at_once(|| call(&lab, &noise)));
    for session in [SessionId::NODE, session, SessionId::random().unwrap()] {
        for junk in [&noise, &long_hello] {
            assert!(is_dropped_at_once(|| call(&lab, &[&session.preamble()[..], junk].concat())));
        }
    }
    assert_eq!(talk.ask("served").unwrap(), "served");
    lab.dial(&lab.launch(Some("threads:1")).unwrap());
}

#[test]
fn an_oversized_or_senseless_request_is_dropped_at_once() {
    let lab = Lab::offering("threads:1");
    let too_long = (LONGEST_MESSAGE as u32 + 1).to_le_bytes();
    for frame in [&too_long[..], &[0xff; 4], b"\x02\0\0\0{}"] {
        assert!(is_dropped_at_once(|| {
            let address = lab.node.address().to_string();
            let (mut socket, mut tls) =
                connect(&address, SessionId::NODE, &lab.key, in_good_time()).unwrap();
            rustls::Stream::new(&mut tls, &mut socket).write_all(frame).unwrap();
            socket
        }));
    }
    assert_eq!(lab.node.runtimes(), 0);
    lab.launch(None).unwrap();
}

#[test]
fn silent_and_dawdling_callers_are_dropped_but_an_idle_link_is_kept() {
    let (lab, session, mut talk) = serving();
    let start = Instant::now();
    let openings = [vec![], b"code".into(), SessionId::NODE.preamble(), session.preamble()];
    let silent = openings.map(|opening| call(&lab, &opening));
    // A record that would take minutes, at a byte every 50 ms.
    let mut dawdler = call(&lab, &[&session.preamble()[..], b"\x16\x03\x01\x0f\x00"].concat());
    while dawdler.write_all(&[0]).is_ok() && !is_hung_up_on(&dawdler, Duration::from_millis(50)) {
        assert!(start.elapsed() < A_MINUTE);
    }
    assert!(silent.iter().all(|socket| is_hung_up_on(socket, A_MINUTE)));
    assert!(start.elapsed() >= STAY);
    assert_eq!(talk.ask("served").unwrap(), "served");
}

#[test]
fn a_crowd_is_thinned_and_keeps_no_one_out() {
    let (lab, session, mut talk) = serving();
    let contact = Contact { address: lab.node.address().to_string(), session };
    let is_kept = |&(mut socket): &&TcpStream| {
        socket.set_nonblocking(true).unwrap();
        let outcome = io::copy(&mut socket, &mut io::sink());
        outcome.is_err_and(|cause| cause.kind() == ErrorKind::WouldBlock)
    };
    for opening in [vec![], session.preamble()] {
        // It must be for room that they go, before they could for their silence.
        let is_thinned_in_time = |_| {
            let start = Instant::now();
            let crowd: Vec<_> = (0..MOST_STRANGERS + 40).map(|_| call(&lab, &opening)).collect();
            let mut latest = Talk::new(dial(&contact, &lab.key, in_good_time()).unwrap());
            assert_eq!(latest.ask("served").unwrap(), "served");
            assert_eq!(talk.ask("served").unwrap(), "served");
            eventually(|| crowd.iter().filter(is_kept).count() <= MOST_STRANGERS);
            start.elapsed() < STAY
        };
        assert!((0..3).any(is_thinned_in_time));
    }
}

#[test]
fn only_listed_images_run() {
    let lab = Lab::offering("threads:1");
    for image in ["heat", "/bin/true", "/proc/self/exe", "../echo"] {
        let entry = NodeEntry { image: Some(image.into()), ..lab.entry(None) };
        let error = launch(&entry, &lab.key, &wanted(), in_good_time()).unwrap_err();
        assert_eq!(lab.cause(&error), format!("it has no image {image:?}, only [\"echo\"]"));
    }
    let mut settings = settings("threads:1");
    settings
        .images
        .insert("text".into(), concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml").into());
    assert!(Node::start(settings).is_err_and(|error| error.is_bad_input()));
}

#[test]
fn a_host_gets_no_more_than_is_offered_and_names_no_file() {
    let lab = Lab::offering("threads:2,qemu-riscv64:4=listed.elf");
    let refusal = |on| lab.cause(&lab.launch(Some(on)).unwrap_err());
    for on in ["threads:3", "threads:2,threads:1", "process:1", "qemu-riscv64:5", "/a/b.toml:1"] {
        assert_eq!(
            refusal(on),
            format!("it offers only threads:2,qemu-riscv64:4, and was asked for {on}")
        );
    }
    let images = "only a node's operator chooses its images, with `--offer`";
    assert_eq!(refusal("qemu-riscv64:1=other.elf"), images);
    assert_eq!(lab.node.runtimes(), 0);
    assert_eq!(lab.launch(Some("qemu-riscv64:2")).unwrap().placement, "qemu-riscv64:2=listed.elf");
}

#[test]
fn a_node_listens_on_loopback_and_lists_nothing_by_default() {
    let settings = Settings::new(Key::generate().unwrap());
    assert!(settings.listen.ip().is_loopback() && settings.images.is_empty());
}

#[test]
fn the_named_socket_is_for_one_user_and_one_runtime() {
    let listener = Listener::bind().unwrap();
    let (ours, user) = (listener.name.connect().unwrap(), rustix::process::geteuid());
    let other = rustix::process::Uid::from_raw(user.as_raw() + 1);
    assert_eq!(check_user(&ours, other).unwrap_err().kind(), ErrorKind::PermissionDenied);

    // The key goes only to a runtime that the node is waiting for.
    let lab = Lab::start(settings("threads:1"));
    for session in [lab.launch(None).unwrap().contact.session, SessionId::random().unwrap()] {
        let mut link = lab.node.socket().connect().unwrap();
        wire::send(&mut link, &session).unwrap();
        assert_eq!(link.read(&mut [0]).unwrap(), 0);
    }
}
