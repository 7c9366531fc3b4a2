//! The grammar, replies, the `error` file and `autofree`.

use libc::{EINVAL, ENOBUFS, ENOENT};

use crate::support::*;

#[test]
fn the_papers_example_works() {
    let square = glsl(
        "layout(local_size_x = 4) in;
        layout(set = 0, binding = 1) buffer Data { uint v[]; };
        void main() { v[gl_GlobalInvocationID.x] *= v[gl_GlobalInvocationID.x]; }",
    );
    let sh = Shell::new();
    sh.ok("ctl", "n b 16");
    assert_eq!(sh.cat("ctl"), "0\n");
    sh.ok("ctl", "n s");
    assert_eq!(sh.cat("ctl"), "1\n");
    sh.put("1/shader", &square).unwrap();
    sh.put("0/buffer", &bytes(&[2, 3, 4, 5])).unwrap();
    sh.ok("ctl", "n p 2\ns 0 0 4\nb 0 0 0 1");
    assert_eq!(sh.cat("desc"), "DescPool 0\nSet 0\n0 -1\n1 0\n2 -1\n3 -1\nSet 1\n");
    sh.ok("1/ctl", "b 0\nc\nr main");
    assert_eq!(sh.words("0/buffer"), [4, 9, 16, 25]);
}

#[test]
fn replies_queue_on_their_own_open_file_whatever_the_offsets() {
    let sh = Shell::new();
    let (first, second) = (sh.hold("ctl"), sh.hold("ctl"));
    first.write(77, b"n b\nn p 1\ns 0 0 1\nn s\n").unwrap();
    second.say("n b").unwrap();
    sh.node("ctl").unwrap().truncate(0).unwrap();
    assert_eq!(first.read(1 << 40, 1).unwrap(), b"0");
    assert_eq!(first.text(), "\n0\n1\n");
    assert_eq!(first.text(), "");
    assert_eq!(second.text(), "2\n");
}

#[test]
fn a_fresh_open_reads_the_last_reply_of_that_file_once() {
    let sh = Shell::new();
    assert_eq!(sh.cat("ctl"), "");
    sh.ok("ctl", "n b\nn s");
    assert!(sh.echo("1/ctl", "b 5").is_err());
    let reader = sh.open("ctl", READ).unwrap();
    assert_eq!([reader.text(), reader.text(), sh.cat("ctl")], ["1\n", "", "1\n"]);
    assert_eq!([sh.cat("0/ctl"), sh.cat("1/ctl")], ["", "error: no pool 5\n"]);

    let writer = sh.hold("ctl");
    assert_eq!(writer.read(0, 1).unwrap(), b"1");
    writer.say("d 1\nn s\nstop 1").unwrap();
    assert_eq!([writer.text(), sh.cat("ctl"), sh.cat("1/ctl")], ["1\n", "", ""]);
}

#[test]
fn a_write_stops_at_the_first_failure() {
    let sh = Shell::new();
    let ctl = sh.hold("ctl");
    fails(ctl.say("n b\nd 9\nn b\n"), ENOENT, "no object 9");
    assert_eq!(ctl.text(), "0\nerror: no object 9\n");
    assert_eq!(sh.value("info", "buffers"), "1");
}

#[test]
fn error_keeps_the_last_failure_of_any_file() {
    let sh = Shell::new();
    assert_eq!(sh.cat("error"), "");
    assert!(sh.echo("ctl", "stop 3").is_err());
    sh.ok("ctl", "n b 2");
    assert!(sh.node("missing").is_err());
    assert_eq!(sh.cat("error"), "no object 3\n");
    assert!(sh.put("0/buffer", b"abc").is_err());
    assert_eq!(sh.cat("error"), "buffer 0 has a fixed size of 2 bytes, and this needs 3\n");
    assert!(sh.put("info", b"abc").is_err());
    assert_eq!(sh.cat("error"), "'info' is read-only\n");
}

#[test]
fn commands_work_as_editors_save_them() {
    let sh = Shell::new();
    let ctl = sh.hold("ctl");
    ctl.say("\u{feff}n b\r\n\r\n \t\n\tn \t b  0x10 \rn b 2K\n\nn b 1m\nn b 0x2k host").unwrap();
    ctl.say("").unwrap();
    assert_eq!(ctl.text(), "0\n1\n2\n3\n4\n");
    assert_eq!([0, 1, 2, 3, 4].map(|id| sh.number(&format!("{id}/info"), "size")), [0, 16, 2048, 1 << 20, 2048]);
    fails(ctl.write(0, b"\xff\xfen\0 \0b\0\n\0"), EINVAL, "the commands are UTF-16; write them as UTF-8");
    fails(ctl.write(0, b"n \xe9"), EINVAL, "the command is not UTF-8 text");
}

