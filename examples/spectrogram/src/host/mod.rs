//! The `spectrogram` command.

mod picture;
mod recording;

use std::{fmt, path::PathBuf, process::ExitCode, time::Instant};

use clap::Parser;
use codelet::{
    Block, Blocks, Universe,
    cli::{self, Failure, Options},
};
use picture::Picture;
use serde::Serialize;
use spectrogram::{BINS, FRAME, Sensor};

/// Plays a WAV file to a sensor on a Cortex-M, and draws the spectra that it streams back.
#[derive(Parser)]
#[command(mut_arg("on", |on| on.default_value("qemu-cortex-m7:1")))]
struct Args {
    /// The recording
    wav: PathBuf,
    /// Write a column for each 256 samples, with the low frequencies at the bottom
    #[arg(long, value_name = "FILE")]
    png: Option<PathBuf>,
    /// How many spectra can be on their way to the host, and as many wait there
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = clap::value_parser!(u16).range(1..=256))]
    depth: u16,
    #[command(flatten)]
    options: Options,
}

pub fn main() -> ExitCode {
    cli::main(|| run(&Args::parse()))
}

fn run(Args { wav, png, depth, options }: &Args) -> Result<(), Failure> {
    let (samples, rate) = recording::read(wav)
        .map_err(|cause| Failure::bad_input(format_args!("cannot use {wav:?}: {cause}")))?;
    let universe = Universe::start(&spectrogram::IMAGE, options.on.clone())?;
    let plane = universe.planes().last().expect("a universe has a plane");
    let (outlet, blocks) = Blocks::open(&universe, *depth)?;
    if !Sensor::new_on(&plane, &samples).start(rate, outlet).wait()? {
        let cause =
            format!("{plane:?} has no timer: end --on with a board such as qemu-cortex-m7:1");
        return Err(Failure::bad_input(cause));
    }
    let picture = png.as_deref().map(Picture::create).transpose()?;

    let mut spectra = Vec::new();
    options.traced(|mut trace| {
        let mut last = Instant::now();
        for block in blocks {
            let (Block { lost, items }, start) = (block?, last);
            last = Instant::now();
            let name = if lost > 0 { "spectrum, after a loss" } else { "spectrum" };
            trace.iter_mut().for_each(|trace| trace.add(plane.name(), name, start..last));
            spectra.extend((0..lost).map(|_| None));
            spectra.extend((items.len() == BINS).then_some(Some(items)));
        }
        Ok(())
    })?;
    picture.map(|picture| picture.write(&spectra)).transpose()?;

    let loudest = |spectrum: &Vec<f32>| {
        let bin = (0..BINS).max_by(|&one, &other| spectrum[one].total_cmp(&spectrum[other]))?;
        Some(Peak { hertz: bin as f64 * f64::from(rate) / FRAME as f64, amplitude: spectrum[bin] })
    };
    let peaks = Vec::from_iter(spectra.iter().map(|spectrum| loudest(spectrum.as_ref()?)));
    let lost = peaks.iter().filter(|peak| peak.is_none()).count();
    let units = [Unit { name: plane.name().into(), frames: peaks.len() - lost }];
    options.print(&Summary { rate, frames: peaks.len(), lost, peaks, units })
}

#[derive(Serialize)]
struct Summary {
    rate: u32,
    frames: usize,
    lost: usize,
    peaks: Vec<Option<Peak>>,
    units: [Unit; 1],
}

#[derive(Serialize)]
struct Peak {
    hertz: f64,
    amplitude: f32,
}

#[derive(Serialize)]
struct Unit {
    name: String,
    frames: usize,
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rate, frames, lost, peaks, units: [unit] } = self;
        writeln!(f, "frames   {frames} of {FRAME} samples at {rate} Hz, on {}", unit.name)?;
        write!(f, "lost     {lost}")?;
        match peaks.iter().flatten().max_by(|one, other| one.amplitude.total_cmp(&other.amplitude))
        {
            Some(Peak { hertz, amplitude }) => {
                write!(f, "\nloudest  {hertz:.0} Hz, at {amplitude:.3} of full scale")
            }
            None => Ok(()),
        }
    }
}
