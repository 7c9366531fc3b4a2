//! The names of the driver's buffer objects, and their bindings.

use crate::context::{Context, Result, failure};
use crate::driver::{self, Enum, INVALID_OPERATION, Pointer};

/// A target that every version has, and that is no part of a vertex array's state, with the name of its binding.
pub const SPARE: (Enum, Enum) = (0x8892, 0x8894);
pub const COPY_READ: (Enum, Enum) = (0x8f36, 0x8f36);
pub const COPY_WRITE: (Enum, Enum) = (0x8f37, 0x8f37);

/// GL's targets, each with the name of its binding.
pub const TARGETS: [(Enum, Enum); 15] = [
    SPARE,
    COPY_READ,
    COPY_WRITE,
    (0x8893, 0x8895), // element array
    (0x88eb, 0x88ed), // pixel pack
    (0x88ec, 0x88ef), // pixel unpack
    (0x8a11, 0x8a28), // uniform
    (0x8c2a, 0x8c2a), // texture
    (0x8c8e, 0x8c8f), // transform feedback
    (0x8f3f, 0x8f43), // draw indirect
    (0x90ee, 0x90ef), // dispatch indirect
    (0x90d2, 0x90d3), // shader storage
    (0x9192, 0x9193), // query
    (0x92c0, 0x92c1), // atomic counter
    (0x80ee, 0x80ef), // parameter
];

/// How many lower names a driver may hand out before one that was freed.
const MAX_FREE_NAMES: usize = 1 << 16;

/// Binds a buffer for some calls, and then what was bound before.
pub fn bound<T>((target, binding): (Enum, Enum), name: u32, calls: impl FnOnce() -> T) -> T {
    let before = driver::integer(binding);
    driver::glBindBuffer(target, name);
    let returned = calls();
    driver::glBindBuffer(target, before);
    returned
}

pub fn generate() -> u32 {
    let mut name = 0;
    driver::glGenBuffers(1, &mut name);
    name
}

pub fn delete(name: u32) {
    // SAFETY: the driver reads one during the call.
    driver::glDeleteBuffers(1, unsafe { Pointer::to(&name) });
}

/// Puts a new, empty object in the place of one whose store is immutable. The name and this context's targets stay.
pub fn renew(context: &Context, name: u32) -> Result {
    let spare = generate();
    bound(SPARE, spare, || ());
    let can_renew = reclaim(context, spare);
    delete(spare);
    if !can_renew {
        return Err(lost_name(name));
    }
    let is_bound = |&(_, binding): &(Enum, Enum)| context.checked(|| driver::integer(binding)).ok() == Some(name);
    let targets: Vec<_> = TARGETS.into_iter().filter(is_bound).collect();
    if !reclaim(context, name) {
        return Err(lost_name(name));
    }
    targets.into_iter().for_each(|(target, _)| driver::glBindBuffer(target, name));
    Ok(())
}

fn lost_name(name: u32) -> crate::context::Failure {
    let cause = format_args!("buffer {name} is in the GPU's memory and cannot get another store: make a new buffer");
    failure(INVALID_OPERATION, cause)
}

/// Deletes the object, and makes one of the same name. A core profile takes only the names that it has handed out.
fn reclaim(context: &Context, name: u32) -> bool {
    let make = || context.checked(|| bound(SPARE, name, || ())).is_ok();
    delete(name);
    make() || {
        let others = std::iter::repeat_with(generate).take_while(|&other| other != name).take(MAX_FREE_NAMES);
        others.collect::<Vec<_>>().into_iter().for_each(delete);
        make()
    }
}
