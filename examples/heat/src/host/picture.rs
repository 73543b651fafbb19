//! The plate as a PNG: a pixel for each cell, from black through red and yellow to white.

use std::{fs::File, io::BufWriter, path::Path};

use codelet::cli::Failure;

use super::plate::{COLD, HOT, Plate};

/// A file that is opened before the run, so that a bad path costs no work.
pub struct Picture<'a> {
    path: &'a Path,
    file: File,
}

impl<'a> Picture<'a> {
    pub fn create(path: &'a Path, size: usize) -> Result<Self, Failure> {
        if size == 0 {
            return Err(Failure::bad_input("a PNG cannot be empty: --png needs --size 1 or more"));
        }
        let refusal = |cause| Failure::bad_input(format_args!("cannot write {path:?}: {cause}"));
        Ok(Self { path, file: File::create(path).map_err(refusal)? })
    }

    pub fn write(self, plate: &Plate) -> Result<(), Failure> {
        let Self { path, file } = self;
        encode(file, plate)
            .map_err(|cause| Failure::failed(format_args!("cannot write {path:?}: {cause}")))
    }
}

fn encode(file: File, plate: &Plate) -> Result<(), png::EncodingError> {
    let colour = |level: i32| [0, 255, 510].map(|start| (3 * level - start).clamp(0, 255) as u8);
    let level = |cell: f64| (255.0 * (cell - COLD) / (HOT - COLD)).round() as u8;

    let size = plate.size() as u32;
    let mut encoder = png::Encoder::new(BufWriter::new(file), size, size);
    encoder.set_color(png::ColorType::Indexed);
    encoder.set_palette(Vec::from_iter((0..256).flat_map(colour)));
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&Vec::from_iter(plate.cells().map(level)))?;
    writer.finish()
}
