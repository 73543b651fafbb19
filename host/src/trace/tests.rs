use serde_json::{Value, json};

use super::{Event, Span, Trace, Tracer};
use crate::Universe;
use codelet_core::kernel::Image;

fn page(trace: &Trace) -> Value {
    let mut text = Vec::new();
    trace.write_page("</script>", &mut text).unwrap();
    let text = String::from_utf8(text).unwrap();
    let (_, rest) = text.split_once("id=\"run\">").unwrap();
    serde_json::from_str(rest.split_once('<').unwrap().0).unwrap()
}

fn critical_path(trace: &Trace) -> Vec<String> {
    let page = page(trace);
    let name =
        |task: &Value| page["names"][task.as_u64().unwrap() as usize].as_str().unwrap().into();
    page["critical"].as_array().unwrap().iter().map(name).collect()
}

/// A real run's dependencies, with times that are made up: each task's unit, start and end.
fn retimed(build: impl FnOnce(&mut crate::Graph<'_>), times: &[(&str, usize, u64, u64)]) -> Trace {
    let universe = Universe::start(&Image::EMPTY, "threads:2".parse().unwrap()).unwrap();
    let (mut graph, mut trace) = (universe.graph(), Trace::default());
    build(&mut graph);
    graph.run_traced(&mut trace).unwrap();
    assert_eq!(trace.spans.len(), times.len());
    for span in &mut trace.spans {
        let &(_, unit, start, end) = times.iter().find(|time| time.0 == span.task).unwrap();
        (span.unit, span.earliest, span.start, span.end) = (unit, start, start, end);
    }
    for frame in &mut trace.frames {
        let parent = trace.spans.iter().find(|span| span.cluster == frame.parent);
        frame.at = parent.map_or(10, |parent| parent.end);
    }
    Trace { time: 0..100, arrows: Vec::new(), ..trace }
}

#[test]
fn the_critical_path_and_the_losses_follow_from_the_edges() {
    let diamond = |graph: &mut crate::Graph<'_>| {
        let [a, b, c, d] = [(); 4].map(|()| graph.add(|| ()));
        [(a, b), (a, c), (b, d), (c, d)].into_iter().for_each(|(from, to)| graph.edge(from, to));
    };
    // The shorter branch ends last.
    let times = [("0", 0, 10, 20), ("1", 0, 20, 60), ("2", 1, 50, 70), ("3", 0, 75, 100)];
    let mut trace = retimed(diamond, &times);
    let (from, to) = ("host".into(), "board".into());
    trace.arrows.push(super::Arrow { is_steal: false, from, to, amount: 8, start: 30, end: 42 });
    assert_eq!(critical_path(&trace), ["0", "1", "3"]);
    assert_eq!(
        page(&trace)["losses"],
        json!({"running": 95, "planning": 20, "moving": 12, "dispatching": 23, "starved": 50})
    );
}

#[test]
fn the_critical_path_passes_through_subgraphs_and_joins() {
    let nested = |graph: &mut crate::Graph<'_>| {
        let outer = graph.procedure(|inner| _ = inner.instances(2, |_| || ()));
        let last = graph.add(|| ());
        graph.edge(outer, last);
    };
    let times = [("0", 0, 10, 20), ("0/0", 0, 20, 30), ("0/1", 1, 20, 60), ("1", 0, 60, 70)];
    assert_eq!(critical_path(&retimed(nested, &times)), ["0", "0/1", "1"]);
}

#[test]
fn a_track_has_one_thing_at_a_time() {
    let tracer = Tracer::default();
    tracer.record(|_| unreachable!("nothing is traced"));
    let recorder = tracer.start(2);
    // A hart's two replies are read together, and a thread's blocking task runs beside another.
    for (unit, earliest, start, end) in
        [(0, 5, 5, 50), (0, 9, 9, 20), (1, 10, 60, 80), (1, 12, 51, 81)]
    {
        let task = "<!--<script>".into();
        recorder.ran(Span { task, kind: "k", unit, start, end, earliest, cluster: None });
    }
    tracer.record(|_| Event::Steal { from: "thread".into(), to: "lab".into(), tasks: 3, at: 85 });
    let trace = tracer.stop(&recorder, (vec!["thread".into(), "hart".into()], 0), 0..100);
    let (page, of_hart) = (page(&trace), page(&Trace { unlisted: 1, ..trace }));
    assert_eq!([&of_hart["losses"]["running"], &of_hart["losses"]["starved"]], [50, 50]);
    tracer.record(|_| unreachable!("nothing is traced"));

    let tracks = json!([
        ["thread", "unit", 1],
        ["thread (2)", "spare", 1],
        ["hart", "unit", 2],
        ["lab manager", "manager", 0]
    ]);
    assert_eq!(page["tracks"], tracks);
    assert_eq!([&page["gap"], &page["time"]], [&json!([5, 9, 31, 0]), &json!([45, 11, 20, 30])]);
    assert_eq!(page["arrows"], json!([[0, 3, 85, 0, 3, 1]]));
    assert_eq!([&page["title"], &page["names"][0]], ["</script>", "<!--<script>"]);
}
