//! The frames between machines. However the bytes are cut, they give the same letters.

#![no_main]

#[path = "../../host/src/remote/mesh/pipes.rs"]
mod pipes;

use pipes::{Arrival, Key, Pipes};

fn letters(bytes: &[u8], piece: usize) -> (Vec<(Key, Vec<u8>)>, bool) {
    let (mut pipes, mut letters) = (Pipes::default(), Vec::new());
    // So that some credit is due.
    let lane = pipes.index(0);
    pipes.write(lane, &[0; 600]);
    let mut note = |arrival| {
        if let Arrival::Letter(key, letter) = arrival {
            letters.push((key, letter));
        }
    };
    let is_good = bytes.chunks(piece).all(|piece| pipes.read(piece, &mut note).is_ok());
    (letters, is_good)
}

libfuzzer_sys::fuzz_target!(|input: (u8, &[u8])| {
    let (piece, bytes) = input;
    assert_eq!(letters(bytes, 1 + usize::from(piece)), letters(bytes, usize::MAX));
});
