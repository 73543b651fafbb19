//! Boards on serial lines. Each is a system of one plane that runs already, and has a thread here.
//!
//! Such a board shares no memory, so it is no unit of a graph's. It reaches only the host, and the
//! other systems take it for lost.

mod device;
mod tether;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::Duration;

use codelet_core::kernel::Image;
use codelet_objects::serial::Lanes;
use codelet_objects::{CallError, Directory, Object, Roster, SystemEntry};

use device::Device;
use tether::{Stop, Tether};

use crate::Error;
use crate::array::{Exchange, has_heartbeats};
use crate::runtime::or_abort;
use crate::universe::spawn;

/// The part of a placement that is about serial lines.
#[derive(Clone, Debug)]
pub struct Serials {
    pub devices: Vec<Device>,
    pub patience: Duration,
}

impl Default for Serials {
    fn default() -> Self {
        Self { devices: Vec::new(), patience: Duration::from_secs(5) }
    }
}

impl Serials {
    /// They come last in the roster.
    pub fn systems(&self) -> impl Iterator<Item = SystemEntry> {
        let entry =
            |name: String| SystemEntry { planes: vec![name.clone()], name, has_fixed_heaps: true };
        (0..self.devices.len()).map(plane_name).map(entry)
    }

    pub fn refuse_abroad(&self) -> Result<(), String> {
        let cause = "a board on a serial line cannot join a universe of several machines";
        if self.devices.is_empty() { Ok(()) } else { Err(cause.into()) }
    }

    /// Attaches to each board, and gives the lanes for each one's system. Nothing is carried until
    /// the tethers are [served](Tethers::serve).
    pub fn attach(
        &self,
        roster: &Roster,
        image: &'static Image,
    ) -> Result<(Vec<Tether>, HashMap<u16, Lanes>), Error> {
        let first = (roster.systems.len() - self.devices.len()) as u16;
        let patience = has_heartbeats().then_some(self.patience);
        let attach = |(device, system): (&Device, u16)| {
            let opened = Tether::open(device.clone(), (roster.clone(), system), image, patience);
            opened.map(|(tether, lanes)| (tether, (system, lanes)))
        };
        self.devices.iter().zip(first..).map(attach).collect()
    }
}

fn plane_name(index: usize) -> String {
    format!("serial/{index}")
}

/// The threads that serve the boards. Dropping it detaches from those.
pub struct Tethers(Vec<(Arc<Stop>, JoinHandle<()>)>);

impl Tethers {
    /// The exchange must be there.
    pub fn serve(tethers: Vec<Tether>, exchange: &Arc<OnceLock<Exchange>>) -> Result<Self, Error> {
        let mut threads = Self(Vec::new());
        for (index, tether) in tethers.into_iter().enumerate() {
            let (stop, exchange) = (tether.stop.clone(), exchange.clone());
            let serve = move || or_abort(|| tether.serve(exchange.wait()));
            threads.0.push((stop, spawn(plane_name(index), serve)?));
        }
        Ok(threads)
    }

    /// Asks every board, so that a name which two have is never taken to mean the wrong one.
    pub fn find<T: Object>(&self, planes: &Directory, name: &str) -> Result<T::Handle, CallError> {
        let ask = |index| Ok(planes.context(&plane_name(index))?.find_raw::<T>(name));
        let asked = (0..self.0.len()).map(ask).collect::<Result<Vec<_>, CallError>>()?;
        let answers = Vec::from_iter(asked.into_iter().map(|it| it.ready().wait().map(|()| it)));
        let (mut found, mut refusals) = (Vec::new(), Vec::new());
        for answer in answers {
            match answer {
                Ok(handle) => found.push(handle),
                Err(CallError::Invalid(refusal)) => refusals.push(refusal),
                Err(other) => return Err(other),
            }
        }
        let cause = match &found[..] {
            [only] => return Ok(T::handle(only.clone())),
            [one, other, ..] => {
                let (one, other) = (one.owner(), other.owner());
                format!("both {one} and {other} publish \"{name}\": use one plane's own `find`")
            }
            [] if refusals.is_empty() => {
                format!(
                    "there is no \"{name}\": the placement has no `serial:` board to publish it"
                )
            }
            [] => refusals.join("; "),
        };
        Err(CallError::Invalid(cause))
    }
}

impl Drop for Tethers {
    fn drop(&mut self) {
        self.0.iter().for_each(|(stop, _)| stop.ask());
        let own = std::thread::current().id();
        for (_, thread) in self.0.drain(..).filter(|(_, thread)| thread.thread().id() != own) {
            // A panic on it has aborted the process already.
            let _ = thread.join();
        }
    }
}
