//! What a stream's frames are, and how Y4M and a ring say so.

use std::fmt;

use clap::ValueEnum;
use gpufs_library::FrameFormat;

use super::coding::{FieldOrder, Matrix, Range};
use super::pixels::{Model, PixelFormat, Plane, end_of};
use crate::name_of;
use crate::run::failure::{Failure, Result};

/// The least height of high-definition video.
const HD_LINES: u32 = 720;

pub const Y4M_MAGIC: &[u8] = b"YUV4MPEG2 ";
pub const DEFAULT_RATE: [u32; 2] = [25, 1];
/// With these, every offset in a frame fits a shader's integers.
const MAX_SIDE: u32 = 32768;
const MAX_FRAME_BYTES: u64 = 1 << 30;

#[derive(Clone, Debug, PartialEq)]
pub struct Video {
    pub pixels: PixelFormat,
    pub size: [u32; 2],
    /// Of the first plane, or 0 if rows have no padding.
    pub stride: u32,
    pub rate: [u32; 2],
    /// These two are `None` unless something has said what they are.
    pub matrix: Option<Matrix>,
    pub range: Option<Range>,
    pub field_order: FieldOrder,
    /// If it came as Y4M, the header's tags but W, H and F.
    pub tags: Option<Vec<String>>,
}

impl Video {
    pub fn raw(pixels: PixelFormat, size: [u32; 2]) -> Self {
        let (rate, field_order) = (DEFAULT_RATE, FieldOrder::Progressive);
        Self { pixels, size, stride: 0, rate, matrix: None, range: None, field_order, tags: None }
    }

    fn with_tags(self, tags: Vec<String>) -> Self {
        Self { range: Range::of_y4m(&tags), field_order: FieldOrder::of_y4m(&tags), tags: Some(tags), ..self }
    }

    pub fn checked(mut self) -> Result<Self> {
        if self.size.iter().any(|side| !(1..=MAX_SIDE).contains(side)) {
            return Err(Failure::other(format!("frames are 1 to {MAX_SIDE} pixels wide and high, not {self}")));
        } else if self.planes().iter().any(|plane| plane.stride < plane.row_bytes) {
            return Err(Failure::other(format!("a stride of {} is too short for {self}", self.stride)));
        } else if self.frame_bytes() as u64 > MAX_FRAME_BYTES {
            return Err(Failure::other(format!("a frame of {self} has more than {MAX_FRAME_BYTES} bytes")));
        }
        if self.planes() == self.unpadded().planes() {
            self.stride = 0;
        }
        if self.rate.contains(&0) {
            self.rate = DEFAULT_RATE;
        }
        Ok(self)
    }

    pub fn planes(&self) -> Vec<Plane> {
        self.pixels.planes(self.size, self.stride)
    }

    pub fn frame_bytes(&self) -> usize {
        end_of(&self.planes())
    }

    pub fn unpadded(&self) -> Self {
        Self { stride: 0, ..self.clone() }
    }

    /// The same frames in another format. Their range stays only from one YUV to another.
    pub fn in_format(&self, pixels: &PixelFormat) -> Self {
        let mut other = Self { pixels: pixels.clone(), ..self.unpadded() };
        if *pixels != self.pixels {
            other.range = self.range.filter(|_| pixels.model == self.pixels.model && !pixels.is_jpeg());
            if let Some(tags) = &mut other.tags {
                tags.retain(|tag| !tag.starts_with('C') && !tag.starts_with("XYSCSS="));
                tags.retain(|tag| other.range.is_some() || !tag.starts_with(Range::Y4M_TAG));
            }
        }
        other
    }

    /// Where nothing says, it is what video of that height is taken to have.
    pub fn matrix(&self) -> Matrix {
        self.matrix.unwrap_or(if self.size[1] >= HD_LINES { Matrix::Bt709 } else { Matrix::Bt601 })
    }

    pub fn range(&self) -> Range {
        let usual =
            if self.pixels.model == Model::Yuv && !self.pixels.is_jpeg() { Range::Limited } else { Range::Full };
        self.range.filter(|_| self.pixels.model != Model::Rgb).unwrap_or(usual)
    }

    pub fn time_ns(&self, number: u64) -> i64 {
        (u128::from(number) * u128::from(self.rate[1]) * 1_000_000_000 / u128::from(self.rate[0])) as i64
    }

    /// `header` is what follows the magic word.
    pub fn from_y4m(header: &[u8]) -> Result<Self> {
        let header = str::from_utf8(header).ok().filter(|text| text.bytes().all(|c| c == b' ' || c.is_ascii_graphic()));
        let header = header.ok_or_else(|| Failure::other("the Y4M header is not plain text"))?;
        let tag = |letter| header.split(' ').find_map(|tag| tag.strip_prefix(letter));
        let number = |letter: char, text: Option<&str>| {
            let text = text.ok_or_else(|| Failure::other(format!("the Y4M header has no {letter}")))?;
            text.parse::<u32>().map_err(|_| Failure::other(format!("the Y4M header's {letter} cannot be {text:?}")))
        };
        let rate = tag('F').unwrap_or("0:0");
        let (frames, seconds) = rate.split_once(':').unwrap_or((rate, "1"));
        let space = tag('C').unwrap_or("420");
        let unknown = || Failure::other(format!("the Y4M colour space {space:?} is not known"));
        let others = header.split(' ').filter(|tag| !tag.is_empty() && !tag.starts_with(['W', 'H', 'F']));
        let video = Self::raw(format_of(space).ok_or_else(unknown)?, [number('W', tag('W'))?, number('H', tag('H'))?]);
        let rate = [number('F', Some(frames))?, number('F', Some(seconds))?];
        Self { rate, ..video }.with_tags(others.map(Into::into).collect()).checked()
    }

