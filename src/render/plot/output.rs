//! Pictures as files. Nothing here looks for a font on the system.

use std::path::Path;

use anyhow::Result;
use plotters::prelude::*;

use super::{Canvas, Figure, style};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Svg,
    Png,
}

impl Format {
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "svg" => Some(Self::Svg),
            "png" => Some(Self::Png),
            _ => None,
        }
    }

    pub fn render(self, figure: &impl Figure) -> Result<Vec<u8>> {
        match self {
            Self::Svg => svg(figure).map(String::into_bytes),
            Self::Png => png(figure),
        }
    }
}

/// An `svg` element, fit to be a file or a part of a page.
pub fn svg(figure: &impl Figure) -> Result<String> {
    let (width, height) = figure.size();
    let mut text = String::new();
    paint(figure, SVGBackend::with_string(&mut text, (width, height)))?;
    let size = |dots| format!(r#"width="{}" height="{}""#, width / dots, height / dots);
    Ok(text.replacen(&size(1), &size(2), 1))
}

fn png(figure: &impl Figure) -> Result<Vec<u8>> {
    let (width, height) = figure.size();
    let mut dots = vec![0; width as usize * height as usize * 3];
    paint(figure, BitMapBackend::with_buffer(&mut dots, (width, height)))?;
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, width, height);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&dots)?;
    writer.finish()?;
    Ok(file)
}

fn paint(figure: &impl Figure, backend: impl Canvas) -> Result<()> {
    let area = backend.into_drawing_area();
    area.fill(&style::PAPER)?;
    figure.draw(&area)?;
    Ok(area.present()?)
}
