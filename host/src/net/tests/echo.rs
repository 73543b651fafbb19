//! A runtime that answers questions about itself, and repeats anything else.

use std::io::{self, Read, Write};
use std::time::Duration;
use std::{process, thread};

use codelet_core::kernel::Image;

use super::in_good_time;
use crate::net::{Contact, Lobby, Secured, dial, wire};

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = serve_if_runtime;

extern "C" fn serve_if_runtime() {
    // SAFETY: before `main`, there is one thread.
    let Some(lobby) = (unsafe { Lobby::from_env(&Image::EMPTY) }) else { return };
    let lobby: &Lobby = Box::leak(Box::new(lobby.unwrap()));
    while let Ok(caller) = lobby.accept(Duration::from_secs(1)) {
        if let Some(caller) = caller {
            thread::spawn(|| Talk::new(caller).answer(lobby));
        }
    }
    process::exit(0);
}

pub struct Talk(pub Secured);

impl Talk {
    pub fn new(secured: Secured) -> Self {
        assert!(!secured.tls.is_handshaking() && secured.socket.nodelay().unwrap());
        Self(secured)
    }

    pub fn ask(&mut self, question: &str) -> io::Result<String> {
        wire::send(self, &question)?;
        wire::receive(self)
    }

    fn answer(mut self, lobby: &Lobby) -> io::Result<()> {
        loop {
            let question: String = wire::receive(&mut self)?;
            let answer = match question.split_once(' ').unwrap_or((&question, "")) {
                ("who", _) => format!("{} with {}", lobby.name(), lobby.placement()),
                ("pid", _) => process::id().to_string(),
                ("exit", _) => process::exit(0),
                ("ask", other) => {
                    let other: Contact = serde_json::from_str(other)?;
                    Self::new(dial(&other, lobby.key(), in_good_time())?).ask("who")?
                }
                _ => question,
            };
            wire::send(&mut self, &answer)?;
        }
    }
}

impl Read for Talk {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Secured { socket, tls } = &mut self.0;
        loop {
            match tls.reader().read(buffer) {
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {
                    tls.complete_io(socket)?
                }
                outcome => return outcome,
            };
        }
    }
}

impl Write for Talk {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.tls.writer().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.tls.complete_io(&mut self.0.socket).map(drop)
    }
}
