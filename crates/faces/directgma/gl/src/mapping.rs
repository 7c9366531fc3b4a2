//! GL's functions that map, read or ask about a buffer, where that is on the bus or is bound to one of the new targets.

use crate::context::{Context, Result, call, failure, is_ours};
use crate::driver::{self, Enum, INVALID_ENUM, Pointer};
use crate::imported::{Imported, MAP_READ, MAP_WRITE};
use crate::targets::{Which, aliases, on_the_bus, redirect, refresh};

/// `None` unless the buffer's store is in the GPU's memory.
fn if_imported<T: Default>(
    function: &str,
    which: Which,
    body: impl FnOnce(&Context, &Imported) -> Result<T>,
) -> Option<T> {
    let (_, buffer) = on_the_bus(which)?;
    buffer.imported.as_ref().map(|imported| call(function, |context| body(context, imported)))
}

/// `glMapBuffer`'s argument as `glMapBufferRange`'s.
fn access_bits(access: Enum) -> Result<u32> {
    match access {
        0x88b8 => Ok(MAP_READ),
        0x88b9 => Ok(MAP_WRITE),
        0x88ba => Ok(MAP_READ | MAP_WRITE),
        _ => Err(failure(INVALID_ENUM, format_args!("{access:#x} is no kind of access"))),
    }
}

/// A row has a function that takes a target, its twin that takes a name, and what they do to an imported store. There
/// `$driver` is the driver's function, with all arguments but the target.
macro_rules! twins {
    ($context:ident, $store:ident, $driver:ident; $(
        $name:ident | $named:ident($($argument:ident: $type:ty),*) $(-> $result:ty)? $(, after $first:ident)? => $body:expr;
    )*) => {$(
        #[unsafe(no_mangle)]
        pub extern "C" fn $name(target: Enum $(, $argument: $type)*) $(-> $result)? {
            driver::functions! { $name(target: Enum $(, $argument: $type)*) $(-> $result)?; }
            let (function, which) = (stringify!($name), Which::BoundTo(target));
            let $driver = |target| $name(target $(, $argument)*);
            $($first(function, which);)?
            if_imported(function, which, |$context, $store| $body).unwrap_or_else(|| match is_ours(target) {
                true => call(function, |context| redirect(context, target, 0, $driver)),
                false => $driver(target),
            })
        }

        #[unsafe(no_mangle)]
        pub extern "C" fn $named(name: u32 $(, $argument: $type)*) $(-> $result)? {
            driver::functions! {
                $name(target: Enum $(, $argument: $type)*) $(-> $result)?;
                $named(name: u32 $(, $argument: $type)*) $(-> $result)?;
            }
            let (function, which) = (stringify!($named), Which::Named(name));
            #[allow(unused_variables)]
            let $driver = |target| $name(target $(, $argument)*);
            $($first(function, which);)?
            if_imported(function, which, |$context, $store| $body).unwrap_or_else(|| $named(name $(, $argument)*))
        }
    )*};
}

twins! { context, store, forward;
    glFlushMappedBufferRange | glFlushMappedNamedBufferRange(offset: isize, size: isize)
        => store.flush(context, (offset, size));
    glGetBufferParameteri64v | glGetNamedBufferParameteri64v(key: Enum, value: Pointer) => store.query(context, forward);
    glGetBufferParameteriv | glGetNamedBufferParameteriv(key: Enum, value: Pointer) => store.query(context, forward);
    glGetBufferPointerv | glGetNamedBufferPointerv(key: Enum, value: Pointer) => store.query(context, forward);
    glGetBufferSubData | glGetNamedBufferSubData(offset: isize, size: isize, data: Pointer), after refresh
        => store.read(context, (offset, size), forward);
    glMapBuffer | glMapNamedBuffer(access: Enum) -> Pointer, after refresh
        => store.map_whole(context, access_bits(access)?);
    glMapBufferRange | glMapNamedBufferRange(offset: isize, size: isize, access: u32) -> Pointer, after refresh
        => store.map(context, (offset, size), access);
    glUnmapBuffer | glUnmapNamedBuffer() -> u8 => store.unmap(context);
}

aliases! {
    glGetBufferSubDataARB = glGetBufferSubData(target: Enum, offset: isize, size: isize, data: Pointer);
    glMapBufferARB = glMapBuffer(target: Enum, access: Enum) -> Pointer;
    glUnmapBufferARB = glUnmapBuffer(target: Enum) -> u8;
}
