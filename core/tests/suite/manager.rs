//! The scheduler, in fixed storage as firmware would give it.

use codelet_core::counter::Counter;
use codelet_core::manager::UnitState::{Finished, Idle, Running};
use codelet_core::manager::{
    self, Cluster, ClusterId, FrameId, Ledger, Ledgers, Reach, Ready, ReleaseQueue, Terms,
    UnitState,
};
use codelet_core::window::DEPTH;
use heapless::binary_heap::{BinaryHeap, Min};

use crate::support::zeroed;

/// The last is the exit.
const CLUSTERS: usize = 13;
const THREADS: Reach = Reach::THREADS;
const ARRAY: Reach = Reach::array(0);
const OTHER_ARRAY: Reach = Reach::array(1);

/// Two open frames of the same clusters.
struct Frames {
    clusters: [Cluster; CLUSTERS],
    terms: Vec<Terms>,
    counters: [[Counter; CLUSTERS]; 2],
    round: u32,
    /// Each frame's depth and priority.
    standing: [(u32, i16); 2],
}

impl Ledgers for Frames {
    fn get(&mut self, frame: FrameId) -> Option<Ledger<'_>> {
        let Self { clusters, terms, counters, round, standing } = self;
        let &(depth, priority) = standing.get(frame as usize)?;
        let counters = &mut counters[frame as usize];
        Some(Ledger { clusters, counters, round: *round, terms, depth, priority })
    }
}

type Queues = heapless::Vec<(Reach, BinaryHeap<Ready, Min, 24>), 6>;
type Manager = manager::Manager<Queues, heapless::Vec<UnitState, 12>, Frames>;

/// A manager whose clusters each have one dependency, and a rank that falls with their index.
/// They can run anywhere, unless `reaches` says otherwise.
fn manager(kind: Reach, units: usize, reaches: &[(usize, Reach)]) -> Manager {
    let clusters = std::array::from_fn(|index| Cluster {
        counter: (CLUSTERS - 1 - index) as u32,
        home: 0,
        rank: u16::MAX - 5000 * index as u16,
    });
    let mut terms = vec![Terms { reach: Reach::ANYWHERE, priority: 0 }; CLUSTERS];
    reaches.iter().for_each(|&(cluster, reach)| terms[cluster].reach = reach);
    let mut counter = Counter::default();
    counter.depend();
    let (counters, standing) = ([[counter; CLUSTERS]; 2], [(0, 0), (1, 0)]);
    let slots = (0..if kind == THREADS { 1 } else { units * DEPTH }).map(|_| Idle).collect();
    Manager::new(slots, units, kind, Frames { clusters, terms, counters, round: 1, standing })
}

fn thread(reaches: &[(usize, Reach)]) -> Manager {
    manager(THREADS, 1, reaches)
}

fn with_ready(mut manager: Manager, clusters: impl IntoIterator<Item = u32>) -> Manager {
    clusters.into_iter().for_each(|cluster| manager.arrive(id(cluster)));
    manager
}

fn id(cluster: u32) -> ClusterId {
    ClusterId { cluster, frame: 0 }
}

fn drained(manager: &mut Manager) -> Vec<u32> {
    manager.drain().map(|(_, ready)| ready.id.cluster).collect()
}

/// Each slot that is given a cluster, and which, until none can be.
fn dispatched(manager: &mut Manager) -> Vec<(usize, u32)> {
    let given = std::iter::from_fn(|| manager.dispatch());
    given.map(|given| (given.slot, given.ready.id.cluster)).collect()
}

#[test]
fn a_slot_goes_from_idle_to_running_to_finished_and_only_an_idle_one_gets_work() {
    let mut array = with_ready(manager(ARRAY, 2, &[]), 0..3);
    assert_eq!(dispatched(&mut array), [(0, 2), (1, 1)]);
    array.finish(1);
    assert_eq!(array.dispatch(), None);
    assert_eq!(array.slots()[..2], [Running(id(2)), Finished(id(1))]);
    array.retire(1);
    assert_eq!(dispatched(&mut array), [(1, 0)]);
    array.retire(0);
    array.finish(0);
    array.reassign(1, id(7));
    assert_eq!(array.dispatch(), None);
    assert_eq!(array.slots()[..2], [Idle, Running(id(7))]);
}

#[test]
fn a_thread_has_one_cluster_at_a_time() {
    let mut thread = with_ready(thread(&[]), 0..2);
    thread.depth = 2;
    assert_eq!((dispatched(&mut thread), thread.offer().1), (vec![(0, 1)], false));
    thread.retire(0);
    assert_eq!((thread.offer().1, dispatched(&mut thread)), (true, vec![(0, 0)]));
}

