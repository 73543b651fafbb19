//! Harts whose heaps have no room. With 16 harts, each has under 16 MiB.

use codelet::{CallError, Pending};
use codelet_tests::objects::{Counter, Crate, Probe, Witness, WitnessHandle, digest};

use crate::support::{Journal, PATIENCE, Reports, assert_usable, is_hart, start};

const MIB: usize = 1 << 20;

#[test]
fn a_full_heap_gives_its_sizes_and_harms_nothing() {
    let universe = start("qemu-riscv64:16");
    let [hart, neighbour] = [1, 2].map(|hart| universe.planes().nth(hart).unwrap());
    let (counter, probe) = (Counter::new_on(&hart, 7), Probe::new_on(&hart));
    let mut regions = Vec::new();
    let mut fill = |bytes: usize| loop {
        let region = hart.allocate::<u8>(bytes);
        match region.pointer().wait() {
            Ok(pointer) => regions.push((region, pointer)),
            Err(error) => break error,
        }
    };
    let assert_full = |error, bytes: usize| {
        let CallError::HeapFull { ref plane, needed, free, size, may_have_run: false } = error
        else {
            panic!("{error}")
        };
        assert_eq!(plane, hart.name());
        // The table of objects may have had to grow too.
        assert!((bytes..bytes + 4096).contains(&(needed as usize)), "{error}");
        // A sixteenth of about 255 MiB.
        assert!(free < needed && size / MIB as u64 == 15, "{error}");
    };
    assert_full(fill(MIB), MIB);
    assert_full(fill(MIB / 32), MIB / 32);
    let words = vec![3; MIB / 64];
    assert_full(probe.digest(&words).wait().unwrap_err(), 8 + MIB / 8);
    assert_full(universe.read(regions[0].1, MIB).wait().unwrap_err(), MIB);

    // Objects take what is left, and calls that need no room still run.
    let mut counters = Vec::new();
    let error = loop {
        counters.extend((0..100).map(|_| Counter::new_on(&hart, 1)));
        if let Err(error) = counters[counters.len() - 1].ready().wait() {
            break error;
        }
    };
    assert!(matches!(error, CallError::HeapFull { .. }), "{error}");
    assert_eq!(counter.add(1).wait(), Ok(8));
    assert!(neighbour.allocate::<u8>(MIB).pointer().wait().is_ok());

    drop(regions);
    assert_eq!(probe.digest(&words).wait(), Ok(digest(&words)));
    assert!(hart.allocate::<u8>(MIB).pointer().wait().is_ok());
}

#[test]
fn a_method_that_outgrows_its_harts_heap_loses_only_its_own_object() {
    let universe = start("qemu-riscv64:2");
    for hart in universe.planes().filter(is_hart) {
        let (counter, probe) = (Counter::new_on(&hart, 7), Probe::new_on(&hart));
        assert_eq!([1 << 30, 1].map(|bytes| probe.try_hoard(bytes).wait()), [Ok(false), Ok(true)]);
        let error = probe.hoard(1 << 30).wait().unwrap_err();
        assert!(
            matches!(error, CallError::HeapFull { needed: 0x4000_0000, may_have_run: true, .. }),
            "{error}"
        );
        assert!(matches!(probe.hoard(1).wait(), Err(CallError::Poisoned { .. })));
        assert_eq!(counter.add(1).wait(), Ok(8));
    }
    assert_usable(&universe);
}

#[test]
fn room_for_shared_buffers_runs_out_with_its_sizes_and_comes_back() {
    let universe = start("qemu-riscv64:1");
    let hart = universe.context("qemu-riscv64/0").unwrap();
    let taken = || match hart.share::<u8>(1 << 30).err() {
        Some(CallError::HeapFull { plane, needed: 0x4000_0000, free, size, .. })
            if plane == hart.name() =>
        {
            size - free
        }
        other => panic!("{other:?}"),
    };
    let mut shared = hart.share::<u8>(4096).unwrap();
    shared.get_mut().unwrap().fill(1);
    assert_eq!(taken(), 4096);
    drop(shared);
    assert_eq!(taken(), 0);
    assert_eq!(*hart.share::<u8>(4096).unwrap(), [0; 4096]);
}

#[test]
fn a_call_that_a_full_heap_refuses_gives_its_arguments_back() {
    let universe = start("qemu-riscv64:16");
    let [host, hart, neighbour] = [0, 1, 2].map(|index| universe.planes().nth(index).unwrap());
    let (probe, journal) = (Probe::new_on(&hart), Journal::of(&host));
    let reports = Reports::new(&universe);
    let [agent, near_agent] = [&hart, &neighbour].map(|plane| reports.agent(plane));
    assert_eq!([agent.ready(), near_agent.ready()].map(Pending::wait), [Ok(()), Ok(())]);
    // This leaves between 32 and 64 KiB.
    let mut regions = Vec::new();
    for bytes in [MIB, MIB / 32] {
        let regions_of = std::iter::repeat_with(|| hart.allocate::<u8>(bytes));
        regions.extend(regions_of.take_while(|region| region.pointer().wait().is_ok()));
    }
    regions.pop();

    // The first message has no room, and the second has none once it is decoded.
    for size in [MIB / 8, MIB / 40] {
        let mut call = probe.show("x".repeat(size), Witness::new_on(&host, "w"));
        let error = call.wait_timeout(PATIENCE).unwrap_err();
        assert!(matches!(error, CallError::HeapFull { may_have_run: false, .. }), "{error}");
        let (text, witness): (String, WitnessHandle) = call.take_arguments().unwrap();
        assert!(text == "x".repeat(size));
        witness.see(2);
        // No hold is left with the hart.
        drop(witness);
        assert_eq!(journal.wait(3), ["new w", "w2", "drop w"]);
    }

    let refused = Crate::new_on(&hart, "far".into(), 7);
    assert!(matches!(refused.ready().wait(), Err(CallError::HeapFull { .. })));
    assert_eq!(refused.take_arguments(), Some((String::from("far"), 7_u32)));
    near_agent.make_crate(hart, "near".into());
    reports.expect(r#"(true, Some(("near", 7)))"#);

    agent.fetch(Probe::new_on(host), MIB / 8);
    reports.expect(r#"Some(("qemu-riscv64/0", true))"#);
}

#[test]
fn a_hart_whose_methods_keep_outgrowing_its_heap_ends_and_says_why() {
    let universe = start("qemu-riscv64:1");
    let hart = universe.context("qemu-riscv64/0").unwrap();
    let hoard = |_| Probe::new_on(&hart).hoard(1 << 30).wait().unwrap_err();
    let mut errors = (0..100_000).map(hoard).enumerate();
    let (survived, error) =
        errors.find(|(_, error)| !matches!(error, CallError::HeapFull { .. })).unwrap();
    assert!(survived > 2000, "{survived}");
    assert!(error.to_string().contains("so many calls have run out of heap"), "{error}");
}
