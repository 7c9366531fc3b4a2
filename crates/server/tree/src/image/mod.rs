//! Plan 9's image(6) format: plain files both ways, and compressed ones inwards. `docs/plan9.md` is its manual.

mod block;
mod chan;
mod colours;
mod decoder;
mod shape;

pub use chan::Chan;
pub use decoder::{Decoder, decode};
pub use shape::{HEADER_BYTES, Shape};

/// Rows from the top down, each of whole bytes, with the first pixel at the start of the row's first byte.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    pub shape: Shape,
    pub pixels: Vec<u8>,
}

/// Text from a file is quoted with escapes, and is short.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("'{chan}' is not a channel string such as a8b8g8r8 or k8: {problem}")]
    BadChan { chan: String, problem: &'static str },
    #[error("an image is 1 to {} pixels wide and high, not {width}x{height}", i32::MAX)]
    BadSize { width: i64, height: i64 },
    #[error("this is not an image(6) file: {0}")]
    NotAnImage(&'static str),
    #[error("the image's {what} is '{field}', which is not a number")]
    BadNumber { what: &'static str, field: String },
    #[error("the image has {bytes} bytes of pixels: the limit is {limit}")]
    TooLarge { bytes: u64, limit: u64 },
    #[error("the compressed block that starts at row {row} {problem}")]
    BadBlock { row: i64, problem: String },
    #[error("the image ends within its header")]
    ShortHeader,
    #[error("the image ends after {rows} of its {height} rows")]
    Short { rows: u64, height: u32 },
    #[error("there is more data after the image's last row")]
    Excess,
}

pub type Result<T> = std::result::Result<T, Error>;
