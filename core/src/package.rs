//! The wire format of what passes through a mailbox.
//!
//! | Word | Holds |
//! |---|---|
//! | 0 | the kind of body; for bytes, their count in the upper half |
//! | 1 | source, and destination in the upper half |
//! | 2 | generation |
//! | 3 | the reply's slot, and its endpoint in the upper half |
//! | 4 to 14 | the body |

use zerocopy::IntoBytes;

/// The words in an encoded package. With its ring's flag, it fills a 64-byte slot.
pub const WORDS: usize = 15;

const HEADER: usize = 4;

/// The bytes that fit in one package.
pub type Chunk = heapless::Vec<u8, CHUNK>;

/// The capacity of a [`Chunk`].
pub const CHUNK: usize = (WORDS - HEADER) * 4;

/// One end of a window's mailboxes: the host, or a unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Endpoint(pub u16);

impl Endpoint {
    /// The host's manager.
    pub const HOST: Self = Self(0);

    /// A unit, by its index in the array.
    pub const fn unit(index: usize) -> Self {
        Self(index as u16 + 1)
    }

    /// Its index in the array, unless it is the host.
    pub fn as_unit(self) -> Option<usize> {
        usize::from(self.0).checked_sub(1)
    }
}

/// Where the result of a call goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reply {
    /// Who waits for it.
    pub to: Endpoint,
    /// Which of that endpoint's calls it answers.
    pub slot: u16,
}

/// A call to a kernel, whose arguments lie in the window.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Invocation {
    /// An index into the destination's function table.
    pub function: u32,
    /// Where its [`Job`](crate::job::Job) lies.
    pub job: u32,
    /// The loans there.
    pub loans: u32,
    /// The entries after those: pieces that are copied from their sources to their places first.
    pub pieces: u32,
    /// The bytes of the job's body.
    pub body: u32,
    /// The bytes of plain values, with which the body opens.
    pub values: u32,
    /// Whether another unit has started the task, so that each loan is in its place.
    pub is_delegated: bool,
}

/// What a unit has spent on a call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Costs {
    /// Its time.
    pub nanos: u64,
    /// The bytes that it has moved into its local memory and out.
    pub staged: u32,
    /// Those of them that it moved while it ran an earlier call.
    pub staged_early: u32,
}

/// What a package says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Body {
    /// Run a kernel, and reply.
    Call(Invocation),
    /// Have this unit go on with the call, as this kernel with so many bytes of values.
    Pass {
        /// Its index.
        unit: u32,
        /// As in an [`Invocation`].
        function: u32,
        /// As in an [`Invocation`].
        values: u32,
    },
    /// The call succeeded, and its writable loans hold the result.
    Done,
    /// The call failed, for the reason in the source's `Text` so far.
    Failed,
    /// The source panicked or trapped, for the reason in its `Text` so far, and has stopped.
    Halted,
    /// What the source has spent on the call.
    Spent(Costs),
    /// Part of the call's [steps](crate::procedure::Step).
    Steps(Chunk),
    /// Part of a message, in UTF-8.
    Text(Chunk),
    /// Part of the source's defmt stream.
    Log(Chunk),
}

/// A message between two endpoints.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Package {
    /// Who sent it.
    pub source: Endpoint,
    /// Who it is for.
    pub destination: Endpoint,
    /// Tells this use of the reply slot from earlier ones, so that nothing stale is acted on.
    pub generation: u32,
    /// The call that it makes or answers.
    pub reply: Reply,
    /// What it says.
    pub body: Body,
}

impl Package {
    /// The words that go in a ring.
    pub fn encode(&self) -> [u32; WORDS] {
        let halves = |low: u16, high: u16| u32::from(low) | u32::from(high) << 16;
        let mut words = [0; WORDS];
        let body = &mut words[HEADER..];
        let mut with_words = |kind: u16, fields: &[u32]| {
            body[..fields.len()].copy_from_slice(fields);
            halves(kind, 0)
        };
        words[0] = match &self.body {
            &Body::Call(Invocation {
                function,
                job,
                loans,
                pieces,
                body,
                values,
                is_delegated,
            }) => with_words(1, &[function, job, loans, body, values, is_delegated.into(), pieces]),
            &Body::Pass { unit, function, values } => with_words(9, &[unit, function, values]),
            Body::Done => with_words(2, &[]),
            Body::Failed => with_words(3, &[]),
            Body::Halted => with_words(4, &[]),
            &Body::Spent(Costs { nanos, staged, staged_early }) => {
                with_words(5, &[nanos as u32, (nanos >> 32) as u32, staged, staged_early])
            }
            Body::Text(bytes) | Body::Log(bytes) | Body::Steps(bytes) => {
                body.as_mut_bytes()[..bytes.len()].copy_from_slice(bytes);
                let kind = match self.body {
                    Body::Text(_) => 6,
                    Body::Log(_) => 7,
                    _ => 8,
                };
                halves(kind, bytes.len() as u16)
            }
        };
        words[1] = halves(self.source.0, self.destination.0);
        words[2] = self.generation;
        words[3] = halves(self.reply.slot, self.reply.to.0);
        words
    }

    /// Reads words from a ring, unless they are malformed.
    pub fn decode(words: &[u32; WORDS]) -> Option<Self> {
        let halves = |word: u32| (word as u16, (word >> 16) as u16);
        let [head, route, generation, reply, body @ ..] = words;
        let ((kind, count), (source, destination), (slot, to)) =
            (halves(*head), halves(*route), halves(*reply));
        let chunk = || Chunk::from_slice(body.as_bytes().get(..count.into())?).ok();
        let [function, job, loans, bytes, values, hop, pieces, ..] = *body;
        let is_delegated = hop != 0;
        let [low, high, staged, staged_early, ..] = *body;
        let body = match kind {
            1 => Body::Call(Invocation {
                function,
                job,
                loans,
                pieces,
                body: bytes,
                values,
                is_delegated,
            }),
            2 => Body::Done,
            3 => Body::Failed,
            4 => Body::Halted,
            5 => {
                let nanos = u64::from(low) | u64::from(high) << 32;
                Body::Spent(Costs { nanos, staged, staged_early })
            }
            6 => Body::Text(chunk()?),
            7 => Body::Log(chunk()?),
            8 => Body::Steps(chunk()?),
            9 => Body::Pass { unit: body[0], function: body[1], values: body[2] },
            _ => return None,
        };
        Some(Self {
            source: Endpoint(source),
            destination: Endpoint(destination),
            generation: *generation,
            reply: Reply { to: Endpoint(to), slot },
            body,
        })
    }
}

const _: () = assert!(cfg!(target_endian = "little"), "the wire format is little-endian");
