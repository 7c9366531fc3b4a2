//! What `gpufs ctl users add` says besides its reply: how the new user's programs reach the server.

use std::io::{self, IsTerminal};
use std::net::IpAddr;

use gpufs_library::client::{Address, Cancel, Client, Result};
use gpufs_wire::ninep::handshake::MIN_TOKEN_BYTES;

/// For a command to `users` that has succeeded. Scripts capture the reply, so this is for standard error.
pub fn instructions(client: &Client, command: &str, reply: &str) -> Result<String> {
    let words = Vec::from_iter(command.split_whitespace());
    let ["add", user, ref settings @ ..] = words[..] else { return Ok(String::new()) };
    let setting = |name| settings.iter().rev().find_map(|word| word.strip_prefix(name));
    let mut lines = Vec::from_iter(setting("socket=").map(|path| format!("export GPUFS={}", quoted(path))));
    let given = setting("token=");
    if given.is_some() || !reply.is_empty() {
        // A token that is being captured must not reach a log.
        let is_shown = given.is_none() && io::stdout().is_terminal();
        let (token, is_short) =
            (if is_shown { reply } else { "TOKEN" }, given.unwrap_or(reply).len() < MIN_TOKEN_BYTES);
        let listed = client.ctl("users")?.command("addresses", &Cancel::new())?;
        let (local, mut remote): (Vec<_>, Vec<_>) =
            listed.lines().filter_map(|line| line.parse().ok()).partition(|it| matches!(it, Address::Unix(_)));
        remote.retain(|_| !is_short);
        let addresses = if remote.is_empty() { &local } else { &remote };
        lines.extend(addresses.iter().map(|it| format!("export GPUFS={} GPUFS_TOKEN={token}", quoted(&to_dial(it)))));
        match given {
            Some(_) => lines.push("# TOKEN is the one that you gave.".into()),
            None if !is_shown => lines.push("# TOKEN is what went to standard output.".into()),
            None => {}
        }
        if is_short {
            lines.push(format!("# With under {MIN_TOKEN_BYTES} bytes, it is too short for a link across a network."));
        } else if remote.is_empty() {
            lines.push("# For other machines, the server needs --listen HOST:PORT and --tokens FILE.".into());
        }
    }
    let choice =
        if lines.iter().filter(|line| line.starts_with("export")).count() > 1 { "one of these" } else { "this" };
    Ok(format!("To connect as {user}, a client needs {choice}:\n  {}\n", lines.join("\n  ")))
}

/// What a client dials to reach a server that listens there.
fn to_dial(address: &Address) -> String {
    match address {
        Address::Unix(path) => path.display().to_string(),
        Address::Tcp { host, port } => match host.parse::<IpAddr>() {
            Ok(ip) if ip.is_unspecified() => {
                let name = std::fs::read_to_string("/proc/sys/kernel/hostname");
                format!("{}:{port}", name.as_deref().map_or("HOST", str::trim))
            }
            Ok(IpAddr::V6(ip)) => format!("[{ip}]:{port}"),
            _ => format!("{host}:{port}"),
        },
        Address::Vsock { cid: libc::VMADDR_CID_ANY, port } => format!("vsock!host!{port}"),
        Address::Vsock { .. } => address.to_string(),
    }
}

/// As one word of a shell's.
fn quoted(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || "/.:_-".contains(c));
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
