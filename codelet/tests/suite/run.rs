//! `codelet run` on good files.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::tool::Sandbox;

const PLACEMENTS: [(&str, &[&str]); 3] = [
    ("threads:2", &["threads/0", "threads/1"]),
    ("qemu-riscv64:2", &["qemu-riscv64/0", "qemu-riscv64/1"]),
    ("threads:1,qemu-riscv64:1", &["threads/0", "qemu-riscv64/0"]),
];

/// A name, a cost, and the indices of its predecessors, which come earlier.
type Task<'a> = (&'a str, u64, &'a [usize]);

const DIAMOND_DOT: &str = r#"digraph {
    join [size=1]
    node [cost=4]
    "load it" [cost=2]
    "load it" -> {left right} -> join
    left -> join // again
    right [cost=7]
    alone
}"#;
const DIAMOND: [Task<'_>; 5] = [
    ("load it", 2, &[]),
    ("left", 4, &[0]),
    ("right", 7, &[0]),
    ("join", 1, &[1, 2]),
    ("alone", 4, &[]),
];

/// The fields that follow from a graph, worked out with none of the tool's code.
fn facts(tasks: &[Task<'_>]) -> Value {
    let (mut values, mut finishes, mut edges) = (Vec::<u64>::new(), Vec::<u64>::new(), 0);
    for &(name, cost, predecessors) in tasks {
        let fnv1a = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(1_099_511_628_211);
        let hash = name.bytes().fold(14_695_981_039_346_656_037, fnv1a);
        let distinct = BTreeSet::from_iter(predecessors.iter().copied());
        let sum = distinct.iter().map(|&before| values[before]).fold(hash, u64::wrapping_add);
        values.push(sum.wrapping_mul(0x9E37_79B9_7F4A_7C15));
        finishes.push(cost + distinct.iter().map(|&before| finishes[before]).max().unwrap_or(0));
        edges += distinct.len();
    }
    json!({
        "tasks": tasks.len(),
        "edges": edges,
        "critical_path": finishes.iter().max().unwrap_or(&0),
        "checksum": format!("{:016x}", values.into_iter().fold(0, u64::wrapping_add)),
    })
}

fn each<'a>(list: &'a Value, field: &'a str) -> impl Iterator<Item = &'a Value> {
    list.as_array().unwrap().iter().map(move |item| &item[field])
}

#[track_caller]
fn assert_is_run_of(result: &Value, tasks: &[Task<'_>]) {
    for (field, expected) in facts(tasks).as_object().unwrap() {
        assert_eq!(&result[field], expected, "{field} in {result}");
    }
    let tasks_run: u64 = each(&result["units"], "tasks").map(|count| count.as_u64().unwrap()).sum();
    assert_eq!(tasks_run, tasks.len() as u64, "{result}");
}

#[test]
fn a_dot_file_gives_the_same_answer_on_every_placement() {
    let sandbox = Sandbox::with("diamond.dot", DIAMOND_DOT);
    for (placement, units) in PLACEMENTS {
        let result = sandbox.run(&format!("diamond.dot --on {placement}"));
        assert_is_run_of(&result, &DIAMOND);
        assert_eq!(Vec::from_iter(each(&result["units"], "name")), units);
        assert_eq!(result["runs"], 1);
        assert!(result["seconds"].as_f64().unwrap() > 0.0);
        assert!(each(&result["units"], "busy_seconds").all(|busy| busy.as_f64().unwrap() >= 0.0));
    }
}

#[test]
fn a_random_stg_file_gives_the_same_answer_on_every_placement() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut rows = vec![("0".to_string(), 0, Vec::new())];
    for task in 1..=200 {
        let predecessors = (0..rng.usize(1..6)).map(|_| rng.usize(..task)).collect();
        rows.push((task.to_string(), rng.u64(1..10), predecessors));
    }
    rows.push(("201".into(), 0, (1..=200).collect()));
    let tasks: Vec<Task<'_>> =
        rows.iter().map(|(name, cost, before)| (&**name, *cost, &**before)).collect();
    let lines = tasks.iter().map(|(name, cost, before)| {
        let list: String = before.iter().map(|task| format!(" {task}")).collect();
        format!("{name} {cost} {}{list}\n", before.len())
    });
    let sandbox = Sandbox::with("random.stg", &format!("200\n{}", String::from_iter(lines)));
    for (placement, _) in PLACEMENTS {
        assert_is_run_of(&sandbox.run(&format!("random.stg --on {placement}")), &tasks);
    }
}

#[test]
fn an_empty_graph_runs_on_the_default_placement() {
    let result = Sandbox::with("empty.dot", "digraph {}").run("empty.dot");
    assert_is_run_of(&result, &[]);
    let cores = std::thread::available_parallelism().unwrap().get();
    assert_eq!(each(&result["units"], "name").count(), cores);
}

#[test]
fn repeating_reports_one_run_with_the_same_answer() {
    let sandbox = Sandbox::with("diamond.dot", DIAMOND_DOT);
    // More runs than the tool keeps reports of.
    for (placement, runs) in [("threads:2", 1500), ("threads:1,qemu-riscv64:1", 20)] {
        let result =
            sandbox.run(&format!("diamond.dot --on {placement} --repeat {runs} --grain 0"));
        assert_is_run_of(&result, &DIAMOND);
        assert_eq!(result["runs"], runs);
    }
}

#[test]
fn the_mean_task_lasts_at_least_the_grain() {
    let sandbox = Sandbox::with("diamond.dot", DIAMOND_DOT);
    for placement in ["threads:1", "qemu-riscv64:1"] {
        let result = sandbox.run(&format!("diamond.dot --on {placement} --grain 20ms"));
        assert!(result["units"][0]["busy_seconds"].as_f64().unwrap() > 0.0999, "{result}");
    }
}

#[test]
fn the_summary_gives_the_facts_and_a_line_for_each_unit_and_manager() {
    let outcome = Sandbox::with("diamond.dot", DIAMOND_DOT)
        .codelet("run diamond.dot --on threads:1 --repeat 3");
    assert_eq!((outcome.status, &*outcome.stderr), (Some(0), ""));
    let lines: Vec<_> = outcome.stdout.lines().collect();
    let [graph, path, checksum, time, "", heading, unit, "", managers, manager] = lines[..] else {
        panic!("{lines:#?}")
    };
    assert_eq!(graph, "graph          5 tasks, 4 edges");
    assert_eq!(path, "critical path  10, so at most 1.8 units can be kept busy");
    assert_eq!(checksum.strip_prefix("checksum       "), facts(&DIAMOND)["checksum"].as_str());
    assert!(time.starts_with("time  ") && time.ends_with("s, the median of 3 runs"), "{time}");
    assert_eq!(heading, "unit           tasks        busy   use");
    assert!(unit.starts_with("threads/0          5  "), "{unit}");
    assert_eq!(managers, "manager        tasks   steals   sleeps");
    assert_eq!(manager, "threads/0          5        0        0");
}

#[test]
fn a_trace_is_json_with_each_task_of_the_last_run_whatever_its_name() {
    let names =
        ["say \"hi\"", "back\\slash", "two\nlines\t\u{1b}[31m", "]}, {", "日本語 🦀", "%s {}", ""];
    let chain = names.map(|name| format!("\"{}\"", name.replace('"', "\\\""))).join(" -> ");
    let sandbox = Sandbox::with("names.dot", &format!("digraph {{ {chain} }}"));
    let before = [0, 1, 2, 3, 4, 5];
    let tasks = Vec::from_iter(
        (0..names.len()).map(|at| (names[at], 1, &before[at.saturating_sub(1)..at])),
    );
    for (placement, units) in PLACEMENTS {
        let result =
            sandbox.run(&format!("names.dot --on {placement} --repeat 3 --trace out.json"));
        assert_is_run_of(&result, &tasks);
        let events = sandbox.read_json("out.json")["traceEvents"].as_array().unwrap().clone();
        let [tracks, mut slices] =
            ["M", "X"].map(|phase| Vec::from_iter(events.iter().filter(|it| it["ph"] == phase)));
        let tracks = &tracks[..units.len()];
        assert_eq!(Vec::from_iter(tracks.iter().map(|track| &track["args"]["name"])), units);

        slices.sort_by(|one, other| one["ts"].as_f64().partial_cmp(&other["ts"].as_f64()).unwrap());
        assert_eq!(Vec::from_iter(slices.iter().map(|slice| &slice["name"])), names);
        for slice in slices {
            assert!(slice["dur"].as_f64().unwrap() > 0.0, "{slice}");
            assert!(tracks.iter().any(|track| track["tid"] == slice["tid"]), "{slice}");
        }
    }
}
