//! Buffer device addresses, which reach what is bound and on the bus, and nothing else.

use std::sync::LazyLock;

use crate::support::*;

/// Moves the word at `from` to `to`, and leaves its negative.
pub static MOVE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    glsl(
        "#extension GL_EXT_buffer_reference : require
        layout(buffer_reference, buffer_reference_align = 4) buffer Word { int value; };
        layout(push_constant) uniform Push { Word from, to; };
        void main() { to.value = from.value; from.value = -from.value; }",
    )
});

/// Buffer 0 is bound, for what is moved. Buffer 2 holds the numbers from 1 to 256. Both are on the bus.
struct Rig {
    shell: Shell,
    to: u64,
    numbers: (u64, u64),
}

impl Rig {
    fn new() -> Self {
        let shell = Shell::on(cpu()).loaded(&MOVE, &[0]);
        shell.ok("ctl", "n b");
        shell.put("2/buffer", &bytes(&Vec::from_iter(1..=256))).unwrap();
        Self { to: shell.resident(0, "").0, numbers: shell.resident(2, ""), shell }
    }

    /// What the shader finds at these offsets from buffer 2's address.
    fn finds<const N: usize>(&self, offsets: [u64; N]) -> [i32; N] {
        offsets.map(|offset| {
            self.shell.ok("1/ctl", &format!("set from {:#x}\nset to {}\nr main", self.numbers.0 + offset, self.to));
            self.shell.words("0/buffer")[0]
        })
    }
}

#[test]
fn only_what_is_in_the_pool_is_reached() {
    let rig = Rig::new();
    assert_eq!(rig.finds([0]), [0]);
    rig.shell.ok("ctl", "b 2 0 0 3");
    assert_eq!(rig.finds([0, 0, 1020, 1024, 2]), [1, -1, 256, 0, 0]);
    rig.shell.ok("2/ctl", "evict");
    assert_eq!(rig.finds([4]), [0]);
    assert_eq!(rig.shell.words("2/buffer")[..2], [1, 2]);
    rig.shell.ok("ctl", "d 2");
    assert_eq!(rig.finds([4]), [0]);
}

#[test]
fn only_the_parts_that_are_bound_are_reached() {
    let rig = Rig::new();
    rig.shell.ok("ctl", "b 2 0 0 1 256 8");
    assert_eq!(rig.finds([252, 256, 260, 264]), [0, 65, 66, 0]);
    rig.shell.ok("ctl", "b 2 0 0 2 256 262\nb 2 0 0 3 512 12");
    assert_eq!(rig.finds([264, 508, 516, 520, 524]), [67, 128, 130, 131, 0]);
}

#[test]
fn a_window_has_its_buffers_addresses() {
    let rig = Rig::new();
    let window = rig.shell.window(8, (rig.numbers.0 + 512, rig.numbers.1)).unwrap();
    rig.shell.ok("ctl", &format!("b {window} 0 0 1"));
    assert_eq!(rig.finds([0, 508, 512, 516, 520]), [0, 0, 129, 130, 0]);
    assert_eq!(rig.shell.words("2/buffer")[127..131], [128, -129, -130, 131]);
}

#[test]
fn an_address_shows_as_a_number() {
    assert!(Rig::new().shell.cat("1/info").contains("member from 0 u64\nmember to 8 u64\n"));
}
