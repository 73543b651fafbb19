//! A kernel that takes any loans, and whose result and writes depend on every byte that it may read.

use std::cell::RefCell;
use std::ops::Range;

use codelet_core::buffer::Mode;
use codelet_core::call::Task;
use codelet_core::context::Failed;
use codelet_core::kernel::{self, Fingerprint, Function, Image, Kernel, Service, Traits};
use codelet_core::loan::{Arguments, BadArguments};
use codelet_core::procedure::Frame;
use codelet_core::tile::{Tile, TileMut};
use serde::{Deserialize, Serialize};

use crate::dma::LateDma;

pub static IMAGE: Image =
    Image { functions: &[Stir::<false>::FUNCTION, Stir::<true>::FUNCTION], project: None };

/// What a failing kernel says. It takes several packages.
pub const COMPLAINT: &str =
    "so long, so long, so long, so long, so long, so long, so long, so long";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Script {
    /// The units that it is delegated to, in turn.
    pub route: [Option<u8>; 3],
    /// Whether it is delegated to a kernel that has effects.
    pub has_effects: bool,
    /// Whether it fails at its end.
    pub fails: bool,
    /// How many loans it takes.
    pub loans: u8,
    /// How many kernels have run.
    pub hop: u8,
    /// What the last of them returned. It makes a delegation's values longer than the first.
    pub digest: u64,
}

/// What one run of the kernel saw.
#[derive(Debug)]
pub struct Sight {
    pub unit: usize,
    pub is_cancelled: bool,
    pub local_memory: Range<usize>,
    /// The addresses of its values, then those of each row that it was lent.
    pub arguments: Vec<Range<usize>>,
    /// The bytes that its unit's DMA was moving.
    pub under_way: usize,
}

thread_local! {
    pub static SIGHTS: RefCell<Vec<Sight>> = RefCell::default();
}

/// A loan's bytes, row after row.
pub struct Contents {
    pub mode: Mode,
    pub size: [usize; 2],
    pub bytes: Vec<u8>,
}

/// What one kernel does, and returns.
pub fn stir(loans: &mut [Contents], hop: u8) -> u64 {
    let mut digest = Fingerprint::of("").0;
    for Contents { mode, size, bytes } in loans.iter_mut() {
        if (*mode, hop) == (Mode::Overwrite, 0) {
            bytes.fill(0);
        }
        for number in bytes.iter().map(|&byte| byte.into()).chain(*size) {
            digest = (digest ^ number as u64).wrapping_mul(0x0100_0000_01b3);
        }
    }
    let written = loans.iter_mut().filter(|loan| loan.mode.writes());
    for (byte, at) in written.flat_map(|loan| &mut loan.bytes).zip(0..) {
        *byte = byte.wrapping_add((digest.rotate_left(at) ^ u64::from(at)) as u8);
    }
    digest
}

enum Stir<const HAS_EFFECTS: bool> {}

impl<const HAS_EFFECTS: bool> Kernel for Stir<HAS_EFFECTS> {
    type Values = Script;
    type Output = u64;
    type Task = Task<u64>;
    type Arguments = ();
    const FUNCTION: Function = Function {
        name: "stir",
        fingerprint: u64::MAX - HAS_EFFECTS as u64,
        service: Service::Kernel(&Self::TRAITS),
    };
    const TRAITS: Traits = Traits {
        service,
        spawns: false,
        returns: true,
        has_effects: HAS_EFFECTS,
        may_delegate: true,
        pace: None,
        merges: &[],
    };
}

fn service(values: &[u8], loans: Arguments<'_>, frame: &mut Frame<'_>) -> Result<(), Failed> {
    let context = &mut frame.context;
    let script: Script = kernel::decode(values).map_err(|cause| context.fail(&cause))?;
    let mut sight = Sight {
        unit: context.unit(),
        is_cancelled: context.is_cancelled(),
        local_memory: context.local_memory(),
        // A unit that delegates to itself keeps the values on its stack.
        arguments: Vec::from_iter((script.hop == 0).then(|| addresses(values))),
        under_way: LateDma(context.unit()).under_way(),
    };
    let digest = work(&script, loans, &mut sight).map_err(|cause| context.fail(&cause))?;
    SIGHTS.with_borrow_mut(|sights| sights.push(sight));

    let next = Script { hop: script.hop + 1, digest, ..script };
    match script.route.get(usize::from(script.hop)).copied().flatten() {
        Some(unit) if script.has_effects => context.delegate::<Stir<true>>(unit.into(), next),
        Some(unit) => context.delegate::<Stir<false>>(unit.into(), next),
        None if script.fails => return Err(context.fail(&COMPLAINT)),
        None => {}
    }
    frame.conclude::<Stir<false>>(digest.into())
}

fn work(script: &Script, mut loans: Arguments<'_>, sight: &mut Sight) -> Result<u64, BadArguments> {
    let (mut contents, mut written) = (Vec::new(), Vec::new());
    for index in 0..usize::from(script.loans) {
        let loan = loans.reborrow().raw()?;
        let (mode, size) = (loan.mode, [loan.rows.count, loan.rows.bytes]);
        let mut read = |tile: Tile<u8>| {
            sight.arguments.extend(tile.iter().map(addresses));
            tile.iter().collect::<Vec<_>>().concat()
        };
        let bytes = if !mode.is_lent() {
            loans.raw().map(|_| Vec::new())?
        } else if mode.writes() {
            read(written.push_mut((index, loans.take::<TileMut<u8>>()?)).1.as_tile())
        } else {
            read(loans.take()?)
        };
        contents.push(Contents { mode, size, bytes });
    }
    loans.finish()?;
    let digest = stir(&mut contents, script.hop);
    for (index, mut tile) in written {
        tile.iter_mut().flatten().zip(&contents[index].bytes).for_each(|(to, &from)| *to = from);
    }
    Ok(digest)
}

fn addresses(bytes: &[u8]) -> Range<usize> {
    bytes.as_ptr_range().start.addr()..bytes.as_ptr_range().end.addr()
}
