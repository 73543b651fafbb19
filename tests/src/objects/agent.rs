//! An object that makes calls of its own. It cannot wait for them, so it reports how they end.

use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};
use core::fmt::Debug;

use codelet::{CallError, Plane, Pointer, Region};

use super::journal::here;
use super::{
    Counter, CounterHandle, Crate, Latch, Probe, ProbeHandle, Unsendable, Witness, WitnessHandle,
};

pub struct Agent {
    /// Gets the reports.
    desk: ProbeHandle,
    kept: Option<WitnessHandle>,
    next: Option<AgentHandle>,
}

#[codelet::object]
impl Agent {
    pub fn new(desk: ProbeHandle) -> Self {
        Self { desk, kept: None, next: None }
    }

    fn report<T: Debug>(&self, outcome: impl Future<Output = T> + Send + 'static) {
        let desk = self.desk.clone();
        here().run(|| ()).then(|()| async move {
            let text = format!("{:?}", outcome.await);
            desk.report(text).await
        });
    }

    pub fn add_to(&self, counter: CounterHandle, term: u64) {
        self.report(counter.add(term));
    }

    pub fn make_counter(&self, plane: Plane, count: u64) -> CounterHandle {
        Counter::new_on(plane, count)
    }

    pub fn make_counter_behind(&self, plane: Plane, latch: Latch, count: u64) -> CounterHandle {
        Counter::behind_on(plane, latch, count)
    }

    pub fn make_witness(&self, plane: Plane, name: &str) -> WitnessHandle {
        Witness::new_on(plane, name)
    }

    /// Keeps a handle, and gives up the last.
    pub fn swap(&mut self, witness: Option<WitnessHandle>) -> Option<WitnessHandle> {
        core::mem::replace(&mut self.kept, witness)
    }

    pub fn show_kept(&self, event: u32) {
        self.report(self.kept.as_ref().expect("it keeps one").see(event));
    }

    pub fn drop_kept(&mut self) {
        self.kept = None;
    }

    pub fn wait_for(&self, counter: CounterHandle) -> [String; 2] {
        let mut pending = counter.add(1);
        [pending.wait_timeout(core::time::Duration::MAX), pending.wait()]
            .map(|outcome| format!("{outcome:?}"))
    }

    /// Reports where its continuations ran.
    pub fn continue_from(&self, counter: CounterHandle) {
        let chain = counter.add(1).then(move |count| counter.add(count));
        self.report(chain.map(|count| (count, here())));
    }

    /// Reports whether a value came back from each near plane without its bytes having moved.
    pub fn bounce_off_near_planes(&self) {
        let planes = here().directory().planes().filter(Plane::is_near);
        let probes: Vec<_> = planes.map(Probe::new_on).collect();
        self.report(async move {
            let mut value = Unsendable(vec![7; 100]);
            let address = value.0.as_ptr().addr();
            for probe in probes {
                value = probe.bounce(value).await?;
            }
            Ok::<_, CallError>(value.0.as_ptr().addr() == address)
        });
    }

    /// Reports whether a text of this size came back as it was.
    pub fn bounce_text(&self, probe: ProbeHandle, size: usize) {
        // Its length is prime, so no slot can stand in for a neighbour.
        let mut piece: String = (0..25_000).map(|number| format!("{number} ")).collect();
        piece.truncate(100_003);
        let mut text = piece.repeat(size.div_ceil(piece.len()));
        text.truncate(size);
        self.report(probe.echo(text.clone()).map(move |echo| echo == text));
    }

    /// Lists the planes as it finds them, with a star on the near ones.
    pub fn survey(&self) -> Vec<String> {
        let star = |plane: Plane| format!("{plane:?}{}", if plane.is_near() { "*" } else { "" });
        here().directory().planes().map(star).collect()
    }

    pub fn link(&mut self, next: Option<AgentHandle>) {
        self.next = next;
    }

