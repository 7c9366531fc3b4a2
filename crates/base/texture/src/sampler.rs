//! How a shader samples an image.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result, named};

// The numbers are Vulkan's.
named! {
    Filter { Nearest = 0 "nearest", Linear = 1 "linear", }
}

named! {
    /// What lies outside the image.
    AddressMode {
        Repeat = 0 "repeat",
        MirrorRepeat = 1 "mirror-repeat",
        ClampToEdge = 2 "clamp-to-edge",
        ClampToBorder = 3 "clamp-to-border",
        MirrorClampToEdge = 4 "mirror-clamp-to-edge",
    }
}

named! {
    /// Vulkan has two numbers for each, for floats and for integers. These are the halves of both.
    Border { TransparentBlack = 0 "transparent-black", OpaqueBlack = 1 "opaque-black", OpaqueWhite = 2 "opaque-white", }
}

named! {
    /// With the shader's reference on the left, and the texel on the right.
    Compare {
        Never = 0 "never",
        Less = 1 "less",
        Equal = 2 "equal",
        LessEqual = 3 "less-equal",
        Greater = 4 "greater",
        NotEqual = 5 "not-equal",
        GreaterEqual = 6 "greater-equal",
        Always = 7 "always",
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sampler {
    pub magnify: Filter,
    pub minify: Filter,
    /// Between levels.
    pub mipmap: Filter,
    /// Along u, v and w.
    pub address: [AddressMode; 3],
    pub border: Border,
    /// For the instructions that compare.
    pub compare: Compare,
    /// Whether coordinates count texels.
    pub is_unnormalised: bool,
    pub lod_bias: f32,
    pub lod_min: f32,
    pub lod_max: f32,
}

impl Default for Sampler {
    fn default() -> Self {
        Self {
            magnify: Filter::Linear,
            minify: Filter::Linear,
            mipmap: Filter::Linear,
            address: [AddressMode::ClampToEdge; 3],
            border: Border::TransparentBlack,
            compare: Compare::LessEqual,
            is_unnormalised: false,
            lod_bias: 0.0,
            lod_min: 0.0,
            lod_max: 32.0,
        }
    }
}

impl Border {
    pub fn colour(self) -> [u32; 4] {
        match self {
            Self::TransparentBlack => [0; 4],
            Self::OpaqueBlack => [0, 0, 0, 1],
            Self::OpaqueWhite => [1; 4],
        }
    }
}

impl Sampler {
    /// Refuses what has no meaning in Vulkan.
    pub fn checked(self) -> Result<Self> {
        let clamps = |mode: &AddressMode| matches!(mode, AddressMode::ClampToEdge | AddressMode::ClampToBorder);
        let fault = if [self.lod_bias, self.lod_min, self.lod_max].iter().any(|number| number.is_nan()) {
            "a sampler's lod-bias, lod-min and lod-max must be numbers"
        } else if self.lod_min > self.lod_max {
            "a sampler's lod-min is above its lod-max"
        } else if self.is_unnormalised && !self.address[..2].iter().all(clamps) {
            "an unnormalised sampler must clamp, to the edge or to the border"
        } else {
            return Ok(self);
        };
        Err(Error(fault.into()))
    }

    /// `None` if the word means nothing.
    fn apply(&mut self, word: &str) -> Option<()> {
        let address = |name| match name {
            "clamp" => Some(AddressMode::ClampToEdge),
            "mirror" => Some(AddressMode::MirrorRepeat),
            "border" => Some(AddressMode::ClampToBorder),
            _ => AddressMode::from_name(name),
        };
        match (word.split_once('='), Filter::from_name(word)) {
            (None, Some(filter)) => (self.magnify, self.minify, self.mipmap) = (filter, filter, filter),
            (None, _) if matches!(word, "unnormalised" | "unnormalized") => self.is_unnormalised = true,
            (None, _) => self.address = [address(word)?; 3],
            (Some(("mag", name)), _) => self.magnify = Filter::from_name(name)?,
            (Some(("min", name)), _) => self.minify = Filter::from_name(name)?,
            (Some(("mipmap", name)), _) => self.mipmap = Filter::from_name(name)?,
            (Some(("u", name)), _) => self.address[0] = address(name)?,
            (Some(("v", name)), _) => self.address[1] = address(name)?,
            (Some(("w", name)), _) => self.address[2] = address(name)?,
            (Some(("border", name)), _) => self.border = Border::from_name(name)?,
            (Some(("compare", name)), _) => self.compare = Compare::from_name(name)?,
            (Some(("lod-bias", number)), _) => self.lod_bias = number.parse().ok()?,
            (Some(("lod-min", number)), _) => self.lod_min = number.parse().ok()?,
            (Some(("lod-max", number)), _) => self.lod_max = number.parse().ok()?,
            _ => return None,
        }
        Some(())
    }
}

/// Words with blanks or commas between them, each of which changes the default.
impl FromStr for Sampler {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut sampler = Self::default();
        for word in text.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty()) {
            sampler.apply(&word.to_ascii_lowercase().replace('_', "-")).ok_or_else(|| unknown(word))?;
        }
        sampler.checked()
    }
}

fn unknown(word: &str) -> Error {
    fn list<T: ToString>(all: &[T]) -> String {
        Vec::from_iter(all.iter().map(T::to_string)).join(", ")
    }
    let (filters, modes) = (list(Filter::ALL), list(AddressMode::ALL));
    let choices = match word.split_once('=').map_or("", |it| it.0) {
        "mag" | "min" | "mipmap" => filters,
        "u" | "v" | "w" => modes,
        "border" => list(Border::ALL),
        "compare" => list(Compare::ALL),
        "lod-bias" | "lod-min" | "lod-max" => "a number".into(),
        _ => format!(
            "{filters}, {modes}, unnormalised, and mag=, min=, mipmap=, u=, v=, w=, border=, compare=, lod-bias=, \
             lod-min= and lod-max="
        ),
    };
    Error(format!("a sampler cannot be {word:?}; it takes {choices}"))
}

/// In the words that it is parsed from.
impl fmt::Display for Sampler {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { magnify, minify, mipmap, address: [u, v, w], border, compare, lod_bias, lod_min, lod_max, .. } =
            self;
        write!(f, "mag={magnify} min={minify} mipmap={mipmap} u={u} v={v} w={w} border={border} compare={compare} ")?;
        write!(f, "lod-bias={lod_bias} lod-min={lod_min} lod-max={lod_max}")?;
        f.write_str(if self.is_unnormalised { " unnormalised" } else { "" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_words_refine_earlier_ones() {
        let sampler: Sampler = "Nearest, mirror,v=clamp_to_border min=linear lod-max=2.5".parse().unwrap();
        let (mirror, border) = (AddressMode::MirrorRepeat, AddressMode::ClampToBorder);
        assert_eq!((sampler.magnify, sampler.minify), (Filter::Nearest, Filter::Linear));
        assert_eq!((sampler.address, sampler.lod_max), ([mirror, border, mirror], 2.5));
        assert_eq!(sampler.to_string().parse(), Ok(sampler));
    }

    #[test]
    fn a_refusal_lists_the_choices() {
        for (text, cause) in [
            ("cubic", "nearest, linear, repeat"),
            ("compare=<", "less-equal"),
            ("repeat unnormalised", "must clamp"),
            ("lod-min=3 lod-max=1", "above"),
            ("lod-bias=nan", "numbers"),
        ] {
            assert!(text.parse::<Sampler>().unwrap_err().to_string().contains(cause), "{text}");
        }
    }
}
