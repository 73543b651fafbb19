//! Sharing out a window's room.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

pub struct Space {
    whole: usize,
    free: usize,
    /// The size of the gap at each start.
    gaps: BTreeMap<usize, usize>,
    /// The same, as sizes and starts.
    by_size: BTreeSet<(usize, usize)>,
}

impl Space {
    pub fn new(whole: Range<usize>) -> Self {
        let (free, gaps, by_size) = Default::default();
        let mut space = Self { whole: whole.len(), free, gaps, by_size };
        space.give_back(whole);
        space
    }

    /// Takes the start of the smallest gap that is large enough, which keeps few pages in use.
    pub fn take(&mut self, size: usize) -> Option<Range<usize>> {
        let &(gap, at) = self.by_size.range((size, 0)..).next()?;
        self.close(at, gap);
        self.open(at + size, gap - size);
        self.free -= size;
        Some(at..at + size)
    }

    pub fn free_and_whole(&self) -> [usize; 2] {
        [self.free, self.whole]
    }

    pub fn give_back(&mut self, mut room: Range<usize>) {
        self.free += room.len();
        let before = self.gaps.range(..room.start).next_back();
        if let Some((&at, &gap)) = before.filter(|&(at, gap)| at + gap == room.start) {
            self.close(at, gap);
            room.start = at;
        }
        if let Some(&gap) = self.gaps.get(&room.end) {
            self.close(room.end, gap);
            room.end += gap;
        }
        self.open(room.start, room.len());
    }

    fn open(&mut self, at: usize, gap: usize) {
        if gap > 0 {
            self.gaps.insert(at, gap);
            self.by_size.insert((gap, at));
        }
    }

    fn close(&mut self, at: usize, gap: usize) {
        self.gaps.remove(&at);
        self.by_size.remove(&(gap, at));
    }
}

#[test]
fn gaps_are_reused_joined_and_never_overlap() {
    let mut space = Space::new(10..110);
    let starts =
        |space: &mut Space, sizes: [usize; 4]| sizes.map(|size| Some(space.take(size)?.start));
    assert_eq!(starts(&mut space, [40, 30, 31, 30]), [Some(10), Some(50), None, Some(80)]);
    space.give_back(50..80);
    assert_eq!(starts(&mut space, [31, 20, 10, 1]), [None, Some(50), Some(70), None]);
    [10..50, 70..80, 80..110, 50..70].into_iter().for_each(|room| space.give_back(room));
    assert_eq!((space.free_and_whole(), space.take(100)), ([100, 100], Some(10..110)));
}
