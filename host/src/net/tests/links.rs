//! Launching and dialling across a bad network.

use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};

use codelet_proxy::Proxy;

use super::*;
use crate::net::client::connect;
use crate::net::wire::{self, Answer, Request, SessionId};
use crate::net::{Secured, relaunch, tls};

fn behind_a_proxy() -> (Lab, Proxy, NodeEntry) {
    let lab = Lab::offering("threads:1");
    let proxy = Proxy::to(lab.node.address()).unwrap();
    let entry = entry(proxy.address(), None);
    (lab, proxy, entry)
}

#[test]
fn a_distant_runtime_is_reached_and_nothing_crosses_in_the_clear() {
    let (lab, proxy, entry) = behind_a_proxy();
    let delay = Duration::from_millis(30);
    proxy.set_delay(delay);
    proxy.record();
    let mut talk = lab.dial(&launch(&entry, &lab.key, &wanted(), in_good_time()).unwrap());
    let start = Instant::now();
    assert_eq!(talk.ask("a confidence").unwrap(), "a confidence");
    assert!(start.elapsed() >= 2 * delay);

    let sent = proxy.recordings().concat();
    let has = |text: &[u8]| sent.windows(text.len()).any(|window| window == text);
    assert!(has(b"codelet\x01"));
    assert!(!has(b"a confidence") && !has(b"alpha") && !has(&lab.key.secret.0));
}

#[test]
fn a_node_that_was_cut_off_is_joined_again() {
    for sever in [Proxy::cut, Proxy::blackhole] {
        let (lab, proxy, entry) = behind_a_proxy();
        let lost = launch(&entry, &lab.key, &wanted(), in_good_time()).unwrap();
        let mut old = lab.dial(&lost);
        let process = old.ask("pid").unwrap();
        sever(&proxy);
        let soon = Instant::now() + Duration::from_millis(50);
        dial(&lost.contact, &lab.key, soon).unwrap_err();

        let again = thread::scope(|scope| {
            let again = scope
                .spawn(|| relaunch(&lost.contact, &entry, &lab.key, &wanted(), in_good_time()));
            thread::sleep(Duration::from_millis(20));
            assert!(!again.is_finished());
            proxy.restore();
            again.join().unwrap().unwrap()
        });
        assert_ne!(lab.dial(&again).ask("pid").unwrap(), process);
        old.ask("pid").unwrap_err();
    }
}

#[test]
fn a_request_that_is_made_again_starts_no_second_runtime() {
    let lab = Lab::offering("threads:2");
    let (session, on) = (SessionId::random().unwrap(), Some("threads:1".into()));
    let (name, program) = ("alpha".into(), "echo".into());
    let request = Request { session, replaces: None, name, program, wanted: wanted(), on };
    for _ in 0..2 {
        let address = lab.node.address().to_string();
        let (mut socket, mut tls) =
            connect(&address, SessionId::NODE, &lab.key, in_good_time()).unwrap();
        let mut stream = rustls::Stream::new(&mut tls, &mut socket);
        wire::send(&mut stream, &request).unwrap();
        assert!(matches!(wire::receive(&mut stream), Ok(Answer::Granted(_))));
        assert_eq!(lab.node.runtimes(), 1);
    }
}

#[test]
fn a_connection_that_is_steered_to_another_runtime_fails() {
    let lab = Lab::offering("threads:2");
    let [meant, other] = [(); 2].map(|()| lab.launch(Some("threads:1")).unwrap().contact.session);
    let mut socket = TcpStream::connect(lab.node.address()).unwrap();
    socket.write_all(&other.preamble()).unwrap();
    wire::read_greeting(&mut socket).unwrap();
    let error = tls::shake(&mut lab.key.credentials.client(meant).unwrap(), &mut socket);
    assert!(error.unwrap_err().to_string().contains("NoApplicationProtocol"));
}

#[test]
fn each_end_learns_that_the_other_is_another_version() {
    let lab = Lab::offering("threads:1");
    let mut socket = TcpStream::connect(lab.node.address()).unwrap();
    socket.write_all(b"codelet\x02, and whatever follows it then").unwrap();
    let mut greeting = [0; 9];
    socket.read_exact(&mut greeting).unwrap();
    assert_eq!(&greeting, b"codelet\x01\x00");

    for (greeting, cause) in [
        (&b"codelet\x02"[..], "it speaks version 2 of the protocol, and this is 1"),
        (b"HTTP/1.1 400", "it does not speak codelet's protocol"),
    ] {
        let error = wire::read_greeting(&mut &*greeting).unwrap_err();
        assert_eq!((error.kind(), &*error.to_string()), (ErrorKind::InvalidData, cause));
    }
}

#[test]
fn a_link_that_is_held_up_takes_little_that_a_later_call_would_queue_behind() {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    socket2::SockRef::from(&listener).set_recv_buffer_size(16 << 10).unwrap();
    let socket = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let tls = Key::generate().unwrap().credentials.client(SessionId::NODE).unwrap();
    let mut socket = Secured::new(socket, tls.into()).unwrap().socket;
    socket.set_nonblocking(true).unwrap();
    let taken: usize = std::iter::from_fn(|| socket.write(&[0; 16 << 10]).ok()).sum();
    assert!((1..3 * tls::UNSENT as usize).contains(&taken), "it took {taken} bytes");
}
