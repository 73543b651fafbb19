//! A serial port, as a placement names it.

use std::fmt;
use std::fs::{File, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::str::FromStr;

use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::termios::{self, ControlModes, InputModes, OptionalActions};

const BAUD: u32 = 115_200;

/// `PATH` or `PATH@BAUD`.
#[derive(Clone, Debug)]
pub struct Device {
    path: PathBuf,
    baud: u32,
}

impl Device {
    /// Opens it for this program alone: raw, with 8 bits, no parity, one stop bit and no flow
    /// control. It does not block.
    pub fn open(&self) -> Result<Port, String> {
        let flags = (OFlags::NOCTTY | OFlags::NONBLOCK).bits().cast_signed();
        let file = File::options().read(true).write(true).custom_flags(flags).open(&self.path);
        let file = file.map_err(|cause| cause.to_string())?;
        let mut modes = termios::tcgetattr(&file).map_err(|cause| match cause {
            Errno::NOTTY => "it is not a serial port".into(),
            _ => cause.to_string(),
        })?;
        file.try_lock().map_err(|cause| match cause {
            TryLockError::WouldBlock => "it is in use".into(),
            TryLockError::Error(cause) => cause.to_string(),
        })?;
        let port = Port(file);
        modes.make_raw();
        modes.input_modes -= InputModes::IXOFF;
        modes.control_modes -= ControlModes::CSTOPB | ControlModes::CRTSCTS;
        modes.control_modes |= ControlModes::CLOCAL | ControlModes::CREAD;
        let set = modes.set_speed(self.baud);
        set.and_then(|()| termios::tcsetattr(&port.0, OptionalActions::Now, &modes))
            .map_err(|cause| cause.to_string())?;
        Ok(port)
    }
}

/// An open device.
pub struct Port(pub File);

impl Drop for Port {
    /// Closing it would leave the lock with any child that is between `fork` and `exec`.
    fn drop(&mut self) {
        // If it fails, the device has gone.
        let _ = self.0.unlock();
    }
}

impl FromStr for Device {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (path, baud) = match text.rsplit_once('@') {
            Some((path, baud)) => (path, baud.trim().parse().ok().filter(|&baud| baud > 0)),
            None => (text, Some(BAUD)),
        };
        // A number is a count, as every other kind takes.
        let path = Some(path.trim()).filter(|path| !path.bytes().all(|it| it.is_ascii_digit()));
        let advice = "`serial` takes a port and perhaps a rate, as in `serial:/dev/ttyUSB0@115200`";
        path.zip(baud).map(|(path, baud)| Self { path: path.into(), baud }).ok_or(advice.into())
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.path.display(), self.baud)
    }
}
