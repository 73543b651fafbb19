//! A job's layout, the bounds on what the other side says of it, and its verdicts.

use codelet_core::buffer::Mode;
use codelet_core::job::{ALIGN, Entry, Job, Place, Stage};
use codelet_core::package::Invocation;
use codelet_core::window::Layout;

use crate::cached::on_many_machines;
use crate::support::zeroed;

const LAYOUT: Layout = Layout { units: 0, polls: 0, call_words: 32, local: 0 };
/// The bytes that there are for jobs.
const ROOM: u32 = 1024;

fn words() -> usize {
    LAYOUT.jobs() + ROOM as usize / 4
}

/// Counts from the first byte for jobs.
fn place(at: i32, stride: u32) -> Place {
    Place { at: (4 * LAYOUT.jobs() as u32).strict_add_signed(at), stride, serial: 9 }
}

fn is_taken(entry: Entry) -> bool {
    let (job, memory) = (Job { at: LAYOUT.jobs() }, &zeroed(words())[..]);
    job.set_entry(memory, 1, entry);
    job.entry(memory, LAYOUT, 1).inspect(|read| assert_eq!(*read, entry)).is_some()
}

#[test]
fn a_job_must_lie_among_the_jobs() {
    let (first, memory) = (LAYOUT.jobs() as u32, &zeroed(words())[..]);
    let is_taken = |(job, loans, body, values)| {
        let call =
            Invocation { function: 0, job, loans, pieces: 0, body, values, is_delegated: false };
        Job::checked(memory, LAYOUT, call).is_some()
    };
    for loans in [0, 1, 2, 3, 17] {
        let body = ROOM - Job::head_bytes(loans as usize) as u32;
        assert!(is_taken((first, loans, body, body)));
        let outside = [
            (first - 1, loans, 0, 0),
            (first + 1, loans, body, 0),
            (first, loans, body + 1, 0),
            (first, loans, body, body + 1),
        ];
        assert_eq!(outside.map(is_taken), [false; 4], "{loans} loans");
    }
    let most = u32::MAX;
    let wrapping =
        [(most, 0, 0, 0), (first, most, 0, 0), (first, most / 11 + 1, 0, 0), (first, 0, most, 0)];
    assert_eq!(wrapping.map(is_taken), [false; 4]);
}

#[test]
fn entries_keep_clear_of_each_other_the_handshake_and_the_body() {
    let (job, nowhere) = (Job { at: 0 }, Place { at: !0, stride: !0, serial: !0 });
    let entry =
        |rows| Entry { mode: Mode::End, rows, row_bytes: !0, place: nowhere, source: nowhere };
    for loans in 0..40 {
        let (function, body, values, is_delegated) = Default::default();
        let (own, pieces) = (loans / 2, loans - loans / 2);
        let body = job.body(Invocation {
            function,
            job: 0,
            loans: own,
            pieces,
            body,
            values,
            is_delegated,
        });
        assert!(body.is_multiple_of(ALIGN));
        // It ends where the body starts.
        let memory = &zeroed(body / 4)[..];
        job.open(memory);
        (0..loans).for_each(|at| job.set_entry(memory, at as usize, entry(at.into())));
        assert!(
            (0..loans).all(|at| job.entry(memory, LAYOUT, at as usize) == Some(entry(at.into())))
        );
        assert_eq!((job.stage(memory), job.is_left_alone(memory)), (Stage::Waiting, true));
    }
}

#[test]
fn lent_rows_must_lie_among_the_jobs_and_apart_from_each_other() {
    let wild = Place { at: u32::MAX, stride: u32::MAX, serial: 0 };
    for (rows, row_bytes, tried, is_inside) in [
        (1, 1024, place(0, 0), true),
        (1, 1025, place(0, 0), false),
        (1, 1, place(-1, 1), false),
        (1, 0, place(1024, 0), true),
        (1, 0, place(1025, 0), false),
        (3, 10, place(814, 100), true),
        (3, 10, place(815, 100), false),
        (2, 10, place(0, 10), true),
        (2, 10, place(0, 9), false),
        // An empty band of a wide grid.
        (0, 4000, place(1024, 4000), true),
        (1, u64::MAX, place(8, 0), false),
        (u64::MAX, 1, place(8, 1), false),
        ((1 << 33) + 1, 1, place(0, 1 << 31), false),
        (2, 1, wild, false),
    ] {
        let good = place(0, row_bytes.min(4000) as u32);
        for (place, source) in [(tried, good), (good, tried)] {
            for mode in (0..8).map(Mode::from_bits) {
                let entry = Entry { mode, rows, row_bytes, place, source };
                assert_eq!(is_taken(entry), is_inside || !mode.is_lent(), "{entry:?}");
            }
        }
    }
}

#[test]
fn a_span_is_the_words_from_the_first_byte_to_the_last() {
    let span = |(at, rows, row_bytes)| {
        let place = Place { at, stride: 100, serial: 0 };
        Entry { mode: Mode::Read, rows, row_bytes, place, source: place }.span(place)
    };
    let spans = [(8, 1, 4), (11, 1, 2), (8, 3, 5), (8, 1, 0), (8, 0, 50)].map(span);
    assert_eq!(spans, [(2, 1), (2, 2), (2, 52), (2, 0), (2, 0)]);
}

#[test]
fn each_verdict_reaches_the_unit_through_caches() {
    let job = Job { at: 0 };
    on_many_machines(Job::head_bytes(0) / 4, |_, [host, unit]| {
        let heard = || (job.is_left_alone(unit), job.is_wanted(unit));
        job.open(host);
        job.ask_to_share(host);
        assert!(job.advance(unit, Stage::Started));
        assert_eq!((heard(), job.stage(host)), ((false, true), Stage::Started));
        assert!(!job.recall(host, Stage::Waiting));
        assert_eq!(heard(), (true, true));
        job.discourage(host);
        assert_eq!(heard(), (false, false));
        assert!(job.advance(unit, Stage::Committed), "it is unwanted, but still this unit's");

        job.open(host);
        assert!(job.recall(host, Stage::Waiting));
        assert_eq!((heard(), job.advance(unit, Stage::Started)), ((false, false), false));
    });
}
