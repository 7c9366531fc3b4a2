//! The command line of `gpufs run`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::{OsStringValueParser, TypedValueParser};
use gpufs_languages::{Language, Setting};
use gpufs_spirv::Literal;
use gpufs_texture::{Image, Sampler};
use gpufs_wire::{LimitSet, Rule};

use super::format::Format;
use crate::connection::Connection;

const DETAILS: &str = "\
SLOT is BINDING, SET.BINDING or the shader's name for a buffer or an image. -i and -o may share one.
FILE is raw bytes, unless it ends in .npy, .csv, .tsv, .png or .bit (Plan 9's image). - is standard input or output.
FORMAT:FILE, as in raw:notes.txt or csv:-, overrides what a name says.
SIZE is bytes (4096, 64K), a picture's WIDTHxHEIGHT, or an array's shape (3x4; 1024x has one dimension).
Without it, an output is as large as its slot's input, its type, or else the other inputs.

Examples:
  gpufs run mandelbrot.wgsl -o pixels=out.png:1280x720
  gpufs run sum.comp --set values=1,2,3 --print total
  gpufs run saxpy.hlsl -g 16 --set a=2.5 -i x=x.npy -i y=y.npy -o y=out.npy
  gpufs run scan.spv -g 4 -i 0=in.bin --expect 1=want.bin --tolerance 1e-5 --timeout 10
  gpufs run blur.comp -i image=in.png -o blurred=out.png --device vulkan --compare cpu
  gpufs run --device check blur.comp -i 0=in.png -o 1=out.png

Exit status:
  0 success    1 other failure    2 bad usage    3 shader refused    4 wrong result    5 timeout
  6 the check device found a bug in the shader";

/// Run one compute shader on files; needs no server
#[derive(clap::Args)]
#[command(after_help = DETAILS, group = clap::ArgGroup::new("references").multiple(true))]
pub struct Run {
    /// SPIR-V (binary or assembly), WGSL, GLSL, HLSL or Slang; - is standard input
    pub(super) shader: PathBuf,

    /// Workgroups to run [default: enough to cover the output picture, or else the arrays]
    #[arg(short, long, value_name = "X[,Y[,Z]]", value_parser = groups)]
    pub(super) groups: Option<[u32; 3]>,

    /// Fill a buffer from a file
    #[arg(short, long = "input", value_name = "SLOT=FILE", value_parser = OsStringValueParser::new().try_map(input))]
    pub(super) inputs: Vec<Input>,

    /// Save a buffer after the run
    #[arg(short, long = "output", value_name = "SLOT=FILE[:SIZE]")]
    #[arg(value_parser = OsStringValueParser::new().try_map(output))]
    pub(super) outputs: Vec<Output>,

    /// Set a push, uniform or specialization value, or part of a buffer, by name
    #[arg(short, long = "set", value_name = "NAME=VALUE[,VALUE...]", value_parser = setting)]
    pub(super) settings: Vec<Setting>,

    /// Print a buffer after the run, as numbers of the shader's types
    #[arg(short, long = "print", value_name = "SLOT[:SIZE]", value_parser = print)]
    pub(super) prints: Vec<Print>,

    #[command(flatten)]
    pub(super) images: Images,

    #[command(flatten)]
    pub(super) compiling: Compiling,

    /// Fail unless a buffer equals this file after the run
    #[arg(long = "expect", value_name = "SLOT=FILE", group = "references", help_heading = "Checking")]
    #[arg(value_parser = OsStringValueParser::new().try_map(input))]
    pub(super) expectations: Vec<Input>,

    /// Run on this device too, and fail unless every buffer that the shader can write comes out the same
    #[arg(long, value_name = "DEVICE", group = "references", help_heading = "Checking")]
    pub(super) compare: Option<String>,

    /// Let a float or a colour be off by T, or by T times its expected size if that is more [default: 0 for
    /// --expect, 1e-5 for --compare]
    #[arg(long, value_name = "T", value_parser = tolerance, requires = "references", help_heading = "Checking")]
    pub(super) tolerance: Option<f64>,

    /// Lanes in a subgroup, on the check device: 4, 8, 16, 32 or 64
    #[arg(long, value_name = "N", value_parser = subgroup, help_heading = "Checking")]
    pub(super) subgroup: Option<u32>,

    /// On the check device, make these findings warnings: a kind, or KIND:FILE:LINE
    #[arg(long = "allow", value_name = "RULE", help_heading = "Checking")]
    pub(super) allowed: Vec<Rule>,

    /// On the check device, which is then the default, also fail what passes these limits: webgpu
    #[arg(long, value_name = "NAME", help_heading = "Checking")]
    pub(super) limits: Option<LimitSet>,

    /// Give up after this long: seconds, or a number with ms, s, m or h
    #[arg(long, value_name = "TIME", value_parser = duration, help_heading = "Checking")]
    pub(super) timeout: Option<Duration>,

    #[command(flatten, next_help_heading = "Device")]
    pub(super) connection: Connection,
}

#[derive(clap::Args)]
pub struct Compiling {
    /// wgsl, glsl, hlsl, slang or spvasm [default: what the shader's name or contents say]
    #[arg(long, value_name = "NAME", help_heading = "Compiling")]
    pub(super) language: Option<Language>,

    /// The entry point [default: the only one, or main]
    #[arg(short, long, value_name = "NAME", help_heading = "Compiling")]
    pub(super) entry: Option<String>,

    /// Define a macro (GLSL, HLSL and Slang)
    #[arg(short = 'D', long = "define", value_name = "NAME[=VALUE]", value_parser = define, help_heading = "Compiling")]
    pub(super) defines: Vec<String>,

    /// Look for #include files in this folder too (GLSL, HLSL and Slang)
    #[arg(short = 'I', long = "include", value_name = "DIR", help_heading = "Compiling")]
    pub(super) includes: Vec<PathBuf>,
}

#[derive(clap::Args)]
pub struct Images {
    /// Set a sampler, as in how=nearest,repeat [default: linear,clamp-to-edge]
    #[arg(long = "sampler", value_name = "SLOT=WORD[,WORD...]", value_parser = sampler, help_heading = "Images")]
    pub(super) samplers: Vec<Named<Sampler>>,
    /// Choose an image's format, and if need be its size, layers and levels, as in src=rgba8unorm-srgb,levels,all
    #[arg(long = "texture", value_name = "SLOT=FORMAT[,...]", value_parser = texture, help_heading = "Images")]
    pub(super) textures: Vec<Named<String>>,
}

#[derive(Clone, Debug)]
pub struct Named<T> {
    pub slot: String,
    pub value: T,
}

#[derive(Clone, Debug)]
pub struct Input {
    pub slot: String,
    pub path: PathBuf,
    /// What its prefix says.
    pub format: Option<Format>,
}

#[derive(Clone, Debug)]
pub struct Output {
    pub slot: String,
    pub path: PathBuf,
    pub format: Option<Format>,
    pub size: Option<Size>,
}

#[derive(Clone, Debug)]
pub struct Print {
    pub slot: String,
    pub size: Option<Size>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Size {
    Bytes(u64),
    Dimensions(Vec<u64>),
}

/// Whether `path` stands for standard input or output.
pub fn is_standard(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// What messages call a file that is read.
pub fn input_name(path: &Path) -> String {
    if is_standard(path) { "stdin".into() } else { path.display().to_string() }
}

pub fn input(text: OsString) -> Result<Input, String> {
    let (slot, file) = split_slot(&text)?;
    let (format, file) = split_format(file);
    Ok(Input { slot, path: path(file)?, format })
}

fn output(text: OsString) -> Result<Output, String> {
    let (slot, rest) = split_slot(&text)?;
    let (file, size) = split_size(rest)?;
    let (format, file) = split_format(file);
    Ok(Output { slot, path: path(file)?, format, size })
}

fn print(text: &str) -> Result<Print, String> {
    Ok(match text.split_once(':') {
        Some((slot, text)) => Print { slot: slot.into(), size: Some(size(text)?) },
        None => Print { slot: text.into(), size: None },
    })
}

fn split_slot(text: &OsStr) -> Result<(String, &[u8]), String> {
    let bytes = text.as_bytes();
    match bytes.iter().position(|&byte| byte == b'=') {
        Some(at) if at > 0 => Ok((String::from_utf8_lossy(&bytes[..at]).into(), &bytes[at + 1..])),
        _ => Err("it needs a slot and a file, as in 0=data.bin".into()),
    }
}

fn split_format(text: &[u8]) -> (Option<Format>, &[u8]) {
    let colon = text.iter().position(|&byte| byte == b':');
    colon.and_then(|at| Some((Some(Format::named(&text[..at])?), &text[at + 1..]))).unwrap_or((None, text))
}

/// A file's name may hold colons too, as in `12:30.bin`. What follows the last is a size if it starts like a number
/// and has neither a folder nor an extension.
fn split_size(text: &[u8]) -> Result<(&[u8], Option<Size>), String> {
    let Some(at) = text.iter().rposition(|&byte| byte == b':') else { return Ok((text, None)) };
    let last = &text[at + 1..];
    let has_extension = last.windows(2).any(|pair| pair[0] == b'.' && pair[1].is_ascii_alphabetic());
    if has_extension
        || last == b"-"
        || last.contains(&b'/')
        || last.first().is_some_and(|&c| !c.is_ascii_digit() && c != b'-')
    {
        return Ok((text, None));
    }
    Ok((&text[..at], Some(size(&String::from_utf8_lossy(last))?)))
}

/// Shells do not expand the `~` in `0=~/file`.
fn path(bytes: &[u8]) -> Result<PathBuf, String> {
    let as_path = |bytes| Path::new(OsStr::from_bytes(bytes));
    match (bytes.strip_prefix(b"~/"), std::env::home_dir()) {
        _ if bytes.is_empty() => Err("the file's name is missing".into()),
        (Some(rest), Some(home)) => Ok(home.join(as_path(rest))),
        _ => Ok(as_path(bytes).into()),
    }
}

fn size(text: &str) -> Result<Size, String> {
    let lower = text.to_ascii_lowercase();
    let size = if lower.contains('x') && !lower.starts_with("0x") {
        lower.split_terminator('x').map(|side| side.parse().ok()).collect::<Option<_>>().map(Size::Dimensions)
    } else {
        gpufs_wire::number::size(text).ok().map(Size::Bytes)
    };
    size.ok_or_else(|| format!("{text:?} is not a size such as 4096, 64K or 640x480"))
}

fn split_unit<'a, T: Copy>(text: &'a str, units: &[(&str, T)]) -> Option<(&'a str, T)> {
    units.iter().find_map(|&(name, unit)| Some((text.strip_suffix(name)?, unit)))
}

pub fn groups(text: &str) -> Result<[u32; 3], String> {
    let counts: Result<Vec<u32>, _> = text.split(',').map(|count| count.trim().parse()).collect();
    match counts {
        Ok(counts) if counts.len() <= 3 => Ok([0, 1, 2].map(|axis| counts.get(axis).copied().unwrap_or(1))),
        _ => Err("it needs one to three counts below 2^32, as in 64 or 8,8".into()),
    }
}

pub fn setting(text: &str) -> Result<Setting, String> {
    let (name, values) = text.split_once('=').unwrap_or_default();
    let (name, values) = (name.trim(), values.trim());
    let values: Vec<&str> = values.strip_suffix(',').unwrap_or(values).split(',').collect();
    if name.is_empty() || values.iter().any(|value| value.trim().is_empty()) {
        return Err("it needs a name and values, as in count=4 or pos=1,2.5,0".into());
    }
    Ok(Setting {
        name: name.into(),
        values: values.iter().flat_map(|part| part.split_whitespace()).map(|word| Literal::Text(word.into())).collect(),
    })
}

fn sampler(text: &str) -> Result<Named<Sampler>, String> {
    let (slot, words) = text.split_once('=').ok_or("it needs a slot and words, as in how=nearest,repeat")?;
    Ok(Named { slot: slot.trim().into(), value: words.parse::<Sampler>().map_err(|error| error.to_string())? })
}

fn texture(text: &str) -> Result<Named<String>, String> {
    let (slot, words) = text.split_once('=').ok_or("it needs a slot and a format, as in src=r32float")?;
    let has_size = words
        .replace(',', " ")
        .split_whitespace()
        .nth(1)
        .is_some_and(|word| word.starts_with(|c: char| c.is_ascii_digit()));
    if has_size { Image::parse(words, None).map(drop) } else { Image::format_in(words).map(drop) }
        .map_err(|error| error.to_string())?;
    Ok(Named { slot: slot.trim().into(), value: words.into() })
}

fn define(text: &str) -> Result<String, String> {
    let (name, value) = text.split_once('=').unwrap_or((text, "1"));
    if !name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') || text.contains(['\n', '\r']) {
        return Err("it needs a macro's name, on one line, as in FAST or SIZE=64".into());
    }
    Ok(format!("{name}={value}"))
}

fn subgroup(text: &str) -> Result<u32, String> {
    let lanes = text.parse().ok().filter(|lanes| [4, 8, 16, 32, 64].contains(lanes));
    lanes.ok_or_else(|| "a subgroup has 4, 8, 16, 32 or 64 lanes".into())
}

fn tolerance(text: &str) -> Result<f64, String> {
    let tolerance = text.parse().ok().filter(|value: &f64| value.is_finite() && *value >= 0.0);
    tolerance.ok_or_else(|| "it needs a number that is not negative, such as 1e-5".into())
}

fn duration(text: &str) -> Result<Duration, String> {
    let (number, unit) =
        split_unit(text, &[("ms", 1e-3), ("s", 1.0), ("m", 60.0), ("h", 3600.0)]).unwrap_or((text, 1.0));
    let duration = number.parse::<f64>().ok().and_then(|number| Duration::try_from_secs_f64(number * unit).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or_else(|| "it needs a time above 0, such as 10 or 500ms".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_told_from_a_colon_in_a_name() {
        for (text, file, size) in [
            ("0=a", "a", None),
            ("0=a:0x10", "a", Some(Size::Bytes(16))),
            ("0=a=b:c:4K", "a=b:c", Some(Size::Bytes(4096))),
            ("0=a.png:640X480", "a.png", Some(Size::Dimensions(vec![640, 480]))),
            ("0=a.npy:7x", "a.npy", Some(Size::Dimensions(vec![7]))),
            ("0=12:30.bin", "12:30.bin", None),
            ("0=12:30/a", "12:30/a", None),
        ] {
            let output = output(text.into()).unwrap();
            assert_eq!((output.path.to_str(), output.size), (Some(file), size), "{text}");
        }
        for text in ["a", "=a", "0=", "0=:4", "0=a:", "0=a:-4", "0=a:1.5M", "0=a:4xx4", "0=a:99999999999G"] {
            assert!(output(text.into()).is_err(), "{text}");
        }
    }

    #[test]
    fn values_are_split_at_commas_and_spaces() {
        assert_eq!(
            setting("v = 1, 2 3\r\n-4,").unwrap().values,
            ["1", "2", "3", "-4"].map(|word| Literal::Text(word.into()))
        );
        assert!(["v", "v=", "=1", "v=1,,2"].iter().all(|text| setting(text).is_err()));
    }

    #[test]
    fn times_have_units() {
        assert_eq!(["1.5", "250ms", "2m"].map(|text| duration(text).unwrap().as_millis()), [1500, 250, 120_000]);
        assert!(["0", "-1", "inf", "soon"].iter().all(|text| duration(text).is_err()));
    }
}
