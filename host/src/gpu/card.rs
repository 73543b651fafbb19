//! The host's end of one life of a GPU: its dock, its memory, and the wire to its launcher.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::ops::{Deref, Range};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use codelet_core::area::Area;
use codelet_core::batch::{ALIGN, Order};
use codelet_core::dock::{Dock, Totals};
use codelet_core::loan::Rows;
use codelet_core::mailbox::Doorbell;
use codelet_core::package::Endpoint;
use codelet_core::sleep::Lookout;
use rustix::event::{EventfdFlags, eventfd};
use rustix::net::{SendFlags, send};
use serde::{Deserialize, Serialize};

use super::launcher::{Orders, VARIABLE};
use crate::array::{Launched, Machine, announcing_if_slow, has_heartbeats};
use crate::data::{Space, Window, memory_file};
use crate::runtime::lock;

/// The bytes after the dock, through which buffers pass.
const STAGING: usize = 4 << 20;

/// Far longer than that takes to cross.
const PATIENCE: Duration = Duration::from_secs(4);

/// A dock, and then the staging room.
#[derive(Clone)]
pub struct SharedDock(Window);

impl SharedDock {
    const BYTES: usize = size_of::<Dock>() + STAGING;

    pub fn of(memory: Window) -> Self {
        assert!(4 * memory.len() >= Self::BYTES);
        Self(memory)
    }

    pub fn memory(&self) -> &Window {
        &self.0
    }

    pub fn staging(&self, at: usize) -> NonNull<u8> {
        NonNull::from(&*self.0)
            .cast()
            .map_addr(|start| start.saturating_add(size_of::<Dock>() + at))
    }
}

impl Deref for SharedDock {
    type Target = Dock;

    #[inline]
    fn deref(&self) -> &Dock {
        // SAFETY: the mapping is large enough and starts a page, and a dock is all atomics.
        unsafe { &*self.0.as_ptr().cast() }
    }
}

/// What the host asks of a launcher, which answers with a number.
#[derive(Serialize, Deserialize)]
pub enum Request {
    Copy {
        is_upload: bool,
        pieces: Vec<Piece>,
    },
    /// Gives the address of so many more bytes, which follow the last, or 0 if there are none.
    Grow(usize),
}

/// Rows in the GPU, and where they lie packed in the staging room.
#[derive(Serialize, Deserialize)]
pub struct Piece {
    pub address: u64,
    pub pitch: usize,
    pub staged: usize,
    pub rows: usize,
    pub row_bytes: usize,
}

impl Request {
    /// Memory grows by multiples of this, which any GPU's pages divide.
    pub const GROWTH: usize = 64 << 20;

    pub fn read(wire: &mut impl Read) -> io::Result<Self> {
        let mut bytes = vec![0; read_number(wire)? as usize];
        wire.read_exact(&mut bytes)?;
        postcard::from_bytes(&bytes).map_err(io::Error::other)
    }

    fn ask(&self, mut wire: &UnixStream) -> io::Result<u64> {
        let body = postcard::to_vec(self).map_err(io::Error::other)?;
        let bytes = [&(body.len() as u64).to_le_bytes()[..], &body].concat();
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            rest = &rest[send(wire, rest, SendFlags::NOSIGNAL)?..];
        }
        read_number(&mut wire)
    }
}

fn read_number(wire: &mut impl Read) -> io::Result<u64> {
    let mut bytes = [0; 8];
    wire.read_exact(&mut bytes).map(|()| u64::from_le_bytes(bytes))
}

/// Rows at the host, and the address and the pitch of the same in the GPU.
#[derive(Clone, Copy)]
pub struct Passage {
    pub host: Rows,
    pub address: u64,
    pub pitch: usize,
}

impl Passage {
    /// Cuts it into parts that each fit in the staging room, and whose pitch the driver takes.
    fn parts(mut self) -> impl Iterator<Item = Self> {
        let Rows { start, count, bytes, stride } = self.host;
        if count == 1 || [stride, self.pitch] == [bytes; 2] {
            (self.host, self.pitch) = (Rows::packed(start, 1, count * bytes), count * bytes);
        }
        let Self { host, address, pitch } = self;
        let height =
            if pitch > i32::MAX as usize { 1 } else { (STAGING / host.bytes.max(1)).max(1) };
        (0..host.count).step_by(height).flat_map(move |top| {
            (0..host.bytes).step_by(STAGING).map(move |left| {
                let (bottom, right) =
                    (host.count.min(top + height), host.bytes.min(left + STAGING));
                let address = address + (top * pitch + left) as u64;
                let pitch = if height == 1 { right - left } else { pitch };
                let [top, bottom, left, right] = [top, bottom, left, right].map(|at| at as u64);
                Self { host: host.part(Area { top, bottom, left, right }), address, pitch }
            })
        })
    }
}

