//! An encrypted link over loopback TCP, beside bare TCP that moves the same bytes between the same kind of buffers.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::num::NonZeroUsize;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use gpufs_library::Options;
use gpufs_library::client::{Cancel, Client};

use super::figure;
use super::process::Server;
use super::timing::Samples;

/// The two links take turns this often, so that other work on the machine slows both alike.
const TURNS: u32 = 4;
/// What the bare peer is told to do: take the bytes and answer, send them, or only answer.
const ORDERS: [u8; 3] = *b"wra";

pub fn measure(name: &str, threads: Option<NonZeroUsize>, time: Duration, bytes: usize) -> Result<()> {
    let server = Server::start(name, threads, &["--listen=127.0.0.1:0", "--tokens=/dev/null", "--require-encryption"])?;
    let users = Client::connect(&server.address.parse()?, "", None)?.ctl("users")?;
    let (token, addresses) = (users.command("add bench", &Cancel::new())?, users.command("addresses", &Cancel::new())?);
    let address = addresses.lines().find(|line| line.starts_with("tcp!")).context("the server has no TCP address")?;
    let device = Options::new().connect(address).token(&token).device(name).open()?;
    let buffer = device.host_buffer::<u8>(bytes)?;

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let (mut bare, (peer, _)) = (TcpStream::connect(listener.local_addr()?)?, listener.accept()?);
    bare.set_nodelay(true).and(peer.set_nodelay(true))?;
    // It ends when `bare` is closed.
    thread::spawn(move || obey(peer, bytes));

    let source = Vec::from_iter((0..bytes).map(|index| (index % 251) as u8));
    let (mut back, mut bare_back) = (vec![0; bytes], vec![0; bytes]);
    for (order, what) in ORDERS.into_iter().zip(["write", "read", "round_trip"]) {
        let (mut of_bare, mut of_encrypted) = (Samples::default(), Samples::default());
        for _ in 0..TURNS {
            of_bare.take(time / TURNS, || {
                bare.write_all(&[order])?;
                Ok(match order {
                    b'w' => bare.write_all(&source).and_then(|()| bare.read_exact(&mut [0])),
                    b'r' => bare.read_exact(&mut bare_back),
                    _ => bare.read_exact(&mut [0]),
                }?)
            })?;
            of_encrypted.take(time / TURNS, || {
                Ok(match order {
                    b'w' => buffer.write(0, &source),
                    b'r' => buffer.read(0, &mut back),
                    _ => buffer.read(0, &mut [0]),
                }?)
            })?;
        }
        let (bare, encrypted) = (of_bare.median(), of_encrypted.median());
        for (link, seconds) in [("bare", bare), ("encrypted", encrypted)] {
            let (value, unit) =
                if order == b'a' { (seconds * 1e6, "us") } else { (bytes as f64 / seconds / 1e9, "GB/s") };
            figure(&format!("{link}_{what}"), value, unit)?;
        }
        if order != b'a' {
            figure(&format!("{what}_ratio"), bare / encrypted, "of bare")?;
        }
    }
    ensure!(back == source && bare_back == source, "a link did not give back what was sent over it");
    Ok(())
}

fn obey(mut link: TcpStream, bytes: usize) -> io::Result<()> {
    let (mut data, mut order) = (vec![0; bytes], [0]);
    loop {
        link.read_exact(&mut order)?;
        match &order {
            b"w" => link.read_exact(&mut data).and_then(|()| link.write_all(&order)),
            b"r" => link.write_all(&data),
            _ => link.write_all(&order),
        }?;
    }
}
