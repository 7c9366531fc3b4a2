//! Raw files and pipes, and that no failure spoils one.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::{Command, Stdio};
use std::thread;

use crate::support::*;

const LINE: &str = "double.wgsl -i source=in.bin";

fn doubled() -> Vec<u8> {
    words(&[2, 4, 6, 8])
}

#[test]
fn bytes_flow_through_pipes() {
    let folder = Folder::new();
    assert_eq!(folder.pipe("double.wgsl -i 0=- -o 1.2=-", &words(&[1, 2, 3, 4])).stdout, doubled());
    assert_eq!(folder.pipe(&format!("{LINE} -o 1.2=/dev/stdout"), b"").stdout, doubled());
    assert_eq!(printed(folder.pipe("double.wgsl -i 0=- -o 1.2=-", b"")), "");
    folder.ends("- -i 0=-", USAGE, &["standard input"]);
    folder.ends(&format!("{LINE} -o 1.2=- -p 1.2"), USAGE, &["standard output"]);
    folder.ends(&format!("{LINE} -o 1.2=/dev/stdout -p 1.2"), USAGE, &["standard output"]);
}

#[test]
fn a_named_pipe_is_opened_once() {
    let folder = Folder::new();
    assert!(Command::new("mkfifo").arg(folder.path("fifo")).status().unwrap().success());
    let path = folder.path("fifo");
    let reader = thread::spawn(|| fs::read(path).unwrap());
    folder.prints(&format!("{LINE} -o result=fifo"), "");
    assert_eq!(reader.join().unwrap(), doubled());
}

#[test]
fn a_reader_that_leaves_early_is_no_failure() {
    let folder = Folder::new();
    let mut command = folder.command(&format!("{LINE} -g 1 -p result:1M -o result=out.bin:16"));
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    assert_eq!(BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap(), "2");
    assert!(child.wait().unwrap().success());
    assert_eq!(folder.read("out.bin"), doubled());
}

#[test]
fn a_file_is_replaced_whole_and_keeps_its_mode_and_its_links() {
    let folder = Folder::new();
    fs::set_permissions(folder.path("in.bin"), Permissions::from_mode(0o640)).unwrap();
    symlink("in.bin", folder.path("link")).unwrap();
    symlink("new.bin", folder.path("dangling")).unwrap();
    let opened_before = File::open(folder.path("in.bin")).unwrap();
    folder.prints(&format!("{LINE} -o result=link -o result=dangling"), "");
    assert_eq!([folder.read("in.bin"), folder.read("new.bin")], [doubled(), doubled()]);
    assert_eq!(std::io::read_to_string(opened_before).unwrap().as_bytes(), words(&[1, 2, 3, 4]));
    let mode = |name| folder.path(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!([mode("in.bin"), mode("new.bin")], [0o640, mode("double.wgsl")]);
    assert_eq!(folder.names(), ["dangling", "double.wgsl", "in.bin", "link", "new.bin"]);
}

#[test]
fn odd_names_work() {
    let folder = Folder::new();
    let name = OsStr::from_bytes(b"-a b=c 12:30 \xff.bin");
    let mut flag = OsStr::new("result=").to_owned();
    flag.push(name);
    printed(
        folder
            .command(&format!("{LINE} -o result=~/home.bin -o"))
            .arg(flag)
            .env("HOME", folder.path(""))
            .output()
            .unwrap(),
    );
    assert_eq!([fs::read(folder.path("").join(name)).unwrap(), folder.read("home.bin")], [doubled(), doubled()]);
}

#[test]
fn a_failure_leaves_every_output_as_it_was() {
    let folder = Folder::new().with("old.bin", "old");
    for (more, status, message) in [
        ("-o result=/dev/full", OTHER, "cannot write /dev/full"),
        ("--expect result=in.bin", WRONG, "differs"),
        ("-o source=./old.bin", USAGE, "another -o"),
        ("--device nosuch", OTHER, "nosuch"),
        ("--connect ./nosuch.sock", OTHER, "nosuch.sock"),
    ] {
        folder.ends(&format!("{LINE} -o result=old.bin -o result=new.bin {more}"), status, &[message]);
        assert_eq!(folder.read("old.bin"), b"old");
        assert_eq!(folder.names(), ["double.wgsl", "in.bin", "old.bin"]);
    }
}
