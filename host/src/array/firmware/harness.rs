//! Running the tests of an image that `codelet::tests!` has made, each on a fresh board.

use std::env;
use std::path::Path;
use std::time::{Duration, Instant};

use codelet_core::mailbox::Port;
use codelet_core::package::{Body, Endpoint, Invocation, Package, Reply};
use codelet_core::window::Layout;
use codelet_linker::board::VARIABLE;

use super::{Logs, Program, refusal};
use crate::Error;
use crate::array::Kind;
use crate::array::machine::Machine;

/// Enough to race, and few enough for a small host.
const CORES: usize = 4;
/// A board lists its tests at once, however short the time that each is given.
const LIST_TIME: Duration = Duration::from_secs(20);

/// An image of tests, and the board that it was linked for.
pub struct Harness {
    kind: Kind,
    program: Program,
    cores: usize,
}

/// One of its tests.
pub struct Test {
    /// The path of its function. A standalone program is one test, and has none.
    pub name: String,
    index: u32,
    /// Part of the message with which it must panic or trap.
    fails_with: Option<String>,
}

/// How a boot has ended.
enum Ending {
    /// With this text from the cores.
    Returned(String),
    Halted {
        core: usize,
        cause: String,
    },
    Overdue,
}

impl Harness {
    /// Its board is a built-in one, or the one that `CODELET_BOARD` names.
    pub fn open(path: &Path, cores: Option<usize>) -> Result<Self, Error> {
        let name = env::var(VARIABLE).ok().filter(|name| !name.is_empty());
        let name = name.or_else(|| Program::built_in_board(path)).ok_or_else(|| {
            refusal(
                path,
                format_args!("it is no image for a built-in board, and {VARIABLE} is not set"),
            )
        })?;
        let kind = Kind::find(&name).map_err(Error::Placement)?;
        let cores = cores.unwrap_or(CORES.min(kind.cores));
        if !(1..=kind.cores).contains(&cores) {
            return Err(Error::Placement(format!("{name} has from 1 to {} cores", kind.cores)));
        }
        Ok(Self { program: Program::open(&kind, path)?, kind, cores })
    }

    /// Asks the image for its tests.
    pub fn tests(&self) -> Result<Vec<Test>, Error> {
        let Ending::Returned(list) = self.boot(&self.kind.name, u32::MAX, LIST_TIME)? else {
            let cause =
                "the image needs a host: only `codelet::tests!` and `standalone!` boot alone";
            return Err(Error::Placement(cause.into()));
        };
        let test = |(entry, index): (&str, u32)| match entry.split_once(' ') {
            Some((name, message)) => {
                Test { name: name.into(), index, fails_with: Some(message.into()) }
            }
            None => Test { name: entry.into(), index, fails_with: None },
        };
        Ok(list.split_terminator('\0').zip(0..).map(test).collect())
    }

    /// Runs a test, with its logs on stderr, and says why it failed if it did.
    pub fn run(&self, test: &Test, timeout: Duration) -> Result<(), String> {
        let name = if test.name.is_empty() { "core" } else { &test.name };
        let ending = self.boot(name, test.index, timeout).map_err(|it| it.to_string())?;
        match (ending, &test.fails_with) {
            (Ending::Returned(_), None) => Ok(()),
            (Ending::Halted { cause, .. }, Some(wanted)) if cause.contains(wanted) => Ok(()),
            (Ending::Returned(_), Some(wanted)) => Err(format!("it did not fail with {wanted:?}")),
            (Ending::Halted { core, cause }, _) => Err(format!("core {core}: {cause}")),
            (Ending::Overdue, _) => Err(format!("it did not end within {timeout:?}")),
        }
    }

    fn boot(&self, name: &str, function: u32, timeout: Duration) -> Result<Ending, Error> {
        let Self { ref kind, ref program, cores } = *self;
        let layout = Layout { units: cores, polls: 0, call_words: 0, local: 0 };
        let format = |window: &crate::data::Window| layout.format(&**window);
        let (mut machine, window, bells) = kind.boot(cores, &program.elf, format)?;
        let port = Port::open(window, layout, Endpoint::HOST, bells);
        for destination in (0..cores).map(Endpoint::unit) {
            let (source, reply) = (Endpoint::HOST, Reply { to: Endpoint::HOST, slot: 0 });
            let body = Body::Call(Invocation { function, ..Invocation::default() });
            let package = Package { source, destination, generation: 0, reply, body };
            assert!(port.send(&package), "a new mailbox has room");
        }

        let (mut logs, mut texts) = (Logs::new(program, cores), vec![Vec::new(); cores]);
        let (start, mut running, mut has_ended) = (Instant::now(), cores, false);
        while let Some(left) = timeout.checked_sub(start.elapsed()) {
            let Some(package) = port.receive().map_err(|cause| kind.error(cause))? else {
                if has_ended {
                    return Err(kind.error(machine.epitaph()));
                }
                port.sleep(
                    || false,
                    || has_ended = Machine::wait(Some(&machine), None, Some(left.min(LIST_TIME))),
                );
                continue;
            };
            let core = package.source.as_unit().unwrap_or_default();
            let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
            match package.body {
                Body::Log(bytes) => logs.print(core, &format!("{name}/{core}"), &bytes),
                Body::Text(bytes) => texts[core].extend(bytes),
                Body::Done if running > 1 => running -= 1,
                Body::Done => return Ok(Ending::Returned(text(&texts[0]))),
                _ => {
                    return Ok(Ending::Halted {
                        core,
                        cause: program.explain(&text(&texts[core])),
                    });
                }
            }
        }
        Ok(Ending::Overdue)
    }
}
