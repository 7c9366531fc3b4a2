//! The bytes of each packet, written out by hand from docs/queues.md.

use gpufs_shm::aql::{BadPacket, Condition, Operation, Packet, RawPacket, Scope};

fn raw(words: [u64; 8]) -> RawPacket {
    words.map(u64::to_le_bytes).as_flattened().try_into().unwrap()
}

fn examples() -> [(Operation, [u64; 8]); 8] {
    [
        (
            Operation::dispatch(7, 8, [2, 3, 1], [4, 5, 6]),
            [0x3_0002_0003_1502, 0x4_0000_0001, 0x6_0000_0005, 0, 7, 8, 0, 9],
        ),
        (Operation::BarrierAnd([1, 2, 3, 4, 5]), [0x1503, 1, 2, 3, 4, 5, 0, 9]),
        (Operation::BarrierOr([1, 2, 3, 4, 5]), [0x1505, 1, 2, 3, 4, 5, 0, 9]),
        (
            Operation::WaitMarker { marker: 1, condition: Condition::Ge, value: -1, mask: 0xff },
            [0x02_1500, 1, u64::MAX, 0xff, 3, 0, 0, 9],
        ),
        (Operation::WriteMarker { marker: 1, value: 2 }, [0x80_1500, 1, 2, 0, 0, 0, 0, 9]),
        (Operation::Copy { destination: 1, source: 2, size: 3 }, [0x81_1500, 1, 2, 3, 0, 0, 0, 9]),
        (Operation::Fill { destination: 1, pattern: 2, size: 4 }, [0x82_1500, 1, 2, 4, 0, 0, 0, 9]),
        (Operation::DispatchIndirect { counts: 1, kernel: 7, kernarg: 8 }, [0x83_1500, 1, 0, 0, 7, 8, 0, 9]),
    ]
}

#[test]
fn layouts_are_fixed() {
    for (operation, words) in examples() {
        let packet = Packet::new(operation).with_completion(9);
        assert_eq!(packet.encode(), raw(words), "{operation:?}");
        assert_eq!(Packet::decode(&raw(words)), Ok(packet));
    }
    let relaxed =
        Packet { barrier: false, acquire: Scope::Agent, release: Scope::None, ..Packet::new(examples()[1].0) };
    assert_eq!(relaxed.encode()[..2], [3, 2]);
}

#[test]
fn a_bad_packet_is_named() {
    for (words, due) in [
        ([0; 8], BadPacket::Format(0)),
        ([1, 0, 0, 0, 0, 0, 0, 0], BadPacket::Invalid),
        ([4, 0, 0, 0, 0, 0, 0, 0], BadPacket::Type(4)),
        ([0x0603, 0, 0, 0, 0, 0, 0, 0], BadPacket::Scope),
        ([0x2003, 0, 0, 0, 0, 0, 0, 0], BadPacket::Reserved(1)),
        ([3, 0, 0, 0, 0, 0, 0x100, 0], BadPacket::Reserved(49)),
        ([5, 0, 0, 0, 0, 0, 0, 0], BadPacket::NoDependency),
        ([0x02_0000, 1, 0, 0, 4, 0, 0, 0], BadPacket::Condition(4)),
        ([0x1_0001_0000_0002, 0x1_0000_0001, 0x1_0000_0001, 0, 0, 0, 0, 0], BadPacket::NoDimensions),
        ([0x1_0001_0001_0002, 0x0_0000_0001, 0x1_0000_0001, 0, 0, 0, 0, 0], BadPacket::EmptyAxis('x')),
        ([0x1_0001_0001_0002, 0x1_0000_0001, 0x1_0000_0002, 0, 0, 0, 0, 0], BadPacket::UnusedAxis('y')),
    ] {
        assert_eq!(Packet::decode(&raw(words)), Err(due));
    }
}

#[test]
fn only_the_segment_sizes_are_ignored() {
    for (_, words) in examples() {
        let good = Packet::decode(&raw(words));
        for bit in 0..512 {
            let mut flipped = raw(words);
            flipped[bit / 8] ^= 1 << (bit % 8);
            let is_segment_size = words[0] as u8 == 2 && (24..32).contains(&(bit / 8));
            assert_eq!(Packet::decode(&flipped) == good, is_segment_size, "bit {bit} of {good:?}");
        }
    }
}
