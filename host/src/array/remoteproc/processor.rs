//! Starting and stopping a processor, through `/sys/class/remoteproc`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use super::sysfs;

const CLASS: &str = "/sys/class/remoteproc";
/// Where the kernel looks for the file that it is told to load.
const FIRMWARE: &str = "/lib/firmware";

pub struct Processor {
    directory: PathBuf,
    /// The file that has our firmware. By this name a later program knows what was left running.
    firmware: String,
    /// The attributes that have been changed, and what they were.
    changed: Vec<(&'static str, String)>,
}

impl Processor {
    /// The one whose `name` attribute or directory has this name.
    pub fn find(name: &str) -> io::Result<Self> {
        let all = sysfs::list(CLASS).into_iter().map(|directory| {
            let number = directory.file_name().unwrap_or_default().display().to_string();
            Ok((sysfs::read(&directory.join("name"))?, number, directory))
        });
        let all = all.collect::<io::Result<Vec<_>>>()?;
        let found = Vec::from_iter(all.iter().filter(|it| it.0 == name || it.1 == name));
        if let [(_, number, directory)] = found[..] {
            let firmware = format!("codelet-{number}.elf");
            return Ok(Self { directory: directory.clone(), firmware, changed: Vec::new() });
        }
        let all = Vec::from_iter(all.iter().map(|(name, number, _)| format!("{number} ({name})")));
        Err(io::Error::other(match (found.len(), all.join(", ")) {
            (_, all) if all.is_empty() => {
                format!("{CLASS} lists no processor: is this the board, with its device tree?")
            }
            (0, all) => format!("no processor is named `{name}`; {CLASS} has {all}"),
            (_, all) => format!("several processors are named `{name}`: name one of {all}"),
        }))
    }

    fn read(&self, attribute: &str) -> io::Result<String> {
        sysfs::read(&self.directory.join(attribute))
    }

    fn write(&self, attribute: &str, text: &str) -> io::Result<()> {
        sysfs::write(&self.directory.join(attribute), text)
    }

    fn change(&mut self, attribute: &'static str, text: &str) -> io::Result<()> {
        let before = self.read(attribute)?;
        self.write(attribute, text).map(|()| self.changed.push((attribute, before)))
    }

    fn is_ours(&self) -> io::Result<bool> {
        Ok(self.read("firmware")? == self.firmware)
    }

    pub fn is_alive(&self) -> bool {
        self.read("state").is_ok_and(|state| ["running", "suspended"].contains(&&*state))
    }

    /// Stops what a program that was killed has left running. Any other firmware is left alone.
    pub fn vacate(&self, disarm: impl FnOnce()) -> io::Result<()> {
        if self.is_ours()? {
            self.stop(disarm)?;
        }
        match &*self.read("state")? {
            "offline" => Ok(()),
            _ => Err(io::Error::other(format!(
                "{self}, with the firmware `{}`: if nothing needs that, write `stop` to {}",
                self.read("firmware")?,
                self.directory.join("state").display()
            ))),
        }
    }

    pub fn start(&mut self, elf: &[u8]) -> io::Result<()> {
        let path = Path::new(FIRMWARE).join(&self.firmware);
        let written = fs::File::create(&path).and_then(|mut file| file.write_all(elf));
        written.map_err(|cause| sysfs::blame("write", &path, cause))?;
        self.change("firmware", &self.firmware.clone())?;
        // The kernel would boot a crashed core again on its old mail, and calls would run twice.
        self.change("recovery", "disabled")?;
        self.write("state", "start")
            .map_err(|cause| io::Error::other(format!("{cause}; `dmesg` says why")))
    }

    /// `disarm` makes the window one in which the firmware does nothing.
    fn stop(&self, disarm: impl FnOnce()) -> io::Result<()> {
        let Err(refusal) = self.write("state", "stop") else { return Ok(()) };
        match &*self.read("state")? {
            "offline" => Ok(()),
            // Many kernels stop a crashed core only once it has been booted again.
            "crashed" => {
                disarm();
                self.write("recovery", "recover")?;
                self.write("state", "stop")
            }
            _ => Err(refusal),
        }
    }

    /// Stops it, unless someone has given it other firmware, and leaves it as it was found.
    pub fn finish(&mut self, disarm: impl FnOnce()) -> io::Result<()> {
        let is_ours = self.is_ours()?;
        if is_ours {
            self.stop(disarm)?;
        }
        // The core has stopped, which is all that matters.
        let _ = fs::remove_file(Path::new(FIRMWARE).join(&self.firmware));
        for (attribute, before) in self.changed.iter().filter(|it| is_ours || it.0 != "firmware") {
            let _ = self.write(attribute, before);
        }
        Ok(())
    }
}

/// Such as `remoteproc0 is crashed`.
impl fmt::Display for Processor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let number = self.directory.file_name().unwrap_or_default().display();
        write!(f, "{number} is {}", self.read("state").as_deref().unwrap_or("gone"))
    }
}
