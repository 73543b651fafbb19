//! `codelet boards`: the boards that a placement can name.

use std::fmt::{self, Display};
use std::fs;

use bytesize::ByteSize;
use codelet::__private::boards::{BUILT_IN, DEVICE_TREES, Description};
use codelet::cli::{self, Failure};
use serde::Serialize;

#[derive(clap::Args)]
pub struct Arguments {
    /// Print this built-in board's file, to start your own from
    board: Option<String>,

    /// Print what Linux's device tree needs for it instead
    #[arg(long, requires = "board")]
    device_tree: bool,

    /// Print one JSON object instead of a table
    #[arg(long, conflicts_with = "board")]
    json: bool,
}

#[derive(Serialize)]
struct List {
    boards: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    name: String,
    target: String,
    cores: u64,
    window: u64,
    about: String,
}

pub fn run(arguments: &Arguments) -> Result<(), Failure> {
    if let Some(name) = &arguments.board {
        let (files, what) = match arguments.device_tree {
            true => (&DEVICE_TREES[..], " that has a device tree"),
            false => (&BUILT_IN[..], ""),
        };
        let unknown =
            || Failure::bad_input(format_args!("no built-in board{what} is named {name:?}"));
        let (_, text) = files.iter().find(|(known, _)| known == name).ok_or_else(unknown)?;
        return cli::print(false, &text.trim_end());
    }
    let paths = fs::read_dir("boards").into_iter().flatten().flatten().map(|entry| entry.path());
    let mut paths = Vec::from_iter(paths.filter(|it| it.extension() == Some("toml".as_ref())));
    paths.sort();
    let own = paths.iter().map(|path| Description::find(&path.to_string_lossy()));
    let all = Description::all().map(Ok).chain(own);
    let row = |Description { name, about, cores, window, board, .. }| {
        let target = board.map_or("the host's".into(), |board| board.target);
        Row { name, target, cores, window, about }
    };
    let boards = all.map(|found| found.map(row)).collect::<Result<_, _>>();
    cli::print(arguments.json, &List { boards: boards.map_err(Failure::bad_input)? })
}

impl Display for List {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.boards.iter().map(|row| row.name.len()).max().unwrap_or(0);
        write!(f, "{:width$}  {:28}  cores  {:>10}", "board", "target", "window")?;
        self.boards.iter().try_for_each(|Row { name, target, cores, window, about }| {
            let window = ByteSize(*window).to_string();
            write!(f, "\n{name:width$}  {target:28}  {cores:5}  {window:>10}  {about}")
        })
    }
}
