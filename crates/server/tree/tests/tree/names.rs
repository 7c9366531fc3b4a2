//! Directories, names, users, devices and text files.

use std::collections::HashSet;
use std::sync::Arc;

use gpufs_device::{Capabilities, Context, Device};
use gpufs_engine::Engine;
use gpufs_tree::{Server, User};
use gpufs_wire::Kind;
use libc::{EACCES, EBADF, EEXIST, EINVAL, EISDIR, ENODEV, ENOENT, ENOTDIR};

use crate::support::*;

#[test]
fn each_directory_lists_what_can_be_walked_to() {
    let sh = Shell::new();
    sh.ok("ctl", "n b 5\nn s");
    assert_eq!(sh.ls(""), "ctl info desc error named bus stats ps kill 0 1");
    assert_eq!([sh.ls("0"), sh.ls("1")], ["ctl info buffer marker image", "ctl info shader push log text"]);
    let mut ids = HashSet::from([0, sh.0.stat().unwrap().id]);
    let mut check = |path| {
        let directory = sh.node(path).unwrap();
        for entry in directory.list().unwrap() {
            assert_eq!(directory.walk(&entry.name).unwrap().stat().unwrap(), entry);
            assert!(ids.insert(entry.id), "{entry:?}");
        }
    };
    ["", "0", "1"].into_iter().for_each(&mut check);
    sh.ok("ctl", "d 0\nn b 5");
    check("0");

    let stat = |path| sh.node(path).unwrap().stat().map(|stat| (stat.kind, stat.len, stat.writable)).unwrap();
    assert_eq!(stat("named"), (Kind::Directory, 0, false));
    assert_eq!(stat("0/ctl"), (Kind::Ctl, 0, true));
    assert_eq!(stat("1/log"), (Kind::Text, 0, false));
    assert_eq!(stat("0/buffer"), (Kind::Data, 5, true));
}

#[test]
fn files_refuse_what_ordinary_files_would() {
    let sh = Shell::new();
    sh.ok("ctl", "n b");
    for path in ["00", "+0", "1", "0/0", "0/shader", "0/desc", "buffer", "named/0", "named/ctl"] {
        fails_with(sh.node(path), ENOENT, "does not exist");
    }
    fails(sh.node("ctl/x"), ENOTDIR, "'ctl' is not a directory");
    fails(sh.node("ctl").unwrap().list(), ENOTDIR, "'ctl' is not a directory");
    fails(sh.open("0", READ), EISDIR, "'0' is a directory");
    fails(sh.open("desc", BOTH), EACCES, "'desc' is read-only");
    fails(sh.node("error").unwrap().truncate(0), EACCES, "'error' is read-only");
    fails(sh.open("ctl", READ).unwrap().say("n b"), EBADF, "the file is not open for writing");
    fails(sh.open("0/buffer", REPLACE).unwrap().read(0, 1), EBADF, "the file is not open for reading");
}

#[test]
fn a_name_is_a_second_path_to_the_same_files() {
    let sh = Shell::new();
    sh.ok("ctl", "n b\nn s");
    sh.ok("0/ctl", "name frame\nname frame");
    sh.put("named/frame/buffer", b"abc").unwrap();
    assert_eq!(sh.get("0/buffer"), b"abc");
    let id = |path| sh.node(path).unwrap().stat().unwrap().id;
    assert_eq!([id("named/frame"), id("named/frame/buffer")], [id("0"), id("0/buffer")]);
    assert_eq!([sh.value("named/frame/info", "id"), sh.value("0/info", "name")], ["0", "frame"]);

    sh.ok("1/ctl", "name größe-2.0");
    fails(sh.echo("1/ctl", "name frame"), EEXIST, "the name 'frame' belongs to object 0");
    assert_eq!(sh.ls("named"), "frame größe-2.0");
    sh.ok("0/ctl", "name old");
    sh.ok("1/ctl", "name frame");
    sh.ok("ctl", "d 0\nn b");
    assert_eq!(sh.ls("named"), "frame");
    assert!(!sh.cat("0/info").contains("name"));
}

