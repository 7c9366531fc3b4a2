//! Resident buffers, the `bus` file, who may reach what, and the memory of `host` buffers.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::fs::FileExt;

use gpufs_wire::{Kind, Sharing};
use libc::{EBUSY, EDQUOT, EFBIG, EINVAL, ENOENT, ENOSPC, ENXIO};

use crate::support::*;

#[track_caller]
fn assert_absent(sh: &Shell, address: u64) {
    let message = format!("nothing that this user may reach is at bus address {address:#x}");
    fails(sh.hold("bus").read(address, 4), ENXIO, &message);
    fails(sh.hold("bus").write(address, &[1; 4]), ENXIO, &message);
    fails(sh.window(0, (address, address)), ENXIO, &message);
}

#[test]
fn addresses_are_random_aligned_and_kept_until_evict() {
    let sh = Shell::new();
    sh.ok("ctl", "n b");
    sh.put("0/buffer", b"abc").unwrap();
    let mut seen = BTreeSet::new();
    for _ in 0..64 {
        let (surface, marker) = sh.resident(0, "");
        assert_eq!(sh.resident(0, "bob"), (surface, marker));
        assert_eq!(sh.hold("bus").read(surface, 9).unwrap(), b"abc");
        sh.ok("0/ctl", "evict\nevict");
        for address in [surface, marker] {
            assert!(address % 4096 == 0 && seen.insert(address));
            assert_absent(&sh, address);
        }
    }
    assert_eq!(seen.iter().fold(0, |bits, address| bits | address) >> 16, u64::MAX >> 17);
}

#[test]
fn a_resident_buffer_has_a_fixed_size_and_shows_its_addresses() {
    let sh = Shell::new();
    sh.ok("ctl", "n b");
    sh.put("0/buffer", b"abc").unwrap();
    let (surface, marker) = sh.resident(0, "eve bob glenda bob");
    let bus = format!("resident yes\nwindow no\nsurface {surface:#x}\nmarker {marker:#x}\nguest bob\nguest eve\n");
    assert_eq!(sh.cat("0/info"), format!("type buffer\nid 0\nsize 3\nfixed yes\nhost no\n{bus}waiting 0\n"));
    fails_with(sh.put("0/buffer", b"abcd"), ENOSPC, "fixed size");
    fails(sh.echo("0/ctl", "size 4"), EBUSY, "buffer 0 cannot be resized while it is resident");
    sh.ok("0/ctl", "size 3\nevict\nsize 4");
    assert_eq!(sh.value("0/info", "resident"), "no");
}

#[test]
fn the_bus_file_is_the_buffers_and_nothing_else() {
    let sh = Shell::new();
    sh.ok("ctl", "n b 6\nn b 6 host\nn b 0");
    let bus = sh.open("bus", REPLACE).map(|_| sh.hold("bus")).unwrap();
    for id in [0, 1] {
        let (surface, _) = sh.resident(id, "");
        bus.write(surface + 1, b"hello").unwrap();
        sh.node("bus").unwrap().truncate(surface).unwrap();
        fails_with(bus.write(surface + 2, b"world"), ENOSPC, "pass the end of their buffer, which has 4 from there");
        fails_with(bus.write(surface + 6, b"!"), ENOSPC, "which has 0");
        assert_eq!(sh.get(&format!("{id}/buffer")), b"\0hello");
        assert_eq!([bus.read(surface + 4, 9).unwrap(), bus.read(surface + 6, 9).unwrap()], [&b"lo"[..], b""]);
        [surface - 1, surface + 7, surface as u32 as u64].into_iter().for_each(|address| assert_absent(&sh, address));
        sh.ok("ctl", &format!("d {id}"));
        assert_absent(&sh, surface);
    }
    assert_eq!(bus.read(sh.resident(2, "").0, 1).unwrap(), b"");
    [0, i64::MAX as u64, u64::MAX].into_iter().for_each(|address| assert_absent(&sh, address));
    let stat = sh.node("bus").unwrap().stat().unwrap();
    assert_eq!((stat.kind, stat.len, stat.writable), (Kind::Data, 0, true));
}

#[test]
fn a_marker_takes_four_or_eight_bytes_at_its_address() {
    let sh = Shell::new();
    sh.ok("ctl", "n b 4");
    let ((_, marker), bus) = (sh.resident(0, ""), sh.hold("bus"));
    bus.write(marker, &(-2i64).to_le_bytes()).unwrap();
    assert_eq!(sh.cat("0/marker"), "-2\n");
    bus.write(marker, &(-2i32).to_le_bytes()).unwrap();
    for (offset, len) in [(0, 1), (0, 5), (0, 16), (4, 4), (8, 4)] {
        fails_with(bus.write(marker + offset, &vec![7; len]), EINVAL, "one write of 4 or 8 bytes");
    }
    assert_eq!(sh.cat("0/marker"), "4294967294\n");
    assert_eq!(bus.read(marker, 99).unwrap(), [254, 255, 255, 255, 0, 0, 0, 0]);
    assert_eq!([bus.read(marker + 3, 2).unwrap(), bus.read(marker + 8, 2).unwrap()], [vec![255, 0], vec![]]);
    assert_absent(&sh, marker + 9);
}

