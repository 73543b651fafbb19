//! The host's end of a running array: starting it, checking it, and reading its logs.

use std::cell::Cell;
use std::env;
use std::sync::Arc;
use std::time::{Duration, Instant};

use codelet_core::heartbeat;
use codelet_core::job::Job;
use codelet_core::kernel::{Fingerprint, Function, Image, Service};
use codelet_core::mailbox::{Bells, Doorbell, Port};
use codelet_core::memory::LINE;
use codelet_core::package::{Body, Endpoint, Invocation, Package, Reply};
use codelet_core::window::{Identity, Layout, VERSION};
use codelet_objects::link::{self, Charter};

use super::firmware::Logs;
use super::machine::Machine;
use super::{Array, Program, process};
use crate::Error;
use crate::data::Window;
use crate::description::signature;
use crate::runtime::Bell;

/// It takes about 50 ms on an idle machine.
pub const BOOT_TIME: Duration = Duration::from_secs(20);

/// How often a busy unit shows that it is alive.
pub const BEAT: Duration = Duration::from_millis(250);

/// The most that is kept of a unit's message.
pub const MAX_MESSAGE: usize = 16 << 10;

/// The packages that are read between looks at the clock, while the units boot.
const MOST_AT_ONCE: usize = 64;

pub type UnitBells = Arc<dyn Doorbell + Send + Sync>;
pub type Launched = (Machine, Window, UnitBells);
pub type Switchboard = link::Switchboard<Window, UnitBells>;

/// Whether a peer that is silent is to be taken for dead.
pub fn has_heartbeats() -> bool {
    !env::var("CODELET_HEARTBEATS").is_ok_and(|word| word.eq_ignore_ascii_case("off"))
}

/// All that it takes to start an array.
pub struct Blueprint {
    pub array: Array,
    pub layout: Layout,
    charter: Charter,
    pub program: Program,
    image: &'static Image,
    has_heartbeats: bool,
}

impl Blueprint {
    /// `is_crowded` says that the units cannot each have a CPU.
    pub fn new(
        array: Array,
        program: Program,
        image: &'static Image,
        charter: Charter,
        is_crowded: bool,
    ) -> Result<Self, Error> {
        // A process yields between polls, which a hart cannot.
        let polls = match (array.is_one_system(), is_crowded) {
            (true, true) => 20,
            (true, false) => 2000,
            (false, _) => 10_000,
        };
        let call_words = charter.words().next_multiple_of(LINE);
        let layout = Layout {
            units: array.units,
            polls,
            call_words: call_words as u32,
            local: array.kind.local_bytes as u32,
        };
        if call_words + layout.calls() + array.kind.buffer_bytes / 4
            > array.kind.window as usize / 4
        {
            let cause = format!("{} has no room for queues to so many planes", array.name());
            return Err(Error::Placement(cause));
        }
        Ok(Self { array, layout, charter, program, image, has_heartbeats: has_heartbeats() })
    }
}

/// Finds each of the host's functions among an image's hashes. `describe` gives a signature of that
/// image's, if it can.
pub fn match_functions(
    image: &Image,
    theirs: &[[u64; 2]],
    describe: impl Fn(u64) -> Option<String>,
) -> Result<Vec<Option<u32>>, String> {
    let find = |function: &Function| {
        let index = theirs.iter().position(|&[fingerprint, _]| fingerprint == function.fingerprint);
        let is_namesake = |&[fingerprint, name]: &[u64; 2]| {
            name == Fingerprint::of(function.name).0 && image.index_of(fingerprint).is_none()
        };
        // An image may leave kernels out, and its units are then not given those.
        let is_left_out =
            matches!(function.service, Service::Kernel(_)) && !theirs.iter().any(is_namesake);
        match index {
            None if !is_left_out => {
                let namesake = theirs.iter().find(|&function| is_namesake(function));
                let theirs = namesake.and_then(|&[fingerprint, _]| describe(fingerprint));
                Err(mismatch(function.name, function.fingerprint, theirs))
            }
            _ => Ok(index.map(|index| index as u32)),
        }
    };
    let functions = image.functions.iter().map(find).collect::<Result<Vec<_>, _>>()?;
    match image.functions.first().filter(|_| functions.iter().all(Option::is_none)) {
        Some(first) => {
            Err(format!("the image has no `{}`, nor anything else of the host's", first.name))
        }
        None => Ok(functions),
    }
}

/// Says that an image lacks a function of this program's, and has `theirs` in its place.
pub fn mismatch(name: &str, fingerprint: u64, theirs: Option<String>) -> String {
    let sides = [("host", signature(fingerprint, &[], None)), ("image", theirs)].into_iter();
    let sides = sides.filter_map(|(side, it)| Some(format!("\n  the {side} has {}", it?)));
    format!("the image has no `{name}` with the host's signature{}", String::from_iter(sides))
}

pub struct Link<'a> {
    /// First, so that the units have stopped before anything else goes.
    pub machine: Machine,
    pub port: Port<Window, UnitBells>,
    pub switchboard: Arc<Switchboard>,
    /// The units' index for each function of the host's table that they have.
    pub functions: Vec<Option<u32>>,
    /// The [digest](process::digest) of the units' own table.
    digest: u64,
    logs: Logs<'a>,
    has_ended: Cell<bool>,
}

impl<'a> Link<'a> {
    pub fn start(blueprint: &'a Blueprint) -> Result<Self, Error> {
        let mut link = Self::launch(blueprint, |_| ())?;
        link.greet(blueprint)?;
        link.rehearse(blueprint).map_err(|cause| blueprint.array.kind.error(cause))?;
        Ok(link)
    }