#[test]
fn the_least_loaded_unit_is_served_first_up_to_the_depth() {
    let mut array = with_ready(manager(ARRAY, 2, &[]), 0..9);
    array.depth = 2;
    assert_eq!(dispatched(&mut array), [(0, 8), (1, 7), (2, 6), (3, 5)]);
    [0, 1, 3].into_iter().for_each(|slot| array.retire(slot));
    assert_eq!([0, 1].map(|unit| array.load(unit)), [1, 0]);
    assert_eq!(dispatched(&mut array), [(1, 4), (0, 3), (3, 2)]);

    array.depth = 1;
    array.retire(0);
    assert_eq!(array.dispatch(), None, "the unit's other slot is in use");
}

#[test]
fn a_cluster_that_is_queued_again_keeps_its_turn_and_its_reach() {
    let mut array = with_ready(manager(ARRAY, 1, &[(1, ARRAY)]), 0..2);
    let given = array.dispatch().unwrap();
    array.arrive(id(2));
    array.queue(given.reach, given.ready);
    assert_eq!((array.ready_for(THREADS), drained(&mut array)), (2, vec![2, 1, 0]));
}

#[test]
fn a_cluster_is_ready_at_its_last_arrival_of_each_round() {
    let mut thread = thread(&[]);
    let counter = thread.ledgers.clusters[5].counter as usize;
    (0..2).for_each(|_| thread.ledgers.counters[0][counter].depend());
    for round in 1..4 {
        thread.ledgers.round = round;
        let after_each = [(); 3].map(|()| {
            thread.arrive(id(5));
            drained(&mut thread)
        });
        assert_eq!(after_each, [vec![], vec![], vec![5]]);
    }
}

#[test]
fn deeper_frames_go_first_and_then_lower_ranks_whatever_their_reach() {
    for depths in [[0, 1], [0xffff, 0x1_0000], [0, u32::MAX]] {
        let mut thread = thread(&[(1, THREADS), (4, THREADS), (7, Reach::pinned(0))]);
        thread.ledgers.standing = depths.map(|depth| (depth, 0));
        let mut thread = with_ready(thread, [3, 7, 0, 4, 6, 1]);
        thread.arrive(ClusterId { cluster: 2, frame: 1 });
        assert_eq!([THREADS, ARRAY].map(|kind| thread.ready_for(kind)), [6, 4]);
        assert_eq!(drained(&mut thread), [2, 7, 6, 4, 3, 1, 0]);
    }
}

#[test]
fn priority_beats_depth_and_a_frames_own_is_added_without_wrapping() {
    let mut thread = thread(&[]);
    thread.ledgers.standing = [(0, -1), (u32::MAX, 2)];
    for (cluster, priority) in [(0, 4), (1, i16::MIN), (2, -1), (3, i16::MAX), (5, -5)] {
        thread.ledgers.terms[cluster].priority = priority;
    }
    (3..6).for_each(|cluster| thread.arrive(ClusterId { cluster, frame: 1 }));
    assert_eq!(drained(&mut with_ready(thread, 0..3)), [3, 0, 4, 2, 5, 1]);
}

#[test]
fn an_exit_goes_before_deeper_and_more_urgent_work() {
    let mut thread = thread(&[]);
    thread.ledgers.standing = [(0, i16::MIN), (9, i16::MAX)];
    thread.arrive(ClusterId { cluster: 11, frame: 1 });
    assert_eq!(drained(&mut with_ready(thread, [10, 12])), [12, 11, 10]);
}

#[test]
fn a_frame_without_terms_is_for_threads() {
    let mut thread = thread(&[]);
    thread.ledgers.terms.clear();
    assert_eq!(with_ready(thread, [3]).offer(), (THREADS, true));
}

#[test]
fn deferred_releases_count_when_walked_unless_their_frame_has_closed() {
    let (queue, memory) = (ReleaseQueue::new(0, 4), &zeroed(ReleaseQueue::words(4))[..]);
    let (sender, receiver) = (queue.sender(memory), queue.receiver(memory));
    let arrivals = [id(1), ClusterId { cluster: 2, frame: 9 }, id(3), id(4), id(5)];
    assert_eq!(arrivals.map(|id| id.release(&sender, memory)), [true, true, true, true, false]);
    let mut thread = thread(&[]);
    thread.walk(&receiver, memory);
    assert_eq!(drained(&mut thread), [4, 3, 1]);
}

