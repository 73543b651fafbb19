//! That all the manual's Rust is compiled.

use std::fs;

/// The name and the text of each file in a directory.
fn files(directory: &str) -> impl Iterator<Item = (String, String)> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths.filter_map(|path| Some((path.display().to_string(), fs::read_to_string(path).ok()?)))
}

fn unindented(text: &str) -> String {
    Vec::from_iter(text.lines().map(str::trim)).join("\n")
}

#[test]
fn each_block_is_a_doctest_or_part_of_a_samples_firmware() {
    let samples = ["tests/samples", "../examples/motor/src", "../examples/motor/src/bin"];
    let samples = Vec::from_iter(samples.into_iter().flat_map(files).map(|it| unindented(&it.1)));
    let library = fs::read_to_string("src/lib.rs").unwrap();
    for (page, text) in files("../docs") {
        for block in text.split("\n```rust").skip(1) {
            let (kind, code) = block.split("\n```").next().unwrap().split_once('\n').unwrap();
            let is_compiled = match kind.contains("ignore") {
                true => samples.iter().any(|sample| sample.contains(&unindented(code))),
                false => library.contains(&format!("include_str!(\"../{page}\")")),
            };
            assert!(is_compiled, "nothing compiles this, from {page}:\n{code}");
        }
    }
}
