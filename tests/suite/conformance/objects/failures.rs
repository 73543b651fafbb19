//! A method or a constructor that panics.

use codelet::{CallError, Universe};
use codelet_tests::objects::{Counter, Witness};

use crate::support::{Journal, Reports, assert_usable, is_hart, kind_of, unplaced};

conformance!(
    a_panic_off_a_board_drops_only_its_own_object,
    a_panic_on_a_board_loses_that_board_for_every_caller,
);

fn a_panic_off_a_board_drops_only_its_own_object(universe: &Universe) {
    for plane in universe.planes().filter(|plane| !is_hart(plane)) {
        let (bystander, witness) = (Counter::new_on(&plane, 1), Witness::new_on(&plane, "a"));
        let (exploding, later) = (witness.explode(), witness.see(1));
        let (later, panic) = (later.wait(), exploding.wait().unwrap_err());
        assert!(matches!(panic, CallError::Panicked { .. }), "{panic:?}");
        assert_eq!(unplaced(&panic), format!("`Witness::explode` on {plane:?} panicked: a broke"));
        assert_eq!(later, Err(CallError::Poisoned { cause: panic.to_string() }));
        drop(witness);
        assert_eq!(Journal::of(&plane).take(), ["new a", "drop a"]);

        let failure = Counter::exploding_on(&plane).get().wait().unwrap_err();
        assert_eq!(unplaced(failure), "`Counter::exploding` failed: panicked: it broke");
        assert_eq!(bystander.add(1).wait(), Ok(2));
    }
}

fn a_panic_on_a_board_loses_that_board_for_every_caller(universe: &Universe) {
    let board = universe.systems().last().unwrap().spaces().next().unwrap();
    let harts = Vec::from_iter(board.planes().filter(is_hart));
    let Some(culprit) = harts.last() else { return };
    let reports = Reports::new(universe);
    let survivors = universe.planes().filter(|plane| !harts.contains(plane));
    let agents = Vec::from_iter(survivors.map(|plane| reports.agent(&plane)));
    let counter = Counter::new_on(&harts[0], 0);
    counter.ready().wait().unwrap();

    let error = Witness::new_on(culprit, "a").explode().wait().unwrap_err();
    let CallError::Lost { plane, cause, may_have_run: true } = error else { panic!("{error}") };
    assert_eq!(plane, culprit.name());
    let place = format!("{plane} panicked at tests/src/objects/journal.rs:");
    assert!(cause.starts_with(&place) && cause.ends_with(": a broke"), "{cause}");

    let lost =
        |cause| CallError::Lost { plane: counter.owner().into(), cause, may_have_run: false };
    assert_eq!(counter.get().wait(), Err(lost(cause.clone())));
    for agent in agents {
        let is_thread = matches!(kind_of(agent.owner()), "threads" | "host");
        let cause = if is_thread { cause.clone() } else { "it has ended".into() };
        agent.add_to(counter.clone(), 1);
        reports.expect(&format!("Err({:?})", lost(cause)));
    }
    assert_usable(universe);
}