#[test]
fn a_pinned_cluster_waits_for_its_unit_and_holds_up_no_other() {
    let pins = [(3, Reach::pinned(1)), (2, Reach::pinned(1))];
    let mut array = with_ready(manager(ARRAY, 3, &pins), 1..4);
    assert_eq!(dispatched(&mut array), [(0, 1), (1, 3)]);
    assert_eq!(array.offer(), (Reach::NOWHERE, false));
    assert_eq!(thread(&[]).share_of(&array), 0);
    array.retire(1);
    assert_eq!(array.offer(), (Reach::NOWHERE, true));
    assert_eq!(dispatched(&mut array), [(1, 2)]);
}

#[test]
fn an_offer_names_who_could_take_what_is_ready_now() {
    let reaches = [(0, ARRAY), (1, ARRAY | THREADS), (2, ARRAY | OTHER_ARRAY)];
    let mut array = with_ready(manager(ARRAY, 1, &reaches), 0..3);
    assert_eq!(array.offer(), (ARRAY | THREADS | OTHER_ARRAY, true));
    array.dispatch().unwrap();
    assert_eq!(array.offer(), (ARRAY | THREADS, false));
    array.depth = 4;
    assert_eq!(array.offer(), (ARRAY | THREADS, true));
    assert_eq!((dispatched(&mut array).len(), array.offer()), (2, (Reach::NOWHERE, false)));
}

#[test]
fn a_cluster_moves_to_the_unit_with_its_data_only_if_that_has_no_more_to_do() {
    let mut array = with_ready(manager(ARRAY, 2, &[]), 0..4);
    array.depth = 2;
    let slots = [1, 1, 1, 1].map(|unit| {
        let given = array.dispatch().unwrap();
        (given.slot, array.prefer(given.slot, unit))
    });
    assert_eq!(slots, [(0, 1), (0, 0), (2, 3), (2, 2)]);
    assert_eq!(array.slots()[..4], [2, 3, 0, 1].map(|cluster| Running(id(cluster))));
}

#[test]
fn a_manager_is_hungry_below_its_threshold_for_each_idle_unit() {
    // With no idle unit, it still wants the next one's share.
    for (threshold, busy, enough) in
        [(0, 0, 0), (1, 0, 3), (1, 1, 2), (1, 3, 1), (2, 0, 6), (2, 3, 2)]
    {
        let mut array = with_ready(manager(ARRAY, 3, &[]), 0..busy);
        dispatched(&mut array);
        array.threshold = threshold;
        for ready in 0..8 {
            assert_eq!(
                array.is_hungry(),
                ready < enough,
                "{threshold}, {busy} busy, {ready} ready"
            );
            array.arrive(id(busy + ready));
        }
    }
}

/// What the thief has after taking its share, and what is left.
fn theft(mut thief: Manager, mut victim: Manager) -> (Vec<u32>, Vec<u32>) {
    let share = thief.share_of(&victim);
    thief.steal(&mut victim, share);
    (drained(&mut thief), drained(&mut victim))
}

#[test]
fn a_thread_steals_the_more_urgent_half_of_another_threads_clusters() {
    let robbed =
        |count| theft(thread(&[]), with_ready(thread(&[(1, THREADS), (4, THREADS)]), 0..count));
    assert_eq!(robbed(5), (vec![4, 3, 2], vec![1, 0]));
    assert_eq!(robbed(1), (vec![0], vec![]), "an idle thread may be asleep");
    assert_eq!(robbed(0), (vec![], vec![]));
}

#[test]
fn a_thief_that_has_some_work_takes_half_the_difference() {
    let share =
        |own, theirs| with_ready(thread(&[]), 0..own).share_of(&with_ready(thread(&[]), 0..theirs));
    assert_eq!([share(2, 8), share(2, 3), share(2, 2), share(8, 2)], [3, 1, 0, 0]);
}

#[test]
fn a_thief_takes_only_what_it_can_run() {
    let reaches = [(4, THREADS), (3, THREADS | ARRAY), (2, Reach::pinned(0)), (1, THREADS | ARRAY)];
    let robbed =
        |kind, clusters| theft(manager(kind, 1, &[]), with_ready(thread(&reaches), clusters));
    assert_eq!(robbed(ARRAY, 0..5), (vec![3, 1], vec![4, 2, 0]));
    assert_eq!(robbed(OTHER_ARRAY, 0..5), (vec![0], vec![4, 3, 2, 1]));
    assert_eq!(robbed(OTHER_ARRAY, 1..5), (vec![], vec![4, 3, 2, 1]));
    assert_eq!(robbed(THREADS, 2..4), (vec![3], vec![2]));

    let (mut array, mut victim) = (manager(ARRAY, 1, &[]), with_ready(thread(&reaches), [4]));
    array.steal(&mut victim, 1);
    array.steal_cheapest(&mut victim, |_| 0);
    assert_eq!(drained(&mut victim), [4], "even if it asks for more");
}