#[test]
fn a_bad_command_shows_its_usage() {
    let sh = Shell::new();
    sh.ok("ctl", "n b\nn s");
    let run = "usage: r ENTRY [X [Y [Z]]] | r ENTRY @BUFFER [OFFSET]";
    for (path, command, message) in [
        (
            "ctl",
            "n",
            "usage: n b [SIZE [host]] | n s | n q [PACKETS [overlap]] | n c SIZE | n p SETS | n x SIZE SURFACE MARKER",
        ),
        (
            "ctl",
            "n z",
            "usage: n b [SIZE [host]] | n s | n q [PACKETS [overlap]] | n c SIZE | n p SETS | n x SIZE SURFACE MARKER",
        ),
        ("ctl", "n b 4 guest", "usage: n b [SIZE [host]]"),
        ("ctl", "n s 1", "usage: n s"),
        ("ctl", "n p", "usage: n p SETS"),
        ("ctl", "s 0 0", "usage: s POOL SET COUNT"),
        (
            "ctl",
            "b 0 0 0 0 256",
            "usage: b BUFFER POOL SET BINDING [OFFSET SIZE] [level FIRST [COUNT]] [layer FIRST [COUNT]]",
        ),
        ("ctl", "d", "usage: d ID | d p POOL"),
        ("ctl", "d p", "usage: d p POOL"),
        ("ctl", "stop", "usage: stop ID"),
        ("ctl", "stop x", "ID must be a number from 0 to 4294967295, not 'x'; usage: stop ID"),
        ("ctl", "autofree on", "usage: autofree"),
        ("ctl", "c", "'c' is a command for a shader's ctl, and this is the root's ctl"),
        ("0/ctl", "size", "usage: size BYTES"),
        ("0/ctl", "name a b", "usage: name NAME"),
        (
            "0/ctl",
            "grow",
            "unknown command 'grow'; a buffer's ctl takes: size BYTES | resident [USER...] | evict | wait [ge|lt|eq|ne] VALUE [MS] | image WIDTH HEIGHT CHAN | texture FORMAT WIDTH [HEIGHT [DEPTH]] [layers N] [levels N] | name NAME",
        ),
        ("1/ctl", "size 4", "'size' is a command for a buffer's ctl, and this is a shader's ctl"),
        ("1/ctl", "spec 1", "usage: spec ID VALUE"),
        ("1/ctl", "set gain", "usage: set NAME VALUE..."),
        ("1/ctl", "c now", "usage: c [partial|dry]"),
        ("1/ctl", "b 0 0 0 0", "usage: b POOL"),
        ("1/ctl", "r", run),
        ("1/ctl", "r main 1 1 1 1", run),
    ] {
        fails(sh.echo(path, command), EINVAL, message);
    }
    for count in ["-1", "+1", "1.5", "4294967296", "0x", "0x+1", "1K", "٣"] {
        fails_with(sh.echo("1/ctl", &format!("r main 1 {count}")), EINVAL, "Y must be a number");
    }
    for size in ["-1", "K", "4KB", "4T", "1.5M", "18446744073709551616", "17179869184G", "é"] {
        fails_with(sh.echo("ctl", &format!("n b {size}")), EINVAL, "SIZE must be a size");
    }
    assert_eq!(sh.ls(""), "ctl info desc error named bus stats ps kill 0 1");
}

#[test]
fn quoted_text_stays_one_short_harmless_line() {
    let sh = Shell::ready(&COUNT, &[0]);
    fails_with(sh.echo("ctl", "\x1b[2J\0\u{2028}"), EINVAL, r"unknown command '\u{1b}[2J\0\u{2028}'");
    fails_with(sh.echo("ctl", &"x".repeat(100_000)), EINVAL, "x...'; the root's ctl takes: n b");
    assert!(sh.echo("1/ctl", &format!("r {}", "\x07".repeat(100_000))).is_err());
    let reply = sh.cat("1/ctl");
    assert!(reply.len() < 2100 && !reply.trim_end().contains(char::is_control), "{reply}");
}

#[test]
fn unread_replies_are_capped_and_no_id_is_lost() {
    let sh = Shell::new();
    let (ctl, limit) = (sh.hold("ctl"), sh.number("info", "max_reply_bytes") as usize);
    let write_only = sh.open("ctl", REPLACE).unwrap();
    for _ in 0..limit / 150 {
        assert!(ctl.say("what").is_err() && write_only.say("what").is_err());
    }
    fails_with(ctl.say("n b"), ENOBUFS, "read them first");
    write_only.say("n b").unwrap();
    ctl.say("d 0").unwrap();
    assert!((limit..limit + 300).contains(&ctl.text().len()));
    ctl.say("n b").unwrap();
    assert_eq!(ctl.text(), "0\n");
}

#[test]
fn autofree_takes_only_what_its_file_made_afterwards() {
    let sh = Shell::new();
    let ctl = sh.hold("ctl");
    ctl.say("n b\nn p 1\nautofree\nn b\nn s\nn p 1\nn b\nn p 1\nautofree").unwrap();
    ctl.say(&"n b\nd 4\n".repeat(50)).unwrap();
    // Object 3 and pool 2 get new owners.
    sh.ok("ctl", "d 3\nd p 2\nn s\nn p 0\nn b");
    sh.ok("2/ctl", "name doomed");
    drop(ctl);
    assert_eq!([sh.ls(""), sh.ls("named")], ["ctl info desc error named bus stats ps kill 0 3 4", ""]);
    assert_eq!(sh.cat("desc"), "DescPool 0\nSet 0\nDescPool 2\n");
}
