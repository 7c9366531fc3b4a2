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
/// Makes the next `d` use the operator `S`, which replaces pixels and does not blend them.
pub const REPLACE: &[u8] = b"O\x0a";

// The ids of a connection's images. The device gives the first, and the others are our choice.
pub const DISPLAY: i32 = 0;
pub const MASK: i32 = 1;
pub const PICTURE: i32 = 2;
pub const NAMED: i32 = 3;

pub fn intersection(a: Rectangle, b: Rectangle) -> Option<Rectangle> {
    let both = [a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])];
    (both[0] < both[2] && both[1] < both[3]).then_some(both)
}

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

/// The next read gives the pixels.
pub fn unload(id: i32, area: Rectangle) -> Vec<u8> {
    [&b"r"[..], &numbers(&[id]), &numbers(&area)].concat()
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
