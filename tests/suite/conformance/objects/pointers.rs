//! Regions, and universal pointers in both their forms.

use codelet::{CallError, Pointer, Universe};

use crate::support::{Barrier, Reports, pairs};

conformance!(
    a_pointer_reaches_only_its_own_region_while_that_lives,
    any_plane_writes_and_reads_through_any_others_pointer,
);

fn a_pointer_reaches_only_its_own_region_while_that_lives(universe: &Universe) {
    let forms: [fn(Pointer<u32>) -> Pointer<u32>; 2] =
        [|at| at, |at| Pointer::unpack(at.pack().unwrap())];
    let outside = |start, end| CallError::OutOfBounds { start, end, size: 24 };
    for (plane, form) in universe.planes().flat_map(|plane| forms.map(|form| (plane.clone(), form)))
    {
        let region = plane.allocate::<u32>(6);
        let start = region.pointer().wait().unwrap();
        let at = |index| form(start.skip(index));
        assert_eq!(universe.write(at(1), &[1, 2]).wait(), Ok(()));
        assert_eq!(universe.write(at(5), &[u32::MAX]).wait(), Ok(()));
        assert_eq!(universe.write(at(4), &[7, 7, 7]).wait(), Err(outside(16, 28)));
        assert_eq!(universe.read(at(0), 6).wait(), Ok(vec![0, 1, 2, 0, 0, u32::MAX]));
        assert_eq!(universe.read(at(6), 0).wait(), Ok(vec![]));
        assert_eq!(universe.read(at(6), 1).wait(), Err(outside(24, 28)));
        assert_eq!(universe.read(at(1), usize::MAX).wait(), Err(outside(4, u64::MAX)));
        // Each would wrap round to the start, or carry into the generation.
        for far in [1 << 28, 1 << 30, 1 << 62] {
            let last = (1 << 30) - 1;
            assert_eq!(universe.read(at(far), 1).wait(), Err(outside(last, last + 4)));
        }

        drop(region);
        let successor = plane.allocate::<u32>(6);
        let fresh = form(successor.pointer().wait().unwrap());
        assert_eq!(universe.write(at(0), &[9]).wait(), Err(CallError::Dangling));
        assert_eq!(universe.read(at(0), 1).wait(), Err(CallError::Dangling));
        assert_eq!(universe.read(fresh, 6).wait(), Ok(vec![0; 6]));
    }
    for word in [0, u64::MAX] {
        assert_eq!(universe.read(Pointer::<u8>::unpack(word), 0).wait(), Err(CallError::Dangling));
    }
}

#[test]
fn a_pointer_to_a_late_plane_never_passes_for_anothers() {
    let on = |plane: u16| -> Pointer<u8> {
        let fields =
            serde_json::json!({ "plane": plane, "generation": 1, "offset": 0, "items": null });
        serde_json::from_value(fields).unwrap()
    };
    assert_eq!(on(1023).pack().map(Pointer::unpack), Some(on(1023)));
    assert_eq!(on(1024).pack(), None);
    assert_ne!(on(1024), on(0));
}

fn any_plane_writes_and_reads_through_any_others_pointer(universe: &Universe) {
    let reports = Reports::new(universe);
    for (owner, user) in pairs(universe) {
        let agent = reports.agent(&user);
        agent.ready().wait().unwrap();
        // The region is asked for while its plane cannot make it.
        let barrier = Barrier::stop(&owner);
        let region = agent.allocate(owner, 4);
        barrier.open();
        let region = region.wait().unwrap();
        let start = region.pointer().wait().unwrap();

        let end = agent.write(start.skip(1), &[5, 6]).wait().unwrap();
        reports.expect("Ok([5, 6])");
        assert_eq!(end, start.skip(3));
        assert_eq!(universe.read(start, 4).wait(), Ok(vec![0, 5, 6, 0]));
    }
}
