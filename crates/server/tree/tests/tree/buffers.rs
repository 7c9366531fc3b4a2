//! Buffers as files.

use libc::{EFBIG, ENOSPC, ESTALE};

use crate::support::*;

#[test]
fn a_buffer_with_no_size_is_a_plain_file() {
    let sh = Shell::new();
    sh.ok("ctl", "n b");
    let (node, file) = (sh.node("0/buffer").unwrap(), sh.hold("0/buffer"));
    file.write(4, b"abc").unwrap();
    file.write(100, b"").unwrap();
    assert_eq!(sh.get("0/buffer"), b"\0\0\0\0abc");
    node.truncate(5).unwrap();
    node.truncate(8).unwrap();
    assert_eq!((sh.get("0/buffer"), node.stat().unwrap().len), (b"\0\0\0\0a\0\0\0".to_vec(), 8));
    assert_eq!(file.read(u64::MAX, 4).unwrap(), b"");
    sh.put("0/buffer", b"z").unwrap();
    assert_eq!(sh.get("0/buffer"), b"z");
    assert_eq!(sh.cat("0/info"), "type buffer\nid 0\nsize 1\nfixed no\nhost no\nresident no\nwindow no\nwaiting 0\n");
}

#[test]
fn a_buffer_with_a_size_keeps_it() {
    let sh = Shell::new();
    sh.ok("ctl", "n b 6 host");
    assert_eq!(sh.get("0/buffer"), [0; 6]);
    let (node, file) = (sh.node("0/buffer").unwrap(), sh.hold("0/buffer"));
    file.write(0, b"abcdef").unwrap();
    fails(file.write(4, b"xyz"), ENOSPC, "buffer 0 has a fixed size of 6 bytes, and this needs 7");
    fails_with(node.truncate(7), ENOSPC, "fixed size");
    node.truncate(6).unwrap();
    assert_eq!(sh.get("0/buffer"), b"abcdef");
    node.truncate(4).unwrap();
    assert_eq!(sh.get("0/buffer"), b"abcd\0\0");
    sh.put("0/buffer", b"z").unwrap();
    assert_eq!(sh.get("0/buffer"), b"z\0\0\0\0\0");
    assert_eq!(sh.cat("0/info"), "type buffer\nid 0\nsize 6\nfixed yes\nhost yes\nresident no\nwindow no\nwaiting 0\n");
}

#[test]
fn size_sets_and_fixes_the_size() {
    let sh = Shell::new();
    sh.ok("ctl", "n b");
    sh.put("0/buffer", b"abcdef").unwrap();
    sh.ok("0/ctl", "size 2\nsize 4");
    assert_eq!(sh.get("0/buffer"), b"ab\0\0");
    fails_with(sh.hold("0/buffer").write(4, b"x"), ENOSPC, "fixed size of 4");
}

/// cp opens with O_TRUNC, skips the source's holes, and sets the length last.
#[test]
fn a_sparse_copy_leaves_no_old_bytes() {
    let sh = Shell::new();
    sh.ok("ctl", "n b\nn b 48K");
    let mut expected = vec![0; 48 << 10];
    expected[20_000..20_004].copy_from_slice(b"data");
    for path in ["0/buffer", "1/buffer"] {
        sh.put(path, &[0xff; 48 << 10]).unwrap();
        sh.open(path, REPLACE).unwrap().write(20_000, b"data").unwrap();
        sh.node(path).unwrap().truncate(48 << 10).unwrap();
        assert!(sh.get(path) == expected, "{path}");
    }
}

#[test]
fn no_buffer_passes_the_devices_limit() {
    let sh = Shell::new();
    sh.ok("ctl", "n b");
    let limit = sh.number("info", "max_buffer_bytes");
    let message = format!("a buffer cannot hold {} bytes: the limit is {limit}", limit + 1);
    fails(sh.echo("ctl", &format!("n b {}", limit + 1)), EFBIG, &message);
    fails(sh.echo("0/ctl", &format!("size {}", limit + 1)), EFBIG, &message);
    fails(sh.hold("0/buffer").write(limit, b"x"), EFBIG, &message);
    fails(sh.node("0/buffer").unwrap().truncate(limit + 1), EFBIG, &message);
    fails_with(sh.hold("0/buffer").write(u64::MAX, b"xy"), EFBIG, "cannot hold");
    assert_eq!(
        [sh.value("info", "buffers"), sh.value("0/info", "size"), sh.value("0/info", "fixed")],
        ["1", "0", "no"]
    );
}

#[test]
fn open_files_do_not_reach_an_ids_next_owner() {
    let sh = Shell::new();
    sh.ok("ctl", "n b 4");
    let (data, ctl, info) = (sh.hold("0/buffer"), sh.hold("0/ctl"), sh.open("0/info", READ).unwrap());
    let directory = sh.node("0").unwrap();
    sh.ok("ctl", "d 0\nn b 4");
    let gone = "buffer 0 was deleted";
    fails(data.write(0, b"x"), ESTALE, gone);
    fails(data.read(0, 1), ESTALE, gone);
    fails(info.read(0, 1), ESTALE, gone);
    fails(directory.stat(), ESTALE, gone);
    fails(directory.walk("buffer"), ESTALE, gone);
    fails(directory.list(), ESTALE, gone);
    fails(ctl.say("name x"), ESTALE, gone);
    fails(ctl.say("size 8"), ESTALE, gone);
    assert_eq!(ctl.text(), format!("error: {gone}\n").repeat(2));
    assert_eq!((sh.get("0/buffer"), sh.cat("0/ctl"), sh.ls("named")), (vec![0; 4], String::new(), String::new()));
}

#[test]
fn writers_may_grow_one_buffer_at_once() {
    let sh = Shell::new();
    sh.ok("ctl", "n b");
    let file = &sh.hold("0/buffer");
    std::thread::scope(|scope| {
        for first in 0..4 {
            scope.spawn(move || (first..4000).step_by(4).for_each(|n| file.write(4 * n as u64, &bytes(&[n])).unwrap()));
        }
    });
    assert!(sh.words("0/buffer").into_iter().eq(0..4000));
}