    /// `None` if Y4M cannot hold the pixel format.
    pub fn y4m_header(&self) -> Option<String> {
        let (space, mut tags) = (space_of(&self.pixels)?, self.tags.clone().unwrap_or_else(|| vec!["Ip".into()]));
        // A ring's tags are another process's word, and may not agree with its format.
        tags.retain(|tag| !tag.starts_with(['W', 'H', 'F']));
        tags.retain(|tag| tag.strip_prefix('C').is_none_or(|own| format_of(own) == format_of(&space)));
        if !tags.iter().any(|tag| tag.starts_with('C')) {
            tags.push(format!("C{space}"));
        }
        if FieldOrder::of_y4m(&tags) != self.field_order {
            tags.retain(|tag| !tag.starts_with('I'));
            tags.insert(0, self.field_order.y4m_tag().into());
        }
        if (self.range.is_some() || self.pixels.is_jpeg()) && Range::of_y4m(&tags) != Some(self.range()) {
            tags.retain(|tag| !tag.starts_with(Range::Y4M_TAG));
            tags.push(self.range().y4m_tag());
        }
        let ([width, height], [frames, seconds]) = (self.size, self.rate);
        Some(format!("YUV4MPEG2 W{width} H{height} F{frames}:{seconds} {}\n", tags.join(" ")))
    }

    pub fn from_ring(format: &FrameFormat) -> Result<Self> {
        let &FrameFormat { width, height, stride, rate, frame_bytes, .. } = format;
        let pixels = format.pixel_format.parse().map_err(Failure::other)?;
        let mut video = Self { stride, rate, ..Self::raw(pixels, [width, height]) };
        if let Some(tags) = &format.y4m {
            video = video.with_tags(tags.split_whitespace().map(Into::into).collect());
        }
        video.matrix = word("matrix", &format.matrix)?;
        video.range = word("range", &format.range)?.or(video.range);
        video.field_order = word("field_order", &format.field_order)?.unwrap_or(video.field_order);
        let video = video.checked()?;
        if video.frame_bytes() as u64 > frame_bytes {
            let needed = video.frame_bytes();
            return Err(Failure::other(format!("its frames have {frame_bytes} bytes, and {video} needs {needed}")));
        }
        Ok(video)
    }

    pub fn for_ring(&self, slots: u32) -> FrameFormat {
        let mut format = FrameFormat::new(&self.pixels.name, self.size[0], self.size[1], self.frame_bytes() as u64);
        (format.stride, format.rate, format.slots) = (self.planes()[0].stride as u32, self.rate, slots);
        // An odd width makes the planes' rows out of proportion, which only 0 can say.
        if self.pixels.planes(self.size, format.stride) != self.planes() {
            format.stride = 0;
        }
        format.y4m = self.tags.as_ref().map(|tags| tags.join(" "));
        (format.matrix, format.range) = (self.matrix.map(name_of), self.range.map(name_of));
        format.field_order = Some(name_of(self.field_order));
        format
    }
}

impl fmt::Display for Video {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}x{} {}", self.size[0], self.size[1], self.pixels)
    }
}

/// The value of one of a ring's optional keys.
fn word<T: ValueEnum>(key: &str, value: &Option<String>) -> Result<Option<T>> {
    let parse = |word| T::from_str(word, true).map_err(|_| Failure::other(format!("its {key} cannot be {word:?}")));
    value.as_deref().map(parse).transpose()
}

/// The pixel format of a Y4M colour space.
fn format_of(space: &str) -> Option<PixelFormat> {
    let name = match (space, space.strip_prefix("mono")) {
        ("420" | "420jpeg" | "420mpeg2" | "420paldv", _) => "yuv420p".into(),
        ("411" | "422" | "444", _) => format!("yuv{space}p"),
        ("444alpha", _) => "yuva444p".into(),
        (_, Some("")) => "gray".into(),
        (_, Some(depth)) => format!("gray{depth}le"),
        _ if ["420p", "422p", "444p"].iter().any(|stem| space.starts_with(stem)) => format!("yuv{space}le"),
        _ => return None,
    };
    name.parse().ok()
}

fn space_of(pixels: &PixelFormat) -> Option<String> {
    let name = pixels.name.replace("yuvj", "yuv");
    let space = match name.trim_end_matches("le") {
        "yuv420p" => "420jpeg".into(),
        "yuva444p" => "444alpha".into(),
        name => name.replace("gray", "mono").trim_start_matches("yuv").trim_end_matches('p').to_owned(),
    };
    (format_of(&space)?.name == name).then_some(space)
}
