//! tarpc: bincode over loopback TCP, with a single-threaded tokio runtime at each end.

use std::cell::Cell;
use std::net::{self, Ipv4Addr};
use std::pin::Pin;
use std::task::{self, Waker};
use std::thread;

use codelet_bench_calls::timing::Caller;
use codelet_bench_calls::{IN_FLIGHT, Result};
use codelet_bench_peers::{begin, on_other_cpu};
use futures::StreamExt;
use futures::future::{MaybeDone, maybe_done};
use tarpc::client::{self, RpcError};
use tarpc::context::{self, Context};
use tarpc::serde_transport::Transport;
use tarpc::server::{BaseChannel, Channel};
use tarpc::tokio_serde::formats::Bincode;
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};

#[tarpc::service]
trait Counter {
    async fn add(amount: u64) -> u64;
}

impl Counter for &Cell<u64> {
    async fn add(self, _: Context, amount: u64) -> u64 {
        self.update(|total| total + amount);
        self.get()
    }
}

struct Client {
    runtime: Runtime,
    stub: &'static CounterClient,
}

type Reply = std::result::Result<u64, RpcError>;

impl Caller for Client {
    type Pending = MaybeDone<Pin<Box<dyn Future<Output = Reply>>>>;

    fn call(&mut self, amount: u64) -> Result<Self::Pending> {
        let mut call: Self::Pending =
            maybe_done(Box::pin(self.stub.add(context::current(), amount)));
        // A call is queued when it is first polled.
        let _ = Pin::new(&mut call).poll(&mut task::Context::from_waker(Waker::noop()));
        Ok(call)
    }

    fn wait(&mut self, mut call: Self::Pending) -> Result<u64> {
        self.runtime.block_on(&mut call);
        Ok(Pin::new(&mut call).take_output().ok_or("the call has no reply")??)
    }
}

fn attach(socket: net::TcpStream) -> Result<(Runtime, TcpStream)> {
    socket.set_nodelay(true)?;
    socket.set_nonblocking(true)?;
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let socket = runtime.block_on(async { TcpStream::from_std(socket) })?;
    Ok((runtime, socket))
}

/// Each request is answered before the next is read, which keeps their order and spawns nothing.
fn serve(listener: net::TcpListener) -> Result<()> {
    let ((runtime, socket), total) = (attach(listener.accept()?.0)?, Cell::new(0));
    runtime.block_on(async {
        let channel = BaseChannel::with_defaults(Transport::from((socket, Bincode::default())));
        channel.execute((&total).serve()).for_each(|answer| answer).await;
    });
    Ok(())
}

fn main() -> Result<()> {
    let load = begin()?;
    let listener = net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let (runtime, socket) = attach(net::TcpStream::connect(listener.local_addr()?)?)?;
    on_other_cpu(|| thread::spawn(|| serve(listener).expect("the owner starts")))?;

    let mut config = client::Config::default();
    config.pending_request_buffer = 2 * IN_FLIGHT;
    let transport = Transport::from((socket, Bincode::default()));
    let stub = runtime.block_on(async { CounterClient::new(config, transport).spawn() });
    println!("{}", load.measure(&mut Client { runtime, stub: Box::leak(Box::new(stub)) })?);
    Ok(())
}
