//! A core beside Linux, behind a stand-in for remoteproc and UIO. Each test starts this program
//! again, with a library preloaded that leads the host to that stand-in.

mod linux;

use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;
use std::{env, fs, thread};

use codelet::__private::boards::{Build, Kind};
use codelet::{CallError, Placement, Universe};
use codelet_tests::IMAGE;
use codelet_tests::data::{absorb, fill, gather};
use codelet_tests::faults::trap;
use codelet_tests::objects::{Counter, Probe, digest};
use rustix::io::Errno;

use crate::support::{
    Barrier, PATIENCE, assert_usable, failure, prebuilt, start, try_start, wait_until,
};
use linux::{Linux, check_loadable};

const ROOT: &str = "STAND_IN";
const PLACEMENT: &str = "STAND_IN_PLACEMENT";
const OURS: &str = "codelet-remoteproc1.elf";

/// Runs some of this program's tests with the library, and returns what they printed. `around` is
/// given the stand-in's directory first, and what it returns lasts while they run.
fn preloaded<T>(filters: &[&str], around: impl FnOnce(&Path) -> T) -> String {
    static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
        let path = format!("{}/preload-{}.so", env!("CARGO_TARGET_TMPDIR"), process::id());
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", "-fno-builtin", "suite/remote_core/preload.c", "-o", &path]);
        assert!(cc.status().unwrap().success());
        path.into()
    });
    static ROOTS: AtomicU32 = AtomicU32::new(0);
    // A socket's path is short.
    let name = format!("codelet-linux-{}-{}", process::id(), ROOTS.fetch_add(1, Relaxed));
    let root = env::temp_dir().join(name);
    let mut tests = Command::new(env::current_exe().unwrap());
    tests.args(filters).args(["--test-threads=1", "--nocapture"]).env(ROOT, &root);
    tests.env(PLACEMENT, prebuilt("qemu-remote-core:1")).env("LD_PRELOAD", &*LIBRARY);
    let (kept, output) = (around(&root), tests.output().unwrap());
    drop(kept);
    fs::remove_dir_all(root).unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && !text.contains("ok. 0 passed"), "{}: {text}", output.status);
    text
}

/// Has the calling test run `body` in a process of its own, with a stand-in and its placement.
fn on_linux(body: impl FnOnce(&Linux, &str)) {
    match env::var_os(ROOT) {
        Some(root) => body(&Linux::boot(root.as_ref()), &env::var(PLACEMENT).unwrap()),
        None => _ = preloaded(&[thread::current().name().unwrap(), "--exact"], |_| ()),
    }
}

#[track_caller]
fn refuses(placement: &str, phrase: &str) {
    let error = try_start(&IMAGE, placement).err().expect("it has started").to_string();
    assert!(error.contains(phrase), "{error}");
}

#[track_caller]
fn assert_as_found(linux: &Linux) {
    let kernel = linux.kernel();
    let attributes = ["state", "firmware", "recovery"].map(|it| kernel.get(it));
    assert_eq!(attributes, ["offline", "rproc-m7-fw", "enabled"]);
    assert_eq!(kernel.firmware_files(), 0);
}

#[test]
#[ignore = "`ci/soak` runs it"]
fn the_conformance_suite_passes() {
    // Device memory cannot be lent.
    let skip = "--skip=a_shared_buffer_is_lent_where_it_lies";
    let text = preloaded(&["::remote_core", skip, "--ignored"], Linux::boot);
    assert!(text.matches("::remote_core ...").count() >= 40, "{text}");
}

