//! Firmware with a main loop of its own, which hosts attach to through QEMU's UART.
//!
//! `MOTOR=embassy` has them run against Embassy's executor instead.

mod rig;

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use codelet::{Blocks, CallError, Error, Placement, Universe};
use motor::{IMAGE, Motor, Notebook};
use rig::Rig;

use crate::support::{PATIENCE, Watched, wait_until, watch};

/// A link that only a test can lose.
fn try_attach(image: &'static codelet::Image, placement: &str) -> Result<Watched, Error> {
    watch(image, placement.parse::<Placement>()?.with_serial_patience(PATIENCE))
}

#[track_caller]
fn attach(placement: &str) -> Watched {
    try_attach(&IMAGE, placement).unwrap_or_else(|error| panic!("{error}"))
}

/// The object, once the host has attached again by itself.
fn find_again<T: codelet::Object>(universe: &Universe, name: &str) -> T::Handle {
    let mut found = None;
    wait_until("the board is back", || {
        found = universe.find::<T>(name).ok();
        found.is_some()
    });
    found.unwrap()
}

#[test]
fn a_published_object_outlives_its_hosts_and_hears_each_go() {
    let mut rig = Rig::new();
    let (mut pulses, mut heaps) = (0, Vec::new());
    for visit in 0..5 {
        let universe = attach(&rig.entry);
        let motor = universe.find::<Motor>("motor").unwrap();
        let status = motor.status().wait().unwrap();
        let cause = if visit == 0 { "" } else { "the host has detached" };
        assert_eq!((status.speed, status.losses, &*status.last_loss), (0, visit, cause));
        assert!(status.pulses >= pulses);
        let own = Notebook::new_on(universe.context("serial/0").unwrap());
        heaps.push(own.free_heap().wait().unwrap());
        motor.set_speed(200).wait().unwrap();
        assert_eq!(rig.duty(), 200);

        // Each is a call that the timer's interrupt has posted, and then one of the board's own.
        let (outlet, blocks) = Blocks::<u32>::open(&universe, 4).unwrap();
        motor.watch(outlet);
        pulses = blocks.take(2).last().unwrap().unwrap().items[0];
        assert!(pulses >= status.pulses + 2);

        // This host never lets go of its own object.
        own.write(&[1; 1000]).wait().unwrap();
        std::mem::forget(own);
        drop(universe);
        wait_until("the motor stops", || rig.duty() == 0);
    }
    // Three notebooks left behind would take more than this, and what is under way takes far less.
    assert!(heaps[1] < heaps[4] + 2500, "{heaps:?}");
}

#[test]
fn each_call_runs_once_though_bytes_are_dropped_and_flipped() {
    let rig = Rig::new();
    rig.cable.one_in.store(500, SeqCst);
    let universe = attach(&format!("threads:1,{}", rig.entry));
    let notebook = universe.find::<Notebook>("notebook").unwrap();
    let pieces = Vec::from_iter((0..50).map(|at| vec![at; usize::from(at % 13).pow(2) / 4 + 1]));
    let writes = Vec::from_iter(pieces.iter().map(|piece| notebook.write(piece)));
    let mut size = 0;
    for (piece, write) in pieces.iter().zip(writes) {
        size += piece.len() as u32;
        assert_eq!(write.wait(), Ok(size));
    }
    let mut graph = universe.graph();
    let count = graph.buffer(vec![0]);
    graph.input(notebook.write(&[]), count.write(), |size, count| count[0] = size);
    graph.run().unwrap();
    assert_eq!(graph.get(count), [size]);

    // And back, as the board's own call.
    let [copy, receipt] =
        [(); 2].map(|()| Notebook::new_on(universe.context("threads/0").unwrap()));
    notebook.pass_to(copy.clone(), receipt.clone());
    wait_until("it has been passed", || receipt.write(&[]).wait() != Ok(0));
    assert_eq!(receipt.take().wait().unwrap(), b"passed");
    assert_eq!(copy.take().wait(), Ok(pieces.concat()));
    assert!(rig.cable.dropped.load(SeqCst) > 1 && rig.cable.flipped.load(SeqCst) > 1);
}

#[test]
fn a_reset_fails_the_calls_that_it_catches_and_nothing_old_reaches_the_new_life() {
    let mut rig = Rig::new();
    let universe = attach(&rig.entry);
    let board = universe.context("serial/0").unwrap();
    let old = universe.find::<Notebook>("notebook").unwrap();
    let region = board.allocate::<u8>(4);
    let pointer = region.pointer().wait().unwrap();
    rig.power_off();
    let caught = old.write(b"caught");
    rig.power_on();
    let cause = "the board has been reset, or has given the link up";
    assert_eq!(
        caught.wait().unwrap_err().to_string(),
        format!("serial/0 is lost ({cause}): outcome unknown")
    );
    let new = find_again::<Notebook>(&universe, "notebook");
    assert!(matches!(old.write(b"late").wait(), Err(CallError::Lost { may_have_run: false, .. })));
    assert_eq!(new.take().wait(), Ok(vec![]));
    let other = board.allocate::<u8>(4);
    assert_eq!(universe.read(other.pointer().wait().unwrap(), 4).wait(), Ok(vec![0; 4]));
    assert_eq!(universe.read(pointer, 4).wait(), Err(CallError::Dangling));
}

