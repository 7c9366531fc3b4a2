//! image(6) files, plain and compressed.

use gpufs_tree::image::{Decoder, HEADER_BYTES, Image, Result, decode};

use crate::{Mutator, Target};

pub const TARGET: Target = Target { run, seeds, mutate };

const LIMIT: u64 = 1 << 16;
const FIELD_BYTES: usize = 12;
const COMPRESSED: &str = "compressed\n";
const CHANS: [&str; 10] = ["k1", "k2", "k4", "m8", "0", "3", "k8a8", "r5g6b5", "r8g8b8", "a8b8g8r8"];

fn run(file: &[u8]) {
    let whole = decode(file, LIMIT);
    for len in [1, 7, 61] {
        assert_eq!(in_pieces(file, len), whole, "in pieces of {len} bytes");
    }
    match whole {
        Err(error) => assert!(!error.to_string().contains(char::is_control), "{error:?}"),
        Ok(image) => {
            let Image { shape, pixels } = &image;
            assert!(pixels.len() as u64 == shape.bytes() && shape.bytes() <= LIMIT);
            assert_eq!(image.colours().count() as u64, u64::from(shape.width) * u64::from(shape.height));
            assert_eq!(decode(&[&shape.header()[..], pixels].concat(), LIMIT).as_ref(), Ok(&image));
        }
    }
}

fn in_pieces(file: &[u8], len: usize) -> Result<Image> {
    let mut decoder = Decoder::new(LIMIT);
    file.chunks(len).try_fold(None, |_, piece| decoder.push(piece))?.ok_or_else(|| decoder.shortfall())
}

fn fields(numbers: &[i64]) -> Vec<u8> {
    numbers.iter().flat_map(|number| format!("{number:11} ").into_bytes()).collect()
}

fn seeds(_: usize) -> Vec<Vec<u8>> {
    let files = CHANS.into_iter().flat_map(|chan| {
        let header = [format!("{chan:>11} ").into_bytes(), fields(&[-3, -1, 29, 1])].concat();
        // Its rows are as long as makes the file whole.
        let plain = |stride: u8| header.iter().copied().chain((0..stride).chain(0..stride)).collect::<Vec<_>>();
        let stride = (1..=128).find(|&stride| decode(&plain(stride), LIMIT).is_ok()).unwrap();
        let literal = [0x7f + stride].into_iter().chain(0..stride).collect();
        let copies = [vec![0x7c + stride], (3..stride).collect(), vec![0, 1]].concat();
        let blocks = [literal, copies]
            .into_iter()
            .zip(0..)
            .flat_map(|(codes, end): (Vec<u8>, _)| [fields(&[end, codes.len() as i64]), codes].concat());
        [plain(stride), COMPRESSED.bytes().chain(header.clone()).chain(blocks).collect()]
    });
    files.inspect(|file| _ = decode(file, LIMIT).unwrap()).collect()
}

fn mutate(file: &[u8], mutator: &mut Mutator) -> Vec<u8> {
    let mut file = file.to_vec();
    let start = if file.starts_with(COMPRESSED.as_bytes()) { COMPRESSED.len() } else { 0 };
    // The header's fields, and those of the first block.
    let index = mutator.random.usize(..HEADER_BYTES / FIELD_BYTES + 2);
    match file.get_mut(start + index * FIELD_BYTES..).and_then(|rest| rest.get_mut(..FIELD_BYTES)) {
        Some(field) if mutator.one_in(2) => {
            let number = (mutator.number() as i32).wrapping_mul(if mutator.one_in(3) { -1 } else { 1 });
            let word = if index == 0 { mutator.random.choice(&CHANS).unwrap().to_string() } else { number.to_string() };
            field.copy_from_slice(format!("{word:>11} ").as_bytes());
        }
        _ => mutator.bytes(&mut file),
    }
    file
}
