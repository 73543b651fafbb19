//! iceoryx2: a publish-subscribe service each way, both polled. Buffers are written in place.

use std::collections::HashSet;
use std::os::unix::process::parent_id;
use std::process::{self, Command};
use std::{env, thread};

use codelet_bench_calls::timing::{Caller, Load};
use codelet_bench_calls::{IN_FLIGHT, Result, bulk};
use codelet_bench_peers::{STOP, begin, spawn_owner, spin};
use iceoryx2::port::publisher::Publisher;
use iceoryx2::port::subscriber::Subscriber;
use iceoryx2::prelude::*;
use iceoryx2::service::port_factory::publish_subscribe::PortFactory as Topic;

/// The kind whose ports take no locks.
type Ipc = ipc::Service;

/// A call is a message of `WORDS` words: one amount to add, or a buffer to sum.
struct Topics<const WORDS: usize> {
    calls: Topic<Ipc, [u64; WORDS], ()>,
    replies: Topic<Ipc, [u64; 1], ()>,
}

impl<const WORDS: usize> Topics<WORDS> {
    fn open(caller: u32, in_flight: usize) -> Result<Self> {
        let node = NodeBuilder::new()
            .config(&Config::default())
            .signal_handling_mode(SignalHandlingMode::Disabled)
            .create()?;
        Ok(Self {
            calls: topic(&node, &format!("codelet-bench/{caller}/calls"), in_flight)?,
            replies: topic(&node, &format!("codelet-bench/{caller}/replies"), in_flight)?,
        })
    }

    fn serve(self) -> Result<()> {
        let replies = self.replies.publisher_builder().create()?;
        let calls = self.calls.subscriber_builder().create()?;
        let mut total = 0;
        loop {
            let call = spin(|| calls.receive())?;
            if call[0] == STOP {
                return Ok(());
            }
            total = if WORDS == 1 { total + call[0] } else { bulk::sum(&*call) };
            // Given back before the reply, so that the caller's next loan is this buffer.
            drop(call);
            replies.send_copy([total])?;
        }
    }

    fn measure(self, load: Load) -> Result<f64> {
        let mut client = Client {
            calls: self.calls.publisher_builder().create()?,
            replies: self.replies.subscriber_builder().create()?,
            buffers: HashSet::new(),
        };
        let mut owner =
            spawn_owner(Command::new(env::current_exe()?).args(env::args().skip(1)).arg("owner"))?;
        while self.calls.dynamic_config().number_of_subscribers() == 0 {
            if let Some(status) = owner.try_wait()? {
                return Err(format!("the owner ended ({status})").into());
            }
            thread::yield_now();
        }
        let figure = load.measure(&mut client)?;
        // An owner that was killed would leave its shared memory behind.
        client.call(STOP)?;
        owner.wait()?;
        match client.buffers.len() {
            0 | bulk::BUFFERS => Ok(figure),
            used => Err(format!("{used} buffers were used instead of {}", bulk::BUFFERS).into()),
        }
    }
}

fn topic<const WORDS: usize>(
    node: &Node<Ipc>,
    name: &str,
    in_flight: usize,
) -> Result<Topic<Ipc, [u64; WORDS], ()>> {
    let topic = node
        .service_builder(&name.try_into()?)
        .publish_subscribe::<[u64; WORDS]>()
        .payload_alignment(Alignment::new(64).expect("a power of two"))
        .max_publishers(1)
        .max_subscribers(1)
        .history_size(0)
        .subscriber_max_buffer_size(in_flight)
        .subscriber_max_borrowed_samples(1)
        .enable_safe_overflow(false);
    Ok(topic.open_or_create()?)
}

struct Client<const WORDS: usize> {
    calls: Publisher<Ipc, [u64; WORDS], ()>,
    replies: Subscriber<Ipc, [u64; 1], ()>,
    /// The bulk buffers that the pool has lent. Their number decides what fits the caches.
    buffers: HashSet<*const u64>,
}

impl<const WORDS: usize> Caller for Client<WORDS> {
    type Pending = ();

    fn call(&mut self, argument: u64) -> Result<()> {
        let loan = self.calls.loan_uninit()?;
        // SAFETY: shared memory starts zeroed, and any bits are valid words.
        #[allow(unsafe_code)]
        let mut call = unsafe { loan.assume_init() };
        if WORDS == 1 {
            call[0] = argument;
        } else {
            self.buffers.insert(call.as_ptr());
            bulk::write(&mut *call, argument);
        }
        call.send()?;
        Ok(())
    }

    fn wait(&mut self, (): ()) -> Result<u64> {
        Ok(spin(|| self.replies.receive())?[0])
    }
}

fn run<const WORDS: usize>(load: Load, in_flight: usize) -> Result<()> {
    if env::args().next_back().is_some_and(|last| last == "owner") {
        return Topics::<WORDS>::open(parent_id(), in_flight)?.serve();
    }
    println!("{}", Topics::<WORDS>::open(process::id(), in_flight)?.measure(load)?);
    Ok(())
}

fn main() -> Result<()> {
    set_log_level(LogLevel::Error);
    match begin()? {
        load @ Load::Latency => run::<1>(load, 1),
        load @ Load::Rate => run::<1>(load, IN_FLIGHT),
        load @ Load::Bulk => run::<{ bulk::WORDS }>(load, bulk::BUFFERS),
    }
}
