use super::super::limits;
use super::super::tests::{check, outline, parse, repeat_numbered};

/// Asserts the outline of each body of a digraph.
#[track_caller]
fn check_bodies(cases: &[(&str, &str)]) {
    for (body, expected) in cases {
        check("g", &[(&format!("digraph {{ {body} }}"), expected)]);
    }
}

#[test]
fn headers() {
    let undirected = "g:1: the graph is undirected; dependencies need `digraph` and `->`";
    let second = "g:2: a second graph starts here; put each graph in a file of its own";
    check(
        "g",
        &[
            ("digraph{}", ""),
            ("Strict DIGRAPH \"a\" + \"b\" { NODE [cost=2] SubGraph { a } }", "a=2"),
            ("digraph 1 { a }; // done", "a=1"),
            ("strict graph { a -- b }", undirected),
            ("digraph { a }\ndigraph { b }", second),
            ("digraph { a }\n}", "g:2: expected nothing after the graph's closing `}`, found `}`"),
            ("digraph my graph {}", "g:1: expected `{`, found `graph`"),
        ],
    );
}

#[test]
fn ids() {
    check_bodies(&[
        ("_a1 nodes 任务 é", "_a1=1 nodes=1 任务=1 é=1"),
        ("1 01 1. -1.5 .5 -.5", "1=1 01=1 1.=1 -1.5=1 .5=1 -.5=1"),
        ("1->2->-3", "1=1 2=1(1) -3=1(2)"),
        (r#"a "a" <a> A "node" """#, "a=1 A=1 node=1 =1"),
        (r#""a\"b" "c\\" "d\n" "e\\\"""#, r#"a"b=1 c\\=1 d\n=1 e\\"=1"#),
        ("\"a\\\nb\" \"c\nd\"", "ab=1 c\nd=1"),
        ("\"a\" + /* */ \"b\"\n+ <c> -> d", "abc=1 d=1(abc)"),
        ("<<b>\"x</b>> \"// #\"", "<b>\"x</b>=1 // #=1"),
        ("a:p -> b:\"q\":ne -> c:0", "a=1 b=1(a) c=1(b)"),
    ]);
}

#[test]
fn only_names_must_be_utf8() {
    assert_eq!(outline("g", b"digraph { a [label=\"\xe9\"] subgraph \xe9 {} /* \xe9 */ }"), "a=1");
    assert_eq!(
        outline("g", b"digraph { caf\xe9 }"),
        "g:1: the name `caf\u{fffd}` is not UTF-8; save the file as UTF-8"
    );
}

#[test]
fn comments() {
    check_bodies(&[("a // b\n# 1 \"c\"\n d # e\n /*/ f\n * / **/ g/**/h", "a=1 d=1 g=1 h=1")]);
}

#[test]
fn edges() {
    check_bodies(&[
        ("a -> b -> c [weight=2] a -> b", "a=1 b=1(a) c=1(b)"),
        ("a, b -> c, d", "a=1 b=1 c=1(a,b) d=1(a,b)"),
        ("a -> {b c} -> d", "a=1 b=1(a) c=1(a) d=1(b,c)"),
        ("a -> subgraph { b -> { c } }", "a=1 b=1(a) c=1(a,b)"),
        ("a -> {} -> b", "a=1 b=1"),
        ("{ a { a } -> b } { a } -> c", "a=1 b=1(a) c=1(a)"),
    ]);
}

#[test]
fn named_subgraphs_reopen_within_their_parent() {
    check_bodies(&[
        ("subgraph s {a} {b} subgraph s {c} -> d", "a=1 b=1 c=1 d=1(a,c)"),
        ("subgraph s {a} -> b subgraph s {c} -> d", "a=1 b=1(a) c=1 d=1(a,c)"),
        ("subgraph s {a} { subgraph s {b} -> c }", "a=1 b=1 c=1(b)"),
        ("{ subgraph s {a} } { subgraph s {b} -> c }", "a=1 b=1 c=1(b)"),
        ("subgraph s { subgraph t {a} } subgraph s { subgraph t {} -> b }", "a=1 b=1(a)"),
        ("subgraph s {a} -> b -> {} -> subgraph s {c}", "a=1 c=1 b=1(a,c)"),
    ]);
}

#[test]
fn cost_then_size_then_one() {
    check_bodies(&[
        ("a [cost=2, size=3] b [size=3; x=y cost=2] c [][size=\" 3.5\"] d", "a=2 b=2 c=3.5 d=1"),
        ("a, b [cost=2] b [cost=3][cost=4] a [size=5]", "a=2 b=4"),
        ("a [cost=1e3] b [cost=2.5E-1] c [cost=\"1e+2\"] d [cost=-0]", "a=1000 b=0.25 c=100 d=0"),
        ("a [cost=2 size=3] a [cost=\"\"] b [kernel=\"\"] c [Cost=2]", "a=3 b=1 c=2"),
        ("a [size=\"7,7\" cost=2] b [cost=x] b [cost=3] node [cost=x]", "a=2 b=3"),
        ("size=\"7,7\" graph [size=8] edge [cost=9] a -> b [size=-1 kernel=k]", "a=1 b=1(a)"),
        ("{ a } [cost=2]", "a=1"),
    ]);
}

#[test]
fn defaults_reach_nodes_created_later_in_their_scope() {
    check_bodies(&[
        ("a node [cost=2] a b -> c d [cost=3]", "a=1 b=2 c=2(b) d=3"),
        ("node [cost=2] a [size=3] { node [cost=\"\"] b [size=3] }", "a=2 b=3"),
        ("node [size=2] { a node [size=3] b { c } } d", "a=2 b=3 c=3 d=2"),
        ("subgraph s { node [cost=3] } node [cost=2] subgraph s { a } b", "a=3 b=2"),
        ("node [cost=3] subgraph s { a } node [cost=2] subgraph s { b }", "a=3 b=2"),
        ("node macro = [cost=2] a", "a=2"),
    ]);
}

#[test]
fn bad_costs_are_blamed_on_their_line() {
    for cost in ["-1", "nan", "inf", "1e999", "1,5", "big", " "] {
        let message = format!(
            "g:2: the cost of task `a` is `{cost}`; it must be a finite number, zero or more"
        );
        check_bodies(&[
            (&format!("a [\ncost=\"{cost}\" size=1]"), &message),
            (&format!("b\nnode [size=\"{cost}\"]\na"), &message),
        ]);
    }
}

#[test]
fn what_is_kept_for_kernels_is_bounded() {
    let early = "a [label=x]\n".repeat(50_001);
    let late = "g:50002: the first `kernel` follows more than 100000 attributes and ports; move \
                its node to the top";
    let many = String::from_iter((0..100).map(|index| format!(" k{index}=1")));
    check_bodies(&[
        // A kernel's `size` may be an argument.
        ("a [kernel=k size=-1]", "a=1"),
        (&early, "a=1"),
        (&format!("b [kernel=k] {early}"), "b=1 a=1"),
        (&format!("{early}b [kernel=k]"), late),
        (
            &format!("a [{many}]\na [kernel=k]"),
            "g:2: a node has more than the limit of 100 attributes",
        ),
    ]);
}

#[test]
fn junk() {
    check_bodies(&[
        ("a -- b", "g:1: `--` is an undirected edge; write `->`"),
        ("a-b", "g:1: expected a statement or `}`, found `-b`"),
        ("a \0", "g:1: expected a statement or `}`, found `\\0`"),
        ("a / b", "g:1: expected `//` or `/*`, found `/`"),
        ("a ->\n;", "g:2: expected a node or subgraph after `->`, found `;`"),
        ("a [cost=1,5]", "g:1: expected `=` after an attribute's name, found `]`"),
        ("a [cost=]", "g:1: expected a value after `=`, found `]`"),
        ("\"a\" + b", "g:1: expected a quoted string after `+`, found `b`"),
        ("node -> a", "g:1: expected `[` after the keyword `graph`, `node` or `edge`, found `->`"),
        ("2x", "g:1: `2x` is neither a DOT numeral nor a name; put it in double quotes"),
        ("1.2.3", "g:1: `1.2.3` is neither a DOT numeral nor a name; put it in double quotes"),
        ("1e3", "g:1: `1e3` is neither a DOT numeral nor a name; put it in double quotes"),
    ]);
}

#[test]
fn a_file_cut_anywhere_says_so() {
    let text = "digraph g { /* c */ node [cost=1e-3] a:p, \"b\" + \"c\" -> subgraph s { <d> } }";
    for end in "digraph".len()..text.len() {
        let message = outline("g", &text[..end]);
        assert!(message.starts_with("g:1: the file is cut off"), "{}: {message}", &text[..end]);
    }
    let unclosed = "g:2: the file is cut off, or the string that starts here is never closed";
    check(
        "g",
        &[
            ("digraph {\na -> b\n", "g:2: the file is cut off: expected a statement or `}`"),
            ("digraph {\n\"a -> b\n}\n", unclosed),
        ],
    );
}

#[test]
fn nesting_is_limited() {
    let nested =
        |depth| format!("digraph {{ {} a {} }}", "{} -> {".repeat(depth), "}".repeat(depth));
    assert_eq!(outline("g", nested(limits::NESTING)), "a=1");
    let message = "g:1: subgraphs are nested deeper than the limit of 500";
    assert_eq!(outline("g", nested(limits::NESTING + 1)), message);
}

#[test]
fn edges_between_large_subgraphs_are_multiplied_out_up_to_the_limit() {
    let layer = |name, width| format!("{{{}}}", repeat_numbered(width, |n| format!("{name}{n} ")));
    let layers = |width| ["a", "b", "c", "d"].map(|name| layer(name, width)).join("\n-> ");
    let graph = parse("g", format!("digraph {{ {}; a0 -> b0 }}", layers(20))).unwrap();
    assert_eq!((graph.len(), graph.edges(), graph.critical_path()), (80, 1200, 4.0));
    check_bodies(&[
        (&format!("b0 -> a0 {}", layers(20)), "g:2: the graph has a cycle: b0 -> a0 -> b0"),
        (&layers(10_000), "g:4: more than the limit of 250000000 edges"),
    ]);
}

/// Quadratic work would take minutes here.
#[test]
fn a_subgraph_reopened_many_times_is_cheap() {
    let repeats = "subgraph s { {a} } -> b\n".repeat(50_000);
    let growth = repeat_numbered(50_000, |n| format!("subgraph t {{ {n} }} -> {{}}\n"));
    let graph = parse("g", format!("digraph {{ {repeats} {growth} subgraph t {{}} -> b }}"));
    assert_eq!(graph.unwrap().edges(), 50_001);
}

#[test]
fn results_do_not_depend_on_where_a_batch_of_tokens_ends() {
    for padding in 0..600 {
        let start = "a ".repeat(padding);
        check_bodies(&[
            (&format!("{start} x=y a -> b -> c b [cost=2]"), "a=1 b=2(a) c=1(b)"),
            (&format!("{start} \n--"), "g:2: `--` is an undirected edge; write `->`"),
            (&format!("{start} ]\n--"), "g:1: expected a statement or `}`, found `]`"),
        ]);
    }
}