    /// Starts the units, once `prepare` has seen their window. Calls may follow at once, and jobs
    /// after [`greet`](Self::greet).
    pub fn launch(blueprint: &'a Blueprint, prepare: impl FnOnce(&Window)) -> Result<Self, Error> {
        let Blueprint { array, layout, charter, program, image, has_heartbeats } = blueprint;
        let (kind, layout) = (&*array.kind, *layout);
        let format = |window: &Window| {
            charter.format(&**window, layout);
            layout.format(&**window);
            if *has_heartbeats {
                heartbeat::ask(&**window, BEAT);
            }
            prepare(window);
        };
        let (machine, window, bells) = match &kind.board {
            Some(_) => kind.boot(array.units, &program.elf, format)?,
            None => process::launch(array, image, format)
                .map_err(|cause| kind.error(format!("cannot start a process: {cause}")))?,
        };
        let switchboard =
            Switchboard::new(charter.clone(), Bells::new(window.clone(), layout, bells.clone()));
        let port = Port::open(window, layout, Endpoint::HOST, bells);
        let logs = Logs::new(program, layout.units);
        let (functions, digest, has_ended) = Default::default();
        Ok(Self { machine, port, switchboard, functions, digest, logs, has_ended })
    }

    /// Waits until the image has said what it has, and checks that.
    pub fn greet(&mut self, blueprint: &Blueprint) -> Result<(), Error> {
        let identity = self.await_boot(|link| Ok(Identity::read(&*link.port.memory)));
        let functions = identity.and_then(|identity| self.check_image(identity, blueprint));
        self.functions = functions.map_err(|cause| blueprint.array.kind.error(cause))?;
        Ok(())
    }

    /// Starts another process in the place of one that has ended. Its mail must have been read.
    pub fn replace_process(&mut self, unit: usize) -> std::io::Result<()> {
        self.port.forget(Endpoint::unit(unit));
        // If another has ended too, the next wait finds that.
        self.has_ended.set(false);
        process::relaunch(self, unit, self.digest)
    }

    /// Waits until `look` finds something, for as long as a boot may take.
    fn await_boot<T>(
        &mut self,
        mut look: impl FnMut(&mut Self) -> Result<Option<T>, String>,
    ) -> Result<T, String> {
        let deadline = Instant::now() + BOOT_TIME;
        loop {
            if let Some(found) = look(self)? {
                return Ok(found);
            }
            if self.has_ended() {
                return Err(self.machine.epitaph());
            }
            let Some(left) = deadline.checked_duration_since(Instant::now()) else {
                return Err(format!("the image said nothing for {BOOT_TIME:?}: is it codelet's?"));
            };
            self.port.sleep(|| false, || self.wait(None, Some(left)));
        }
    }

    /// Has each unit refuse a job for no kernel. Then it has booted, and an emulator has translated
    /// the way to a kernel and back, which would otherwise hold up the first run.
    fn rehearse(&mut self, Blueprint { array, program, .. }: &Blueprint) -> Result<(), String> {
        let names: Vec<_> = array.unit_names().collect();
        for unit in 0..names.len() {
            // One at a time, since the least memory for buffers has room for few.
            let job = Job { at: self.port.layout.jobs() };
            job.open(&*self.port.memory);
            let call = Invocation { function: u32::MAX, job: job.at as u32, ..Default::default() };
            let (source, destination) = (Endpoint::HOST, Endpoint::unit(unit));
            let (reply, body) = (Reply { to: source, slot: 0 }, Body::Call(call));
            if !self.port.send(&Package { source, destination, generation: 0, reply, body }) {
                return Err("a unit's mailbox is full before its first call".into());
            }
            let mut words = vec![Vec::new(); names.len()];
            self.await_boot(|link| {
                for _ in 0..MOST_AT_ONCE {
                    let package = link.port.receive().map_err(|cause| cause.to_string())?;
                    let Some(Package { source, body, .. }) = package else { break };
                    let source = source.as_unit().ok_or("a unit sent a stray package")?;
                    let said = &mut words[source];
                    match body {
                        Body::Failed if source == unit => return Ok(Some(())),
                        Body::Log(bytes) => link.print_log(source, &names[source], &bytes),
                        Body::Text(text) => said.extend(text.iter().take(MAX_MESSAGE - said.len())),
                        Body::Halted => {
                            let cause = program.explain(&String::from_utf8_lossy(said));
                            return Err(format!("{} {cause}", names[source]));
                        }
                        _ => {}
                    }
                }
                Ok(None)
            })?;
        }
        Ok(())
    }

    fn check_image(
        &mut self,
        identity: Identity,
        Blueprint { array, program, image, .. }: &Blueprint,
    ) -> Result<Vec<Option<u32>>, String> {
        if identity.version != VERSION {
            let version = identity.version;
            return Err(format!("the image speaks protocol {version}, and the host {VERSION}"));
        }
        let theirs: Vec<_> = identity.fingerprints(&*self.port.memory, self.port.layout).collect();
        self.digest = process::digest(theirs.iter().map(|&[fingerprint, _]| fingerprint));
        let describe = |fingerprint| signature(fingerprint, &program.elf, array.image.as_deref());
        match_functions(image, &theirs, describe)
    }

    /// Whether a wait has found that one of its processes is gone.
    pub fn has_ended(&self) -> bool {
        self.has_ended.get()
    }

    /// Blocks until a unit or `bell` rings, a process ends, or the time is up.
    pub fn wait(&self, bell: Option<&Bell>, timeout: Option<Duration>) {
        self.has_ended.set(Machine::wait(Some(&self.machine), bell, timeout));
    }

    /// Decodes part of a unit's log, and prints the messages that it completes.
    pub fn print_log(&mut self, unit: usize, name: &str, bytes: &[u8]) {
        self.logs.print(unit, name, bytes);
    }
}
