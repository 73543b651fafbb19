//! Frames on a serial line, to either end. Junk seldom has the right checksum, so most are given one.

#![no_main]

use std::time::Duration;

use codelet_objects::serial::{Answer, Line, Terms};

fn frame(is_from_board: bool, body: &[u8]) -> Vec<u8> {
    let signed = [&[is_from_board.into()], &[0; 4][..], body].concat();
    let sum = crc::Crc::<u32>::new(&crc::CRC_32_ISCSI).checksum(&signed);
    let mut frame = cobs::encode_vec(&[&signed[1..], &sum.to_le_bytes()].concat());
    frame.push(0);
    frame
}

libfuzzer_sys::fuzz_target!(|input: (bool, Vec<(u8, &[u8])>)| {
    let ((is_host, pieces), mut now) = (input, Duration::ZERO);
    let mut line = if is_host { Line::of_host } else { Line::of_board }(Box::new(|| ()));
    for (millis, bytes) in pieces {
        now += Duration::from_millis(millis.into());
        line.take_loss();
        if is_host && line.session().is_none() {
            line.call(0, Some(Duration::from_secs(1)), now);
        }
        line.receive(&if millis == 0 { bytes.into() } else { frame(is_host, bytes) }, now);
        if let Some(session) = line.session() {
            session.open_lanes(2);
            while session.take_moved().is_some() {}
            match is_host {
                true => drop(session.take_letter::<Answer>()),
                false => drop(session.take_letter::<Terms>()),
            }
        }
        // Taking all that it offers must bring it to rest.
        line.transmit(now, <[u8]>::len);
        assert!(!line.is_backed_up());
    }
});
