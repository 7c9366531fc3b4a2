//! `cl_khr_gl_sharing` by copies, where the driver cannot share a context or a buffer with GL.
//!
//! An ordinary buffer or image stands for GL's object. Acquiring it copies from GL, and releasing it copies back.

mod context;
mod format;
mod gl;
mod object;
mod store;

use crate::driver::Table;

pub const EXTENSION: &[u8] = b"cl_khr_gl_sharing";

/// The layer's function of that name. AMD's runtime tells all of the extension's, and its programs ask for them.
pub fn function(name: &[u8]) -> Option<*const ()> {
    context::function(name).or_else(|| object::function(name))
}

pub fn install(table: &mut Table) {
    context::install(table);
    object::install(table);
    object::install_alike(table);
}
