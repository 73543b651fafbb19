//! Any set of a block's bytes, as few rectangles.

use codelet_core::area::Area;

/// Rectangles in *bands*, from the top. Those of one band have the same rows, go from the left, and
/// do not touch. Bands that touch differ. So equal sets are equal.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Region(Vec<Area>);

impl From<Area> for Region {
    fn from(area: Area) -> Self {
        Self(Vec::from_iter((area.bytes() > 0).then_some(area)))
    }
}

impl FromIterator<Area> for Region {
    fn from_iter<I: IntoIterator<Item = Area>>(areas: I) -> Self {
        fn join(areas: &[Area]) -> Region {
            match areas {
                [] => Region::default(),
                &[area] => area.into(),
                _ => join(&areas[..areas.len() / 2]).with(&join(&areas[areas.len() / 2..])),
            }
        }
        // Most repeat, or lie in columns or rows, and are quickly merged first.
        let mut areas = Vec::from_iter(areas);
        areas.sort_unstable_by_key(|area| (area.left, area.right, area.top));
        areas.dedup_by(|next, kept| {
            let goes_on =
                (next.left, next.right) == (kept.left, kept.right) && next.top <= kept.bottom;
            kept.bottom = kept.bottom.max(if goes_on { next.bottom } else { 0 });
            goes_on
        });
        areas.sort_unstable_by_key(|area| (area.top, area.bottom, area.left));
        areas.dedup_by(|next, kept| {
            let goes_on =
                (next.top, next.bottom) == (kept.top, kept.bottom) && next.left <= kept.right;
            kept.right = kept.right.max(if goes_on { next.right } else { 0 });
            goes_on
        });
        join(&areas)
    }
}

impl Region {
    pub fn areas(&self) -> &[Area] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn meets(&self, area: Area) -> bool {
        let below = &self.0[self.0.partition_point(|own| own.bottom <= area.top)..];
        let mut rest = &below[..below.partition_point(|own| own.top < area.bottom)];
        while let Some(first) = rest.first() {
            let band;
            (band, rest) = rest.split_at(rest.partition_point(|own| own.top == first.top));
            let nearest = band.get(band.partition_point(|own| own.right <= area.left));
            if nearest.is_some_and(|own| own.meet(area).is_some()) {
                return true;
            }
        }
        false
    }

    pub fn with(&self, other: &Self) -> Self {
        self.combine(other, |own, other| own || other)
    }

    pub fn without(&self, other: &Self) -> Self {
        // A graph that runs again asks this of equal sets.
        if self == other {
            Self::default()
        } else {
            self.combine(other, |own, other| own && !other)
        }
    }

    pub fn within(&self, other: &Self) -> Self {
        self.combine(other, |own, other| own && other)
    }

    /// Adds another's bytes.
    pub fn add(&mut self, other: &Self) {
        if !other.is_empty() && self != other {
            *self = self.with(other);
        }
    }

    fn band(&self, row: u64) -> &[Area] {
        let below = &self.0[self.0.partition_point(|area| area.bottom <= row)..];
        &below[..below.partition_point(|area| area.top <= row)]
    }

    fn combine(&self, other: &Self, keeps: impl Fn(bool, bool) -> bool) -> Self {
        fn edges([one, other]: [&[Area]; 2], of: impl Fn(&Area) -> [u64; 2]) -> Vec<u64> {
            let mut edges = Vec::from_iter(one.iter().chain(other).flat_map(of));
            edges.sort();
            edges.dedup();
            edges
        }
        let (mut areas, mut last_band) = (Vec::<Area>::new(), 0);
        for &[top, bottom] in edges([&self.0, &other.0], |it| [it.top, it.bottom]).array_windows() {
            let (bands, start) = ([self.band(top), other.band(top)], areas.len());
            for &[left, right] in edges(bands, |it| [it.left, it.right]).array_windows() {
                let [own, other] = bands.map(|band| {
                    band.get(band.partition_point(|it| it.right <= left))
                        .is_some_and(|it| it.left <= left)
                });
                match areas[start..].last_mut() {
                    _ if !keeps(own, other) => {}
                    Some(last) if last.right == left => last.right = right,
                    _ => areas.push(Area { top, bottom, left, right }),
                }
            }
            let (above, band) = areas[last_band..].split_at_mut(start - last_band);
            let columns = |it: &Area| (it.left, it.right);
            if above.first().is_some_and(|it| it.bottom == top)
                && above.iter().map(columns).eq(band.iter().map(columns))
            {
                above.iter_mut().for_each(|it| it.bottom = bottom);
                areas.truncate(start);
            } else {
                last_band = start;
            }
        }
        Self(areas)
    }
}

#[test]
fn regions_are_the_sets_of_bytes_that_they_stand_for() {
    let mut rng = fastrand::Rng::with_seed(1);
    let area = |rng: &mut fastrand::Rng| {
        let (top, left) = (rng.u64(..8), rng.u64(..8));
        Area { top, left, bottom: rng.u64(top..=8), right: rng.u64(left..=8) }
    };
    let byte =
        |bit: u64| Area { top: bit / 8, bottom: bit / 8 + 1, left: bit % 8, right: bit % 8 + 1 };
    let bits = |areas: &[Area]| {
        (0..64)
            .filter(|&bit| areas.iter().any(|it| it.contains(byte(bit))))
            .fold(0_u64, |all, bit| all | 1 << bit)
    };
    let region =
        |bits: u64| Region::from_iter((0..64).filter(|bit| bits >> bit & 1 == 1).map(byte));
    for _ in 0..500 {
        let lists = [(); 2].map(|()| Vec::from_iter((0..rng.u8(..6)).map(|_| area(&mut rng))));
        let ([a, b], probe) = (lists.each_ref().map(|list| bits(list)), area(&mut rng));
        let [one, other] = lists.map(Region::from_iter);
        assert_eq!((bits(one.areas()), &one), (a, &region(a)));
        assert_eq!(one.areas().iter().map(|it| it.bytes()).sum::<u64>(), u64::from(a.count_ones()));
        assert_eq!(
            [one.with(&other), one.without(&other), one.within(&other)],
            [a | b, a & !b, a & b].map(region)
        );
        assert_eq!(one.meets(probe), a & bits(&[probe]) != 0);
    }
    assert_eq!(region(u64::MAX).areas(), [Area::of(8, 8)]);
}
