//! Reading a WAV file.

use std::{error::Error, path::Path};

use hound::{SampleFormat, WavReader};
use spectrogram::FRAME;

/// The board holds them twice while they arrive.
const MOST_SAMPLES: u32 = 1 << 19;
const RATES: std::ops::RangeInclusive<u32> = 1000..=192_000;

/// The mean of its channels in 16 bits, and its rate.
pub fn read(path: &Path) -> Result<(Vec<i16>, u32), Box<dyn Error>> {
    let mut reader = WavReader::open(path)?;
    let spec = reader.spec();
    if !(FRAME as u32..=MOST_SAMPLES).contains(&reader.duration()) {
        return Err(format!("it must have from {FRAME} to {MOST_SAMPLES} samples").into());
    }
    if !RATES.contains(&spec.sample_rate) {
        return Err(format!("its rate must be from {} to {} Hz", RATES.start(), RATES.end()).into());
    }
    let full_scale = 2_f32.powi(i32::from(spec.bits_per_sample) - 1);
    let shares: Result<Vec<f32>, _> = match spec.sample_format {
        SampleFormat::Float => reader.samples().collect(),
        SampleFormat::Int => {
            reader.samples().map(|read| read.map(|it: i32| it as f32 / full_scale)).collect()
        }
    };
    let mean = |all: &[f32]| (32768.0 * all.iter().sum::<f32>() / all.len() as f32) as i16;
    Ok((shares?.chunks_exact(spec.channels.into()).map(mean).collect(), spec.sample_rate))
}
