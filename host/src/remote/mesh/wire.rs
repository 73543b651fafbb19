//! An ordered stream of bytes to one other machine, which never blocks.

use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;

use crate::net::Secured;

/// Takes bytes as they come. An error of its own ends the read.
pub type Sink<'a> = &'a mut dyn FnMut(&[u8]) -> io::Result<()>;

pub trait Wire: Send {
    /// Takes all of `bytes`, and starts on sending them.
    fn send(&mut self, bytes: &[u8]) -> io::Result<()>;
    /// Sends more of what it has taken, and returns whether it is ready for more.
    fn flush(&mut self) -> io::Result<bool>;
    /// Reads some of what has come, and returns whether anything had.
    fn receive(&mut self, sink: Sink<'_>) -> io::Result<bool>;
    /// Whether what it has taken moves only while it is polled.
    fn is_sending(&self) -> bool {
        false
    }
    /// What to wait on. A wire that has none must be polled.
    fn socket(&self) -> Option<Arc<TcpStream>>;
    /// Tells the other end that nothing follows, and returns whether that is seen to.
    fn close(&mut self) -> bool;
}

/// The most that is read at once, so that a sender is not kept from the link for long.
const READ: usize = 128 << 10;

pub struct Tls {
    socket: Arc<TcpStream>,
    session: rustls::Connection,
    /// rustls would ask the kernel for 4 KiB at a time.
    buffer: Box<[u8]>,
}

impl Tls {
    pub fn open(Secured { socket, tls: mut session }: Secured) -> io::Result<Box<dyn Wire>> {
        socket.set_nonblocking(true)?;
        session.set_buffer_limit(None);
        Ok(Box::new(Self { socket: Arc::new(socket), session, buffer: vec![0; READ].into() }))
    }
}

pub fn hung_up() -> io::Error {
    io::Error::new(ErrorKind::UnexpectedEof, "it hung up")
}

fn unless_blocked<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(cause) if matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}

impl Wire for Tls {
    fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.session.writer().write_all(bytes)
    }

    fn flush(&mut self) -> io::Result<bool> {
        while self.session.wants_write() {
            if unless_blocked(self.session.write_tls(&mut Quiet(&self.socket)))?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn receive(&mut self, sink: Sink<'_>) -> io::Result<bool> {
        let size = unless_blocked((&*self.socket).read(&mut self.buffer))?;
        let (mut sealed, mut has_come) = (&self.buffer[..size.unwrap_or(0)], size.is_some());
        // The handshake may have left some.
        loop {
            while let Some(plain) = unless_blocked(self.session.reader().into_first_chunk())? {
                let size = Some(plain.len()).filter(|&size| size > 0).ok_or_else(hung_up)?;
                sink(plain)?;
                self.session.reader().consume(size);
                has_come = true;
            }
            if sealed.is_empty() {
                return if size == Some(0) { Err(hung_up()) } else { Ok(has_come) };
            }
            self.session.read_tls(&mut sealed)?;
            self.session.process_new_packets().map_err(io::Error::other)?;
        }
    }

    fn socket(&self) -> Option<Arc<TcpStream>> {
        Some(self.socket.clone())
    }

    fn close(&mut self) -> bool {
        // Hanging up on unread bytes would have the kernel throw away those that are unsent.
        self.socket.shutdown(Shutdown::Write).is_err() || self.receive(&mut |_| Ok(())).is_err()
    }
}

impl Drop for Tls {
    fn drop(&mut self) {
        // It fails only if the other end has gone already.
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}

/// Writes without `SIGPIPE`, which `writev` would raise where `main` has not had it ignored.
struct Quiet<'a>(&'a TcpStream);

impl Write for Quiet<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn write_vectored(&mut self, pieces: &[io::IoSlice<'_>]) -> io::Result<usize> {
        use rustix::net::{SendFlags, sendmsg};
        Ok(sendmsg(self.0, pieces, &mut Default::default(), SendFlags::NOSIGNAL)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
