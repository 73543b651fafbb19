//! QEMU with the motor's firmware, and a cable of variable quality from its UART to a pseudo-terminal.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};
use std::{env, thread};

use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
use serde_json::Value;

/// The binary of `examples/motor` that `MOTOR` names, built where a host builds its own.
static FIRMWARE: LazyLock<PathBuf> = LazyLock::new(|| {
    let name = env::var("MOTOR").unwrap_or("plain".into());
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([
        "build",
        "--locked",
        "--release",
        "--target=thumbv7em-none-eabihf",
        "--package=motor",
    ]);
    cargo.args(["--bin", &name, "--features", &name, "--message-format=json-render-diagnostics"]);
    cargo.env("CARGO_BUILD_BUILD_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("../firmware"));
    cargo.env("CARGO_PROFILE_RELEASE_DEBUG", "line-tables-only");
    cargo.env("CARGO_PROFILE_RELEASE_STRIP", "false");
    let output =
        cargo.env("CARGO_ENCODED_RUSTFLAGS", "").env("CODELET_BOARD", "").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let mut messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    messages.find_map(|message| message.ok()?["executable"].as_str().map(PathBuf::from)).unwrap()
});

#[derive(Default)]
pub struct Cable {
    /// It drops one byte in so many, and flips a bit in as many more. At 0 it is perfect, and at 1 cut.
    pub one_in: AtomicU32,
    pub dropped: AtomicU32,
    pub flipped: AtomicU32,
}

impl Cable {
    /// Carries bytes one way, until an end closes.
    fn carry(self: Arc<Self>, mut from: File, mut to: File, seed: u64) {
        let (mut random, mut bytes) = (fastrand::Rng::with_seed(seed), [0; 512]);
        thread::spawn(move || {
            while let Ok(size @ 1..) = from.read(&mut bytes) {
                let one_in = self.one_in.load(SeqCst);
                let damage = |&byte: &u8| match (one_in > 0).then(|| random.u32(..one_in)) {
                    Some(0) => (self.dropped.fetch_add(1, SeqCst), None).1,
                    Some(1) => {
                        (self.flipped.fetch_add(1, SeqCst), Some(byte ^ 1 << random.u8(..8))).1
                    }
                    _ => Some(byte),
                };
                if to.write_all(&Vec::from_iter(bytes[..size].iter().filter_map(damage))).is_err() {
                    break;
                }
            }
        });
    }
}

pub struct Rig {
    /// The entry of a placement that names it.
    pub entry: String,
    pub cable: Arc<Cable>,
    /// QEMU, and its test interface.
    machine: Option<(Child, BufReader<UnixStream>)>,
    uart: UnixStream,
    /// Keeps the terminal there between hosts.
    _terminal: File,
}

impl Rig {
    /// A terminal and a cable, with no board on it.
    pub fn unpowered() -> Self {
        let master =
            openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        unlockpt(&master).unwrap();
        let path = ptsname(&master, Vec::new()).unwrap().into_string().unwrap();
        let flags = OpenptFlags::NOCTTY.bits().cast_signed();
        let _terminal = File::options().read(true).custom_flags(flags).open(&path).unwrap();
        let ((uart, plug), cable) = (UnixStream::pair().unwrap(), Arc::<Cable>::default());
        let [master, plug] = [master, plug.into()].map(File::from);
        cable.clone().carry(master.try_clone().unwrap(), plug.try_clone().unwrap(), 1);
        cable.clone().carry(plug, master, 2);
        Self { entry: format!("serial:{path}"), cable, machine: None, uart, _terminal }
    }

    pub fn new() -> Self {
        let mut rig = Self::unpowered();
        rig.power_on();
        rig
    }

    pub fn power_on(&mut self) {
        let (probe, theirs) = UnixStream::pair().unwrap();
        let arguments = "--pdeathsig KILL qemu-system-arm -nodefaults -display none -accel tcg \
                         -machine mps2-an386 -chardev socket,id=uart,fd=0 -serial chardev:uart \
                         -chardev socket,id=probe,fd=1 -object qtest,id=qtest,chardev=probe,log=none";
        let mut qemu = Command::new("setpriv");
        qemu.args(arguments.split_whitespace()).arg("-kernel").arg(&*FIRMWARE);
        qemu.stdin(OwnedFd::from(self.uart.try_clone().unwrap())).stdout(OwnedFd::from(theirs));
        let qemu = qemu.stderr(Stdio::null()).spawn().unwrap();
        self.machine = Some((qemu, BufReader::new(probe)));
        self.duty();
    }

    pub fn power_off(&mut self) {
        if let Some((mut qemu, _)) = self.machine.take() {
            qemu.kill().and_then(|()| qemu.wait()).unwrap();
        }
    }

    /// What the motor's register holds, as a probe on the board would show.
    pub fn duty(&mut self) -> u8 {
        let ((_, probe), mut answer) = (self.machine.as_mut().unwrap(), String::new());
        probe.get_ref().write_all(b"readl 0x4002f004\n").unwrap();
        probe.read_line(&mut answer).unwrap();
        u8::from_str_radix(answer.trim().strip_prefix("OK 0x").expect("QEMU answers"), 16).unwrap()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.power_off();
    }
}
