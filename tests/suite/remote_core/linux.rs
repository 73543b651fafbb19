//! A stand-in for Linux 6.12's remoteproc and `uio_pdrv_genirq`, with a Cortex-M7 under QEMU as the
//! remote core. `preload.c` brings the host's system calls here.

use std::convert::Infallible;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use embedded_hal::digital::{ErrorType, OutputPin};
use object::read::elf::{ElfFile32, ProgramHeader};
use object::{LittleEndian, Object, ObjectSection};
use rustix::io::Errno;

use crate::support::wait_until;

const PROCESSOR: &str = "sys/class/remoteproc/remoteproc1";
/// Where the core has memory that firmware may be loaded into.
const MEMORIES: [Range<u32>; 2] = [0..0x400, 0x2000_0000..0x2040_0000];
/// The offsets of the mailbox's registers.
const ENABLE: u64 = 0;
const CLEAR: u64 = 4;
const RING: u64 = 8;

/// Dropping it stops the core.
pub struct Linux {
    kernel: Arc<Mutex<Kernel>>,
    is_on: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

pub struct Kernel {
    root: PathBuf,
    core: Option<Core>,
    registers: File,
    /// `/dev/uio1`, as a FIFO that has a count for each interrupt.
    device: File,
    is_interrupt_pending: bool,
    is_interrupt_enabled: bool,
    /// The window's first word at each boot.
    pub boots: Vec<[u8; 4]>,
    /// How often the core has rung the host, and how often that has been interrupted.
    pub rings: usize,
    pub interrupts: u32,
    /// How often the host has rung through the mailbox, and whether it has just done so by a pin.
    pub register_rings: usize,
    has_edge: bool,
    /// How often the core has been rung, in either way.
    pub wakings: usize,
    /// Whether the device tree gives the device one.
    pub has_interrupt: bool,
    /// What a write to `state` fails with, whatever it asks.
    pub refusal: Option<Errno>,
    /// Older kernels refuse to.
    pub stops_crashed_cores: bool,
}

struct Core {
    qemu: Child,
    uart: UnixStream,
    qtest: UnixStream,
}

impl Linux {
    pub fn boot(root: &Path) -> Self {
        fs::create_dir_all(root.join("lib/firmware")).unwrap();
        fs::create_dir_all(root.join("dev")).unwrap();
        let open = |name| File::options().read(true).write(true).open(root.join(name)).unwrap();
        rustix::fs::mkfifoat(rustix::fs::CWD, root.join("dev/uio1"), 0o600.into()).unwrap();
        // Real memory starts with anything in it. QEMU wants more than the window.
        fs::write(root.join("map0"), vec![0xA5; 4 << 20]).unwrap();
        open("map0").set_len(16 << 20).unwrap();
        fs::write(root.join("map1"), [0; 4096]).unwrap();
        let kernel = Kernel {
            root: root.into(),
            core: None,
            registers: open("map1"),
            device: open("dev/uio1"),
            is_interrupt_pending: false,
            is_interrupt_enabled: true,
            boots: Vec::new(),
            rings: 0,
            interrupts: 0,
            register_rings: 0,
            has_edge: false,
            wakings: 0,
            has_interrupt: true,
            refusal: None,
            stops_crashed_cores: true,
        };
        for (attribute, text) in [
            ("name", "m7"),
            ("state", "offline"),
            ("firmware", "rproc-m7-fw"),
            ("recovery", "enabled"),
            ("../remoteproc0/name", "dsp"),
            ("../../uio/uio0/maps/map0/addr", "0x0000000040000000"),
            ("../../uio/uio0/maps/map0/size", "0x0000000000001000"),
            ("../../uio/uio1/maps/map0/addr", "0x0000000120000000"),
            ("../../uio/uio1/maps/map0/size", "0x0000000000400000"),
            ("../../uio/uio1/maps/map1/addr", "0x0000000030000000"),
            ("../../uio/uio1/maps/map1/size", "0x0000000000001000"),
        ] {
            kernel.set(attribute, text);
        }
        let socket = UnixListener::bind(root.join("kernel")).unwrap();
        socket.set_nonblocking(true).unwrap();
        let kernel = Arc::new(Mutex::new(kernel));
        let is_on = Arc::new(AtomicBool::new(true));
        let (served, goes_on) = (kernel.clone(), is_on.clone());
        let thread = thread::spawn(move || {
            while goes_on.load(Relaxed) {
                served.lock().unwrap().step(&socket);
                thread::sleep(Duration::from_micros(100));
            }
        });
        Self { kernel, is_on, thread: Some(thread) }
    }

