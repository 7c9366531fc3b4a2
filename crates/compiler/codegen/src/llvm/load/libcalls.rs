//! The functions that LLVM calls where a processor has no instruction, and a few that the code generator calls. Loaded
//! code can reach nothing else.

use crate::ir::Type;
use crate::runtime;

/// The address of a C function with this signature and body.
macro_rules! function {
    (|$($name:ident: $ty:ty),*| -> $result:ty $body:block) => {{
        extern "C" fn function($($name: $ty),*) -> $result $body
        function as *const ()
    }};
}

/// Of the two widths, the one that C's name asks for: the narrow one ends in `f`.
macro_rules! math {
    ($narrow:expr, $method:ident($($name:ident),*)) => {
        if $narrow {
            function!(|$($name: f32),*| -> f32 { f32::$method($($name),*) })
        } else {
            function!(|$($name: f64),*| -> f64 { f64::$method($($name),*) })
        }
    };
}

/// A function that replaces each of `count` floats with its image.
macro_rules! on_lanes {
    ($function:path) => {
        function!(|lanes: *mut f32, count: usize| -> () {
            // SAFETY: the code generator passes so many floats, aligned, on the caller's own stack.
            unsafe { std::slice::from_raw_parts_mut(lanes, count) }.iter_mut().for_each(|x| *x = $function(*x));
        })
    };
}

pub fn address(name: &str) -> Option<u64> {
    let address = match name {
        "memcpy" => libc::memcpy as *const (),
        "memmove" => libc::memmove as *const (),
        "memset" => libc::memset as *const (),
        "__extendhfsf2" => function!(|half: f32| -> f32 { from_half(half) as f32 }),
        "__extendhfdf2" => function!(|half: f32| -> f64 { from_half(half) }),
        "__truncsfhf2" => function!(|x: f32| -> f32 { to_half(x.into()) }),
        "__truncdfhf2" => function!(|x: f64| -> f32 { to_half(x) }),
        "gpufs_access_lanes" => runtime::access_lanes as *const (),
        "gpufs_find_mapping" => runtime::find_mapping as *const (),
        "gpufs_pause" => runtime::pause as *const (),
        "gpufs_sin" => on_lanes!(libm::sinf),
        "gpufs_cos" => on_lanes!(libm::cosf),
        "gpufs_tan" => on_lanes!(libm::tanf),
        _ => math(name)?,
    };
    Some(address as u64)
}

fn math(name: &str) -> Option<*const ()> {
    let narrow = name.ends_with('f');
    Some(match name.strip_suffix('f').unwrap_or(name) {
        "floor" => math!(narrow, floor(x)),
        "ceil" => math!(narrow, ceil(x)),
        "trunc" => math!(narrow, trunc(x)),
        "rint" | "nearbyint" | "roundeven" => math!(narrow, round_ties_even(x)),
        "sqrt" => math!(narrow, sqrt(x)),
        "fmin" => math!(narrow, min(x, y)),
        "fmax" => math!(narrow, max(x, y)),
        "fma" => math!(narrow, mul_add(x, y, z)),
        _ => return None,
    })
}

/// From LLVM 15, a half travels in the low 16 bits of a float register. Stable Rust has no such type, so an `f32` with
/// those low bits stands in for it.
fn from_half(register: f32) -> f64 {
    Type::F16.float(register.to_bits().into())
}

fn to_half(x: f64) -> f32 {
    f32::from_bits(Type::F16.float_bits(x) as u32)
}
