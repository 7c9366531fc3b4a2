//! A line of the `users` file. It is only parsed, so no socket is made.

use gpufs_limits::Settings;
use gpufs_server::shared::Entry;

use crate::Target;
use crate::mutator::mutate_text;
use crate::world::check_text;

pub const TARGET: Target = Target { run, seeds, mutate: mutate_text };

/// No message may quote it.
pub const SECRET: &str = "s3cr3t-0123456789abcdef";

fn run(line: &[u8]) {
    match Entry::parse_command(&Vec::from_iter(String::from_utf8_lossy(line).split_whitespace())) {
        Ok((_, entry)) => check_entry(&entry),
        Err(problem) => check_problem(&problem),
    }
}

pub fn check_entry(Entry { name, socket, settings, .. }: &Entry) {
    assert!(
        (1..256).contains(&name.len()) && !name.contains(|c: char| c.is_whitespace() || c.is_control() || c == '/')
    );
    assert!(socket.iter().all(|(path, mode)| path.is_absolute() && *mode <= 0o777));
    let mut again = Settings::default();
    settings.words().for_each(|word| again.parse(&word).unwrap());
    assert!(again.words().eq(settings.words()));
}

pub fn check_problem(problem: &str) {
    check_text(problem);
    assert!(!problem.contains(SECRET), "{problem}");
}

fn seeds(_: usize) -> Vec<Vec<u8>> {
    let lines = [
        "add ann",
        "add bob token=SECRET memory=2G max_run_ms=0x10",
        "add box socket=/nowhere/box.sock mode=660 connections=none",
        "set 1000 gpu_memory_bytes=default shader=64M queue_packets=1024",
        "set é token=SECRET",
        "del ann",
    ];
    lines.map(|line| line.replace("SECRET", SECRET).into()).into()
}
