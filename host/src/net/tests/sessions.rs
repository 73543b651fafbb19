//! Starting, sharing, ending and replacing runtimes.

use std::io::ErrorKind;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::net::{self, AddressFamily, SocketFlags, SocketType};
use rustix::process::{Pid, Signal, kill_process};
use rustls::{CipherSuite, ProtocolVersion};

use super::*;
use crate::net::relaunch;

fn process_of(talk: &mut Talk) -> i32 {
    talk.ask("pid").unwrap().parse().unwrap()
}

fn is_alive(process: i32) -> bool {
    Path::new(&format!("/proc/{process}")).exists()
}

/// A port that nothing listens on, and that only a node of ours can take.
fn reserve_port() -> (OwnedFd, SocketAddr) {
    let socket =
        net::socket_with(AddressFamily::INET, SocketType::STREAM, SocketFlags::CLOEXEC, None);
    let socket = socket.unwrap();
    net::sockopt::set_socket_reuseaddr(&socket, true).unwrap();
    net::bind(&socket, &SocketAddr::from((Ipv4Addr::LOCALHOST, 0))).unwrap();
    let address = net::getsockname(&socket).unwrap().try_into().unwrap();
    (socket, address)
}

#[test]
fn a_runtime_is_dialled_by_its_host_and_by_another_runtime() {
    let alpha = Lab::offering("threads:3,process:2");
    let beta = Lab::start(Settings { key: alpha.key.clone(), ..settings("threads:1") });
    let (first, second) = (alpha.launch(None).unwrap(), beta.launch(None).unwrap());
    assert_eq!(first.placement, "threads:3,process:2");

    let mut talk = alpha.dial(&first);
    assert_eq!(talk.0.tls.protocol_version(), Some(ProtocolVersion::TLSv1_3));
    let suite = talk.0.tls.negotiated_cipher_suite().unwrap().suite();
    assert_eq!(suite, CipherSuite::TLS13_AES_128_GCM_SHA256);
    assert_eq!(talk.ask("who").unwrap(), "alpha with threads:3,process:2");
    let contact = serde_json::to_string(&second.contact).unwrap();
    assert_eq!(talk.ask(&format!("ask {contact}")).unwrap(), "alpha with threads:1");
}

#[test]
fn the_node_keeps_no_hold_on_a_link() {
    let lab = Lab::offering("threads:1");
    let mut talk = lab.dial(&lab.launch(None).unwrap());
    let (runtime, ours) = (process_of(&mut talk), talk.0.socket.local_addr().unwrap());
    // The other end is the socket whose remote port is our own.
    let table = std::fs::read_to_string("/proc/net/tcp").unwrap();
    let ends = [lab.node.address(), ours].map(|end| format!("0100007F:{:04X}", end.port()));
    let row = table.lines().find(|row| row.contains(&ends.join(" "))).unwrap();
    let socket = format!("socket:[{}]", row.split_whitespace().nth(9).unwrap());
    let holds = |process: &str| {
        let mut files = std::fs::read_dir(format!("/proc/{process}/fd")).unwrap().flatten();
        files.any(|file| file.path().read_link().is_ok_and(|file| file == Path::new(&socket)))
    };
    assert!(holds(&runtime.to_string()));
    eventually(|| !holds("self"));
}

#[test]
fn a_launch_waits_for_a_node_that_starts_later() {
    let ((_reserved, listen), settings) = (reserve_port(), settings("threads:1"));
    let (entry, key) = (entry(listen, None), settings.key.clone());
    let soon = Instant::now() + Duration::from_millis(300);
    let error = launch(&entry, &key, &wanted(), soon).unwrap_err();
    assert!(Instant::now() >= soon && !error.is_bad_input());
    assert!(error.to_string().starts_with(&format!("node alpha at {listen}: nothing listens")));

    let host = thread::spawn(move || launch(&entry, &key, &wanted(), in_good_time()));
    thread::sleep(Duration::from_millis(50));
    let lab = Lab::start(Settings { listen, ..settings });
    assert_eq!(lab.dial(&host.join().unwrap().unwrap()).ask("late").unwrap(), "late");
}

#[test]
fn a_port_that_never_answers_fails_at_the_deadline() {
    let mute = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let (entry, key) = (entry(mute.local_addr().unwrap(), None), Key::generate().unwrap());
    let error = launch(&entry, &key, &wanted(), Instant::now() + Duration::from_millis(100));
    assert!(error.unwrap_err().to_string().contains(": it does not answer (waited"));
}

