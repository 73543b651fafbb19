//! What machines say to each other about tasks and their data, in postcard.

use std::sync::Arc;

use codelet_core::area::Area;
use codelet_core::buffer::Mode;
use codelet_objects::Epoch;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::inquest::{Findings, Notice};
use super::mesh::{CARGO, Haste, Link, ORDERS};
use super::{Machine, Tally};
use crate::clock::Nanos;

/// Names a job or a *stock*: bytes at one machine, which never change once they are there. A job
/// leaves its result as the stock with its own id.
pub type Id = u64;

#[derive(Serialize, Deserialize)]
pub enum Letter {
    /// From the host: run this once its stocks are there.
    Job(Job),
    /// From the host: once a stock is there, send it, or an area of it, to another machine.
    Forward {
        stock: Id,
        area: Option<Area>,
        to: Machine,
        copy: Id,
    },
    /// The bytes of a stock, which follow the letter. With no area it is void, and so are the jobs
    /// that need it.
    Stock(Id, Option<Area>),
    /// From the host: answer with an area of a stock.
    Fetch(Id, Area),
    /// From the host: only this area of a stock is still needed.
    Trim(Id, Area),
    Free(Id),
    /// The end of a job.
    Answer(Answer),
    /// Stop the sender's jobs of this run.
    Cancel(Id),
    /// The sender has so many idle units.
    Hunger(u32),
    /// A job for a machine that has said so. It has all its data, and needs no stock.
    Loot(Job),
    /// With the sender's time.
    Ping(Nanos),
    /// With that, and the time of the one who answers.
    Pong(Nanos, Nanos),
    /// To the host: the sender has lost a machine.
    Lost(Notice),
    /// From the host: take a machine for lost, and say what is known of it.
    Summons(Notice),
    /// The answer, about a machine in an epoch.
    Witness((Machine, u32), Findings),
    /// From the host: all the answers together.
    Verdict((Machine, u32), Findings),
    /// Systems of the sender's, each with its epoch and whether that life has ended, and why the
    /// last that ended did.
    Lives(Vec<(u16, (Epoch, bool))>, String),
    Goodbye,
}

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub id: Id,
    pub run: Id,
    /// The kernel's fingerprint.
    pub kernel: u64,
    /// Its plain arguments, in parts.
    pub values: Vec<Source>,
    pub loans: Vec<Loan>,
    /// Stocks that it only waits for.
    pub after: Vec<Id>,
    /// If it is loot, the machines whose jobs it is part of.
    pub lineage: Vec<Machine>,
    pub pin: Option<Arc<str>>,
    pub priority: i16,
    /// Whether other jobs may wait for it, so that its result is to be kept.
    pub is_followed: bool,
    /// Whether the sender can do nothing more until it has the answer.
    pub is_awaited: bool,
    pub is_traced: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Source {
    Bytes(ByteBuf),
    Stock(Id),
}

#[derive(Serialize, Deserialize)]
pub struct Loan {
    pub mode: Mode,
    /// In its buffer.
    pub area: Area,
    /// What it starts as. The rest is zeros.
    pub pieces: Vec<(Area, Source)>,
    /// The stock that it becomes when the job has ended.
    pub stock: Option<Id>,
    /// Whether it is sent back with the answer.
    pub is_returned: bool,
}

impl Job {
    /// The stocks that it waits for.
    pub fn needs(&self) -> impl Iterator<Item = Id> {
        let pieces = self.loans.iter().flat_map(|loan| &loan.pieces).map(|(_, source)| source);
        let stocks = self.values.iter().chain(pieces).filter_map(|source| match source {
            Source::Stock(id) => Some(*id),
            Source::Bytes(_) => None,
        });
        stocks.chain(self.after.iter().copied())
    }
}

#[derive(Serialize, Deserialize)]
pub struct Answer {
    pub job: Id,
    pub outcome: Outcome,
    pub tally: Tally,
    /// Whether its sender may ever have made a call.
    pub may_have_called: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Outcome {
    Done {
        result: ByteBuf,
        returned: Vec<ByteBuf>,
    },
    Skipped,
    /// The machine cannot run it, and has not started to.
    Declined(String),
    /// `within` names the failed task of its subgraph, from the `/`, or is empty.
    Failed {
        within: String,
        unit: String,
        cause: String,
    },
}

impl Letter {
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(64);
        postcard::to_extend(self, &mut bytes).expect("a letter can be encoded");
        bytes
    }

    /// The letter, and the bytes that follow it.
    pub fn decode(bytes: &[u8]) -> Option<(Self, &[u8])> {
        postcard::take_from_bytes(bytes).ok()
    }

    /// Sends it after those that were sent so before.
    pub fn post(&self, link: &Arc<Link>, haste: Haste) {
        link.post(ORDERS, self.encode(), haste);
    }

    /// Sends it apart from those, since it may be long.
    pub fn ship(&self, link: &Arc<Link>, haste: Haste) {
        link.post(CARGO, self.encode(), haste);
    }
}

impl Link {
    pub fn tell_lives(self: &Arc<Self>, lives: Vec<(u16, (Epoch, bool))>, cause: &str) {
        Letter::Lives(lives, cause.into()).post(self, Haste::Now);
    }
}

/// Sends a stock, whose bytes `pack` adds to the letter. A short one overtakes long ones.
pub fn ship_stock(
    link: &Arc<Link>,
    (id, area): (Id, Area),
    haste: Haste,
    pack: impl FnOnce(&mut Vec<u8>),
) {
    let mut letter = Letter::Stock(id, Some(area)).encode();
    pack(&mut letter);
    link.post(if letter.len() > 16 << 10 { CARGO } else { ORDERS }, letter, haste);
}
