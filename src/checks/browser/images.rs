//! Compares two screenshots pixel by pixel.

use std::fs::File;
use std::io::{BufReader, BufWriter};
use std::path::Path;

use crate::host::Host;
use crate::unverified::Unverified;

/// A channel may be off by this much, as with smoothed edges, and still count as the same.
const TOLERANCE: u8 = 8;
const LARGEST_IMAGE: usize = 512 << 20;
const GAP: usize = 16;

type Pixel = [u8; 3];

struct Image {
    width: usize,
    height: usize,
    pixels: Vec<Pixel>,
}

impl Image {
    fn read(path: &Path) -> Result<Self, Box<dyn std::error::Error>> {
        let mut decoder = png::Decoder::new_with_limits(
            BufReader::new(File::open(path)?),
            png::Limits { bytes: LARGEST_IMAGE },
        );
        decoder.set_transformations(png::Transformations::normalize_to_color8());
        let mut reader = decoder.read_info()?;
        let mut bytes = vec![
            0;
            reader
                .output_buffer_size()
                .filter(|size| *size <= LARGEST_IMAGE)
                .ok_or("it is over the limit of 512 MiB")?
        ];
        let frame = reader.next_frame(&mut bytes)?;
        let pixel = |samples: &[u8]| if let [r, g, b, ..] = *samples { [r, g, b] } else { [samples[0]; 3] };
        let pixels = bytes[..frame.buffer_size()].chunks(frame.color_type.samples()).map(pixel).collect();
        Ok(Self { width: frame.width as usize, height: frame.height as usize, pixels })
    }

    fn drawn(width: usize, height: usize, paint: impl Fn(usize, usize) -> Pixel) -> Self {
        Self { width, height, pixels: (0..width * height).map(|at| paint(at % width, at / width)).collect() }
    }

    fn at(&self, x: usize, y: usize) -> Option<Pixel> {
        (x < self.width && y < self.height).then(|| self.pixels[y * self.width + x])
    }

    fn write(&self, path: &Path) -> std::io::Result<()> {
        let mut encoder =
            png::Encoder::new(BufWriter::new(File::create(path)?), self.width as u32, self.height as u32);
        encoder.set_color(png::ColorType::Rgb);
        encoder.set_compression(png::Compression::Fast);
        Ok(encoder.write_header()?.write_image_data(self.pixels.as_flattened())?)
    }
}

pub struct Comparison {
    pub percent: f64,
    baseline: Image,
    actual: Image,
}

/// Where their sizes differ, what only one of them covers differs.
pub fn compare(host: &Host, baseline: &str, actual: &str) -> Result<Comparison, Unverified> {
    let read = |file: &str| {
        Image::read(&host.full(file)).map_err(|error| {
            Unverified::new(
                format!("{file} is no readable PNG: {error}"),
                "restore it, or update the baselines",
            )
        })
    };
    let mut comparison = Comparison { percent: 0.0, baseline: read(baseline)?, actual: read(actual)? };
    let (width, height) = comparison.size();
    let differing =
        (0..height).map(|y| (0..width).filter(|x| comparison.same(*x, y).is_none()).count()).sum();
    comparison.percent = crate::checks::measured::percent(differing, width * height);
    Ok(comparison)
}

impl Comparison {
    fn size(&self) -> (usize, usize) {
        (self.baseline.width.max(self.actual.width), self.baseline.height.max(self.actual.height))
    }

    fn same(&self, x: usize, y: usize) -> Option<Pixel> {
        let (old, new) = (self.baseline.at(x, y)?, self.actual.at(x, y)?);
        (old == new || old.iter().zip(new).all(|(old, new)| old.abs_diff(new) <= TOLERANCE)).then_some(new)
    }

    /// The difference in red over the faded page, and all three images in a row.
    pub fn write(&self, difference: &Path, together: &Path) -> std::io::Result<()> {
        let (width, height) = self.size();
        let marked = Image::drawn(width, height, |x, y| {
            self.same(x, y).map_or([255, 0, 0], |pixel| [192 + pixel[1] / 4; 3])
        });
        let row = [&self.baseline, &self.actual, &marked];
        Image::drawn(3 * width + 2 * GAP, height, |x, y| {
            row[x / (width + GAP)].at(x % (width + GAP), y).unwrap_or([96; 3])
        })
        .write(together)?;
        marked.write(difference)
    }
}
