//! How long a frame takes to reach another process, beside the least that two processes can do.
//!
//! Each pair of channels passes rising numbers there and back. An odd one moves both processes on to the next pair.

use std::os::fd::AsFd;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::{Duration, Instant};
use std::{hint, io, thread};

use anyhow::{Context, Result, ensure};
use gpufs_library::{Buffer, BusAddress, Condition, Device, Marker};
use gpufs_shm::Region;

use super::figure;
use super::process::{Pinned, Process, this_program};
use super::timing::Samples;

const FRAMES: [(&str, usize); 2] = [("hand_off_64B", 64), ("hand_off_64MiB", 64 << 20)];
/// The pairs take turns, so that all of them see the same changes in the machine's load.
const TURNS: u32 = 8;
const TIMEOUT: Duration = Duration::from_secs(30);

/// One way from a process to the other.
trait Channel {
    fn send(&self, number: i64) -> Result<()>;

    /// Returns the first number after `last`.
    fn receive(&self, last: i64) -> Result<i64>;
}

struct Pair<There, Back> {
    there: There,
    back: Back,
    last: i64,
}

/// A frame, whose last word holds the number too.
struct Frame {
    words: Buffer<i64>,
    marker: Marker,
}

impl Channel for Frame {
    fn send(&self, number: i64) -> Result<()> {
        self.words.write(self.words.len() - 1, &[number])?;
        self.marker.send(number)
    }

    fn receive(&self, last: i64) -> Result<i64> {
        let mut stamp = [0];
        self.marker.wait(Condition::AtLeast(last + 1), None)?;
        self.words.read(self.words.len() - 1, &mut stamp)?;
        ensure!(stamp[0] > last, "a frame's marker arrived before its contents");
        Ok(stamp[0])
    }
}

impl Channel for Marker {
    fn send(&self, number: i64) -> Result<()> {
        Ok(self.set(number)?)
    }

    fn receive(&self, last: i64) -> Result<i64> {
        self.wait(Condition::AtLeast(last + 1), Some(TIMEOUT))?;
        Ok(self.get()?)
    }
}

impl Channel for &AtomicU64 {
    fn send(&self, number: i64) -> Result<()> {
        self.store(number as u64, Release);
        Ok(())
    }

    fn receive(&self, last: i64) -> Result<i64> {
        let mut start = None;
        loop {
            for _ in 0..10_000 {
                match self.load(Acquire) as i64 {
                    number if number > last => return Ok(number),
                    _ => hint::spin_loop(),
                }
            }
            // The other process may need this very core.
            thread::yield_now();
            ensure!(start.get_or_insert_with(Instant::now).elapsed() < TIMEOUT, "the wait timed out");
        }
    }
}

impl<There: Channel, Back: Channel> Pair<There, Back> {
    fn new(there: There, back: Back) -> Self {
        Self { there, back, last: 0 }
    }

    fn take_turn(&mut self, samples: &mut Samples, time: Duration) -> Result<()> {
        samples.take(time, || self.round_trip((self.last | 1) + 1))?;
        self.round_trip(self.last | 1)
    }

    fn round_trip(&mut self, number: i64) -> Result<()> {
        self.there.send(number)?;
        self.last = self.back.receive(self.last).context("the other process did not answer")?;
        ensure!(self.last == number, "the other process saw {} in place of {number}", self.last);
        Ok(())
    }

    fn echo_turn(&mut self) -> Result<()> {
        loop {
            self.last = self.there.receive(self.last)?;
            self.back.send(self.last)?;
            if self.last % 2 == 1 {
                return Ok(());
            }
        }
    }
}

/// Two words on cache lines of their own.
fn bare_pair(region: &Region) -> Result<Pair<&AtomicU64, &AtomicU64>> {
    let words = region.slice::<AtomicU64>(0, 64).context("the shared memory is too small")?;
    Ok(Pair::new(&words[0], &words[32]))
}

fn frame_pair(words: Buffer<i64>, receipt: &Buffer<i64>) -> Result<Pair<Frame, Marker>> {
    Ok(Pair::new(Frame { marker: words.marker()?, words }, receipt.marker()?))
}

pub fn measure(device: &Device, server: &str, time: Duration) -> Result<()> {
    let (mut pairs, mut arguments) = (Vec::new(), Vec::new());
    for (_, bytes) in FRAMES {
        let (frame, receipt) = (device.host_buffer(bytes / 8)?, device.host_buffer(1)?);
        arguments.extend([&frame, &receipt].map(|buffer| format!("--echo={}", buffer.bus_address())));
        pairs.push((frame_pair(frame, &receipt)?, Samples::default()));
    }
    let region = Region::create(4096)?;
    let (mut bare, mut bare_samples) = (bare_pair(&region)?, Samples::default());
    let mut command = this_program()?;
    command.args(["bench", "--connect", server, "--device", device.name()]).args(arguments);
    command.stdin(region.fd()?.try_clone_to_owned()?);
    let _other = Process(command.spawn().context("cannot start another process")?);

    let _core = Pinned::to(0);
    for _ in 0..TURNS {
        pairs.iter_mut().try_for_each(|(pair, samples)| pair.take_turn(samples, time / TURNS))?;
        bare.take_turn(&mut bare_samples, time / TURNS)?;
    }
    let one_way = |name, samples: &mut Samples| figure(name, samples.median() / 2.0 * 1e6, "us");
    FRAMES.iter().zip(&mut pairs).try_for_each(|((name, _), (_, samples))| one_way(name, samples))?;
    one_way("bare_ping_pong", &mut bare_samples)
}

/// The other process. `addresses` are each frame's and its receipt's, and standard input is the bare memory.
pub fn echo(device: &Device, addresses: &[BusAddress]) -> Result<()> {
    let pair = |&[frame, receipt]: &[BusAddress; 2]| frame_pair(device.window(frame)?, &device.window(receipt)?);
    let mut pairs = addresses.as_chunks().0.iter().map(pair).collect::<Result<Vec<_>>>()?;
    let region = Region::from_fd(io::stdin().as_fd().try_clone_to_owned()?)?;
    let (mut bare, _core) = (bare_pair(&region)?, Pinned::to(1));
    for _ in 0..TURNS {
        pairs.iter_mut().try_for_each(Pair::echo_turn)?;
        bare.echo_turn()?;
    }
    Ok(())
}
