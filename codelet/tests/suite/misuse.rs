//! Misuse is a compile error at the user's line.
//!
//! Each file of `tests/misuse` is compiled against the library that this test was built with, and its
//! errors must be those in its `.stderr`. `MISUSE=overwrite` rewrites those. (trybuild would check
//! every dependency again in a directory of its own, which takes over a minute.)

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde_json::Value;

fn files_in(directory: &Path, extension: &str) -> impl Iterator<Item = PathBuf> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(move |path| path.extension().is_some_and(|own| own == extension))
}

/// Each error's file, line and words, and the notes that point nowhere else.
fn errors(source: &Path, dependencies: &[PathBuf], library: &Path) -> String {
    let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()));
    rustc.args(["--edition=2024", "--crate-type=lib", "--error-format=json", "--emit=metadata=-"]);
    rustc
        .args(dependencies.iter().map(|directory| format!("-Ldependency={}", directory.display())));
    rustc.arg(format!("--extern=codelet={}", library.with_extension("rmeta").display()));
    rustc.env("CARGO_PKG_NAME", "misuse").arg(source);
    let output = String::from_utf8(rustc.output().unwrap().stderr).unwrap();
    let mut text = String::new();
    for error in output.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        let mut spans = error["spans"].as_array().unwrap().iter();
        let span = spans.find(|span| span["is_primary"] == true);
        let Some(span) = span.filter(|_| error["level"] == "error") else { continue };
        let words =
            |value: &Value| value.as_str().unwrap_or_default().lines().next().map(String::from);
        // rustc shows an error in another crate's macro where that was used.
        let uses = std::iter::successors(Some(span), |span| span["expansion"].get("span"));
        let shown =
            { uses }.find(|span| span["file_name"].as_str() == source.to_str()).unwrap_or(span);
        let (file, line) = (shown["file_name"].as_str().unwrap(), &shown["line_start"]);
        text += &format!("{file}:{line}: {}\n", words(&error["message"]).unwrap());
        let notes = error["children"].as_array().unwrap().iter();
        let notes =
            notes.filter(|it| it["level"] == "note" && it["spans"] == Value::Array(Vec::new()));
        for note in
            [&span["label"]].into_iter().chain(notes.map(|it| &it["message"])).filter_map(words)
        {
            text += &format!("    {note}\n");
        }
    }
    // How rustc spells an item's path depends on every crate that it can see, so only its name is kept.
    let is_in_module = |it: char| it.is_ascii_lowercase() || it == '_';
    let pieces = text.split_inclusive("::").map(|piece| {
        let before = piece.strip_suffix("::").map(|it| it.trim_end_matches(is_in_module));
        before
            .filter(|it| !it.ends_with(|it: char| it.is_alphanumeric() || it == '>'))
            .unwrap_or(piece)
    });
    pieces.collect()
}

#[test]
fn misuse_is_a_compile_error_at_the_users_line() {
    // Each crate has been built in `build/PACKAGE/HASH/out`, as this test has.
    let test = env::current_exe().unwrap();
    let list = |directory: PathBuf| fs::read_dir(directory).unwrap().map(|it| it.unwrap().path());
    let packages = list(test.ancestors().nth(4).unwrap().into()).filter(|it| it.is_dir());
    let outputs = packages.flat_map(list).map(|unit| unit.join("out"));
    let dependencies = Vec::from_iter(outputs.filter(|it| it.is_dir()));
    let is_ours =
        |path: &PathBuf| path.file_name().unwrap().to_string_lossy().starts_with("libcodelet-");
    let built = |path: &PathBuf| path.metadata().and_then(|file| file.modified()).unwrap();
    let libraries = dependencies.iter().flat_map(|directory| files_in(directory, "rlib"));
    let library = libraries.filter(is_ours).max_by_key(built).unwrap();
    let sources = Vec::from_iter(files_in(Path::new("tests/misuse"), "rs"));
    assert!(!sources.is_empty());
    for source in sources {
        let (seen, expected) =
            (errors(&source, &dependencies, &library), source.with_extension("stderr"));
        let mut places = seen.lines().filter(|line| !line.starts_with(' ')).peekable();
        let is_the_users =
            places.peek().is_some() && places.all(|it| it.starts_with(source.to_str().unwrap()));
        assert!(is_the_users, "{source:?} gave:\n{seen}");
        if env::var_os("MISUSE").is_some_and(|it| it == "overwrite") {
            fs::write(&expected, &seen).unwrap();
        }
        assert_eq!(seen, fs::read_to_string(expected).unwrap(), "{source:?}");
    }
}