#[test]
fn when_the_cable_is_cut_the_motor_stops_itself_and_calls_fail() {
    let mut rig = Rig::new();
    // With so little patience a busy machine loses the link at any time, so each step is tried again.
    let placement: Placement = rig.entry.parse().unwrap();
    let placement = placement.with_serial_patience(Duration::from_millis(500));
    let mut universe = None;
    wait_until("the board answers", || {
        universe = watch(&IMAGE, placement.clone()).ok();
        universe.is_some()
    });
    let universe = universe.unwrap();
    let motor = || find_again::<Motor>(&universe, "motor");
    wait_until("the motor runs", || motor().set_speed(9).wait().is_ok());
    let old = motor();

    rig.cable.one_in.store(1, SeqCst);
    assert!(matches!(old.set_speed(10).wait(), Err(CallError::Lost { .. })));
    wait_until("the motor stops", || rig.duty() == 0);
    assert!(matches!(universe.find::<Motor>("motor"), Err(CallError::Lost { .. })));
    rig.cable.one_in.store(0, SeqCst);
    wait_until("it says so", || motor().status().wait().is_ok_and(|status| status.losses > 0));
    assert_eq!(rig.duty(), 0);
}

#[test]
fn what_cannot_be_found_or_reached_is_named() {
    let rigs = [Rig::new(), Rig::new()];
    let other = try_attach(&codelet_tests::IMAGE, &rigs[0].entry).err().unwrap().to_string();
    assert!(other.contains("::new` with the host's signature"), "{other}");

    let universe = attach(&format!("{},process:1,{}", rigs[0].entry, rigs[1].entry));
    let busy = try_attach(&IMAGE, &rigs[0].entry).err().unwrap();
    assert!(busy.to_string().ends_with("@115200: it is in use") && busy.is_bad_input(), "{busy}");
    let [board, process] = ["serial/1", "process/0"].map(|name| universe.context(name).unwrap());
    for (error, words) in [
        (
            universe.find::<Motor>("pump").err(),
            "no \"pump\" on serial/1, which publishes motor, notebook",
        ),
        (
            universe.find::<Motor>("notebook").err(),
            "\"notebook\" on serial/0 is a `motor::Notebook`",
        ),
        (universe.find::<Motor>("motor").err(), "both serial/0 and serial/1 publish \"motor\""),
        (process.find::<Motor>("motor").ready().wait().err(), "which publishes nothing"),
    ] {
        assert!(error.as_ref().is_some_and(|it| it.to_string().contains(words)), "{error:?}");
    }

    let (there, beside) = (board.find::<Notebook>("notebook"), Notebook::new_on(&process));
    for (from, to, lost) in [
        (&there, &beside, "process/0 is lost (a board on a serial line reaches only its host)"),
        (&beside, &there, "serial/1 is lost"),
    ] {
        let receipt = Notebook::new_on(universe.context("host/0").unwrap());
        from.pass_to(to.clone(), receipt.clone());
        wait_until("it has failed", || receipt.write(&[]).wait() != Ok(0));
        let receipt = String::from_utf8(receipt.take().wait().unwrap()).unwrap();
        assert!(receipt.starts_with(lost) && receipt.ends_with("never started"), "{receipt}");
    }
}

#[test]
fn a_universe_that_the_heap_has_no_room_for_is_refused() {
    let rig = Rig::new();
    let free_heap = |threads: u32| {
        let universe = try_attach(&IMAGE, &format!("threads:{threads},{}", rig.entry))?;
        Ok::<_, Error>(universe.find::<Notebook>("notebook")?.free_heap().wait()?)
    };
    let error = free_heap(64).unwrap_err().to_string();
    assert!(error.contains("the board cannot join: the heap is full"), "{error}");
    // A plane takes less than is asked for it, and a universe that has fitted fits again.
    let [one, many, _] = [1, 26, 26].map(|threads| free_heap(threads).unwrap());
    assert!((one - many) / 25 < 850, "{one} {many}");
}

#[test]
fn a_port_with_no_board_is_refused() {
    let rig = Rig::unpowered();
    let start = |text: &str| {
        let placement = text.parse::<Placement>()?.with_serial_patience(Duration::from_millis(50));
        watch(&IMAGE, placement).map(drop)
    };
    for (placement, words) in [
        (&*rig.entry, "@115200: nothing answers"),
        (&*format!("{}@9600", rig.entry), "@9600: nothing answers"),
        ("serial:/dev/null", "cannot open serial:/dev/null@115200: it is not a serial port"),
        ("serial:/no/such:port", "cannot open serial:/no/such:port@115200: No such file"),
        ("serial:1", "`serial` takes a port"),
        ("serial", "`serial` takes a port"),
        ("serial:/dev/null@fast", "`serial` takes a port"),
    ] {
        let error = start(placement).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
#[ignore = "ci/soak runs it, with MOTOR=embassy"]
fn another_of_embassys_tasks_awaits_its_calls() {
    let rig = Rig::new();
    let universe = attach(&rig.entry);
    let diary = universe.find::<Notebook>("diary").unwrap();
    wait_until("it is written", || diary.write(&[]).wait() == Ok(10));
    assert_eq!(diary.take().wait(), Ok(Vec::from_iter(1..=10)));
}