#[test]
fn names_are_checked() {
    let sh = Shell::new();
    sh.ok("ctl", "n b");
    for name in [".", "..", "a/b", "a\0", "\x1b[0m", "a\u{202e}b", "a\u{a0}b", &"x".repeat(256)] {
        fails_with(sh.echo("0/ctl", &format!("name {name}")), EINVAL, "a name is 1 to 255 bytes");
    }
    assert_eq!(sh.ls("named"), "");
    sh.ok("0/ctl", &format!("name {}", "x".repeat(255)));
}

#[test]
fn text_holds_still_until_it_is_read_from_the_start() {
    let sh = Shell::new();
    sh.ok("ctl", "n p 1");
    let desc = sh.open("desc", READ).unwrap();
    assert_eq!(desc.read(0, 4).unwrap(), b"Desc");
    sh.ok("ctl", "s 0 0 1");
    assert_eq!(desc.read(4, 100).unwrap(), b"Pool 0\nSet 0\n");
    assert_eq!(desc.read(u64::MAX, 100).unwrap(), b"");
    assert_eq!(desc.text(), "DescPool 0\nSet 0\n0 -1\n");
    assert_eq!(sh.open("desc", READ).unwrap().read(11, 3).unwrap(), b"Set");
}

/// The cpu device, described differently.
struct Relabelled(Arc<dyn Device>, Capabilities);

impl Device for Relabelled {
    fn info(&self) -> &Capabilities {
        &self.1
    }

    fn open(&self, account: &Arc<gpufs_device::Account>) -> gpufs_device::Result<Arc<dyn Context>> {
        self.0.open(account)
    }
}

fn two_devices() -> Server {
    let info = Capabilities { name: "spare".into(), warning: Some("slow\nand old".into()), ..cpu().info().clone() };
    Server::new(Engine::new(vec![cpu(), Arc::new(Relabelled(cpu(), info))]))
}

#[test]
fn each_user_and_device_has_its_own_tree() {
    let server = two_devices();
    let sh = Shell::attach(&server, "ann", "");
    sh.ok("ctl", "n b\nn p 1");
    sh.ok("0/ctl", "name mine");
    assert!(sh.echo("ctl", "d 7").is_err());
    for same in ["/", "cpu"].map(|device| Shell::attach(&server, "ann", device)) {
        assert_eq!([same.ls("named"), same.cat("ctl")], ["mine", "error: no object 7\n"]);
    }
    for other in [Shell::attach(&server, "bob", ""), Shell::attach(&server, "ann", "spare")] {
        assert_eq!([other.ls("named"), other.cat("ctl"), other.cat("error"), other.cat("desc")], [""; 4]);
        fails(other.echo("ctl", "d 0"), ENOENT, "no object 0");
    }
    fails(server.attach(&User::new("ann"), "gpu\n"), ENODEV, r"no device 'gpu\n'; the server has cpu, spare");
}

#[test]
fn the_roots_info_has_the_device_its_warning_and_its_use() {
    let sh = Shell::attach(&two_devices(), "ann\nadmin yes", "spare");
    sh.ok("ctl", "n b 100\nn b 28\nn s\nn p 0");
    let device = cpu().info().clone();
    let expected = [
        ("device", "spare"),
        ("backend", &device.backend),
        ("warning", r"slow\nand old"),
        ("devices", "cpu spare"),
        ("user", r"ann\nadmin yes"),
        ("subgroup_size", "32"),
        ("max_workgroup_size", "1024 1024 1024"),
        ("buffers", "2"),
        ("buffer_bytes", "128"),
        ("shaders", "1"),
        ("pools", "1"),
        ("running", "0"),
    ];
    for (key, value) in expected {
        assert_eq!(sh.value("info", key), value);
    }
    let text = sh.cat("info");
    let keys: HashSet<_> = text.lines().map(|line| line.split(' ').next()).collect();
    assert_eq!(keys.len(), text.lines().count(), "a key is repeated:\n{text}");
}
