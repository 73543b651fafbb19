//! Open MPI: two ranks that exchange messages through shared memory or, with `Node` as the second
//! argument, over TCP.

#[allow(unsafe_code)]
mod mpi;

use std::env;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use codelet_bench_calls::machine::{pin, two_cpus};
use codelet_bench_calls::timing::{Caller, Load};
use codelet_bench_calls::{Result, bulk};
use codelet_bench_peers::{STOP, begin};
use mpi::Rank;

/// The ranks pin themselves, to the same CPUs as every other peer.
const LAUNCH: &str = "-n 2 --host localhost:2 --bind-to none --oversubscribe --allow-run-as-root";
/// Messages go only the one way, and the launcher's own over loopback.
const SHARED_MEMORY: &str = "--mca btl self,sm";
const TCP: &str = "--mca btl self,tcp --mca btl_tcp_if_include lo";
const TRANSPORT: &str = "--mca pml ob1 --mca coll basic,libnbc --mca osc sm \
    --prtemca prte_if_include lo --pmixmca pif_base_retain_loopback 1";
/// Never yield, and have room in the lock-free fast box for every call in flight.
const TUNING: &str = "--mca mpi_yield_when_idle 0 --mca btl_sm_fbox_size 65536";

impl Caller for Rank {
    type Pending = ();

    fn call(&mut self, amount: u64) -> Result<()> {
        self.send(&[amount]);
        Ok(())
    }

    fn wait(&mut self, (): ()) -> Result<u64> {
        Ok(self.receive(&mut [0]))
    }
}

/// A send returns when the kernel has the words, so one buffer is written while another is summed.
struct Bulk<'a>(&'a Rank, Vec<u64>);

impl Caller for Bulk<'_> {
    type Pending = ();

    fn call(&mut self, first: u64) -> Result<()> {
        bulk::write(&mut self.1, first);
        self.0.send(&self.1);
        Ok(())
    }

    fn wait(&mut self, (): ()) -> Result<u64> {
        Ok(self.0.receive(&mut [0]))
    }
}

/// Becomes `mpirun`, which starts this program again as each rank.
fn launch() -> Result<()> {
    let peers = env::var_os("CODELET_BENCH_PEERS").ok_or("Open MPI needs bench/run")?;
    // It listens on every interface whatever it is told, so it gets a network of loopback alone.
    let mut command = Command::new("unshare");
    command.args([
        "--map-root-user",
        "--net",
        "sh",
        "-c",
        r#"ip link set lo up && exec "$@""#,
        "sh",
    ]);
    command.arg(Path::new(&peers).join("conda/bin/mpirun"));
    let way =
        if env::args().nth(2).is_some_and(|owner| owner == "Node") { TCP } else { SHARED_MEMORY };
    command.args([LAUNCH, way, TRANSPORT, TUNING].iter().flat_map(|options| options.split(' ')));
    let cause = command.arg(env::current_exe()?).args(env::args().skip(1)).exec();
    Err(format!("cannot run unshare: {cause}").into())
}

fn main() -> Result<()> {
    let load = begin()?;
    let Ok(index) = env::var("OMPI_COMM_WORLD_RANK") else { return launch() };
    let is_caller = index == "0";
    pin(two_cpus()?[usize::from(!is_caller)])?;
    let mut rank = Rank::join(is_caller.into());
    if is_caller {
        let figure = match load {
            Load::Bulk => load.measure(&mut Bulk(&rank, vec![0; bulk::WORDS]))?,
            _ => load.measure(&mut rank)?,
        };
        println!("{figure}");
        rank.send(&[STOP]);
    } else if load == Load::Bulk {
        let mut words = vec![0; bulk::WORDS];
        while rank.receive(&mut words) != STOP {
            rank.send(&[bulk::sum(&words)]);
        }
    } else {
        let mut total = 0;
        while let amount = rank.receive(&mut [0])
            && amount != STOP
        {
            total += amount;
            rank.send(&[total]);
        }
    }
    rank.leave();
    Ok(())
}
