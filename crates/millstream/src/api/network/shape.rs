//! The sizes of values and of windows.

use std::fmt;

/// The size of a value for one sample. A vector is an image of one pixel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Shape {
    /// Rows of pixels.
    pub height: usize,
    /// Pixels in a row.
    pub width: usize,
    /// Elements in a pixel.
    pub channels: usize,
}

impl Shape {
    /// So many elements.
    pub const fn vector(length: usize) -> Self {
        Self::image(1, 1, length)
    }

    /// So many pixels, of so many channels.
    pub const fn image(height: usize, width: usize, channels: usize) -> Self {
        Self { height, width, channels }
    }

    /// Elements in all.
    pub const fn elements(self) -> usize {
        self.pixels().saturating_mul(self.channels)
    }

    pub(super) const fn pixels(self) -> usize {
        self.height.saturating_mul(self.width)
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} × {} × {}", self.height, self.width, self.channels)
    }
}

/// What a convolution slides over an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Window {
    pub(super) size: [usize; 2],
    pub(super) stride: [usize; 2],
    pub(super) padding: [usize; 2],
}

impl Window {
    /// So many pixels, moving one at a time, with no padding.
    pub const fn new(height: usize, width: usize) -> Self {
        Self { size: [height, width], stride: [1, 1], padding: [0, 0] }
    }

    /// The pixels from one of its places to the next.
    pub const fn stride(self, down: usize, across: usize) -> Self {
        Self { stride: [down, across], ..self }
    }

    /// Rows of zeros above and below the image, and columns of them on each side.
    pub const fn padding(self, rows: usize, columns: usize) -> Self {
        Self { padding: [rows, columns], ..self }
    }
}
