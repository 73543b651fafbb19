//! Decoding the units' defmt streams.

use defmt_decoder::{DecodeError, StreamDecoder};

use super::Program;
use crate::log::{Level, log};

/// A decoder for each unit's log, if they send one.
pub struct Logs<'a>(Vec<Box<dyn StreamDecoder + Send + Sync + 'a>>);

impl<'a> Logs<'a> {
    pub fn new(program: &'a Program, units: usize) -> Self {
        Self((0..units).filter_map(|_| Some(program.logs.as_ref()?.new_stream_decoder())).collect())
    }

    /// Decodes part of a unit's log, and prints the messages that it completes.
    pub fn print(&mut self, unit: usize, name: &str, bytes: &[u8]) {
        let Some(decoder) = self.0.get_mut(unit) else { return };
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
