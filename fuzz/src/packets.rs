//! Packets through a queue, with compiled kernels and resident buffers.
//!
//! A record of 64 bytes is a packet. Any other is a byte that names a buffer, a marker or the mapped ring, a `u16` offset,
//! and bytes to write there. In both, a `u64` made by [`at`] stands for an address or a handle. The length of the
//! input chooses the device.

use std::fs;
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

use gpufs_engine::Condition;
use gpufs_library::client::Client;
use gpufs_shm::aql::{Operation, PACKET_BYTES, Packet};
use gpufs_wire::{Cancel, OpenMode, Sharing};

use crate::mutator::{join, records};
use crate::world::{MOMENT, World, addresses_in, ask, cancel_after, check_error, check_text, within};
use crate::{Mutator, Target, shaders};

pub const TARGET: Target = Target { run, seeds, mutate };

/// Indices into the addresses. A buffer's marker follows its surface, and bob's buffers come first.
const SECRET: u8 = 0;
const GIFT: u8 = 2;
const ARGUMENTS: u8 = 4;
const DATA: u8 = 6;
const HOST: u8 = 8;
const EVICTED: u8 = 10;
const KERNELS: u8 = 12;
const ADDRESSES: u8 = KERNELS + 3;

const STANDS_FOR: u16 = 0xadd5;
const BYSTANDER: [u8; 256] = [0xb5; 256];
const BOTH: OpenMode = OpenMode { read: true, write: true, truncate: false };
/// The indices and the doorbell. The leases after them hold process ids, which an input must not choose.
const CONTROL_BYTES: usize = 512;
const SLOTS_OFFSET: usize = 8192;
const RING_PACKETS: usize = 8;

static MODULES: LazyLock<[Vec<u8>; 3]> = LazyLock::new(|| {
    shaders::glsl([
        "layout(local_size_x = 4) in;
        layout(binding = 0) readonly buffer In { uint a[]; };
        layout(binding = 1) buffer Out { uint b[]; };
        layout(push_constant) uniform Push { uint shift; };
        void main() { uint i = gl_GlobalInvocationID.x; b[i + shift] = a[i] + 1; }",
        "layout(local_size_x = 2, local_size_y = 2) in;
        layout(binding = 0) buffer Data { uint v[]; };
        void main() { atomicAdd(v[0], 1); barrier(); while (atomicOr(v[1], 0) == 7) {} }",
        "#extension GL_EXT_buffer_reference: require
        layout(buffer_reference) buffer Words { uint v[]; };
        layout(push_constant) uniform Push { Words words; };
        void main() { words.v[gl_GlobalInvocationID.x] += 1; }",
    ])
});

fn at(index: u8, offset: i32) -> u64 {
    u64::from(STANDS_FOR) << 48 | u64::from(index) << 32 | u64::from(offset as u32)
}

fn relocated(bytes: &[u8], addresses: &[u64]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for word in bytes.as_chunks_mut().0 {
        let value = u64::from_le_bytes(*word);
        if value >> 48 == STANDS_FOR.into() {
            let address = addresses[usize::from((value >> 32) as u8 % ADDRESSES)];
            *word = address.wrapping_add_signed((value as i32).into()).to_le_bytes();
        }
    }
    bytes
}

fn run(input: &[u8]) {
    thread_local!(static WORLD: World = World::compiling());
    WORLD.with(|world| {
        world.visit(|ann| {
            let device = if input.len() % 4 == 3 { "check" } else { "cpu" };
            let client = Client::embedded(ann.root(device).unwrap());
            let addresses = [world.addresses.clone(), furnish(&client)].concat();
            publish(&client, input, &addresses);
            ask(&client, "ctl", "stop 8");
            let info = String::from_utf8(client.read("8/info").unwrap()).unwrap();
            check_text(&info);
            assert!(info.contains("state stopped\n"), "{info}");
            assert_eq!(client.read("3/buffer").unwrap(), BYSTANDER, "a buffer that left the bus was written");
            assert_eq!(client.read("4/buffer").unwrap(), BYSTANDER, "a buffer that is not on the bus was written");
        });
    });
}

/// Makes buffers 0 to 4, shaders 5 to 7 and queue 8, and gives the addresses from `ARGUMENTS` on.
fn furnish(client: &Client) -> Vec<u64> {
    ask(client, "ctl", &format!("n b 512 host\nn b 1000\nn b 4K host\nn b\nn b\nn s\nn s\nn s\nn q {RING_PACKETS}"));
    (3..5).for_each(|id| client.write(&format!("{id}/buffer"), &BYSTANDER).unwrap());
    let mut replies = Vec::from_iter((0..4).map(|id| ask(client, &format!("{id}/ctl"), "resident")));
    ask(client, "3/ctl", "evict");
    for (id, module) in (5..).zip(&*MODULES) {
        client.write(&format!("{id}/shader"), module).unwrap();
        replies.push(ask(client, &format!("{id}/ctl"), "c\nkernel main"));
    }
    addresses_in(&replies.join(" ")).collect()
}

