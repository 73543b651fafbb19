//! The Trace Event Format. A task is an `X` event; each end of an arrow is a `B` and an `E`, with
//! one end of a flow between them.

use std::fmt;
use std::io::{self, Write};

use serde_json::{Value, json};

use super::timeline::Timeline;
use crate::clock::Nanos;

struct Micros(Nanos);

impl fmt::Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

pub fn write(timeline: &Timeline<'_>, out: &mut impl Write) -> io::Result<()> {
    write!(out, "{{\"displayTimeUnit\":\"ns\",\"traceEvents\":[")?;
    let mut comma = "";
    let mut event = |phase: &str, track: usize, fields: fmt::Arguments<'_>| {
        let comma = std::mem::replace(&mut comma, ",");
        write!(out, "{comma}\n{{\"ph\":\"{phase}\",\"pid\":1,\"tid\":{},{fields}}}", track + 1)
    };
    for (index, track) in timeline.tracks.iter().enumerate() {
        let name = json!({"name": track.name});
        event("M", index, format_args!(r#""name":"thread_name","args":{name}"#))?;
        for &span in &track.spans {
            let (time, span) = (&timeline.times[span], &timeline.trace.spans[span]);
            let [name, kind] = [&span.task, span.kind].map(Value::from);
            let [at, length] = [time.start, time.end - time.start].map(Micros);
            let fields = format_args!(r#""name":{name},"cat":{kind},"ts":{at},"dur":{length}"#);
            event("X", index, fields)?;
        }
    }
    for (id, [from, to], time) in &timeline.arrows {
        let arrow = &timeline.trace.arrows[*id];
        let (kind, [given, taken], amount) = match arrow.is_steal {
            true => ("steal", ["stolen from", "steal"], "tasks"),
            false => ("transfer", ["send", "receive"], "bytes"),
        };
        let about = json!({"from": arrow.from, "to": arrow.to, amount: arrow.amount});
        for (track, name, flow, end) in [(from, given, "s", time.start), (to, taken, "f", time.end)]
        {
            // At one time, Perfetto takes an `E` before a `B`.
            let end = end.max(time.start + 1);
            let common = format!(r#""cat":"{kind}","ts":{}"#, Micros(time.start));
            event("B", *track, format_args!(r#""name":"{name}",{common},"args":{about}"#))?;
            event(flow, *track, format_args!(r#""name":"{kind}",{common},"id":{id},"bp":"e""#))?;
            event(
                "E",
                *track,
                format_args!(r#""name":"{name}","cat":"{kind}","ts":{}"#, Micros(end)),
            )?;
        }
    }
    writeln!(out, "\n]}}")
}
