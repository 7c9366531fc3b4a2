//! The command line of `gpufs stream`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use clap::builder::{OsStringValueParser, TypedValueParser};
use gpufs_languages::Setting;
use gpufs_wire::Rule;

use super::coding::{FieldOrder, Matrix};
use super::pixels::PixelFormat;
use crate::connection::Connection;
use crate::place::{Place, sides};
use crate::run::args::{self as run, Compiling, Images, Input};
use crate::run::format::Format;

const DETAILS: &str = "\
FROM and TO are - (standard input or output), a file, raw:FILE, ring:NAME, or bus:BUFFER[+CREDIT].
A BUFFER is a name or SIZE,0xSURFACE,0xMARKER. Y4M input needs no flags; raw frames need --size and --format.

The shader's first image or array is the frame that comes in, and its second the one that goes out. An image, or an
array of vec4, holds RGBA pixels, with black at 0 and white at 1, whatever the format.
An array of integers holds the frame's own bytes.
Parameters named width, height, out_width, out_height, stride, frame and time are filled in.

Examples:
  ffmpeg -i in.mp4 -f yuv4mpegpipe - | gpufs stream edges.comp | ffplay -
  gpufs stream uyvy_to_rgba.comp -i in.uyvy --size 3840x2160 --format uyvy422 --out-format rgba -o out.rgba
  gpufs stream denoise.wgsl -i ring:camera -o ring:clean --drop &
  gpufs stream -i ring:clean --y4m | ffplay -

Exit status:
  0 the input ended, or the output's reader left    1 other failure    2 bad usage    3 shader refused
  130 interrupted";

/// Filter video through a shader, frame by frame
#[derive(clap::Args)]
#[command(after_help = DETAILS)]
pub struct Stream {
    /// SPIR-V, WGSL, GLSL, HLSL or Slang. With none, frames are only passed on or converted
    pub(super) shader: Option<PathBuf>,

    /// Where frames come from
    #[arg(short, long, value_name = "FROM", default_value = "-", value_parser = OsStringValueParser::new().try_map(end))]
    pub(super) input: End,

    /// Where frames go
    #[arg(short, long, value_name = "TO", default_value = "-", value_parser = OsStringValueParser::new().try_map(end))]
    pub(super) output: End,

    /// Drop a frame that finds the ring full, rather than wait
    #[arg(long)]
    pub(super) drop: bool,