#[test]
fn what_a_user_may_not_reach_looks_absent() {
    let [ann, bob, eve] = three_users();
    ann.ok("ctl", "n b 4");
    ann.ok("0/ctl", "name frame");
    let unknown = |sh: &Shell| {
        let message = "no resident buffer that this user may reach is named 'ann/frame'";
        fails(sh.ask("ctl", "lookup ann/frame"), ENOENT, message);
    };
    unknown(&ann);
    for (guests, guest, stranger) in [("bob", &bob, &eve), ("eve", &eve, &bob)] {
        let (surface, marker) = ann.resident(0, guests);
        assert_eq!(guest.ask("ctl", "lookup ann/frame").unwrap(), format!("4 {surface:#x} {marker:#x}"));
        guest.hold("bus").write(surface, guests.as_bytes()).unwrap();
        unknown(stranger);
        [surface, surface + 4, marker, marker + 1].into_iter().for_each(|address| assert_absent(stranger, address));
        assert_eq!((&ann.get("0/buffer")[..3], &*ann.cat("0/marker")), (guests.as_bytes(), "0\n"));
    }
}

#[test]
fn a_bare_name_is_the_users_own() {
    let [ann, bob, _] = three_users();
    ann.ok("ctl", "n b 4\nn s");
    ann.ok("0/ctl", "name frame\nresident bob");
    ann.ok("1/ctl", "name code");
    assert_eq!(ann.ask("ctl", "lookup frame").unwrap(), bob.ask("ctl", "lookup ann/frame").unwrap());
    for path in ["frame", "bob/frame", "/frame", "ann/", "ann/code", "nobody/frame"] {
        fails_with(bob.ask("ctl", &format!("lookup {path}")), ENOENT, &format!("is named '{path}'"));
    }
}

#[test]
fn bad_commands_change_nothing() {
    let sh = Shell::new();
    sh.ok("ctl", "n b");
    let before = sh.cat("0/info");
    let crowd: String = (0..1025).map(|user| format!(" {user}")).collect();
    fails_with(sh.echo("0/ctl", &format!("resident{crowd}")), EDQUOT, "the limit is 1024");
    fails_with(sh.echo("0/ctl", &format!("resident {}", "x".repeat(256))), EFBIG, "a user's name");
    fails(sh.echo("0/ctl", "evict now"), EINVAL, "usage: evict");
    fails(sh.echo("ctl", "lookup"), EINVAL, "usage: lookup [USER/]NAME");
    fails(sh.echo("ctl", "n x 4 0"), EINVAL, "usage: n x SIZE SURFACE MARKER");
    fails_with(sh.echo("ctl", "n x 4 0 here"), EINVAL, "MARKER must be a bus address, not 'here'");
    assert_eq!(sh.cat("0/info"), before);
}

fn memory(sh: &Shell, path: &str) -> File {
    sh.share(path, Sharing::Map).unwrap().unwrap().descriptors.remove(0).into()
}

fn first_word(memory: &File) -> i32 {
    let mut word = [0; 4];
    memory.read_exact_at(&mut word, 0).map(|()| i32::from_le_bytes(word)).unwrap()
}

#[test]
fn a_host_buffer_is_a_sealed_memfd_that_is_never_reused() {
    let sh = Shell::ready(&COUNT, &[0]);
    sh.ok("ctl", "n b 4 host\nb 2 0 0 0");
    let old = memory(&sh, "2/buffer");
    assert!(old.set_len(0).is_err() && old.set_len(1 << 20).is_err());
    old.write_all_at(&bytes(&[40]), 0).unwrap();
    sh.ok("1/ctl", "r main 2");
    assert_eq!((first_word(&old), sh.words("2/buffer")), (42, vec![42]));

    sh.ok("ctl", "d 2\nn b 4 host");
    assert_eq!([first_word(&old), first_word(&memory(&sh, "2/buffer"))], [42, 0]);
    for (path, how) in [("0/buffer", Sharing::Map), ("2/buffer", Sharing::Export), ("bus", Sharing::Map)] {
        assert!(sh.share(path, how).unwrap().is_none());
    }
    let exports = sh.cat("info").contains("\nexport opaque_fd\n");
    assert_eq!(sh.share("0/buffer", Sharing::Export).unwrap().is_some(), exports);
}

#[test]
fn a_host_buffer_can_be_resized_until_it_is_shared() {
    let sh = Shell::new();
    sh.ok("ctl", "n b 2M host");
    sh.hold("0/buffer").write((1 << 20) - 1, b"abc").unwrap();
    sh.ok("0/ctl", "size 0x100001\nsize 3M");
    assert_eq!(sh.hold("0/buffer").read((1 << 20) - 1, 3).unwrap(), b"ab\0");
    sh.window(4, sh.resident(0, "")).unwrap();
    drop(memory(&sh, "1/buffer"));
    sh.ok("0/ctl", "evict");
    fails(sh.echo("0/ctl", "size 4"), EBUSY, "buffer 0 cannot be resized once it may have been mapped");
}

#[test]
fn an_empty_range_at_the_end_of_host_memory_is_harmless() {
    let sh = Shell::ready(&COUNT, &[0]);
    sh.ok("ctl", "n b 64K host\nn b 0 host");
    for binding in ["b 2 0 0 0 64K 0", "b 3 0 0 0"] {
        sh.ok("ctl", binding);
        sh.ok("1/ctl", "r main 3");
    }
    assert!(sh.get("2/buffer") == [0; 64 << 10]);
}
