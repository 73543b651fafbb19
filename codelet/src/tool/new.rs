//! `codelet new`.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use codelet::cli::Failure;
use serde_json::Value;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What a project needs of this repository, on any target.
const OWN_CRATES: &str = "codelet codelet-alloc codelet-core codelet-cortex-m codelet-firmware \
    codelet-host codelet-linker codelet-macros codelet-objects codelet-riscv";

/// Cargo would not package a directory with a `Cargo.toml` in it.
const MANIFEST: &str = include_str!("template/Cargo.toml.in");
const FILES: [(&str, &str); 7] = [
    (".gitignore", "/target\n"),
    ("README.md", include_str!("template/README.md")),
    ("build.rs", include_str!("template/build.rs")),
    ("src/host.rs", include_str!("template/src/host.rs")),
    ("src/lib.rs", include_str!("template/src/lib.rs")),
    ("src/main.rs", include_str!("template/src/main.rs")),
    ("tests/placements.rs", include_str!("template/tests/placements.rs")),
];

const KEYWORDS: &str = "Self abstract as async await become box break const continue crate do dyn \
    else enum extern false final fn for gen if impl in let loop macro match mod move mut override \
    priv pub ref return self static struct super trait true try type typeof unsafe unsized use \
    virtual where while yield";

/// The names that a package cannot have, and why.
const RESERVED: [(&str, &str); 5] = [
    (KEYWORDS, "is a keyword of Rust"),
    ("alloc core proc-macro std test", "is one of Rust's own crates"),
    ("build deps examples incremental", "is one of Cargo's build directories"),
    ("clap serde", "is a crate that the project depends on"),
    (OWN_CRATES, "is one of codelet's own crates"),
];

#[derive(clap::Args)]
pub struct Arguments {
    /// A new or empty directory, whose last part is the package's name
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

pub fn run(Arguments { directory }: &Arguments) -> Result<(), Failure> {
    let refusal = |cause| Failure::bad_input(format_args!("cannot make {directory:?}: {cause}"));
    let name = package_name(directory).map_err(refusal)?;
    check_vacant(directory).map_err(refusal)?;
    let origin = Origin::find().map_err(Failure::failed)?;

    let named = |text: &str| {
        text.replace("{package}", &name).replace("package_name", &name.replace('-', "_"))
    };
    let manifest = named(MANIFEST)
        .replace("{codelet}", &origin.dependency("codelet"))
        .replace("{codelet-linker}", &origin.dependency("codelet-linker"));
    let mut files = vec![("Cargo.toml", manifest + &origin.patches())];
    files.extend(FILES.map(|(path, text)| (path, named(text))));
    // The project starts with the versions that codelet was tested with. Cargo drops the rest.
    let mut locks = source().ancestors().take(2).map(|place| place.join("Cargo.lock"));
    let lock = locks.find_map(|lock| fs::read_to_string(lock).ok());
    files.extend(lock.map(|lock| ("Cargo.lock", lock)));

    fs::create_dir_all(directory).map_err(|cause| refusal(cause.to_string()))?;
    for (path, text) in files {
        let path = directory.join(path);
        create(&path, &text)
            .map_err(|cause| Failure::failed(format_args!("cannot write {path:?}: {cause}")))?;
    }
    let advice = "cargo run\n  cargo run -- --on qemu-riscv64:4\n  cargo test\n  codelet describe";
    // With stderr closed, there is still the project.
    let _ = writeln!(io::stderr(), "Made `{name}` in {directory:?}. There, try:\n  {advice}");
    Ok(())
}

fn package_name(directory: &Path) -> Result<String, String> {
    let name = match directory.file_name() {
        Some(name) => name.to_owned(),
        None => {
            let whole = directory.canonicalize().map_err(|cause| cause.to_string())?;
            whole.file_name().unwrap_or_default().to_owned()
        }
    };
    let name = name.to_string_lossy();
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "-_".contains(letter);
    if !name.starts_with(|first: char| first.is_ascii_alphabetic()) || !name.chars().all(is_allowed)
    {
        return Err(format!(
            "{name:?} is not a package's name, which is an ASCII letter and then letters, digits, `-` or `_`"
        ));
    }
    let hyphenated = name.replace('_', "-");
    let is_among = |names: &str| names.split(' ').any(|name| name == hyphenated);
    match RESERVED.iter().find(|(names, _)| is_among(names)) {
        Some((_, why)) => Err(format!("the name `{name}` {why}")),
        None => Ok(name.into()),
    }
}

fn check_vacant(directory: &Path) -> Result<(), String> {
    match fs::read_dir(directory).map(|mut entries| entries.next()) {
        Ok(Some(_)) => Err("it exists, and is not empty".into()),
        Err(cause) if cause.kind() != ErrorKind::NotFound => Err(cause.to_string()),
        _ => Ok(()),
    }
}

fn create(path: &Path, text: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    File::create_new(path)?.write_all(text.as_bytes())
}

/// The directory of the package that this tool was built from.
fn source() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Where the tool's source came from, and so where a project finds it.
enum Origin {
    Git {
        url: &'static str,
        commit: &'static str,
    },
    Registry,
    /// The files of `cargo package`, each unpacked beside the others.
    Unpacked,
    Checkout,
}

impl Origin {
    fn find() -> Result<Self, String> {
        if let (Some(url), Some(commit)) =
            (option_env!("CODELET_GIT_URL"), option_env!("CODELET_GIT_COMMIT"))
        {
            return Ok(Self::Git { url, commit });
        }
        let is_in_registry =
            source().ancestors().nth(2).is_some_and(|up| up.ends_with("registry/src"));
        if is_in_registry {
            Ok(Self::Registry)
        } else if !source().is_dir() {
            Err(format!(
                "a project would depend on this tool's source, which is no longer in {:?}",
                source()
            ))
        } else if !source().join("Cargo.toml.orig").exists() {
            Ok(Self::Checkout)
        } else if OWN_CRATES.split(' ').all(|name| unpacked(name).is_dir()) {
            Ok(Self::Unpacked)
        } else {
            // The tool's own build found the others there.
            Ok(Self::Registry)
        }
    }