    pub fn wire(&self) -> Wire {
        Wire { kernel: self.kernel.clone(), is_low: false }
    }

    pub fn kernel(&self) -> MutexGuard<'_, Kernel> {
        self.kernel.lock().unwrap()
    }
}

/// A pin of the host's that is wired to the core's interrupt.
pub struct Wire {
    kernel: Arc<Mutex<Kernel>>,
    is_low: bool,
}

impl ErrorType for Wire {
    type Error = Infallible;
}

impl OutputPin for Wire {
    fn set_low(&mut self) -> Result<(), Infallible> {
        self.is_low = true;
        Ok(())
    }

    fn set_high(&mut self) -> Result<(), Infallible> {
        self.kernel.lock().unwrap().has_edge |= std::mem::take(&mut self.is_low);
        Ok(())
    }
}

impl Drop for Linux {
    fn drop(&mut self) {
        self.is_on.store(false, Relaxed);
        // A panic there has been printed, and has failed whoever needed it.
        _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Kernel {
    pub fn get(&self, attribute: &str) -> String {
        fs::read_to_string(self.root.join(PROCESSOR).join(attribute)).unwrap().trim_end().into()
    }

    /// A reader sees the old text or the new.
    pub fn set(&self, attribute: &str, text: &str) {
        let (path, draft) = (self.root.join(PROCESSOR).join(attribute), self.root.join("draft"));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&draft, format!("{text}\n")).unwrap();
        fs::rename(draft, path).unwrap();
    }

    pub fn firmware_files(&self) -> usize {
        fs::read_dir(self.root.join("lib/firmware")).unwrap().count()
    }

    /// What a watchdog's interrupt does.
    pub fn crash(&mut self) {
        self.core = None;
        self.set("state", "crashed");
        if self.get("recovery") == "enabled" {
            self.start().unwrap();
        }
    }

    fn step(&mut self, socket: &UnixListener) {
        if let Ok((mut caller, _)) = socket.accept() {
            let mut request = String::new();
            caller.read_to_string(&mut request).unwrap();
            let (path, text) = request.split_once('\0').unwrap();
            let outcome = self.write(path.rsplit('/').next().unwrap(), text);
            caller.write_all(&outcome.err().map_or(0, Errno::raw_os_error).to_ne_bytes()).unwrap();
        }
        // The mailbox's interrupt is a level, which stays until it is cleared.
        self.is_interrupt_pending &= !self.take(CLEAR);
        let is_rung = self.take(RING);
        self.register_rings += usize::from(is_rung);
        let is_rung = is_rung | std::mem::take(&mut self.has_edge);
        if let Some(Core { uart, qtest, .. }) = &mut self.core {
            let rings = uart.read(&mut [0; 4096]).unwrap_or(0);
            self.rings += rings;
            self.is_interrupt_pending |= rings > 0;
            _ = qtest.read(&mut [0; 4096]);
            if is_rung {
                self.wakings += 1;
                qtest.write_all(b"writel 0xE000E200 1\n").unwrap();
            }
        }
        if self.is_interrupt_pending && self.is_interrupt_enabled && self.register(ENABLE) != 0 {
            self.is_interrupt_enabled = false;
            self.interrupts += 1;
            self.device.write_all(&self.interrupts.to_ne_bytes()).unwrap();
        }
    }

    fn register(&self, offset: u64) -> u32 {
        u32::from_ne_bytes(word(&self.registers, offset))
    }

    /// Whether a register has been written since this was last asked.
    fn take(&self, offset: u64) -> bool {
        let is_set = self.register(offset) != 0;
        is_set && self.registers.write_all_at(&[0; 4], offset).is_ok()
    }

    pub fn write(&mut self, file: &str, text: &str) -> Result<(), Errno> {
        match (file, text, &*self.get("state")) {
            ("uio1", ..) if text.len() != 4 => return Err(Errno::INVAL),
            ("uio1", ..) if !self.has_interrupt => return Err(Errno::IO),
            ("uio1", ..) => self.is_interrupt_enabled = text != "\0\0\0\0",
            ("firmware", _, "offline") => self.set(file, text),
            ("firmware", ..) => return Err(Errno::BUSY),
            ("state", ..) if let Some(refusal) = self.refusal => return Err(refusal),
            ("state", "start", "offline") => self.start()?,
            ("state", "start", _) => return Err(Errno::BUSY),
            ("state", "stop", "running" | "attached") => self.stop(),
            ("state", "stop", "crashed") if self.stops_crashed_cores => self.stop(),
            ("recovery", "disabled", _) => self.set(file, text),
            ("recovery", "enabled" | "recover", state) => {
                (text == "enabled").then(|| self.set(file, text));
                (state == "crashed").then(|| self.start());
            }
            _ => return Err(Errno::INVAL),
        }
        Ok(())
    }

    fn stop(&mut self) {
        self.core = None;
        self.set("state", "offline");
    }

    fn start(&mut self) -> Result<(), Errno> {
        let elf = fs::read(self.root.join("lib/firmware").join(self.get("firmware")));
        let elf = elf.map_err(|_| Errno::NOENT)?;
        check_loadable(&elf, &MEMORIES)?;
        fs::write(self.root.join("loaded.elf"), elf).unwrap();
        let window = File::open(self.root.join("map0")).unwrap();
        self.boots.push(word(&window, 0));

        let [(uart, input), (qtest, output)] = [(); 2].map(|()| UnixStream::pair().unwrap());
        [&uart, &qtest].into_iter().for_each(|socket| socket.set_nonblocking(true).unwrap());
        let arguments = "--pdeathsig KILL qemu-system-arm -nodefaults -display none -accel tcg \
            -machine mps2-an500,memory-backend=ram -kernel loaded.elf -m 16M \
            -object memory-backend-file,id=ram,size=16M,mem-path=map0,share=on \
            -chardev socket,id=uart,fd=0 -serial chardev:uart \
            -chardev socket,id=bells,fd=1 -object qtest,id=qtest,chardev=bells,log=none";
        let mut qemu = Command::new("setpriv");
        qemu.args(arguments.split_whitespace()).current_dir(&self.root).env_remove("LD_PRELOAD");
        qemu.stderr(File::create(self.root.join("qemu.log")).unwrap());
        let qemu = qemu.stdin(OwnedFd::from(input)).stdout(OwnedFd::from(output)).spawn().unwrap();
        self.core = Some(Core { qemu, uart, qtest });
        // A real core would have done as much by the time that the kernel returns.
        wait_until("the firmware has introduced itself", || word(&window, 128) == *b"cdlt");
        self.set("state", "running");
        Ok(())
    }
}

fn word(memory: &File, offset: u64) -> [u8; 4] {
    let mut word = [0; 4];
    memory.read_exact_at(&mut word, offset).map(|()| word).unwrap()
}

impl Drop for Core {
    fn drop(&mut self) {
        self.qemu.kill().and_then(|()| self.qemu.wait()).unwrap();
    }
}

/// What the kernel's ELF loader asks of an image, and a Cortex-M that boots from address 0.
pub fn check_loadable(elf: &[u8], memories: &[Range<u32>]) -> Result<(), Errno> {
    let file = ElfFile32::<LittleEndian>::parse(elf).map_err(|_| Errno::INVAL)?;
    let loads = file
        .elf_program_headers()
        .iter()
        .filter(|it| it.p_type(LittleEndian) == object::elf::PT_LOAD);
    let loads = Vec::from_iter(loads.map(|it| {
        let start = it.p_paddr(LittleEndian);
        (start..start + it.p_memsz(LittleEndian), it.data(LittleEndian, elf).unwrap())
    }));
    let fits =
        |load: &Range<u32>| memories.iter().any(|it| it.start <= load.start && load.end <= it.end);
    let reset = (file.entry() as u32 | 1).to_le_bytes();
    let has_vectors = loads.iter().any(|(load, data)| load.start == 0 && data[4..8] == reset);
    // Version 1, then no entries, and two reserved words.
    let table = file.section_by_name(".resource_table").ok_or(Errno::INVAL)?;
    let is_table = table.data() == Ok([1_u32, 0, 0, 0].map(u32::to_le_bytes).as_flattened());
    let is_loaded = loads.iter().any(|(load, _)| load.contains(&(table.address() as u32)));
    let is_good = loads.iter().all(|(load, _)| fits(load)) && has_vectors && is_table && is_loaded;
    is_good.then_some(()).ok_or(Errno::INVAL)
}
