//! The test's side of a latch.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use codelet::{Plane, Shared};
use codelet_tests::objects::{Latch, Probe, ProbeHandle};

use super::{Process, is_abroad, is_hart, kind_of, wait_until};

/// A latch's two words, as the test reaches them.
enum Words {
    /// In memory that it shares with the plane.
    Shared { own: Latch, _memory: Shared<u64> },
    /// Another machine shares none, but this one's files. This is one of its own, or a board's RAM.
    Filed { file: File, at: u64, own: Option<PathBuf> },
}

/// Stops whatever passes its latch on one plane, until it is opened or dropped.
pub struct Barrier {
    pub latch: Latch,
    words: Words,
    probe: ProbeHandle,
}

impl Barrier {
    /// It needs the plane to answer, so it comes before whatever is to keep that busy.
    pub fn on(plane: &Plane) -> Self {
        static FILES: AtomicU32 = AtomicU32::new(0);
        let probe = Probe::new_on(plane);
        let (latch, words) = if kind_of(plane.name()) == "qemu-remote-core" {
            // Nothing is lent from its window, whose last part is therefore free.
            let at = (4 << 20) - 8 * (1 + u64::from(FILES.fetch_add(1, SeqCst)));
            let window = format!("{}/map0", std::env::var("STAND_IN").unwrap());
            let file = File::options().read(true).write(true).open(window).unwrap();
            file.write_all_at(&[0; 8], at).unwrap();
            probe.ready().wait().unwrap();
            (Latch(0x6000_0000 + at), Words::Filed { file, at, own: None })
        } else if !is_abroad(plane) {
            let mut memory = plane.share::<u64>(1).unwrap();
            let own = Latch(memory.get_mut().unwrap().as_mut_ptr().expose_provenance() as u64);
            (
                Latch(probe.address_of(&memory).wait().unwrap()),
                Words::Shared { own, _memory: memory },
            )
        } else if is_hart(plane) {
            const RAM: u64 = 0x8000_0000;
            let latch = probe.leak_latch().wait().unwrap();
            (latch, Words::Filed { file: ram_of(plane), at: latch.0 - RAM, own: None })
        } else {
            let number =
                u64::from(std::process::id()) << 32 | u64::from(FILES.fetch_add(1, SeqCst));
            let (latch, path) = Latch::in_file(number);
            let file = File::create_new(&path).unwrap();
            file.set_len(8).unwrap();
            probe.ready().wait().unwrap();
            (latch, Words::Filed { file, at: 0, own: Some(path) })
        };
        Self { latch, words, probe }
    }

    /// Returns once the plane is stopped in a method, which is the only call in flight to it.
    pub fn stop(plane: &Plane) -> Self {
        let barrier = Self::on(plane);
        barrier.probe.hold(barrier.latch);
        barrier.await_arrival();
        barrier
    }

    pub fn await_arrival(&self) {
        wait_until("the plane reaches the latch", || match &self.words {
            // SAFETY: `self` keeps them.
            Words::Shared { own, .. } => (unsafe { own.words() })[0].load(SeqCst) == 1,
            Words::Filed { file, at, .. } => Latch::is_set(file, *at),
        });
    }

    pub fn open(&self) {
        match &self.words {
            // SAFETY: `self` keeps them.
            Words::Shared { own, .. } => (unsafe { own.words() })[1].store(1, SeqCst),
            Words::Filed { file, at, .. } => file.write_all_at(&[1], at + 4).unwrap(),
        }
    }
}

impl Drop for Barrier {
    fn drop(&mut self) {
        self.open();
        // The words must outlast the plane's use of them.
        _ = self.probe.ready().wait();
        if let Words::Filed { own: Some(path), .. } = &self.words {
            fs::remove_file(path).unwrap();
        }
    }
}

/// The RAM of the one board on a hart's machine.
fn ram_of(hart: &Plane) -> File {
    let machine = hart.name().split_inclusive('/').next().unwrap();
    let first = hart.directory().planes().find(|plane| plane.name().starts_with(machine)).unwrap();
    let runtime = Process::of(Probe::new_on(first).process().wait().unwrap());
    let [qemu] = runtime.children()[..] else { panic!("expected one board") };
    let is_ram = |path: &PathBuf| {
        fs::read_link(path).is_ok_and(|name| name.to_string_lossy().contains("codelet-ram"))
    };
    File::options().read(true).write(true).open(qemu.files().find(is_ram).unwrap()).unwrap()
}
