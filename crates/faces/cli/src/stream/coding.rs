//! What a frame's samples mean, beyond its pixel format: the matrix, the range, and the fields.

use clap::ValueEnum;
use gpufs_library::Frame;

use crate::name_of;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Matrix {
    Bt601,
    Bt709,
    Bt2020,
}

/// Whether black is 16 or 0, at eight bits.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Range {
    Limited,
    Full,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum FieldOrder {
    Progressive,
    Tff,
    Bff,
    /// Each frame says. Only Y4M and rings can.
    #[value(hide = true)]
    Mixed,
}

impl Matrix {
    /// The shares of red, green and blue in luma.
    pub fn weights(self) -> [f64; 3] {
        let (red, blue) = match self {
            Self::Bt601 => (0.299, 0.114),
            Self::Bt709 => (0.2126, 0.0722),
            Self::Bt2020 => (0.2627, 0.0593),
        };
        [red, 1.0 - red - blue, blue]
    }
}

impl Range {
    pub const Y4M_TAG: &str = "XCOLORRANGE=";

    pub fn of_y4m(tags: &[String]) -> Option<Self> {
        tags.iter().find_map(|tag| Self::from_str(tag.strip_prefix(Self::Y4M_TAG)?, true).ok())
    }

    pub fn y4m_tag(self) -> String {
        format!("{}{}", Self::Y4M_TAG, name_of(self).to_uppercase())
    }
}

impl FieldOrder {
    pub fn of_y4m(tags: &[String]) -> Self {
        let is_tagged = |order: &&Self| tags.iter().any(|tag| tag == order.y4m_tag());
        Self::value_variants().iter().find(is_tagged).map_or(Self::Progressive, |&order| order)
    }

    pub fn y4m_tag(self) -> &'static str {
        match self {
            Self::Progressive => "Ip",
            Self::Tff => "It",
            Self::Bff => "Ib",
            Self::Mixed => "Im",
        }
    }

    /// Whether that frame's rows of chroma belong to its two fields in turn.
    pub fn splits_chroma_of(self, frame: &Frame) -> bool {
        match self {
            Self::Progressive => false,
            Self::Tff | Self::Bff => true,
            // The last letter is how chroma was subsampled, and the one before how the picture was sampled in time.
            Self::Mixed => matches!(frame.interlacing, [_, _, b'i'] | [_, b'i', b'?']),
        }
    }
}
