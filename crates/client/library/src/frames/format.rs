//! A ring's description, and what follows from it.

use std::fmt::Write;
use std::str::FromStr;
use std::time::Duration;

use super::{ADDRESS_BYTES, DESCRIPTION_BYTES, PAGE, RECORD_BYTES, RECORDS, by_name, or_gone, text};
use crate::{Buffer, BusAddress, Device, Error, Result};

const MAGIC: &str = "gpufs-ring";
const VERSION: &str = "1";
const MAX_SLOTS: u32 = 64;
/// Of all the slots. A reader allocates them on the writer's word.
const MAX_BYTES: u64 = 4 << 30;

/// What a ring carries. The library passes it on, and itself goes only by `frame_bytes` and `slots`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FrameFormat {
    /// As ffmpeg names it, such as `uyvy422`.
    pub pixel_format: String,
    /// In pixels.
    pub width: u32,
    /// In pixels.
    pub height: u32,
    /// Bytes from one row of the first plane to the next, or 0 if rows have no padding.
    pub stride: u32,
    /// Of a whole frame, with its padding.
    pub frame_bytes: u64,
    /// Frames a second as a numerator and a denominator, or zeroes if that is not known.
    pub rate: [u32; 2],
    /// How many frames the ring holds, from 1 to 64.
    pub slots: u32,
    /// If the frames came from a Y4M stream, its other tags, such as `Ip A1:1 C420jpeg`.
    pub y4m: Option<String>,
    /// `bt601`, `bt709` or `bt2020`, if the frames' height is not to decide.
    pub matrix: Option<String>,
    /// `limited` or `full`, if the pixel format is not to decide.
    pub range: Option<String>,
    /// `progressive`, `tff`, `bff`, or `mixed` where [each frame says](crate::Frame::interlacing).
    pub field_order: Option<String>,
}

impl FrameFormat {
    /// With no padding, no rate and four slots.
    pub fn new(pixel_format: &str, width: u32, height: u32, frame_bytes: u64) -> Self {
        let (pixel_format, stride, rate, slots) = (pixel_format.into(), 0, [0, 0], 4);
        let [y4m, matrix, range, field_order] = Default::default();
        Self { pixel_format, width, height, stride, frame_bytes, rate, slots, y4m, matrix, range, field_order }
    }

    /// Waits for a ring as [`FrameReader::open`](crate::FrameReader::open) does, and gives its address and what it
    /// carries. This does not join it, so its writer goes on waiting.
    pub fn lookup(device: &Device, name: &str, timeout: Option<Duration>) -> Result<(BusAddress, Self)> {
        by_name(device, name, timeout, |address| Ok((address, Self::of_ring(device, address)?)))
    }

    /// The same, for the ring at that address.
    pub fn of_ring(device: &Device, address: BusAddress) -> Result<Self> {
        Ok(Offer::open(device, address)?.format)
    }

    pub(super) fn describe(&self, user: &str) -> Result<String> {
        self.check()?;
        let Self { pixel_format, width, height, stride, frame_bytes, rate: [frames, seconds], slots, y4m, .. } = self;
        let mut lines = format!(
            "{MAGIC} {VERSION}\nslots {slots}\nframe_bytes {frame_bytes}\nformat {pixel_format}\nwidth {width}\n\
             height {height}\nstride {stride}\nrate {frames}/{seconds}\nuser {user}\n"
        );
        y4m.iter().for_each(|tags| _ = writeln!(lines, "y4m {tags}"));
        self.words().for_each(|(key, word)| _ = writeln!(lines, "{key} {word}"));
        if lines.len() >= DESCRIPTION_BYTES {
            return Err(Error::invalid(format_args!("a ring's description has under {DESCRIPTION_BYTES} bytes")));
        }
        Ok(lines)
    }

    /// The optional keys whose value is one word.
    fn words(&self) -> impl Iterator<Item = (&str, &str)> {
        let all = [("matrix", &self.matrix), ("range", &self.range), ("field_order", &self.field_order)];
        all.into_iter().filter_map(|(key, word)| Some((key, word.as_deref()?)))
    }

