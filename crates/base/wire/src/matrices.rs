//! The products of cooperative matrices that a device offers.

use std::fmt;
use std::str::FromStr;

use crate::keys::{Value, words};

words! {
    /// The type of a matrix's components.
    ComponentType {
        Other "other", F16 "f16", F32 "f32", F64 "f64", I8 "i8", I16 "i16", I32 "i32", I64 "i64", U8 "u8", U16 "u16", U32 "u32", U64 "u64"
    }
}

/// `A * B + C` in one subgroup, where A is M by K and B is K by N. As a word, it is `MxNxK:A,B,C,RESULT[,saturating]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MatrixShape {
    /// M, N and K.
    pub sizes: [u32; 3],
    /// Of A, B, C and the result.
    pub types: [ComponentType; 4],
    pub saturates: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} is not a shape of cooperative matrices, such as 16x8x16:f16,f16,f32,f32", crate::text::quoted(.0))]
pub struct NotAShape(String);

impl ComponentType {
    /// The types that `VkComponentTypeKHR` numbers from 0 on.
    const VULKAN: [Self; 11] = {
        use ComponentType::*;
        [F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64]
    };

    pub fn from_vulkan(number: i32) -> Self {
        usize::try_from(number).ok().and_then(|index| Self::VULKAN.get(index).copied()).unwrap_or_default()
    }

    pub fn to_vulkan(self) -> Option<i32> {
        Self::VULKAN.iter().position(|&known| known == self).map(|index| index as i32)
    }
}

impl fmt::Display for ComponentType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.print().unwrap_or_default())
    }
}

impl fmt::Display for MatrixShape {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let ([m, n, k], [a, b, c, result]) = (self.sizes, self.types);
        write!(f, "{m}x{n}x{k}:{a},{b},{c},{result}{}", if self.saturates { ",saturating" } else { "" })
    }
}

impl FromStr for MatrixShape {
    type Err = NotAShape;

    fn from_str(text: &str) -> Result<Self, NotAShape> {
        Self::parse(text).ok_or_else(|| NotAShape(text.into()))
    }
}

impl Value for MatrixShape {
    fn print(&self) -> Option<String> {
        Some(self.to_string())
    }

    fn parse(text: &str) -> Option<Self> {
        let (sizes, types) = text.split_once(':')?;
        let (types, saturates) = types.strip_suffix(",saturating").map_or((types, false), |types| (types, true));
        let sizes = sizes.split('x').map(u32::parse).collect::<Option<Vec<_>>>()?.try_into().ok()?;
        let types: [_; 4] = types.split(',').map(ComponentType::parse).collect::<Option<Vec<_>>>()?.try_into().ok()?;
        (!types.contains(&ComponentType::Other)).then_some(Self { sizes, types, saturates })
    }
}

#[cfg(test)]
mod tests {
    use crate::Capabilities;

    #[test]
    fn shapes_are_read_back_less_those_that_are_not_understood() {
        let known = "16x8x16:f16,f16,f32,f32 16x16x32:i8,u8,i32,i32,saturating";
        let device = Capabilities::parse(&format!(
            "matrix_shapes 8x8x8:e4m3,e4m3,f32,f32 {known} 8x8:f16 8x8x8:f16,f16,f16,f16,wide"
        ));
        assert_eq!((device.matrix_shapes[0].sizes, device.matrix_shapes[1].saturates), ([16, 8, 16], true));
        assert!(device.to_string().contains(&format!("\nmatrix_shapes {known}\n")));
    }
}