pub struct Card {
    pub dock: SharedDock,
    /// How many tasks a block runs side by side.
    pub lanes: usize,
    /// The launcher's doorbell, for while the kernel has ended.
    bell: OwnedFd,
    /// Whoever has it also has the staging room.
    wire: Mutex<UnixStream>,
    space: Mutex<Space>,
}

impl Card {
    /// Starts `image` on so many blocks, once `format` has prepared their window.
    pub fn launch(
        (name, image): (&str, &[u8]),
        (blocks, stack, window_bytes): (usize, usize, u64),
        format: impl FnOnce(&Window),
    ) -> io::Result<Launched> {
        let (window_file, window) = Window::new(window_bytes, 0..window_bytes)?;
        format(&window);
        let size = SharedDock::BYTES.next_multiple_of(64 << 10) as u64;
        let ((dock_file, dock), bell) =
            (Window::new(size, 0..size)?, eventfd(0, EventfdFlags::CLOEXEC)?);
        let (mut image_file, stderr) =
            (memory_file("codelet-ptx")?, memory_file("codelet-stderr")?);
        image_file.write_all(image)?;
        let ((mut machine, host), (mut wire, their_wire)) = (Machine::new()?, UnixStream::pair()?);

        let files = [
            window_file.as_fd(),
            dock_file.as_fd(),
            image_file.as_fd(),
            their_wire.as_fd(),
            bell.as_fd(),
            host.as_fd(),
        ];
        let orders = Orders { blocks, stack, files: files.map(|file| file.as_raw_fd()) };
        // This very binary, even if its file has been replaced since.
        let mut command = Command::new("/proc/self/exe");
        command.arg0(format!("codelet {name}")).env(VARIABLE, serde_json::to_string(&orders)?);
        command.stderr(stderr.try_clone()?);
        machine.stderr = Some(stderr);
        machine.spawn("the GPU's launcher".into(), command, &files)?;
        drop(their_wire);
        let lanes = announcing_if_slow(name, "the driver is compiling the image", || {
            read_number(&mut wire)
        });
        let Ok(lanes) = lanes else {
            return Err(io::Error::other(machine.last_words()));
        };
        let patience = has_heartbeats().then_some(PATIENCE);
        wire.set_read_timeout(patience).and_then(|()| wire.set_write_timeout(patience))?;
        let (dock, wire, space) =
            (SharedDock::of(dock), Mutex::new(wire), Mutex::new(Space::new(0..0)));
        let card = Arc::new(Self { dock, lanes: lanes as usize, bell, wire, space });
        machine.card = Some(card.clone());
        Ok((machine, window, card))
    }

    /// Shows the GPU a new order, or a change to the last.
    #[inline]
    pub fn give(&self, order: Order) {
        // Release: pairs with the porter's poll.
        self.dock.wishes.order.store(order.0, Release);
    }

    /// Sees to it that the kernel runs, and so finds what has been published so far.
    #[inline]
    pub fn wake(&self) {
        if Lookout::new(&self.dock.presence[..]).sight(Dock::PRESENCE).sleep().is_some() {
            // It fails only if it is ringing already.
            let _ = rustix::io::write(&self.bell, &1_u64.to_ne_bytes());
        }
    }

    #[inline]
    pub fn totals(&self, block: usize) -> Totals {
        // Acquire: pairs with the block's rendering of its account.
        Totals::unpack(self.dock.accounts[block].totals.load(Acquire))
    }