fn publish(client: &Client, input: &[u8], addresses: &[u64]) {
    let (queue, bus) = (client.open("8/queue", BOTH).unwrap(), client.open("bus", BOTH).unwrap());
    let ring = fs::File::from(queue.share(Sharing::Map).unwrap().unwrap().descriptors.remove(0));
    let (mut published, cancel) = (0, cancel_after(MOMENT));
    for record in records(input) {
        let outcome = match *record {
            _ if record.len() == PACKET_BYTES => {
                queue.write(0, &relocated(record, addresses), &cancel).inspect(|()| published += 1)
            }
            [place, low, high, ref data @ ..] => {
                let (offset, data) = (usize::from(u16::from_le_bytes([low, high])), relocated(data, addresses));
                let scribble = |start: usize, len: usize| {
                    let data = &data[..data.len().min(len - offset % len)];
                    ring.write_all_at(data, (start + offset % len) as u64).unwrap();
                    Ok(())
                };
                match place % (KERNELS + 2) {
                    KERNELS => scribble(0, CONTROL_BYTES),
                    index if index > KERNELS => scribble(SLOTS_OFFSET, RING_PACKETS * PACKET_BYTES),
                    index => bus.write(addresses[usize::from(index)] + offset as u64, &data, &Cancel::new()),
                }
            }
            _ => Ok(()),
        };
        _ = outcome.inspect_err(check_error);
    }
    let endings = ["state stopped\n".into(), format!("completed {published}\n"), "waiting_for ".into()];
    within(MOMENT, || {
        let info = String::from_utf8(client.read("8/info").unwrap()).unwrap();
        endings.iter().any(|ending| info.contains(ending))
    });
}

fn seeds(_: usize) -> Vec<Vec<u8>> {
    let write = |place: u8, offset: u16, words: &[u64]| {
        let data = words.iter().flat_map(|word| word.to_le_bytes());
        Vec::from_iter([place].into_iter().chain(offset.to_le_bytes()).chain(data))
    };
    let packet = |operation| Packet::new(operation).with_completion(at(DATA + 1, 0)).encode().to_vec();
    let dispatch = |kernel, workgroup, grid| {
        packet(Operation::dispatch(at(KERNELS + kernel, 0), at(ARGUMENTS, 0), workgroup, grid))
    };
    let (marker, arguments) = (at(HOST + 1, 0), write(ARGUMENTS, 0, &[at(DATA, 0), 1000, at(HOST, 256), 64, 3]));
    let fill = |index| packet(Operation::Fill { destination: at(index, 4), pattern: 7, size: 16 });
    let copy = |to, from| packet(Operation::Copy { destination: at(to, 1), source: at(from, 0), size: 99 });
    let indirect =
        Operation::DispatchIndirect { counts: at(HOST, 0), kernel: at(KERNELS, 0), kernarg: at(ARGUMENTS, 0) };
    let sessions = [
        vec![arguments.clone(), dispatch(0, [4, 1, 1], [64, 1, 1]), dispatch(0, [4, 1, 1], [7, 2, 3])],
        vec![arguments.clone(), dispatch(1, [2, 2, 1], [4, 4, 1]), copy(ARGUMENTS, HOST), fill(GIFT)],
        vec![arguments, write(HOST, 0, &[1 << 32 | 2, 1]), packet(indirect), copy(GIFT, DATA)],
        vec![write(ARGUMENTS, 0, &[at(GIFT, 240)]), dispatch(2, [1; 3], [9, 1, 1]), copy(HOST, SECRET)],
        vec![write(ARGUMENTS, 0, &[at(SECRET, 0)]), dispatch(2, [1; 3], [9, 1, 1]), fill(EVICTED)],
        vec![
            packet(Operation::WriteMarker { marker, value: 5 }),
            packet(Operation::WaitMarker { marker, condition: Condition::Ge, value: 4, mask: -1 }),
            packet(Operation::BarrierOr([marker, at(GIFT + 1, 0), 0, 0, 0])),
            packet(Operation::BarrierAnd([0, marker, at(ARGUMENTS + 1, 0), 0, 0])),
            write(HOST + 1, 0, &[0]),
        ],
        vec![fill(DATA), write(KERNELS + 1, 64, &[3]), write(KERNELS, 56, &[2]), write(KERNELS, 128, &[0]), fill(HOST)],
    ];
    sessions.map(join).into()
}

fn mutate(input: &[u8], mutator: &mut Mutator) -> Vec<u8> {
    mutator.record(input, |mutator, record, _| {
        let start = if record.len() == PACKET_BYTES { 0 } else { record.len().min(3) };
        let (head, body) = record.split_at_mut(start);
        match mutator.random.u8(..8) {
            0 => mutator.bytes(record),
            1 if start > 0 => mutator.overwrite(head, true),
            1..4 => mutator.overwrite(body, true),
            _ => {
                let offset = [0, mutator.number() as i32, mutator.random.i32(-2..600) * 8][mutator.random.usize(..3)];
                let address = at(mutator.random.u8(..ADDRESSES), offset);
                let mut words = Vec::from_iter(body.as_chunks_mut().0);
                // Mostly in place of another address.
                words.retain(|word| word[6..] == STANDS_FOR.to_le_bytes() || mutator.one_in(6));
                mutator.random.choice(&mut words).into_iter().for_each(|word| **word = address.to_le_bytes());
            }
        }
    })
}