#[test]
fn tasks_and_calls_cross_device_memory_and_the_core_is_left_as_it_was_found() {
    on_linux(|linux, placement| {
        let universe = start(placement);
        refuses(placement, "another universe is using /dev/uio1");

        // Parts of every alignment, both within a job and in rooms of their own.
        let (mut graph, mut expected) = (universe.graph(), vec![0; 3000]);
        let bytes = graph.buffer(expected.clone());
        for (start, size) in (0..9).flat_map(|start| [(start, 1 + 3 * start), (start, 900 + start)])
        {
            let (from, to) = (start..start + size, 1501 + 2 * start..1501 + 2 * start + size);
            graph.add(fill::task(7, bytes.range(from.clone())));
            graph.add(gather::task(
                9,
                bytes.range(from.clone()),
                [bytes.range(..3)],
                bytes.range(to.clone()),
            ));
            absorb(7, [], &mut expected[from.clone()]);
            let before = expected.clone();
            absorb(9, [&before[from], &before[..3]], &mut expected[to]);
        }
        graph.run().unwrap();
        assert_eq!(graph.get(bytes), expected);

        let plane = universe.planes().last().unwrap();
        let (probe, mut shared) = (Probe::new_on(&plane), plane.share(500).unwrap());
        shared.get_mut().unwrap().copy_from_slice(&[3; 500]);
        assert_eq!(probe.digest(&shared).wait(), Ok(digest(&[3; 500])));

        let before = linux.kernel().interrupts;
        wait_until("the interrupt has been enabled again and again", || {
            probe.zeros(50_000).wait().unwrap();
            linux.kernel().interrupts > before + 3
        });
        drop((graph, probe));
        drop(universe);
        assert_as_found(linux);
        let kernel = linux.kernel();
        assert!(kernel.interrupts as usize <= kernel.rings, "an interrupt was not cleared");
    });
}

#[test]
fn a_sleeping_core_is_woken_through_the_mailbox_or_by_a_pin() {
    on_linux(|linux, placement| {
        let parse = |text: &str| text.parse::<Placement>().unwrap();
        assert!(parse("qemu-riscv64:1").with_doorbell("qemu-riscv64", linux.wire()).is_err());
        let pinned = parse(placement).with_doorbell("qemu-remote-core", linux.wire()).unwrap();
        for (placement, is_pinned) in [(pinned, true), (parse(placement), false)] {
            let universe = Universe::start(&IMAGE, placement).unwrap();
            let counter = Counter::new_on(universe.planes().last().unwrap(), 0);
            let (before, mut count) = (linux.kernel().wakings, 0);
            wait_until("the core has slept, and been woken", || {
                thread::sleep(Duration::from_millis(5));
                count += 1;
                assert_eq!(counter.add(1).wait_timeout(PATIENCE), Ok(count));
                linux.kernel().wakings > before + 3
            });
            assert_eq!(linux.kernel().register_rings == 0, is_pinned);
        }
    });
}

#[test]
fn a_core_that_is_lost_in_any_way_is_started_again_and_its_results_are_kept() {
    on_linux(|linux, placement| {
        let universe = start(placement);
        let plane = universe.planes().last().unwrap();
        for way in ["trap", "crashed", "crashed, on an older kernel", "offline"] {
            // Only the window has this result, where the next life's first words will go.
            let (mut graph, mut expected) = (universe.graph(), [0; 4000]);
            let bytes = graph.zeroed(expected.len());
            graph.add(fill::task(5, bytes));
            graph.run().unwrap();
            let counter = Counter::new_on(&plane, 1);
            assert_eq!(counter.add(1).wait(), Ok(2));

            let boots = linux.kernel().boots.len();
            linux.kernel().stops_crashed_cores = !way.contains("older");
            // A call that is under way hears the cause.
            let unanswered = (way != "trap").then(|| (Barrier::stop(&plane), counter.add(1)));
            match way {
                "trap" => {
                    let mut graph = universe.graph();
                    let data = graph.buffer(vec![0]);
                    graph.add(trap::task(0, data));
                    assert!(failure(graph.run()).2.starts_with("illegal instruction"));
                }
                "offline" => linux.kernel().write("state", "stop").unwrap(),
                _ => linux.kernel().crash(),
            }
            if let Some((_barrier, call)) = unanswered {
                let error = call.wait().unwrap_err().to_string();
                assert!(error.contains(&format!("remoteproc1 is {}", &way[..7])), "{error}");
            }
            assert!(matches!(counter.add(1).wait(), Err(CallError::Lost { .. })));
            assert_usable(&universe);
            absorb(5, [], &mut expected);
            assert_eq!(graph.get(bytes), expected, "{way}");
            // No boot but the host's own finds a window that it would serve.
            let expected = [[0; 4], *b"cdlt"];
            assert_eq!(linux.kernel().boots[boots..], expected[!way.contains("older") as usize..]);
        }
        drop(universe);
        assert_as_found(linux);
    });
}

