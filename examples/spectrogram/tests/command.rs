//! The `spectrogram` command, from end to end.

use std::f32::consts::TAU;
use std::fs::{self, File};
use std::io::BufReader;
use std::path::Path;
use std::process::{Command, Output};

use example_common::testing::{assert_fails, json};
use hound::{SampleFormat, WavSpec, WavWriter};

/// At half of full scale, with frame N in the middle of bin `N % 100 + 10`.
fn staircase(path: &Path, rate: u32, frames: usize) {
    let spec = WavSpec {
        channels: 2,
        sample_rate: rate,
        bits_per_sample: 24,
        sample_format: SampleFormat::Int,
    };
    let mut writer = WavWriter::create(path, spec).unwrap();
    for index in 0..256 * frames {
        let turns = (index / 256 % 100 + 10) * (index % 256);
        let wave = (TAU * turns as f32 / 256.0).sin() * (1 << 23) as f32;
        [0.25, 0.75]
            .into_iter()
            .for_each(|gain| writer.write_sample((gain * wave) as i32).unwrap());
    }
    writer.finalize().unwrap();
}

fn spectrogram(directory: &Path, arguments: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_spectrogram"));
    command.current_dir(directory).args(arguments.split(' ')).output().unwrap()
}

#[test]
fn each_frame_has_its_own_tone_or_is_counted_as_lost() {
    let directory = tempfile::tempdir().unwrap();
    // All the first fits the queues, however slow the host is. The second may overrun them.
    for (rate, frames, depth) in [(8000, 24, 64), (192_000, 300, 1)] {
        staircase(&directory.path().join("a.wav"), rate, frames);
        let arguments = format!("a.wav --png a.png --depth {depth} --json --trace t.json");
        let result = json(spectrogram(directory.path(), &arguments));
        let file = BufReader::new(File::open(directory.path().join("a.png")).unwrap());
        let mut pixels = vec![0; frames * 128 * 3];
        png::Decoder::new(file).read_info().unwrap().next_frame(&mut pixels).unwrap();

        let peaks = result["peaks"].as_array().unwrap();
        let lost = peaks.iter().filter(|peak| peak.is_null()).count();
        assert_eq!((peaks.len(), &result["lost"]), (frames, &lost.into()));
        assert!(lost == 0 || depth == 1 && lost < frames, "{lost} were lost");
        let trace = fs::read_to_string(directory.path().join("t.json")).unwrap();
        assert!(trace.matches("\"name\":\"spectrum").count() >= frames - lost);
        for (frame, peak) in peaks.iter().enumerate() {
            let bin = frame % 100 + 10;
            let pixel = |bin: usize| pixels.as_chunks::<3>().0[(127 - bin) * frames + frame];
            if peak.is_null() {
                assert_eq!(pixel(bin), [255, 0, 0]);
                continue;
            }
            assert_eq!(peak["hertz"], bin as f64 * f64::from(rate) / 256.0, "frame {frame}");
            assert!((peak["amplitude"].as_f64().unwrap() - 0.5).abs() < 1e-3, "{peak}");
            assert_eq!([pixel(bin), pixel(bin + 5)], [[235; 3], [0; 3]]);
        }
    }
}

#[test]
fn what_it_cannot_play_is_refused() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name| directory.path().join(name);
    staircase(&path("good.wav"), 8000, 2);
    staircase(&path("empty.wav"), 8000, 0);
    staircase(&path("slow.wav"), 10, 2);
    fs::write(path("cut.wav"), &fs::read(path("good.wav")).unwrap()[..999]).unwrap();
    fs::write(path("text.wav"), "a plain text").unwrap();
    for (arguments, phrase) in [
        ("absent.wav", "No such file"),
        ("text.wav", "no RIFF tag"),
        ("cut.wav", "cut.wav"),
        ("empty.wav", "from 256 to 524288 samples"),
        ("slow.wav", "from 1000 to 192000 Hz"),
        ("good.wav --on threads:1", "threads/0 has no timer"),
    ] {
        assert_fails(spectrogram(directory.path(), arguments), 2, &[phrase]);
    }
}
