//! Rust's numbers as a shader's.

use std::fmt::Debug;
use std::io::Write;

use gpufs_spirv::Scalar;

use crate::{Error, Result};

/// A number or a boolean, or an array or slice of values. A matrix goes column by column.
///
/// Each number is converted to the shader's type. An integer must fit, and a float is never taken for an integer.
pub trait Value: sealed::Numbers {}

pub(crate) mod sealed {
    pub trait Numbers {
        fn count(&self) -> usize;

        fn each(&self, visit: &mut dyn FnMut(&dyn std::fmt::Debug) -> crate::Result<()>) -> crate::Result<()>;
    }
}

macro_rules! scalars {
    ($($type:ty)*) => {$(
        impl Value for $type {}

        impl sealed::Numbers for $type {
            fn count(&self) -> usize {
                1
            }

            fn each(&self, visit: &mut dyn FnMut(&dyn Debug) -> Result<()>) -> Result<()> {
                visit(self)
            }
        }
    )*};
}

scalars!(bool u8 u16 u32 u64 usize i8 i16 i32 i64 isize f32 f64);

macro_rules! sequences {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        impl<V: Value, $($generics)*> Value for $type {}

        impl<V: Value, $($generics)*> sealed::Numbers for $type {
            fn count(&self) -> usize {
                self.iter().map(V::count).sum()
            }

            fn each(&self, visit: &mut dyn FnMut(&dyn Debug) -> Result<()>) -> Result<()> {
                self.iter().try_for_each(|value| value.each(visit))
            }
        }
    )*};
}

sequences!([] &[V], [const N: usize] [V; N], [const N: usize] &[V; N]);

/// Goes by way of text, on the stack, so that the rules and the refusals are those of the `set` command.
pub(crate) fn to_bits(name: &str, number: &dyn Debug, scalar: Scalar) -> Result<u64> {
    let mut text = std::io::Cursor::new([0; 32]);
    write!(text, "{number:?}").expect("no number is that long");
    let text = str::from_utf8(&text.get_ref()[..text.position() as usize]).expect("numbers are ASCII");
    scalar.parse(text).map_err(|error| Error::invalid(format_args!("{name}: {error}")))
}