    fn check(&self) -> Result<()> {
        let is_name = |name: &str| (1..32).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_graphic());
        let (slots, bytes) = (self.slots, self.frame_bytes);
        Err(Error::invalid(if !(1..=MAX_SLOTS).contains(&slots) {
            format!("a ring has 1 to {MAX_SLOTS} slots, not {slots}")
        } else if bytes == 0 || bytes > MAX_BYTES / u64::from(slots) {
            format!("a ring holds 1 to {MAX_BYTES} bytes, not {slots} frames of {bytes}")
        } else if !is_name(&self.pixel_format) {
            "a pixel format's name is 1 to 31 letters, digits and punctuation".into()
        } else if let Some((key, _)) = self.words().find(|(_, word)| !is_name(word)) {
            format!("a ring's {key} is 1 to 31 letters, digits and punctuation")
        } else if self.y4m.iter().flat_map(|tags| tags.bytes()).any(|byte| byte != b' ' && !byte.is_ascii_graphic()) {
            "Y4M tags are one line of ASCII".into()
        } else {
            return Ok(());
        }))
    }

    /// Of the reader's buffer.
    pub(super) fn buffer_bytes(&self) -> usize {
        self.start_of(self.slots.into())
    }

    /// Where the frame with this index lies in the reader's buffer.
    pub(super) fn slot(&self, index: i64) -> usize {
        self.start_of(index as u64 % u64::from(self.slots))
    }

    pub(super) fn record(&self, index: i64) -> usize {
        RECORDS + RECORD_BYTES * (index as u64 % u64::from(self.slots)) as usize
    }

    fn start_of(&self, slot: u64) -> usize {
        (PAGE + slot * self.frame_bytes.next_multiple_of(PAGE)) as usize
    }
}

/// A writer's buffer, and a checked copy of what it said when it was opened.
pub(super) struct Offer {
    pub window: Buffer<u8>,
    pub format: FrameFormat,
    pub user: Option<String>,
}

impl Offer {
    pub fn open(device: &Device, address: BusAddress) -> Result<Self> {
        let gone = or_gone("the ring's writer has gone");
        if address.size < (DESCRIPTION_BYTES + ADDRESS_BYTES) as u64 {
            return Err(not_a_ring());
        }
        let window = device.window(address).map_err(&gone)?;
        let description = text(&window, 0, DESCRIPTION_BYTES).map_err(&gone)?;
        let lines = Lines(description.trim_start_matches('\u{feff}'));
        let format = lines.format()?;
        check_free(&window).map_err(gone)?;
        Ok(Self { window, format, user: lines.get("user").map(Into::into) })
    }
}

pub(super) fn check_free(window: &Buffer<u8>) -> Result<()> {
    if text(window, DESCRIPTION_BYTES, ADDRESS_BYTES)?.is_empty() { Ok(()) } else { Err(taken()) }
}

pub(super) fn taken() -> Error {
    Error::new(libc::EEXIST, "the ring has another reader")
}

fn not_a_ring() -> Error {
    Error::invalid("that buffer is not a ring of frames")
}

struct Lines<'a>(&'a str);

impl Lines<'_> {
    fn get(&self, key: &str) -> Option<&str> {
        let pairs = self.0.lines().map(|line| line.trim().split_once([' ', '\t']).unwrap_or((line.trim(), "")));
        pairs.into_iter().find_map(|(other, value)| (other == key).then(|| value.trim()))
    }

    fn number<T: FromStr>(key: &str, value: Option<&str>) -> Result<T> {
        let value = value.ok_or_else(|| Error::invalid(format_args!("the ring's description has no {key}")))?;
        value.parse().map_err(|_| Error::invalid(format_args!("the ring's {key} cannot be {value:?}")))
    }

    fn format(&self) -> Result<FrameFormat> {
        let version = self.get(MAGIC).filter(|_| self.0.starts_with(MAGIC)).ok_or_else(not_a_ring)?;
        if version != VERSION {
            let message = format!("the ring is of version {version:?}, and this gpufs knows {VERSION}");
            return Err(Error::new(libc::EOPNOTSUPP, message));
        }
        let rate = self.get("rate").unwrap_or("0/0");
        let (frames, seconds) = rate.split_once('/').unwrap_or((rate, "1"));
        let format = FrameFormat {
            pixel_format: Self::number("format", self.get("format"))?,
            width: Self::number("width", self.get("width"))?,
            height: Self::number("height", self.get("height"))?,
            stride: Self::number("stride", self.get("stride").or(Some("0")))?,
            frame_bytes: Self::number("frame_bytes", self.get("frame_bytes"))?,
            rate: [Self::number("rate", Some(frames))?, Self::number("rate", Some(seconds))?],
            slots: Self::number("slots", self.get("slots"))?,
            y4m: self.get("y4m").map(Into::into),
            matrix: self.get("matrix").map(Into::into),
            range: self.get("range").map(Into::into),
            field_order: self.get("field_order").map(Into::into),
        };
        format.check().map(|()| format)
    }
}
