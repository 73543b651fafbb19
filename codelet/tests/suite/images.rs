//! `describe`, `call`, and graph files that name kernels.

use std::fs;

use serde_json::{Value, json};

use crate::kernels::{IMAGE, add_pairs};
use crate::tool::Sandbox;

/// With this binary as `image`.
fn sandbox(graph: &str) -> Sandbox {
    let sandbox = Sandbox::with("g.dot", &format!("digraph {{\n{graph}\n}}"));
    std::os::unix::fs::symlink(std::env::current_exe().unwrap(), sandbox.path("image")).unwrap();
    sandbox
}

fn raw(items: &[f32]) -> Vec<u8> {
    items.iter().flat_map(|item| item.to_le_bytes()).collect()
}

/// As `numpy.save` writes it.
fn npy(descr: &str, order: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': {shape}, }}");
    [b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n").as_bytes(), data].concat()
}

#[track_caller]
fn prints(sandbox: &Sandbox, arguments: &str) -> String {
    let outcome = sandbox.codelet(arguments);
    assert_eq!(outcome.status, Some(0), "{outcome:?}");
    outcome.stdout
}

#[track_caller]
fn fails(sandbox: &Sandbox, arguments: &str, status: i32, phrase: &str) {
    let outcome = sandbox.codelet(arguments);
    let is_right = outcome.status == Some(status) && outcome.stdout.is_empty();
    assert!(is_right && outcome.stderr.contains(phrase), "no {phrase:?} in {outcome:?}");
}

#[test]
fn describe_lists_signatures() {
    let sandbox = sandbox("");
    let listing = "\
Kernels:
  scale(by: f32, from: &[f32], to: Out<f32>)
      Multiplies each item.
  shift(by: f32, items: &mut [f32])
  largest(items: &[f32]) -> f32
  add_rows(rows: Tile<f32>, totals: Sum<f32>, room: Scratch<u8>) -> u64
  deal(from: Inputs<f32>, to: Outputs<f32>)
  shift_halves(items: Buffer<f32>) -> u8
  count(pairs: &[[u16; 2]]) -> u32
  add_pairs(pairs: &[[u16; 2]], total: Sum<[u16; 2]>)

Object Total:
  Total::new() -> Self
  Total::parse(text: &str) -> Self
  Total::add(terms: &[i16], more: i64) -> i64
  Total::apply(step: Step)
  Total::meet(_other: TotalHandle)
  Total::spell(self, times: u64) -> String

Types:
  enum Step { Reset, Times { factor: i64 } }
";
    assert_eq!(prints(&sandbox, "describe image"), listing);
    let json: Value = serde_json::from_str(&prints(&sandbox, "describe image --json")).unwrap();
    assert_eq!(
        json["objects"]["Total"][2]["parameters"],
        json!([["terms", "&[i16]"], ["more", "i64"]])
    );
    fails(&sandbox, "describe g.dot", 2, "it is not an ELF file");
    fails(&sandbox, "describe /bin/sh", 2, "it has no `codelet::image!`");
    fails(&sandbox, "describe", 2, "there is no Cargo.toml");
}

#[test]
fn call_makes_an_object_or_runs_a_kernel() {
    let sandbox = sandbox("");
    fs::write(sandbox.path("terms"), [1, 1, 255, 255]).unwrap();
    let calls = r#"Total::parse 5 add [1,2] -1 add @terms 0 apply {"Times":{"factor":-2}} spell 2"#;
    assert_eq!(prints(&sandbox, &format!("call image {calls}")), "7\n263\n\"-526-526\"\n");
    assert_eq!(
        prints(&sandbox, "call image add_rows [[1,2],[3,4]] [0.5,0] 9"),
        "totals = [4.5,6.0]\n9\n"
    );
    let result =
        prints(&sandbox, "call image Total add [] 3 apply Reset spell 500 --on process:2 --json");
    let units = json!([{"name": "process/1", "tasks": 4}]);
    let expected = json!({"results": [3, null, "0".repeat(500)], "buffers": {}, "units": units});
    assert_eq!(serde_json::from_str::<Value>(&result).unwrap(), expected);

    for (calls, status, phrase) in [
        ("Total::parse x add [] 1", 1, "invalid digit"),
        ("largest []", 1, "task largest failed on process/0: there are no items"),
        // The first call of each of these would have printed its result.
        ("Total add [] 1 sum", 2, "`Total` has no method `sum`; it has add, apply, meet, spell"),
        ("Total add [] 1 add [1]", 2, "lacks `more`"),
        ("Total add [] 1 add [40000] 0", 2, "`terms` is `&[i16]`: expected i16, found `40000`"),
        ("Total add [] 1 apply Rest", 2, "expected enum Step { Reset, Times { factor: i64 } }"),
        ("Total add [] 1 meet 0", 2, "JSON cannot hold a `TotalHandle`"),
        ("Total spell 1 spell 1", 2, "nothing can follow"),
        ("scale 2 [1] 1 --out from=f", 2, "`scale` writes no single buffer `from`; it has to"),
        ("Total --out sum=f", 2, "writes no single buffer `sum`, nor any other"),
        ("Tota", 2, "no kernel or constructor `Tota`; it has scale, "),
    ] {
        fails(&sandbox, &format!("call image {calls}"), status, phrase);
    }
}

#[test]
fn call_saves_a_buffer_instead_of_printing_it() {
    let sandbox = sandbox("");
    assert_eq!(prints(&sandbox, "call image scale 2 [1,3] from --out to=to.npy"), "null\n");
    assert_eq!(
        fs::read(sandbox.path("to.npy")).unwrap(),
        npy("<f4", "False", "(2, )", &raw(&[2., 6.]))
    );
}

#[test]
fn a_sums_items_can_be_arrays() {
    let printed = prints(&sandbox(""), "call image add_pairs [[1,2],[3,4]] [[10,20]]");
    assert_eq!(printed, "total = [[14,26]]\n");

    let universe = codelet::Universe::start(&IMAGE, "threads:2".parse().unwrap()).unwrap();
    let mut graph = universe.graph();
    let (pairs, total) = (graph.buffer(vec![[1, 2], [3, 4]]), graph.buffer(vec![[10, 20]]));
    pairs.chunks(1).for_each(|pair| _ = graph.add(add_pairs::task(pair, total)));
    graph.run().unwrap();
    assert_eq!(graph.get(total), [[14, 26]]);
}

#[test]
#[cfg(feature = "mpi")]
fn call_gives_each_bare_rank_a_process() {
    let mut job = example_common::testing::mpirun(2, env!("CARGO_BIN_EXE_codelet"));
    job.arg("call").arg(std::env::current_exe().unwrap());
    let output = job.args(["largest", "[1,7,2]", "--on", "mpi", "--json"]).output().unwrap();
    let units = json!([{"name": "rank1/process/0", "tasks": 1}]);
    let expected = json!({"results": [7.0], "buffers": {}, "units": units});
    assert_eq!(example_common::testing::json(output), expected);
}

#[test]
fn edges_carry_buffers_and_results() {
    // It is written backwards, and `x` is changed by one task while others read it.
    let sandbox = sandbox(
        r#"
        sums:totals -> totals
        sums [kernel=add_rows, totals=3, room=7]
        y -> sums:rows
        norm [kernel=scale, to=from, on="process/1"]
        peak [kernel=largest]
        x -> up:items -> peak:items
        peak -> norm:by
        x -> norm:from
        norm:to -> y
        up [kernel=shift, by=-4]
        split [kernel=deal, to="[1, 4]"]
        totals -> split:from
        tail -> split:from
        split:"to[1]" -> halves:items -> z
        halves [kernel=shift_halves]
        warm -> up"#,
    );
    fs::write(
        sandbox.path("x.npy"),
        npy("<f4", "False", "(2, 3)", &raw(&[1., 2., 3., 4., 5., 6.])),
    )
    .unwrap();
    fs::write(sandbox.path("tail"), raw(&[7., 8.])).unwrap();
    for options in ["--on process:2", "--on threads:2 --repeat 3"] {
        let files = "--in x=x.npy --in tail=tail --out y=y.npy --out z=z --out x=same";
        let result = sandbox.run(&format!("g.dot --image image {files} {options} --trace t.json"));
        assert_eq!(result["results"], json!({"peak": 2.0, "sums": 7, "halves": 2}));
        assert_eq!(result["tasks"], 7);
        let read = |name| fs::read(sandbox.path(name)).unwrap();
        assert_eq!(
            read("y.npy"),
            npy("<f4", "False", "(2, 3, )", &raw(&[2., 4., 6., 8., 10., 12.]))
        );
        assert_eq!(
            (read("z"), read("same")),
            (raw(&[24., 28., 27., 28.]), raw(&[1., 2., 3., 4., 5., 6.]))
        );

        let trace = sandbox.read_json("t.json");
        let find = |key: &str, value: &Value| {
            trace["traceEvents"]
                .as_array()
                .unwrap()
                .iter()
                .find(|event| event[key] == *value)
                .unwrap()
        };
        assert_eq!(find("tid", &find("name", &"norm".into())["tid"])["args"]["name"], "process/1");
    }
}

#[test]
fn a_wrong_name_or_type_is_refused_at_its_line() {
    for (graph, message) in [
        ("a [kernel=sift]", "2: task `a`: the image has no kernel `sift`; it has scale, shift, "),
        ("a [kernel=shift items=3]", "2: task `a`: `shift(by: f32, items: &mut [f32])` lacks `by`"),
        (
            "a [kernel=shift items=3]\na [by=two]",
            "3: task `a`: `by` is `f32`: expected f32, found `two`",
        ),
        ("a [kernel=largest items=-1]", "2: task `a`: `items` is `&[f32]`: expected a size"),
        ("a [kernel=largest items=items]", "2: task `a`: `items` is `&[f32]`: `items` has no size"),
        (
            "a [kernel=largest items=\"9999999999x9999999999\"]",
            "2: task `a`: `items` is `&[f32]`: there is no room",
        ),
        (
            "a [kernel=largest items=1]\na -> b:it b [kernel=largest]",
            "3: task `b`: `largest` has no parameter `it`; it has items",
        ),
        (
            "a [kernel=count pairs=1] b [kernel=largest]\na:pairs -> b:items",
            "3: task `b`: `items` is `&[f32]`: its edge carries `[u16; 2]`",
        ),
        (
            "a [kernel=count pairs=1] b [kernel=shift items=1]\na -> b:by",
            "3: task `b`: `by` is `f32`: its edge carries `u32`",
        ),
        ("node [kernel=shift by=1 items=1]\na -> b:by", "3: task `b`: `shift` returns nothing"),
        (
            "node [kernel=shift by=1 items=1]\na:items, b:items -> c:items",
            "3: task `c`: `items` is `&mut [f32]`: it takes one buffer, and has 2",
        ),
        ("a [kernel=largest]\nx -> a:items", "3: buffer `x`: no task fills it: give `--in x=FILE`"),
        ("a [kernel=largest items=1] a:items -> x -> b", " `x -> b` names no parameter"),
    ] {
        fails(
            &sandbox(graph),
            "run g.dot --image image --on process:1",
            2,
            &format!("g.dot:{message}"),
        );
    }
    fails(&sandbox("a [kernel=largest items=1 on=gpu]"), "run g.dot --image image", 2, "gpu");
    fails(
        &sandbox("a [kernel=largest items=1]"),
        "run g.dot --image image --out a=f",
        2,
        "`a`, which is no buffer",
    );
    fails(&sandbox("a -> b"), "run g.dot --in a=f", 2, "no node has a `kernel`");
}

#[test]
fn an_input_is_read_right_or_refused() {
    let (sandbox, data) = (sandbox("a [kernel=largest] x -> a:items"), raw(&[1., 9., 3., 4.]));
    let run = "g.dot --image image --on process:1 --in x=";
    let swapped = Vec::from_iter(data.chunks(4).flat_map(|item| item.iter().rev().copied()));
    fs::write(sandbox.path("big.NPY"), npy(">f4", "True", "(4,)", &swapped)).unwrap();
    assert_eq!(sandbox.run(&format!("{run}big.NPY"))["results"]["a"], 9.0);
    fails(
        &sandbox,
        "run g.dot --image image --in y=f",
        2,
        "`y`, which is no buffer; the file has x",
    );
    for (name, bytes, phrase) in [
        ("x.npy", npy("<f8", "False", "(2,)", &data), "it holds `<f8`, and the kernel takes f32"),
        ("x.npy", npy("<f4", "True", "(2, 2)", &data), "it is in Fortran order"),
        ("x.npy", npy("<f4", "False", "(5,)", &data), "is it cut off?"),
        ("x.npy", data.clone(), "it is not a `.npy` file"),
        ("x.csv", b"1,9\n3,4\n".into(), "give it as `.npy`"),
        ("x.WAV", data.clone(), "give it as `.npy`"),
        ("x", data[1..].into(), "its 15 bytes are no whole number of `f32`"),
    ] {
        fs::write(sandbox.path(name), bytes).unwrap();
        fails(&sandbox, &format!("run {run}{name}"), 2, phrase);
    }
}

#[test]
fn a_failed_run_leaves_its_outputs_as_they_were() {
    let sandbox =
        sandbox("a [kernel=shift by=1 items=2] b [kernel=largest items=0] a:items -> y a -> b");
    fs::write(sandbox.path("old"), "precious").unwrap();
    let run = "run g.dot --image image --on process:1 --out y=old --out y=new";
    fails(&sandbox, run, 1, "task b failed on process/0: there are no items");
    fails(&sandbox, &format!("{run} --out y=./new"), 2, "would be written twice");
    fs::write(sandbox.path("g.dot"), "digraph { a [kernel=shift by=1 items=2] a:items -> y }")
        .unwrap();
    fails(&sandbox, &format!("{run} --out y=/dev/full"), 1, "No space left");
    fails(&sandbox, &format!("{run} --out y=absent/y"), 2, "cannot write \"absent/y\"");
    assert_eq!(fs::read_to_string(sandbox.path("old")).unwrap(), "precious");
    assert_eq!(fs::read_dir(sandbox.path("")).unwrap().count(), 3);
}
