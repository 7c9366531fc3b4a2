//! Reading and writing the store of a GL buffer or texture, with the program's bindings and settings left as they were.

use std::ops::Range;

use super::format::Format;
use super::gl::{Enum, Gl, Target};
use crate::abi::*;

const COPY_READ: Target = (0x8f36, 0x8f36);
const COPY_WRITE: Target = (0x8f37, 0x8f37);
const STREAM_COPY: Enum = 0x88e2;
const BUFFER_SIZE: Enum = 0x8764;
const BUFFER_MAPPED: Enum = 0x88bc;
const BUFFER_ACCESS_FLAGS: Enum = 0x911f;
const MAP_PERSISTENT: i64 = 0x40;
const TEXTURE_SIDES: [Enum; 3] = [0x1000, 0x1001, 0x8071];
const TEXTURE_INTERNAL_FORMAT: Enum = 0x1003;

/// The buffer that pixels go through; their alignment; and swapped bytes, two lengths and three counts to skip.
type Packing = (Target, Enum, [Enum; 6]);
const PACK: Packing = ((0x88eb, 0x88ed), 0x0d05, [0x0d00, 0x0d02, 0x806c, 0x0d03, 0x0d04, 0x806b]);
const UNPACK: Packing = ((0x88ec, 0x88ef), 0x0cf5, [0x0cf0, 0x0cf2, 0x806e, 0x0cf3, 0x0cf4, 0x806d]);