#[test]
fn only_what_codelet_left_running_is_stopped() {
    on_linux(|linux, placement| {
        for state in ["running", "crashed", "suspended", "attached", "detached"] {
            linux.kernel().set("state", state);
            refuses(placement, &format!("remoteproc1 is {state}, with the firmware `rproc-m7-fw`"));
            assert_eq!(linux.kernel().get("state"), state);
        }
        linux.kernel().set("firmware", OURS);
        linux.kernel().set("state", "running");
        linux.kernel().refusal = Some(Errno::TIMEDOUT);
        refuses(placement, "cannot write `stop` to /sys/class/remoteproc/remoteproc1/state");
        linux.kernel().refusal = None;
        assert_usable(&start(placement));
        assert_eq!(linux.kernel().get("state"), "offline");
    });
}

#[test]
fn what_linux_lacks_or_refuses_is_named() {
    on_linux(|linux, placement| {
        let (map, other) = ("../../uio/uio1/maps/map", "../remoteproc0/name");
        for (attribute, text, phrase) in [
            ("name".into(), "m4", "has remoteproc0 (dsp), remoteproc1 (m4)"),
            (other.into(), "m7", "several processors are named `m7`"),
            (format!("{map}0/addr"), "0x60000000", "no UIO device has a map at 0x120000000"),
            (format!("{map}0/size"), "0x1000", "no map of /dev/uio1 has the window"),
            (format!("{map}1/addr"), "0x30001000", "a doorbell's register, from 0x30000008"),
        ] {
            let before = linux.kernel().get(&attribute);
            linux.kernel().set(&attribute, text);
            refuses(placement, phrase);
            linux.kernel().set(&attribute, &before);
        }
        linux.kernel().has_interrupt = false;
        refuses(placement, "cannot enable the interrupt that the device tree must give");
        linux.kernel().has_interrupt = true;
        for (refusal, phrase) in [(Errno::INVAL, "`dmesg` says why"), (Errno::ACCESS, "as root")] {
            linux.kernel().refusal = Some(refusal);
            refuses(placement, phrase);
            assert_as_found(linux);
        }
        assert!(linux.kernel().boots.is_empty());
    });
}

#[test]
fn the_imx8mps_image_fits_its_drivers_memories_and_its_device_tree() {
    let kind = Kind::find("imx8mp").unwrap();
    let image = Build::Quick.run(&kind, IMAGE.project.unwrap().into()).unwrap();
    let (board, tree) = (kind.board().unwrap(), include_str!("../../../linker/boards/imx8mp.dtsi"));
    let reg = |name: &str| {
        let region = board.memory[name];
        format!("<0 {:#x} 0 {:#x}>", region.origin, region.size.0)
    };
    assert!(tree.contains(&format!("reg = {};\n\t\t\tno-map;", reg("ram"))));
    assert!(tree.contains(&format!("reg = {};\n\t\t\tno-map;", reg("window"))));
    let mailbox = board.doorbell.core.unwrap().address & !0xffff;
    assert!(tree.contains(&format!("reg = {}, <0 {mailbox:#x} 0 0x10000>;", reg("window"))));
    // ITCM and DTCM, as `imx_rproc.c` has them, and the tree's `memory-region`.
    let memories = [0..0x2_0000, 0x2000_0000..0x2002_0000, 0x8000_0000..0x8100_0000];
    assert_eq!(check_loadable(&fs::read(image).unwrap(), &memories), Ok(()));
}
