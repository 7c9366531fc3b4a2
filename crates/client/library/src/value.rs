//! Rust's numbers as a shader's.

use gpufs_spirv::{Literal, Scalar, with_default_float_mode};

use crate::{Error, Result};

/// A number or a boolean, or an array or slice of values. A matrix goes column by column.
///
/// Each number is converted to the shader's type. An integer must fit, and a float is never taken for an integer.
pub trait Value: sealed::Numbers {}

pub(crate) mod sealed {
    pub trait Numbers {
        fn count(&self) -> usize;

        fn each(&self, visit: &mut dyn FnMut(gpufs_spirv::Literal) -> crate::Result<()>) -> crate::Result<()>;
    }
}

macro_rules! scalars {
    ($($literal:ident($wide:ty): $($type:ty)*;)*) => {$($(
        impl Value for $type {}

        impl sealed::Numbers for $type {
            fn count(&self) -> usize {
                1
            }

            fn each(&self, visit: &mut dyn FnMut(Literal) -> Result<()>) -> Result<()> {
                visit(with_default_float_mode(|| Literal::$literal(*self as $wide)))
            }
        }
    )*)*};
}

scalars! {
    Bool(bool): bool;
    Integer(i128): u8 u16 u32 u64 usize i8 i16 i32 i64 isize;
    Float(f64): f32 f64;
}

macro_rules! sequences {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        impl<V: Value, $($generics)*> Value for $type {}

        impl<V: Value, $($generics)*> sealed::Numbers for $type {
            fn count(&self) -> usize {
                self.iter().map(V::count).sum()
            }

            fn each(&self, visit: &mut dyn FnMut(Literal) -> Result<()>) -> Result<()> {
                self.iter().try_for_each(|value| value.each(visit))
            }
        }
    )*};
}

sequences!([] &[V], [const N: usize] [V; N], [const N: usize] &[V; N]);

pub(crate) fn to_bits(name: &str, literal: &Literal, scalar: Scalar) -> Result<u64> {
    scalar.encode(literal).map_err(|error| Error::invalid(format_args!("{name}: {error}")))
}