    fn dependency(&self, name: &str) -> String {
        match self {
            Self::Git { url, commit } => format!("{{ git = {}, rev = \"{commit}\" }}", quoted(url)),
            Self::Registry | Self::Unpacked => quoted(VERSION),
            Self::Checkout => {
                at_path(&source().with_file_name(name.trim_start_matches("codelet-")))
            }
        }
    }

    fn patches(&self) -> String {
        let Self::Unpacked = self else { return String::new() };
        let patch = |name| format!("{name} = {}\n", at_path(&unpacked(name)));
        let patches: String = OWN_CRATES.split(' ').map(patch).collect();
        format!(
            "\n# Packaged crates name each other by version alone.\n[patch.crates-io]\n{patches}"
        )
    }
}

fn unpacked(name: &str) -> PathBuf {
    source().with_file_name(format!("{name}-{VERSION}"))
}

fn at_path(path: &Path) -> String {
    format!("{{ path = {} }}", quoted(&path.to_string_lossy()))
}

/// JSON's strings are also TOML's.
fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_the_last_part_and_must_suit_cargo() {
        let name = |directory| package_name(Path::new(directory)).ok();
        assert_eq!(name("some where/my-app_2/").as_deref(), Some("my-app_2"));
        let bad =
            ["", "/", "2fast", "-a", "a b", "a.rs", "é", "fn", "test", "deps", "codelet_core"];
        assert_eq!(bad.map(name), [const { None }; 11]);
    }

    #[test]
    fn only_a_new_or_empty_directory_is_used() {
        let parent = tempfile::tempdir().unwrap();
        let new = |name| run(&Arguments { directory: parent.path().join(name) }).is_ok();
        fs::create_dir(parent.path().join("empty")).unwrap();
        create(&parent.path().join("used/file"), "mine").unwrap();
        assert_eq!(
            ["empty", "a/b", "a/b", "used", "used/file"].map(new),
            [true, true, false, false, false]
        );
        assert_eq!(fs::read_dir(parent.path().join("used")).unwrap().count(), 1);
        assert_eq!(fs::read_to_string(parent.path().join("used/file")).unwrap(), "mine");
    }
}
