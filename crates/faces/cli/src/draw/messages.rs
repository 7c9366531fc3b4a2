//! The messages of draw(3): a letter, and little-endian numbers.

/// The least x and y, and the first x and y beyond it.
pub type Rectangle = [i32; 4];

/// What Plan 9's own library takes for no clipping at all.
const EVERYWHERE: Rectangle = [-0x3fff_ffff, -0x3fff_ffff, 0x3fff_ffff, 0x3fff_ffff];
const K1: u32 = 0x31;
const WHITE: u32 = 0xffff_ffff;
/// Before the pixels of a `y`.
pub const LOAD_BYTES: usize = 21;
pub const FLUSH: &[u8] = b"v";

fn numbers(values: &[i32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

/// On no screen, with `Refbackup`, and white.
fn allocation(id: i32, chan: u32, replicates: bool, area: Rectangle, clip: Rectangle) -> Vec<u8> {
    let (start, flag) = ([&b"b"[..], &numbers(&[id, 0]), &[0], &chan.to_le_bytes()].concat(), u8::from(replicates));
    [&start[..], &[flag], &numbers(&area), &numbers(&clip), &WHITE.to_le_bytes()].concat()
}

pub fn allocate(id: i32, chan: u32, area: Rectangle) -> Vec<u8> {
    allocation(id, chan, false, area, area)
}

/// A mask that lets everything through.
pub fn allocate_opaque(id: i32) -> Vec<u8> {
    allocation(id, K1, true, [0, 0, 1, 1], EVERYWHERE)
}

pub fn load<'a>(id: i32, area: Rectangle, rows: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut message = [&b"y"[..], &numbers(&[id]), &numbers(&area)].concat();
    rows.for_each(|row| message.extend_from_slice(row));
    message
}

/// `from` is the point of `source` that goes to the corner of `area`.
pub fn draw(target: i32, source: i32, mask: i32, area: Rectangle, from: [i32; 2]) -> Vec<u8> {
    [&b"d"[..], &numbers(&[target, source, mask]), &numbers(&area), &numbers(&from), &numbers(&[0, 0])].concat()
}

pub fn free(id: i32) -> Vec<u8> {
    [&b"f"[..], &numbers(&[id])].concat()
}

/// `None` if the name is too long.
pub fn attach(id: i32, name: &str) -> Option<Vec<u8>> {
    Some([&b"n"[..], &numbers(&[id]), &[u8::try_from(name.len()).ok()?], name.as_bytes()].concat())
}