    /// Frames that each ring holds
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u32).range(1..=64))]
    pub(super) slots: u32,

    /// Stop after this many frames of input
    #[arg(short = 'n', long, value_name = "N")]
    pub(super) frames: Option<u64>,

    /// Let another user of the server read the output's ring
    #[arg(long = "share", value_name = "USER")]
    pub(super) guests: Vec<String>,

    /// Report no frames, drops or latency
    #[arg(short, long)]
    pub(super) quiet: bool,

    /// The size of raw frames
    #[arg(long, value_name = "WxH", value_parser = sides, help_heading = "Frames")]
    pub(super) size: Option<[u32; 2]>,

    /// The pixel format of raw frames, as ffmpeg names it
    #[arg(long, value_name = "NAME", help_heading = "Frames")]
    pub(super) format: Option<PixelFormat>,

    /// Frames a second, such as 60 or 30000/1001 [default: the input's, or 25]
    #[arg(long, value_name = "RATE", value_parser = rate, help_heading = "Frames")]
    pub(super) rate: Option<[u32; 2]>,

    /// The size of the frames that the shader makes [default: the input's]
    #[arg(long, value_name = "WxH", value_parser = sides, requires = "shader", help_heading = "Frames")]
    pub(super) out_size: Option<[u32; 2]>,

    /// The output's pixel format [default: the input's]
    #[arg(long, value_name = "NAME", help_heading = "Frames")]
    pub(super) out_format: Option<PixelFormat>,

    /// Write Y4M, whatever came in
    #[arg(long, help_heading = "Frames")]
    pub(super) y4m: bool,

    /// Write raw frames, whatever came in
    #[arg(long, conflicts_with = "y4m", help_heading = "Frames")]
    pub(super) raw: bool,

    /// How YUV and RGB are converted [default: a ring's, or bt709 from 720 lines up and bt601 below]
    #[arg(long, value_name = "NAME", help_heading = "Frames")]
    pub(super) matrix: Option<Matrix>,

    /// Whether the input is interlaced, with its top or bottom field first [default: what it says, or progressive]
    #[arg(long, value_name = "ORDER", help_heading = "Frames")]
    pub(super) field_order: Option<FieldOrder>,

    /// The same for the frames that the shader makes [default: the input's]
    #[arg(long, value_name = "ORDER", requires = "shader", help_heading = "Frames")]
    pub(super) out_field_order: Option<FieldOrder>,

    /// Set a push, uniform or specialization value, or part of a buffer, by name
    #[arg(short, long = "set", value_name = "NAME=VALUE[,VALUE...]", value_parser = run::setting)]
    #[arg(requires = "shader", help_heading = "Shader")]
    pub(super) settings: Vec<Setting>,

    /// Fill one of the shader's other buffers or images from a file
    #[arg(short, long = "bind", value_name = "SLOT=FILE", value_parser = OsStringValueParser::new().try_map(run::input))]
    #[arg(requires = "shader", help_heading = "Shader")]
    pub(super) bound: Vec<Input>,

    /// Give arrays of 32-bit integers packed RGBA pixels, not the frame's own bytes
    #[arg(long, requires = "shader", help_heading = "Shader")]
    pub(super) rgba: bool,

    /// Workgroups for each frame [default: enough to cover the output]
    #[arg(short, long, value_name = "X[,Y[,Z]]", value_parser = run::groups, requires = "shader", help_heading = "Shader")]
    pub(super) groups: Option<[u32; 3]>,

    /// On the check device, make these findings warnings: a kind, or KIND:FILE:LINE
    #[arg(long = "allow", value_name = "RULE", requires = "shader", help_heading = "Shader")]
    pub(super) allowed: Vec<Rule>,
    #[command(flatten)]
    pub(super) images: Images,

    #[command(flatten)]
    pub(super) compiling: Compiling,

    #[command(flatten, next_help_heading = "Device")]
    pub(super) connection: Connection,
}

/// Where frames come from, or go.
#[derive(Clone, Debug, PartialEq)]
pub enum End {
    /// `is_raw` says that it holds raw frames, whatever its name or its first bytes say.
    File {
        path: PathBuf,
        is_raw: bool,
    },
    Ring(Place),
    Bus {
        surface: Place,
        credit: Option<Place>,
    },
}

fn end(text: OsString) -> Result<End, String> {
    if let Some(path) = text.as_bytes().strip_prefix(b"raw:") {
        return Ok(End::File { path: OsStr::from_bytes(path).into(), is_raw: true });
    }
    Ok(match text.to_str().and_then(|text| text.split_once(':')) {
        Some(("ring", place)) => End::Ring(place.parse()?),
        Some(("bus", places)) => match places.split_once('+') {
            Some((surface, credit)) => End::Bus { surface: surface.parse()?, credit: Some(credit.parse()?) },
            None => End::Bus { surface: places.parse()?, credit: None },
        },
        Some((format, _)) if Format::named(format.as_bytes()).is_some_and(|it| it != Format::Raw) => {
            return Err(format!("frames are raw or Y4M, not {format}"));
        }
        _ => End::File { path: text.into(), is_raw: false },
    })
}

fn rate(text: &str) -> Result<[u32; 2], String> {
    let number = |text: &str| text.parse::<u32>().ok().filter(|&number| number > 0);
    let rate = match (text.split_once(['/', ':']), text.split_once('.')) {
        (Some((frames, seconds)), _) => number(frames).zip(number(seconds)),
        (_, Some((whole, part))) => number(&format!("{whole}{part}")).zip(10u32.checked_pow(part.len() as u32)),
        _ => number(text).zip(Some(1)),
    };
    rate.map(Into::into).ok_or_else(|| "it needs frames a second, such as 60, 29.97 or 30000/1001".into())
}
