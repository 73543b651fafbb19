//! Decoding the units' logs: a board's defmt streams, or a GPU's text.

use codelet_core::dock::END_OF_LOG;
use defmt_decoder::{DecodeError, StreamDecoder};

use super::Program;
use crate::array::link::MAX_MESSAGE;
use crate::log::{Level, log};

pub enum Logs<'a> {
    /// A decoder for each unit's log, if they send one.
    Encoded(Vec<Box<dyn StreamDecoder + Send + Sync + 'a>>),
    /// Each unit's message so far.
    Plain(Vec<Vec<u8>>),
}

impl<'a> Logs<'a> {
    pub fn new(program: &'a Program, units: usize, is_plain: bool) -> Self {
        if is_plain {
            return Self::Plain(vec![Vec::new(); units]);
        }
        Self::Encoded(
            (0..units).filter_map(|_| Some(program.logs.as_ref()?.new_stream_decoder())).collect(),
        )
    }

    /// Decodes part of a unit's log, and prints the messages that it completes.
    pub fn print(&mut self, unit: usize, name: &str, bytes: &[u8]) {
        let decoders = match self {
            Self::Encoded(decoders) => decoders,
            Self::Plain(messages) => return print_plain(&mut messages[unit], name, bytes),
        };
        let Some(decoder) = decoders.get_mut(unit) else { return };
        decoder.received(bytes);
        // Each message ends with a byte, so that bounds the loop whatever the decoder makes of it.
        for _ in bytes {
            match decoder.decode() {
                Ok(frame) => {
                    let level = frame.level().and_then(|level| Level::named(level.as_str()));
                    log(level.unwrap_or(Level::Info), Some(name), frame.display_message());
                }
                Err(DecodeError::Malformed) => {
                    log(Level::Warn, Some(name), "(a malformed log message)")
                }
                Err(DecodeError::UnexpectedEof) => break,
            }
        }
    }
}

fn print_plain(message: &mut Vec<u8>, name: &str, bytes: &[u8]) {
    for &byte in bytes {
        if byte != END_OF_LOG {
            message.extend((message.len() < MAX_MESSAGE).then_some(byte));
        } else if let [level, text @ ..] = &std::mem::take(message)[..] {
            let level = Level::ALL.get(usize::from(*level)).unwrap_or(&Level::Info);
            log(*level, Some(name), String::from_utf8_lossy(text));
        }
    }
}