#[test]
fn a_stolen_closure_still_needs_a_thread() {
    let mut thief = thread(&[]);
    thief.steal(&mut with_ready(thread(&[(0, THREADS)]), [0]), 1);
    assert_eq!(theft(manager(ARRAY, 1, &[]), thief), (vec![], vec![0]));
}

#[test]
fn an_array_keeps_a_cluster_for_each_idle_unit() {
    for kind in [THREADS, OTHER_ARRAY] {
        let (thief, victim) =
            (|| manager(kind, 1, &[]), |count| with_ready(manager(ARRAY, 3, &[]), 0..count));
        assert_eq!(theft(thief(), victim(3)), (vec![], vec![2, 1, 0]));
        assert_eq!(theft(thief(), victim(6)), (vec![5, 4], vec![3, 2, 1, 0]));
        let mut busy = victim(4);
        dispatched(&mut busy);
        assert_eq!(theft(thief(), busy), (vec![0], vec![]));
    }
}

#[test]
fn a_thief_takes_the_cheapest_of_the_eight_most_urgent_that_it_can_run() {
    let taken = |cost: fn(ClusterId) -> i64| {
        let mut victim = with_ready(thread(&[(11, THREADS), (9, THREADS | ARRAY)]), 0..12);
        let mut thief = manager(ARRAY, 1, &[]);
        thief.steal_cheapest(&mut victim, cost);
        let taken = drained(&mut thief);
        assert_eq!(victim.ready_for(OTHER_ARRAY), 9, "the rest go back as they were");
        assert!((0..12).rev().filter(|cluster| !taken.contains(cluster)).eq(drained(&mut victim)));
        taken
    };
    assert_eq!(taken(|id| id.cluster.into()), [3]);
    assert_eq!(taken(|id| -i64::from(id.cluster == 6)), [6]);
    assert_eq!(taken(|_| 0), [10]);
}

#[test]
fn a_full_subsystem_dispatches_as_a_search_of_every_unit_and_cluster_would() {
    type Large =
        manager::Manager<Vec<(Reach, BinaryHeap<Ready, Min, 512>)>, Vec<UnitState>, Frames>;
    const UNITS: usize = manager::MOST_UNITS;
    let mut seed = 1_u64;
    let mut draw = |bound: usize| {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (seed >> 33) as usize % bound
    };
    let mut source = with_ready(thread(&[]), 0..12);
    let readies: Vec<_> = source.drain().map(|(_, ready)| ready).collect();
    let mut array = Large::new(vec![Idle; UNITS * DEPTH], UNITS, ARRAY, source.ledgers);
    let mut waiting = Vec::new();
    for step in 0..4000 {
        array.depth = 1 + step / 500 % DEPTH;
        if waiting.len() < 100 {
            let reaches = [ARRAY, Reach::ANYWHERE, Reach::pinned(draw(UNITS))];
            let mut ready = readies[draw(readies.len())];
            ready.id.frame = step as u32;
            waiting.push((reaches[draw(6).min(2)], ready));
            array.queue(waiting[waiting.len() - 1].0, ready);
        }
        array.retire(draw(UNITS * DEPTH));

        let mut units = Vec::from_iter((0..UNITS).filter(|&unit| array.load(unit) < array.depth));
        units.sort_by_key(|&unit| array.load(unit));
        let expected = units.into_iter().find_map(|unit| {
            let suited =
                waiting.iter().filter(|(reach, _)| reach.unit().is_none_or(|own| own == unit));
            Some((unit, *suited.min_by_key(|(_, ready)| ready)?))
        });
        assert_eq!(array.offer().1, expected.is_some());
        let given = array.dispatch();
        assert_eq!(given.map(|given| (given.slot % UNITS, (given.reach, given.ready))), expected);
        if let Some(given) = given {
            waiting.retain(|&(_, ready)| ready != given.ready);
            given.reach.unit().is_none().then(|| array.prefer(given.slot, draw(UNITS)));
        }
    }
}
