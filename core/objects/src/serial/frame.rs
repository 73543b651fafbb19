//! What crosses the line: postcard, then a CRC-32C, all in COBS, and then a zero byte.

use crc::{CRC_32_ISCSI, Crc, NoTable};
use serde::{Deserialize, Serialize};

use super::delivery::Report;

/// The most of a pipe's bytes in one frame.
pub const SEGMENT: usize = 128;

/// The longest frame with its CRC, and that as it is sent.
const PLAIN: usize = SEGMENT + 32;
const ENCODED: usize = cobs::max_encoding_length(PLAIN) + 1;

/// Who wrote a frame. It goes into the CRC, so that a line that echoes fools no one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Host,
    Board,
}

pub type SessionId = [u8; 4];

#[derive(Serialize, Deserialize)]
pub struct Frame<'a> {
    pub session: SessionId,
    #[serde(borrow)]
    pub body: Body<'a>,
}

/// The first two only ever grow at their ends, so that any two versions can tell that they differ.
#[derive(Serialize, Deserialize)]
pub enum Body<'a> {
    /// From the host: begin this session, and end it after so many milliseconds of silence.
    Hello { version: u32, patience: u32 },
    /// From the board: it is not in this session.
    Unknown { version: u32 },
    /// From the host: end this session.
    Goodbye,
    /// What has arrived, and perhaps a segment with its number. One that asks is answered at once.
    Talk {
        report: Report,
        is_asking: bool,
        #[serde(borrow)]
        segment: Option<Numbered<'a>>,
    },
}

/// Some of one pipe's bytes, and credit for so many the other way.
#[derive(Serialize, Deserialize)]
pub struct Segment<B = heapless::Vec<u8, SEGMENT>> {
    pub pipe: u16,
    pub credit: u16,
    pub bytes: B,
}

/// A segment in a frame, after its number.
pub type Numbered<'a> = (u8, Segment<&'a [u8]>);

fn checksum(writer: Side, bytes: &[u8]) -> [u8; 4] {
    // A table would take a kilobyte of flash, and no line is fast enough to need one.
    const CRC: Crc<u32, NoTable> = Crc::<u32, NoTable>::new(&CRC_32_ISCSI);
    let mut digest = CRC.digest();
    digest.update(&[writer as u8]);
    digest.update(bytes);
    digest.finalize().to_le_bytes()
}

/// The frame that is going out.
pub struct Output {
    bytes: [u8; ENCODED],
    unsent: core::ops::Range<usize>,
}

impl Output {
    pub fn new() -> Self {
        Self { bytes: [0; ENCODED], unsent: 0..0 }
    }

    pub fn load(&mut self, writer: Side, frame: &Frame<'_>) {
        let mut plain = [0; PLAIN];
        let size = postcard::to_slice(frame, &mut plain).expect("every frame fits").len();
        let sum = checksum(writer, &plain[..size]);
        plain[size..][..sum.len()].copy_from_slice(&sum);
        let size = cobs::encode(&plain[..size + sum.len()], &mut self.bytes);
        self.bytes[size] = 0;
        self.unsent = 0..size + 1;
    }

    pub fn unsent(&self) -> &[u8] {
        &self.bytes[self.unsent.clone()]
    }

    pub fn advance(&mut self, bytes: usize) {
        self.unsent.start = self.unsent.end.min(self.unsent.start + bytes);
    }
}

/// The frame that is coming in.
pub struct Input {
    bytes: [u8; ENCODED],
    /// How many have come since the last zero, whether or not they fitted.
    size: usize,
}

impl Input {
    pub fn new() -> Self {
        Self { bytes: [0; ENCODED], size: 0 }
    }

    /// Takes a byte, and returns the frame that it ends, unless that is damaged.
    pub fn push(&mut self, writer: Side, byte: u8) -> Option<Frame<'_>> {
        if byte != 0 {
            self.bytes.get_mut(self.size).into_iter().for_each(|place| *place = byte);
            self.size = self.size.saturating_add(1);
            return None;
        }
        let bytes = self.bytes.get_mut(..core::mem::take(&mut self.size))?;
        let size = cobs::decode_in_place(bytes).ok()?;
        let (plain, sum) = bytes[..size].split_last_chunk()?;
        (*sum == checksum(writer, plain)).then(|| postcard::from_bytes(plain).ok())?
    }
}
