//! `codelet status`.

use std::{fmt, fs};

use codelet::cli::{self, Failure};
use codelet::{Snapshot, Wait};
use serde::Serialize;

use super::graph_file::Excerpt;

pub const EXAMPLES: &str = "\
Examples:
  codelet status
  watch codelet status $(pidof heat)";

#[derive(clap::Args)]
pub struct Arguments {
    /// The program's process id [default: each of your own on this machine]
    pid: Option<u32>,

    /// Print one JSON object instead of tables
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Status {
    universes: Vec<Universe>,
}

#[derive(Serialize)]
struct Universe {
    pid: u32,
    command: String,
    #[serde(flatten)]
    snapshot: Option<Snapshot>,
    /// Why it gave no snapshot.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

pub fn run(&Arguments { pid, json }: &Arguments) -> Result<(), Failure> {
    let answers = codelet::Universe::ask_all(pid);
    let answers =
        answers.map_err(|cause| Failure::failed(format!("cannot list sockets: {cause}")))?;
    if let (Some(pid), []) = (pid, &answers[..]) {
        let advice = "`codelet status` lists those that there are";
        return Err(Failure::bad_input(format!(
            "process {pid} has no universe of yours: {advice}"
        )));
    }
    let universes = answers.into_iter().map(|(pid, snapshot)| {
        let command = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        let command =
            String::from_utf8_lossy(&command).replace(char::is_control, " ").trim_end().into();
        let error = snapshot.as_ref().err().map(ToString::to_string);
        Universe { pid, command, snapshot: snapshot.ok(), error }
    });
    cli::print(json, &Status { universes: universes.collect() })
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &Vec::from_iter(self.universes.iter().map(Universe::to_string))[..] {
            [] => f.write_str("None of your programs has a universe running on this machine."),
            universes => f.write_str(&universes.join("\n\n")),
        }
    }
}

impl fmt::Display for Universe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "process {}: {}", self.pid, self.command)?;
        self.error.iter().try_for_each(|error| write!(f, "\n{error}"))?;
        let Some(Snapshot { subsystems, planes, waits, .. }) = &self.snapshot else {
            return Ok(());
        };
        let units = subsystems.iter().flat_map(|manager| {
            manager.units.iter().enumerate().map(move |(index, unit)| {
                let once = |text: String| if index == 0 { text } else { String::new() };
                let tasks = unit.tasks.iter().map(|task| Excerpt::of(task).to_string());
                [
                    once(manager.name.clone()),
                    once(manager.ready.to_string()),
                    unit.name.clone(),
                    format!("{:?}", unit.state).to_lowercase(),
                    unit.tasks_run.to_string(),
                    Vec::from_iter(tasks).join(", "),
                ]
            })
        });
        table(f, ["manager", "ready", "unit", "state", "has run", "tasks"], units)?;

        let planes = planes.iter().map(|plane| {
            [
                plane.system.clone(),
                plane.name.clone(),
                plane.objects.map_or("?".into(), |objects| objects.to_string()),
                plane.calls_in_flight.to_string(),
                plane.calls_held.to_string(),
                plane.restarts.to_string(),
                plane.lost.as_ref().map_or(String::new(), |cause| Excerpt::of(cause).to_string()),
            ]
        });
        table(f, ["system", "plane", "objects", "calls sent", "held", "restarts", "lost"], planes)?;

        let wait = |Wait { task, waits_for, .. }: &Wait| {
            [task, waits_for].map(|it| Excerpt::of(it).to_string())
        };
        table(f, ["task", "waits for"], waits.iter().map(wait))
    }
}

/// Writes nothing if there are no rows.
fn table<const N: usize>(
    f: &mut fmt::Formatter<'_>,
    heads: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> fmt::Result {
    let rows = Vec::from_iter([heads.map(String::from)].into_iter().chain(rows));
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [_; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
    let lines = rows.iter().map(|row| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        String::from_iter(cells).trim_end().to_owned()
    });
    if rows.len() > 1 { write!(f, "\n\n{}", Vec::from_iter(lines).join("\n")) } else { Ok(()) }
}
