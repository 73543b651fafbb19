//! Harts whose heaps have no room. With 16 harts, each has under 16 MiB.

use codelet::{CallError, Pending, Plane, Region};
use codelet_tests::objects::{Counter, Crate, Probe, Witness, WitnessHandle, digest};

use crate::support::{Journal, PATIENCE, Reports, assert_usable, failure, is_hart, start};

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
fn a_method_that_outgrows_its_harts_heap_keeps_its_own_object_borrowed_and_harms_no_other() {
    let universe = start("qemu-riscv64:2");
    for hart in universe.planes().filter(is_hart) {
        let (counter, probe) = (Counter::new_on(&hart, 7), Probe::new_on(&hart));
        assert_eq!([1 << 30, 1].map(|bytes| probe.try_hoard(bytes).wait()), [Ok(false), Ok(true)]);
        let free_after = |call: Pending<()>| match call.wait() {
            Err(CallError::HeapFull { needed: 0x4000_0000, may_have_run: true, free, .. }) => free,
            other => panic!("{other:?}"),
        };
        let is_poisoned = |outcome| matches!(outcome, Err(CallError::Poisoned { .. }));
        probe.report("kept".into());
        for _ in 0..2 {
            free_after(probe.hoard(1 << 30));
            assert_eq!(probe.count_reports().wait(), Ok(1));
            assert!(is_poisoned(probe.report("more".into()).wait()));
        }

        let probe = Probe::new_on(&hart);
        let free = free_after(probe.report_and_hoard("half".into(), 1 << 30));
        assert!(is_poisoned(probe.count_reports().wait().map(drop)));
        // Its 64 KiB are not used again, though its handle has gone.
        free_after(Crate::new_on(&hart, "".into(), 0).hoard(1 << 30));
        let taken = free - free_after(Probe::new_on(&hart).hoard(1 << 30));
        assert!((64 << 10..72 << 10).contains(&taken), "{taken}");
        assert_eq!(counter.add(1).wait(), Ok(8));
    }
    assert_usable(&universe);
}

/// It may have lent them to an interrupt or another core, for a scope that now never ends.
#[test]
fn the_slices_of_an_abandoned_call_are_never_written_again() {
    let universe = start("qemu-riscv64:1");
    let hart = universe.context("qemu-riscv64/0").unwrap();
    let probe = Probe::new_on(&hart);
    // In a call's first slot, and in a buffer that long calls share.
    for words in [&[7][..], &[7; 100]] {
        let place = |bytes| probe.hoard_beside(words, bytes).wait();
        let usual = [place(1), place(1)];
        place(1 << 30).unwrap_err();
        assert!(usual[0] == usual[1] && place(1).unwrap() != usual[0].clone().unwrap());
    }
    let mut shared = hart.share::<u64>(64).unwrap();
    probe.hoard_beside(&shared, 1).wait().unwrap();
    assert!(shared.get_mut().is_some());
    probe.hoard_beside(&shared, 1 << 30).wait().unwrap_err();
    assert!(shared.get_mut().is_none());
}

#[test]
fn a_kernel_that_outgrows_its_harts_heap_ends_the_board_before_its_buffers_are_reused() {
    let universe = start("qemu-riscv64:1");
    let (hart, mut graph) = (universe.context("qemu-riscv64/0").unwrap(), universe.graph());
    let (counter, data) = (Counter::new_on(&hart, 7), graph.buffer(vec![3; 100]));
    counter.ready().wait().unwrap();
    graph.add(codelet_tests::faults::hoard::task(data));
    let (_, _, cause) = failure(graph.run());
    assert!(cause.starts_with("the heap is full on qemu-riscv64/0: 1073741824 bytes"), "{cause}");
    assert_eq!(graph.get(data), [3; 100]);
    assert!(matches!(counter.get().wait(), Err(CallError::Lost { .. })));
    assert_usable(&universe);
}

/// Fills a heap until between 32 and 64 KiB are left.
fn fill(hart: &Plane) -> Vec<Region<u8>> {
    let mut regions = Vec::new();
    for bytes in [MIB, MIB / 32] {
        let regions_of = std::iter::repeat_with(|| hart.allocate::<u8>(bytes));
        regions.extend(regions_of.take_while(|region| region.pointer().wait().is_ok()));
    }
    regions.pop();
    regions
}

#[test]
fn a_result_that_its_caller_has_no_room_for_can_be_asked_for_again() {
    let universe = start("qemu-riscv64:16,process:1");
    let hart = universe.context("qemu-riscv64/0").unwrap();
    let reports = Reports::new(&universe);
    let agent = reports.agent(&hart);
    for owner in ["host/0", "process/0"].map(|name| universe.context(name).unwrap()) {
        let (probe, journal) = (Probe::new_on(&owner), Journal::of(&owner));
        // The first reply has no room. The second has none once it is decoded, whichever hart's heap
        // it has come into.
        for size in [MIB / 8, MIB / 32] {
            let mut regions = fill(&hart);
            agent.fetch(probe.clone(), size, Vec::new());
            reports.expect(r#"(["qemu-riscv64/0", "qemu-riscv64/0"], None)"#);
            // Giving it up releases the handle in it.
            assert_eq!(journal.wait(2), ["new w", "drop w"]);

            let ballast = regions.drain(..1).collect();
            agent.fetch(probe.clone(), size, ballast);
            reports.expect(&format!(r#"(["qemu-riscv64/0", "qemu-riscv64/0"], Some({size}))"#));
            assert_eq!(journal.wait(3), ["new w", "w1", "drop w"]);
            assert_eq!(probe.reports().wait().unwrap(), ["ran", "ran"]);
        }
    }
}

#[test]
fn a_result_that_its_owner_has_no_room_to_encode_can_be_asked_for_again() {
    let universe = start("qemu-riscv64:16");
    let hart = universe.context("qemu-riscv64/0").unwrap();
    let (probe, regions) = (Probe::new_on(&hart), fill(&hart));
    let mut call = probe.ones(3000);
    for _ in 0..2 {
        let error = call.wait_timeout(PATIENCE).unwrap_err();
        assert!(matches!(error, CallError::HeapFull { may_have_run: true, .. }), "{error}");
    }
    drop(regions);
    assert_eq!(call.wait(), Ok(vec![u64::MAX; 3000]));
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
    let near_agent = reports.agent(&neighbour);
    near_agent.ready().wait().unwrap();
    let _regions = fill(&hart);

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