    /// `None` if the GPU has no more memory.
    pub fn allocate(self: &Arc<Self>, size: usize) -> Result<Option<Lot>, String> {
        let (size, mut space) = (size.max(1).next_multiple_of(ALIGN), lock(&self.space));
        let mut bytes = space.take(size);
        if bytes.is_none() {
            let more = size.next_multiple_of(Request::GROWTH);
            let address = Self::ask(&lock(&self.wire), &Request::Grow(more))? as usize;
            if address != 0 {
                space.give_back(address..address + more);
                bytes = space.take(size);
            }
        }
        Ok(bytes.map(|bytes| Lot { card: self.clone(), bytes }))
    }

    /// Copies rows to the GPU, or from it.
    ///
    /// # Safety
    /// The host's rows can be read for an upload, and otherwise written. The GPU's are in a [`Lot`].
    pub unsafe fn copy(
        &self,
        is_upload: bool,
        passages: impl Iterator<Item = Passage>,
    ) -> Result<(), String> {
        let (wire, mut parts) = (lock(&self.wire), passages.flat_map(Passage::parts).peekable());
        while parts.peek().is_some() {
            let (mut pieces, mut rows, mut staged) = (Vec::new(), Vec::new(), 0);
            // Each piece takes the driver a few microseconds.
            while let Some(Passage { host, address, pitch }) = parts.next_if(|it| {
                staged + it.host.count * it.host.bytes <= STAGING && pieces.len() < 4096
            }) {
                pieces.push(Piece {
                    address,
                    pitch,
                    staged,
                    rows: host.count,
                    row_bytes: host.bytes,
                });
                rows.push([host, Rows::packed(self.dock.staging(staged), host.count, host.bytes)]);
                staged += host.count * host.bytes;
            }
            // SAFETY: the caller's, and the staging room is this thread's while it has the wire.
            let copy = |&[from, to]: &[Rows; 2]| unsafe { from.copy_to(to) };
            rows.iter().filter(|_| is_upload).for_each(copy);
            Self::ask(&wire, &Request::Copy { is_upload, pieces })?;
            rows.iter().filter(|_| !is_upload).for_each(|&[host, staged]| copy(&[staged, host]));
        }
        Ok(())
    }

    fn ask(wire: &UnixStream, request: &Request) -> Result<u64, String> {
        request.ask(wire).map_err(|_| {
            // A late answer must not pass for another's. This also ends a launcher that is still there.
            let _ = wire.shutdown(Shutdown::Both);
            "the GPU's launcher has stopped answering".into()
        })
    }
}

impl Doorbell for Card {
    fn ring(&self, endpoint: Endpoint) {
        let Some(block) = endpoint.as_unit() else { return };
        // Release: each pairs with a load of the porter's.
        self.dock.rings[block].fetch_add(1, Release);
        self.dock.wishes.news.fetch_add(1, Release);
        self.wake();
    }
}

/// Some of a GPU's memory, until it is dropped.
pub struct Lot {
    pub card: Arc<Card>,
    bytes: Range<usize>,
}

impl Lot {
    pub fn address(&self) -> u64 {
        self.bytes.start as u64
    }
}

impl Drop for Lot {
    fn drop(&mut self) {
        lock(&self.card.space).give_back(self.bytes.clone());
    }
}

#[test]
fn a_passage_is_cut_into_parts_that_fit_and_that_cover_it() {
    let start = NonNull::<u8>::without_provenance(std::num::NonZero::new(1 << 40).unwrap());
    let cut = |count, bytes, stride, pitch| {
        let whole = Passage { host: Rows { start, count, bytes, stride }, address: 1 << 41, pitch };
        Vec::from_iter(whole.parts().map(|Passage { host, address, pitch }| {
            [
                host.start.addr().get() - (1 << 40),
                address as usize - (1 << 41),
                host.count,
                host.bytes,
                pitch,
            ]
        }))
    };
    const M: usize = 1 << 20;
    assert_eq!(cut(3, 0, 8, 8), [[0; 5]; 0]);
    assert_eq!(cut(3, 8, 16, 32), [[0, 0, 3, 8, 32]]);
    assert_eq!(cut(5, M, M, M), [[0, 0, 1, 4 * M, 4 * M], [4 * M, 4 * M, 1, M, M]]);
    assert_eq!(cut(5, M, 2 * M, 3 * M), [[0, 0, 4, M, 3 * M], [8 * M, 12 * M, 1, M, 3 * M]]);
    assert_eq!(cut(2, 8, 16, 1 << 31), [[0, 0, 1, 8, 8], [16, 1 << 31, 1, 8, 8]]);
}
