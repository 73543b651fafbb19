//! Rectangles, against the bytes that they stand for.

use codelet_core::area::Area;

/// Every rectangle within three rows of three bytes, the empty ones included.
fn areas() -> impl Iterator<Item = Area> {
    let ranges = || (0..=3).flat_map(|start| (start..=3).map(move |end| (start, end)));
    ranges().flat_map(move |(top, bottom)| {
        ranges().map(move |(left, right)| Area { top, bottom, left, right })
    })
}

fn pairs() -> impl Iterator<Item = (Area, Area)> {
    areas().flat_map(|one| areas().map(move |other| (one, other)))
}

fn bytes(area: Area) -> Vec<(u64, u64)> {
    let row = |row| (area.left..area.right).map(move |column| (row, column));
    (area.top..area.bottom).flat_map(row).collect()
}

#[test]
fn meet_and_minus_share_out_an_areas_bytes() {
    for (one, other) in pairs() {
        let (common, rest): (Vec<_>, Vec<_>) =
            bytes(one).into_iter().partition(|byte| bytes(other).contains(byte));
        assert_eq!(one.bytes() as usize, common.len() + rest.len());
        assert_eq!(one.meet(other).map(bytes), Some(common).filter(|common| !common.is_empty()));

        let mut left: Vec<_> = one.minus(other).flat_map(bytes).collect();
        left.sort_unstable();
        assert_eq!(left, rest, "{one:?} minus {other:?}");
        assert!(one.minus(other).all(|piece| piece.bytes() > 0));
    }
}

#[test]
fn an_area_contains_another_if_it_has_its_corners() {
    for (outer, inner) in pairs() {
        let corners = bytes(Area { bottom: outer.bottom + 1, right: outer.right + 1, ..outer });
        let own = [(inner.top, inner.left), (inner.bottom, inner.right)];
        assert_eq!(outer.contains(inner), own.iter().all(|corner| corners.contains(corner)));
    }
}

#[test]
fn a_part_counts_from_the_corner_and_never_sticks_out() {
    for (outer, inner) in pairs() {
        let fits = inner.bottom <= outer.rows() && inner.right <= outer.row_bytes();
        let moved = bytes(inner).into_iter().map(|(row, at)| (outer.top + row, outer.left + at));
        let part = outer.part(inner);
        assert_eq!(part.map(bytes), fits.then(|| moved.collect()), "{inner:?} of {outer:?}");
        assert_eq!(part.map(|part| part.from_corner_of(outer)), fits.then_some(inner));
    }
}

#[test]
fn wild_areas_are_refused_or_saturate() {
    let (outer, most) = (Area { top: 2, bottom: 9, left: 2, right: 9 }, u64::MAX);
    let inside_out = [Area { top: 5, bottom: 4, ..outer }, Area { left: 5, right: 4, ..outer }];
    for inner in inside_out.into_iter().chain([Area::of(most, 1), Area::of(1, most)]) {
        assert_eq!((outer.contains(inner), outer.part(inner)), (false, None), "{inner:?}");
    }
    assert_eq!(Area::of(1 << 32, 1 << 32).bytes(), most);
}