#[test]
fn runtimes_share_what_is_offered_and_the_rest_wait() {
    let lab = Lab::offering("threads:3");
    let [first, second] = ["threads:2", "threads:1"].map(|on| lab.launch(Some(on)).unwrap());
    let mut talks = [&first, &second].map(|runtime| lab.dial(runtime));
    assert_eq!(talks[0].ask("who").unwrap(), "alpha with threads:2");
    assert_eq!(talks[1].ask("who").unwrap(), "alpha with threads:1");

    // Under load, the time may pass before the node has answered at all.
    eventually(|| {
        let soon = Instant::now() + Duration::from_millis(100);
        let error = launch(&lab.entry(Some("threads:1")), &lab.key, &wanted(), soon).unwrap_err();
        lab.cause(&error).starts_with("other programs have threads:3 of its threads:3")
    });
    thread::scope(|scope| {
        let third = scope.spawn(|| lab.launch(Some("threads:2")));
        talks[0].ask("exit").unwrap_err();
        let third = third.join().unwrap().unwrap();
        assert_eq!(lab.dial(&third).ask("who").unwrap(), "alpha with threads:2");
    });
    assert_eq!(talks[1].ask("still here").unwrap(), "still here");
    let gone = dial(&first.contact, &lab.key, in_good_time()).unwrap_err();
    assert_eq!(gone.to_string(), "its runtime has ended");
}

#[test]
fn a_runtime_that_no_one_dials_is_ended() {
    // Under load even a prompt host can be too late, and then the node is given more patience.
    let is_kept = |patience| {
        let lab = Lab::start(Settings { patience, ..settings("threads:2") });
        let dialled = lab.launch(Some("threads:1")).ok()?;
        let mut talk = Talk::new(dial(&dialled.contact, &lab.key, in_good_time()).ok()?);
        let forgotten = lab.launch(Some("threads:1")).ok()?;
        // To call without the key is not to dial.
        dial(&forgotten.contact, &Key::generate().unwrap(), in_good_time()).unwrap_err();
        eventually(|| lab.node.runtimes() < 2);
        talk.ask("kept").ok()
    };
    let kept = [300, 2000, 10_000].map(Duration::from_millis).into_iter().find_map(is_kept);
    assert_eq!(kept.as_deref(), Some("kept"));
}

#[test]
fn runtimes_end_with_their_node_which_can_start_again() {
    let (_reserved, listen) = reserve_port();
    let settings = Settings { listen, ..settings("threads:1") };
    let lab = Lab::start(settings.clone());
    let lost = lab.launch(None).unwrap();
    let mut talk = lab.dial(&lost);
    let process = process_of(&mut talk);
    drop(lab);
    assert!(!is_alive(process) && talk.ask("anyone").is_err());
    let refused = dial(&lost.contact, &settings.key, in_good_time()).unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::ConnectionRefused);

    let lab = Lab::start(settings);
    let again = relaunch(&lost.contact, &lab.entry(None), &lab.key, &wanted(), in_good_time());
    assert_eq!(lab.dial(&again.unwrap()).ask("back").unwrap(), "back");
}

#[test]
fn a_relaunch_takes_the_units_of_a_frozen_runtime() {
    let lab = Lab::offering("threads:1");
    let lost = lab.launch(None).unwrap();
    let process = process_of(&mut lab.dial(&lost));
    kill_process(Pid::from_raw(process).unwrap(), Signal::STOP).unwrap();
    let again = relaunch(&lost.contact, &lab.entry(None), &lab.key, &wanted(), in_good_time());
    assert_ne!(process_of(&mut lab.dial(&again.unwrap())), process);
    assert!(!is_alive(process));
}

#[test]
fn an_image_that_does_not_join_fails_the_launch_and_frees_its_units() {
    let mut settings = settings("threads:1");
    settings.images.insert("false".into(), "/bin/false".into());
    let lab = Lab::start(settings);
    let entry = NodeEntry { image: Some("false".into()), ..lab.entry(None) };
    let error = launch(&entry, &lab.key, &wanted(), in_good_time()).unwrap_err();
    assert_eq!(lab.cause(&error), "its image did not start: false ended (exit status: 1)");
    assert_eq!(lab.node.runtimes(), 0);
    lab.launch(None).unwrap();
}

#[test]
fn a_board_goes_to_one_runtime_and_the_smallest_that_will_do() {
    let lab = Lab::offering("qemu-riscv64:4=large.elf,qemu-riscv64:2=small.elf");
    let granted = [(); 2].map(|()| lab.launch(Some("qemu-riscv64:1")).unwrap().placement);
    assert_eq!(granted, ["qemu-riscv64:1=small.elf", "qemu-riscv64:1=large.elf"]);
}
