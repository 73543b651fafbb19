//! The report's page. All that comes from the run is one JSON value, which `page.js` draws.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

use super::chain::Chains;
use super::losses::Losses;
use super::timeline::{Role, Timeline};
use crate::clock::Nanos;

/// Times are in nanoseconds. Tasks are numbered through the tracks, and each field of theirs is a
/// column, which keeps a million of them small and quick to parse.
#[derive(Default, Serialize)]
struct Page<'a> {
    title: &'a str,
    length: Nanos,
    /// Each one's name, role and number of tasks.
    tracks: Vec<(&'a str, Role, usize)>,
    kinds: Vec<&'a str>,
    names: Vec<&'a str>,
    /// Indices into `kinds`.
    kind: Vec<usize>,
    /// The time since the last task on the track ended.
    gap: Vec<Nanos>,
    time: Vec<Nanos>,
    /// How long it was ready for before it started.
    wait: Vec<Nanos>,
    critical: Vec<usize>,
    losses: Losses,
    /// Each one's two tracks, start, length, and bytes or tasks, and 1 for a steal.
    arrows: Vec<[u64; 6]>,
}

pub fn write(timeline: &Timeline<'_>, title: &str, out: &mut impl Write) -> io::Result<()> {
    let (Chains { ready, critical }, trace) = (Chains::of(timeline), timeline.trace);
    let losses = Losses::of(timeline, &ready);
    let mut page = Page { title, length: timeline.length, losses, ..Page::default() };
    let (mut numbers, mut kinds) = (vec![0; trace.spans.len()], foldhash::HashMap::default());
    for track in &timeline.tracks {
        page.tracks.push((&track.name, track.role, track.spans.len()));
        let mut last = 0;
        for &index in &track.spans {
            let (span, time) = (&trace.spans[index], &timeline.times[index]);
            numbers[index] = page.names.len();
            page.names.push(&span.task);
            page.kind.push(*kinds.entry(span.kind).or_insert_with(|| {
                page.kinds.push(span.kind);
                page.kinds.len() - 1
            }));
            page.gap.push(time.start - std::mem::replace(&mut last, time.end));
            page.time.push(time.end - time.start);
            page.wait.push(time.start - ready[index]);
        }
    }
    page.critical = critical.into_iter().map(|span| numbers[span]).collect();
    for &(index, [from, to], ref time) in &timeline.arrows {
        let (arrow, length) = (&trace.arrows[index], time.end - time.start);
        let (from, to, is_steal) = (from as u64, to as u64, arrow.is_steal.into());
        page.arrows.push([from, to, time.start, length, arrow.amount, is_steal]);
    }

    write!(out, "{}<script type=\"application/json\" id=\"run\">", include_str!("page.html"))?;
    page.serialize(&mut Serializer::with_formatter(&mut *out, WithinScript))?;
    write!(out, "</script>\n<script>\n{}</script>\n", include_str!("page.js"))
}

/// With no `<` in it, no name can end its element.
struct WithinScript;

impl Formatter for WithinScript {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        let mut parts = text.split('<');
        out.write_all(parts.next().unwrap_or_default().as_bytes())?;
        parts.try_for_each(|part| write!(out, "\\u003c{part}"))
    }
}
