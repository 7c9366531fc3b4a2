//! How texels lie in a buffer: level after level, each of them layer after layer and row after row, with no gaps.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Format, Result};

/// Of any texture that is more than one row.
pub const MAX_SIDE: u32 = 1 << 15;
pub const MAX_LEVELS: u32 = MAX_SIDE.ilog2() + 1;
pub const MAX_LAYERS: u32 = 1 << 15;
/// In all its levels. So a texel's number is a positive `i32`.
pub const MAX_TEXELS: u64 = i32::MAX as u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Texture {
    pub format: Format,
    /// The width, the height and the depth. Each level has half of each, rounded down, and at least 1.
    pub size: [u32; 3],
    /// A cube has six: +x, -x, +y, -y, +z and -z.
    pub layers: u32,
    pub levels: u32,
}

impl Texture {
    /// With one layer and one level.
    pub fn new(format: Format, size: [u32; 3]) -> Self {
        Self { format, size, layers: 1, levels: 1 }
    }

    /// The other methods are for a texture that has passed this.
    pub fn checked(self) -> Result<Self> {
        let Self { size: size @ [_, height, depth], layers, levels, .. } = self;
        let longest = size.into_iter().max().unwrap_or(0);
        let fault = if size.contains(&0) || layers == 0 || levels == 0 {
            "its sides, layers and levels must each be at least 1".into()
        } else if depth > 1 && layers > 1 {
            "it has both a depth and layers".into()
        } else if longest > MAX_SIDE && [height, depth, layers, levels] != [1; 4] {
            format!("a side has at most {MAX_SIDE} texels")
        } else if layers > MAX_LAYERS {
            format!("there are at most {MAX_LAYERS} layers")
        } else if levels > self.max_levels() {
            format!("that size has at most {} levels", self.max_levels())
        } else if self.first_texel(levels) > MAX_TEXELS {
            format!("it has more than {MAX_TEXELS} texels")
        } else {
            return Ok(self);
        };
        Err(Error(format!("the texture {self} is not possible: {fault}")))
    }

    /// Down to one texel.
    pub fn max_levels(&self) -> u32 {
        self.size.into_iter().fold(1, u32::max).ilog2() + 1
    }

    pub fn level_size(&self, level: u32) -> [u32; 3] {
        self.size.map(|side| (side >> level).max(1))
    }

    /// The texels in one layer of a level.
    pub fn layer_texels(&self, level: u32) -> u64 {
        self.level_size(level).into_iter().map(u64::from).product()
    }

    /// How many texels come before a level.
    pub fn first_texel(&self, level: u32) -> u64 {
        (0..level).map(|level| self.layer_texels(level)).sum::<u64>() * u64::from(self.layers)
    }

    /// Where a layer of a level starts, in bytes.
    pub fn offset(&self, level: u32, layer: u32) -> u64 {
        (self.first_texel(level) + self.layer_texels(level) * u64::from(layer)) * u64::from(self.format.bytes())
    }

    pub fn bytes(&self) -> u64 {
        let (last, start) = self.plane(true);
        start + last.offset(self.levels, 0)
    }

    /// Of depth with stencil, one of the two as a texture of its own, and where it starts. Any other is its own plane.
    pub fn plane(&self, is_stencil: bool) -> (Texture, u64) {
        match self.format.planes() {
            Some([_, format]) if is_stencil => {
                (Self { format, ..*self }, self.offset(self.levels, 0).next_multiple_of(256))
            }
            Some([format, _]) => (Self { format, ..*self }, 0),
            None => (*self, 0),
        }
    }
}

/// `FORMAT WIDTH [HEIGHT [DEPTH]] [layers N] [levels N|all]`
impl FromStr for Texture {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let usage = || Error("a texture is FORMAT WIDTH [HEIGHT [DEPTH]] [layers N] [levels N]".into());
        let mut words = text.split_whitespace().peekable();
        let mut texture = Self::new(words.next().ok_or_else(usage)?.parse()?, [1; 3]);
        texture.size[0] = words.next().and_then(|word| word.parse().ok()).ok_or_else(usage)?;
        for side in &mut texture.size[1..] {
            *side = words.next_if(|word| word.parse::<u32>().is_ok()).and_then(|word| word.parse().ok()).unwrap_or(1);
        }
        while let Some(key) = words.next() {
            match (key, words.next().ok_or_else(usage)?) {
                ("levels", "all") => texture.levels = texture.max_levels(),
                ("levels", count) => texture.levels = count.parse().map_err(|_| usage())?,
                ("layers", count) => texture.layers = count.parse().map_err(|_| usage())?,
                _ => return Err(usage()),
            }
        }
        texture.checked()
    }
}

impl fmt::Display for Texture {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { format, size: [width, height, depth], layers, levels } = *self;
        write!(f, "{format} {width} {height}")?;
        let others = [("", depth), ("layers ", layers), ("levels ", levels)];
        others.into_iter().filter(|it| it.1 != 1).try_for_each(|(key, count)| write!(f, " {key}{count}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn levels_follow_each_other_with_no_gaps() {
        let texture: Texture = "rgba8unorm 5 3 layers 2 levels all".parse().unwrap();
        assert_eq!(texture.to_string(), "rgba8unorm 5 3 layers 2 levels 3");
        assert_eq!([texture.offset(0, 1), texture.offset(1, 1), texture.bytes()], [60, 128, 144]);
        assert_eq!("depth32float-stencil8 3 3".parse::<Texture>().unwrap().bytes(), 256 + 9);
    }

    #[test]
    fn a_refusal_names_its_cause() {
        for (text, cause) in [
            ("bc7-rgba-unorm 4 4", "BC is not supported"),
            ("rgba8 4 4", "WebGPU's names"),
            ("r8unorm", "WIDTH"),
            ("r8unorm 4 4 mips 2", "levels N"),
            ("r8unorm 4 0", "at least 1"),
            ("r8unorm 4 4 4 layers 2", "both"),
            ("r8unorm 4 4 levels 4", "at most 3 levels"),
            ("r8unorm 4294967295 4294967295 4294967295", "at most 32768"),
            ("r8unorm 32768 32768 2", "more than"),
        ] {
            let error = text.parse::<Texture>().unwrap_err().to_string();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
