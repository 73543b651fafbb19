//! The spectra as a PNG: from black at -80 dB to white at full scale, and red where one was lost.

use std::{fmt::Display, fs::File, io::BufWriter, path::Path};

use codelet::cli::Failure;
use spectrogram::BINS;

/// A file that is opened before the recording is played, so that a bad path costs no time.
pub struct Picture<'a>(&'a Path, File);

impl<'a> Picture<'a> {
    pub fn create(path: &'a Path) -> Result<Self, Failure> {
        let file = File::create(path).map_err(|cause| Failure::bad_input(refusal(path, cause)))?;
        Ok(Self(path, file))
    }

    pub fn write(self, spectra: &[Option<Vec<f32>>]) -> Result<(), Failure> {
        let grey = |amplitude: f32| [(255.0 * (1.0 + amplitude.log10() / 4.0)) as u8; 3];
        let row = |bin| {
            spectra.iter().flat_map(move |it| it.as_ref().map_or([255, 0, 0], |it| grey(it[bin])))
        };
        let mut encoder =
            png::Encoder::new(BufWriter::new(self.1), spectra.len() as u32, BINS as u32);
        encoder.set_color(png::ColorType::Rgb);
        let written = encoder.write_header().and_then(|mut writer| {
            writer.write_image_data(&Vec::from_iter((0..BINS).rev().flat_map(row)))?;
            writer.finish()
        });
        written.map_err(|cause| Failure::failed(refusal(self.0, cause)))
    }
}

fn refusal(path: &Path, cause: impl Display) -> String {
    format!("cannot write {path:?}: {cause}")
}
