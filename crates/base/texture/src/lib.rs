//! What makes a buffer's bytes an image, and how a shader samples one.
//!
//! A [`Texture`] says how texels lie in a buffer. An [`Image`] is the part of one that a shader sees, and an
//! [`ImageType`] is what the shader declares. A [`Descriptor`] gives one slot its image and its [`Sampler`].

mod descriptor;
mod format;
mod image;
mod mipmap;
mod sampler;
mod texel;
mod texture;

pub use descriptor::Descriptor;
pub use format::{Class, Encoding, FIXED_ONE, Field, Format};
pub use image::{Component, Dimension, Image, ImageType, Subresources};
pub use sampler::{AddressMode, Border, Compare, Filter, Sampler};
pub use texel::srgb_to_linear;
pub use texture::{MAX_LAYERS, MAX_LEVELS, MAX_SIDE, MAX_TEXELS, Texture};

/// A sentence that names the cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

type Result<T> = std::result::Result<T, Error>;

/// Declares an enum whose variants have a number and a word each.
macro_rules! named {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $number:literal $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name { $($variant = $number,)* }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $word,)* }
            }

            pub fn from_number(number: u32) -> Option<Self> {
                Self::ALL.iter().copied().find(|known| *known as u32 == number)
            }

            pub fn from_name(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|known| known.name().eq_ignore_ascii_case(name))
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str(self.name())
            }
        }
    };
}
use named;
