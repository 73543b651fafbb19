//! The window's layout, and the bounds on what the other side says of it.

use std::time::Duration;

use codelet_core::heartbeat::{self, Heart};
use codelet_core::kernel::{Fingerprint, Image};
use codelet_core::memory::{LINE, Memory};
use codelet_core::package::{Endpoint, WORDS};
use codelet_core::window::{DEPTH, Identity, Layout, MAX_UNITS, VERSION};

use crate::cached::on_many_machines;
use crate::stir::IMAGE;
use crate::support::zeroed;

const LAYOUT: Layout = Layout { units: 2, polls: 7, call_words: 64, local: 256 };

#[test]
fn no_two_mailboxes_or_presences_overlap_or_reach_the_jobs() {
    for layout in [1, 2, MAX_UNITS].map(|units| Layout { units, polls: 0, call_words: 0, local: 0 })
    {
        let memory = &zeroed(layout.jobs())[..];
        layout.format(memory);
        let pairs =
            || layout.endpoints().flat_map(|from| layout.endpoints().map(move |to| (from, to)));
        for ((from, to), mark) in pairs().zip(100..) {
            let sender = layout.mailbox(from, to).sender(memory);
            while sender.send(memory, &[mark; WORDS]) {}
        }
        for ((from, to), mark) in pairs().zip(100..) {
            let receiver = layout.mailbox(from, to).receiver(memory);
            let mut words = [0; WORDS];
            let receive = || receiver.receive(memory, &mut words).unwrap().then_some(words);
            let messages = Vec::from_iter(std::iter::from_fn(receive));
            assert_eq!(messages, [[mark; WORDS]; MAX_UNITS * DEPTH]);
        }
        let presences: Vec<_> =
            layout.endpoints().map(|endpoint| layout.presence(endpoint).at).collect();
        assert!(presences.is_sorted_by(|one, next| one + LINE <= *next));
        assert!(presences.iter().all(|&at| at % LINE == 0 && memory.read(at) == [0; LINE]));
    }
}

#[test]
fn both_sides_learn_of_each_other_through_caches() {
    on_many_machines(LAYOUT.jobs() + LINE, |_, [host, board]| {
        assert_eq!(Layout::read(board), None);
        LAYOUT.format(host);
        assert_eq!((Layout::read(board), Identity::read(host)), (Some(LAYOUT), None));
        Identity::publish(board, Some(LAYOUT), &IMAGE);
        let identity = Identity::read(host).unwrap();
        assert_eq!(identity.version, VERSION);
        let expected = IMAGE
            .functions
            .iter()
            .map(|function| [function.fingerprint, Fingerprint::of(function.name).0]);
        assert!(identity.fingerprints(host, LAYOUT).eq(expected));

        LAYOUT.format(host);
        assert_eq!(Identity::read(host), None, "a reboot forgets the last firmware");
    });
}

#[test]
fn settings_that_cannot_be_followed_are_refused_and_the_version_is_still_told() {
    let too_large = LAYOUT.units as u32 + 1;
    for (word, value) in [(0, 0), (1, VERSION + 1), (2, too_large), (2, u32::MAX), (4, u32::MAX)] {
        let memory = &zeroed(LAYOUT.jobs() + LINE)[..];
        LAYOUT.format(memory);
        memory.publish(word, value);
        assert_eq!(Layout::read(memory), None, "word {word} is {value}");
        Identity::publish(memory, None, &IMAGE);
        assert_eq!(Identity::read(memory).unwrap().version, VERSION);
    }
}

#[test]
fn a_wild_count_of_fingerprints_stops_at_the_windows_end() {
    let memory = &zeroed(LAYOUT.jobs() + 15)[..];
    Identity::publish(memory, Some(LAYOUT), &Image::EMPTY);
    memory.publish(LINE + 2, u32::MAX);
    assert_eq!(Identity::read(memory).unwrap().fingerprints(memory, LAYOUT).count(), 3);
}

#[test]
fn beats_are_promised_only_when_asked_for_and_their_count_never_wraps_to_zero() {
    on_many_machines(LAYOUT.jobs() + LINE, |_, [host, board]| {
        let (heart, period) = (Heart::of(1), Duration::from_millis(250));
        LAYOUT.format(host);
        assert_eq!((heart.start(board), heart.beats(host)), (None, 0));
        heartbeat::ask(host, period);
        let presence = LAYOUT.presence(Endpoint::unit(1));
        assert_eq!((heart.start(board), heart.beats(host)), (Some(period), 1));
        assert_eq!(Heart::of(0).beats(host), 0);

        board.publish(presence.at + 1, u32::MAX - 1);
        let counts = [(); 3].map(|()| (heart.beat(board), heart.beats(host)).1);
        assert_eq!(counts, [u32::MAX, 1, 2]);
    });
}