/// What is wrong with an object: OpenCL's code, and the cause.
pub type Outcome<T> = std::result::Result<T, (Code, &'static str)>;

/// An object, as a program names it.
#[derive(Clone, Copy, PartialEq)]
pub enum Name {
    Buffer(u32),
    Texture { name: u32, target: Enum, level: i32 },
}

#[derive(Clone, Copy, PartialEq)]
pub struct Kind {
    binding: Target,
    dimensions: u32,
    pub image_type: u32,
    pub object_type: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Texels {
    pub kind: Kind,
    pub format: Format,
    pub sides: [u32; 3],
}

#[derive(Clone, Copy, PartialEq)]
pub struct Store {
    pub name: Name,
    pub size: usize,
    /// If it is a texture's.
    pub texels: Option<Texels>,
}

impl Kind {
    fn of(target: Enum) -> Outcome<Self> {
        let (binding, dimensions, image_type, object_type) = match target {
            0x0de0 => ((target, 0x8068), 1, CL_MEM_OBJECT_IMAGE1D, CL_GL_OBJECT_TEXTURE1D),
            0x8c18 => ((target, 0x8c1c), 2, CL_MEM_OBJECT_IMAGE1D_ARRAY, CL_GL_OBJECT_TEXTURE1D_ARRAY),
            0x0de1 => ((target, 0x8069), 2, CL_MEM_OBJECT_IMAGE2D, CL_GL_OBJECT_TEXTURE2D),
            // A rectangle, and the faces of a cube.
            0x84f5 => ((target, 0x84f6), 2, CL_MEM_OBJECT_IMAGE2D, CL_GL_OBJECT_TEXTURE2D),
            0x8515..=0x851a => ((0x8513, 0x8514), 2, CL_MEM_OBJECT_IMAGE2D, CL_GL_OBJECT_TEXTURE2D),
            0x8c1a => ((target, 0x8c1d), 3, CL_MEM_OBJECT_IMAGE2D_ARRAY, CL_GL_OBJECT_TEXTURE2D_ARRAY),
            0x806f => ((target, 0x806a), 3, CL_MEM_OBJECT_IMAGE3D, CL_GL_OBJECT_TEXTURE3D),
            _ => return Err((CL_INVALID_VALUE, "a texture of this target cannot be shared by copies")),
        };
        Ok(Self { binding, dimensions, image_type, object_type })
    }
}

impl Store {
    /// As it is now.
    pub fn of(gl: &Gl, name: Name) -> Outcome<Self> {
        let (size, texels) = match name {
            Name::Buffer(name) => (buffer_size(gl, name)?, None),
            Name::Texture { name, target, level } => {
                let texels = texels(gl, name, target, level)?;
                (texels.sides.iter().fold(texels.format.bytes, |size, &side| size * side as usize), Some(texels))
            }
        };
        Ok(Self { name, size, texels })
    }

    fn check(&self, gl: &Gl) -> Outcome<()> {
        let is_same = Self::of(gl, self.name)? == *self;
        is_same.then_some(()).ok_or((CL_INVALID_GL_OBJECT, "GL has changed the object's size or format"))
    }

    /// `part` is the whole store, unless that is a buffer's.
    pub fn read(&self, gl: &Gl, part: Range<usize>) -> Outcome<Vec<u8>> {
        self.check(gl)?;
        assert!(self.texels.is_none() || part == (0..self.size));
        let mut bytes = vec![0u8; part.len()];
        // SAFETY: it has room for the part, and so for a texture, which has just been measured.
        let to = unsafe { Pointer::to(bytes.as_mut_ptr()) };
        match self.name {
            Name::Buffer(name) => {
                let read = || (gl.glGetBufferSubData)(COPY_READ.0, part.start, part.len(), to);
                gl.with(gl.glBindBuffer, COPY_READ, name, read);
            }
            Name::Texture { name, target, level } => self.transfer(gl, name, PACK, |texels| {
                let [order, kind] = texels.format.transfer;
                (gl.glGetTexImage)(target, level, order, kind, to);
            }),
        }
        Ok(bytes)
    }

    /// `bytes` are the whole store. Of a buffer only `changed` is written, since a peer may be writing the rest.
    pub fn write(&self, gl: &Gl, bytes: &[u8], changed: Range<usize>) -> Outcome<()> {
        self.check(gl)?;
        assert_eq!(bytes.len(), self.size);
        // SAFETY: each has as many bytes as GL is told of, and GL copies them during the call.
        let (whole, part) = unsafe { (Pointer::to(bytes.as_ptr()), Pointer::to(bytes[changed.clone()].as_ptr())) };
        match self.name {
            // An immutable store can be written only by a copy from another.
            Name::Buffer(name) => {
                let mut source = 0;
                (gl.glGenBuffers)(1, &mut source);
                gl.with(gl.glBindBuffer, COPY_READ, source, || {
                    (gl.glBufferData)(COPY_READ.0, changed.len(), part, STREAM_COPY);
                    let copy = || (gl.glCopyBufferSubData)(COPY_READ.0, COPY_WRITE.0, 0, changed.start, changed.len());
                    gl.with(gl.glBindBuffer, COPY_WRITE, name, copy);
                });
                (gl.glDeleteBuffers)(1, &source);
            }
            Name::Texture { name, target, level } => self.transfer(gl, name, UNPACK, |texels| {
                let ([order, kind], [x, y, z]) = (texels.format.transfer, texels.sides);
                match texels.kind.dimensions {
                    1 => (gl.glTexSubImage1D)(target, level, 0, x, order, kind, whole),
                    2 => (gl.glTexSubImage2D)(target, level, 0, 0, x, y, order, kind, whole),
                    _ => (gl.glTexSubImage3D)(target, level, 0, 0, 0, x, y, z, order, kind, whole),
                }
            }),
        }
        // Other contexts see it after this, and so does the bus.
        (gl.glFinish)();
        Ok(())
    }

    /// Makes a call with the texture bound, and its texels packed tightly in the host's memory.
    fn transfer(&self, gl: &Gl, name: u32, (buffer, alignment, others): Packing, call: impl FnOnce(&Texels)) {
        let texels = self.texels.as_ref().expect("a texture has texels");
        let before = others.map(|parameter| gl.integer(parameter));
        others.iter().for_each(|&parameter| (gl.glPixelStorei)(parameter, 0));
        gl.with(gl.glPixelStorei, (alignment, alignment), 1, || {
            gl.with(gl.glBindBuffer, buffer, 0, || {
                gl.with(gl.glBindTexture, texels.kind.binding, name, || call(texels))
            });
        });
        others.into_iter().zip(before).for_each(|(parameter, value)| (gl.glPixelStorei)(parameter, value));
    }
}

fn buffer_size(gl: &Gl, name: u32) -> Outcome<usize> {
    let parameter = |parameter| {
        let mut value = 0;
        (gl.glGetBufferParameteri64v)(COPY_READ.0, parameter, &mut value);
        value
    };
    let ask = || {
        gl.with(gl.glBindBuffer, COPY_READ, name, || [BUFFER_SIZE, BUFFER_MAPPED, BUFFER_ACCESS_FLAGS].map(parameter))
    };
    match ((gl.glIsBuffer)(name) != 0).then(ask) {
        None | Some([0, ..]) => Err((CL_INVALID_GL_OBJECT, "GL has no buffer of that name, or it has no store")),
        Some([_, 1, flags]) if flags & MAP_PERSISTENT == 0 => Err((CL_INVALID_GL_OBJECT, "GL has the buffer mapped")),
        Some([size, ..]) => Ok(size as usize),
    }
}

fn texels(gl: &Gl, name: u32, target: Enum, level: i32) -> Outcome<Texels> {
    let kind = Kind::of(target)?;
    let parameter = |parameter| {
        let mut value = 0;
        (gl.glGetTexLevelParameteriv)(target, level, parameter, &mut value);
        value
    };
    if level < 0 {
        return Err((CL_INVALID_MIP_LEVEL, "the level is negative"));
    }
    // A texture of another target does not get bound.
    let ask = || {
        (gl.integer(kind.binding.1) == name).then(|| (TEXTURE_SIDES.map(parameter), parameter(TEXTURE_INTERNAL_FORMAT)))
    };
    let found = ((gl.glIsTexture)(name) != 0).then(|| gl.with(gl.glBindTexture, kind.binding, name, ask)).flatten();
    let (sides, internal) = found
        .filter(|(sides, _)| !sides.contains(&0))
        .ok_or((CL_INVALID_GL_OBJECT, "GL has no texture of that name and target, or it lacks that level"))?;
    let format = Format::of(internal)
        .ok_or((CL_INVALID_IMAGE_FORMAT_DESCRIPTOR, "the texture's format cannot be shared by copies"))?;
    Ok(Texels { kind, format, sides })
}
