//! A buffer as numbers of the shader's own types.

use std::io::{self, Write};

use gpufs_library::binder::Elements;
use gpufs_spirv::{Layout, Member};

/// An array has a line for each element. The members of a header or a struct have a line each, with their names.
pub fn print(out: &mut dyn Write, bytes: &[u8], elements: &Elements) -> io::Result<()> {
    print_members(out, bytes, 0, &elements.header)?;
    match &elements.element {
        Layout::Struct(members) if !elements.is_array => print_members(out, bytes, elements.offset, members),
        element => {
            if !elements.header.is_empty() {
                writeln!(out, "{}:", elements.name)?;
            }
            let mut indices = 0..elements.unbounded().count(bytes.len() as u64);
            indices.try_for_each(|index| writeln!(out, "{}", numbers(bytes, elements.start_of(index), element)))
        }
    }
}

fn print_members(out: &mut dyn Write, bytes: &[u8], start: u64, members: &[Member]) -> io::Result<()> {
    members.iter().enumerate().try_for_each(|(position, member)| {
        writeln!(out, "{}: {}", member.label(position), numbers(bytes, start + member.offset, &member.layout))
    })
}

fn numbers(bytes: &[u8], start: u64, layout: &Layout) -> String {
    let mut numbers = Vec::new();
    layout.for_each_scalar(start, &mut |offset, scalar| {
        if offset.saturating_add(scalar.size()) <= bytes.len() as u64 {
            numbers.push(scalar.format(scalar.load(bytes, offset as usize)));
        }
    });
    numbers.join(" ")
}
