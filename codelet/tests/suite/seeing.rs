//! Traces, reports, and graphs written as DOT.

use std::fs;

use codelet::Universe;
use serde_json::Value;

use crate::kernels::{IMAGE, largest, shift};
use crate::tool::Sandbox;

const HOSTILE: &str = "</script><img src=x onerror=alert(1)>";

fn total(list: &Value, field: &str) -> u64 {
    list.as_array().unwrap().iter().map(|item| item[field].as_u64().unwrap()).sum()
}

#[test]
fn every_transfer_and_steal_is_an_arrow_in_the_trace_and_the_report() {
    let fan =
        String::from_iter((0..60).map(|task| format!("t{task} [cost={}] ", 1 + task % 2 * 9)));
    let text = format!("digraph {{ \"{HOSTILE}\" -> {{ {fan} }} -> last }}");
    let sandbox = Sandbox::with("g.dot", &text);
    let result = sandbox
        .run("g.dot --on process:1,qemu-riscv64:2 --grain 1ms --trace t.json --report r.html");
    let trace = sandbox.read_json("t.json");
    let events = |phase: &str, name: &str| {
        let is_wanted = |event: &&Value| event["ph"] == phase && event["name"] == name;
        Vec::from_iter(trace["traceEvents"].as_array().unwrap().iter().filter(is_wanted))
    };
    let sum = |name, field| {
        events("B", name).iter().map(|it| it["args"][field].as_u64().unwrap()).sum::<u64>()
    };
    assert_eq!(sum("receive", "bytes"), total(&result["links"], "bytes"));
    assert_eq!(sum("steal", "tasks"), total(&result["subsystems"], "steals"));
    let mut arrows = 0;
    for kind in ["transfer", "steal"] {
        let [starts, ends] = ["s", "f"].map(|phase| events(phase, kind));
        assert!(starts.iter().map(|it| &it["id"]).eq(ends.iter().map(|it| &it["id"])));
        arrows += starts.len();
        let name = if kind == "steal" { kind } else { "receive" };
        let [opens, closes] = ["B", "E"].map(|phase| events(phase, name).into_iter());
        assert!(opens.zip(closes).all(|(open, close)| open["ts"].as_f64() < close["ts"].as_f64()));
    }
    assert!(arrows >= 62, "each task's value comes home");

    let html = fs::read_to_string(sandbox.path("r.html")).unwrap();
    assert!(
        !html.contains("<img")
            && !html.contains("src=\"")
            && !html.contains("http:")
            && !html.contains("https:")
    );
    let (page, _) = html.split_once("id=\"run\">").unwrap().1.split_once("</script>").unwrap();
    let page: Value = serde_json::from_str(page).unwrap();
    assert_eq!(page["arrows"].as_array().unwrap().len(), arrows);
    let name = |task: &Value| &page["names"][task.as_u64().unwrap() as usize];
    let path = Vec::from_iter(page["critical"].as_array().unwrap().iter().map(name));
    assert_eq!((path.len(), path[0], path[2]), (3, &HOSTILE.into(), &"last".into()));
    let lost = page["losses"].as_object().unwrap().values().map(|time| time.as_u64().unwrap());
    assert_eq!(lost.sum::<u64>(), 3 * page["length"].as_u64().unwrap());
}

#[test]
fn a_graph_file_is_written_as_it_was_read() {
    let text = r#"digraph { "a\"b" [cost=8] "a\"b" -> {"c\\" "two
lines" node_ "%d" <<b>x</b>>} -> "" }"#;
    let sandbox = Sandbox::with("g.dot", text);
    let [first, second] = ["g.dot --dot out.dot --grain 2us", "out.dot"].map(|it| sandbox.run(it));
    for key in ["tasks", "edges", "critical_path", "checksum"] {
        assert_eq!(first[key], second[key], "{key}");
    }
}

#[test]
fn any_graph_is_written_with_the_edges_that_its_data_makes() {
    let universe = Universe::start(&IMAGE, "threads:1".parse().unwrap()).unwrap();
    let mut graph = universe.graph();
    let items = graph.zeroed(4);
    graph.instances(2, |instance| shift::task(1.0, instance.part(items)));
    let peak = graph.add(largest::task(items));
    let last = graph.add(shift::task(peak, items.range(..2)));
    // DOT has no way to write this name, and it repeats.
    [peak.into(), last].into_iter().for_each(|task| graph.name(task, "odd\\\"\\"));
    let mut text = Vec::new();
    graph.write_dot(&mut text).unwrap();

    let text = String::from_utf8(text).unwrap();
    assert!(text.contains(r#""odd\\\"\\" -> "odd\\\"\\ #4""#), "{text}");
    let result = Sandbox::with("g.dot", &text).run("g.dot");
    assert_eq!([&result["tasks"], &result["edges"], &result["critical_path"]], [5, 5, 3]);
}

#[test]
fn a_loop_is_written_as_its_body_with_the_work_of_all_its_rounds() {
    let universe = Universe::start(&IMAGE, "threads:1".parse().unwrap()).unwrap();
    let [mut graph, mut outer, mut inner] = [(); 3].map(|()| universe.graph());
    let items = graph.zeroed(4);
    inner.add(shift::task(1.0, items.range(..2)));
    inner.add(shift::task(1.0, items.range(2..)));
    inner.add(shift::task(1.0, items));
    outer.repeat(5, inner);
    outer.compose(universe.graph());
    graph.add(shift::task(1.0, items));
    let task = graph.repeat(3, outer);
    graph.name(task, "a\\N\"");
    graph.add(largest::task(items));
    let write = |graph: &codelet::Graph<'_>| {
        let mut text = Vec::new();
        graph.write_dot(&mut text).map(|()| String::from_utf8(text).unwrap()).unwrap()
    };
    let text = write(&graph);
    assert!(text.contains(r#"label="a\\N\": 3 rounds""#), "{text}");
    // Five kernels, and two points for each loop.
    let result = Sandbox::with("g.dot", &text).run("g.dot");
    assert_eq!([&result["tasks"], &result["critical_path"]], [11, 1 + 3 * 5 * 2 + 1]);

    graph.run().unwrap();
    assert_eq!((graph.get(items), write(&graph)), (&[31.0; 4][..], text));
}