    /// Steps the counter and passes it on, until it has made `hops` hops.
    pub fn pass(&self, counter: CounterHandle, hop: u64, hops: u64) {
        counter.step(hop);
        match &self.next {
            Some(next) if hop + 1 < hops => drop(next.pass(counter, hop + 1, hops)),
            _ => self.report(counter.get()),
        }
    }

    pub fn allocate(&self, plane: Plane, len: usize) -> Region<u32> {
        plane.allocate(len)
    }

    /// Writes `items`, and returns the pointer past them. It reports what is there afterwards.
    pub fn write(&self, at: Pointer<u32>, items: &[u32]) -> Pointer<u32> {
        here().directory().write(at, items);
        self.report(here().directory().read(at, items.len()));
        at.skip(items.len())
    }

    /// Makes calls until one is refused. Returns how many were not, the refusal, and its arguments.
    pub fn fill_queue(
        &self,
        start: Latch,
        counter: CounterHandle,
    ) -> (u64, String, Option<(u64,)>) {
        start.pass();
        let refusal = |calls| {
            let mut pending = counter.step(calls);
            let error = pending.try_take()?.expect_err("the counter's plane is busy");
            Some((calls, format!("{error:?}"), pending.take_arguments()))
        };
        (0..100_000).find_map(refusal).expect("the queue has a limit")
    }

    /// Makes counters until one is refused. Returns how many were not, the refusal, and its arguments.
    pub fn fill_queue_with_counters(&self) -> Option<(u64, String, (u64,))> {
        (0..1000).find_map(|made| {
            let counter = Counter::new_on(here(), 3 * made);
            let arguments = counter.take_arguments()?;
            Some((made, format!("{:?}", counter.ready().try_take()), arguments))
        })
    }

    /// Reports whether a plane had no room for a crate, and the arguments that came back.
    pub fn make_crate(&self, plane: Plane, label: String) {
        let handle = Crate::new_on(plane, label, 7);
        self.report(async move {
            let error = handle.ready().await.err();
            let is_full = matches!(error, Some(CallError::HeapFull { may_have_run: false, .. }));
            (is_full, handle.take_arguments::<(String, u32)>())
        });
    }

    /// Reports where there was no room for a result, twice. Then it drops `ballast`, if there is
    /// any, asks again, and reports the result's size.
    pub fn fetch(&self, probe: ProbeHandle, bytes: usize, ballast: Vec<Region<u8>>) {
        self.report(async move {
            let (mut call, mut planes) = (probe.zeros_and_witness(bytes), Vec::new());
            for _ in 0..2 {
                if let Err(CallError::HeapFull { plane, may_have_run: true, .. }) =
                    (&mut call).await
                {
                    planes.push(plane);
                }
            }
            if ballast.is_empty() {
                return (planes, None);
            }
            drop(ballast);
            // The sender of the ballast lets go of it in its own time.
            let result = loop {
                _ = here().run(|| ()).await;
                match (&mut call).await {
                    Err(CallError::HeapFull { .. }) => {}
                    result => {
                        break result.ok().map(|(text, witness)| (witness.see(1), text.len()).1);
                    }
                }
            };
            (planes, result)
        });
    }

    /// Steps a counter many times, all at once.
    pub fn flood(&self, counter: CounterHandle, calls: u64) {
        (0..calls).for_each(|call| drop(counter.step(call)));
        self.report(counter.get());
    }

    /// Has `maker` make many counters here, all at once, and reports the sum of their counts.
    pub fn flood_for_handles(&self, maker: AgentHandle, calls: u64) {
        let handles: Vec<_> = (0..calls).map(|count| maker.make_counter(here(), count)).collect();
        self.report(async move {
            let mut sum = 0;
            for handle in handles {
                sum += handle.await?.get().await?;
            }
            Ok::<_, CallError>(sum)
        });
    }

    /// Makes a call of its own plane whenever it is called.
    pub fn echo_for_ever(&self, own: AgentHandle) {
        own.echo_for_ever(own.clone());
    }
}
