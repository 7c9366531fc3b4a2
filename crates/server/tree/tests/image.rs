//! Files worked out from image(6), whole, in pieces and damaged.

use gpufs_tree::image::{Chan, Decoder, Error, Image, Shape, decode};

fn fields(words: &str) -> Vec<u8> {
    words.split(' ').flat_map(|word| format!("{word:>11} ").into_bytes()).collect()
}

fn compressed(header: &str, blocks: &[(i32, &[u8])]) -> Vec<u8> {
    let blocks = blocks.iter().flat_map(|(end, codes)| [fields(&format!("{end} {}", codes.len())), codes.to_vec()]);
    [b"compressed\n".to_vec(), fields(header)].into_iter().chain(blocks).flatten().collect()
}

fn pixels(file: &[u8]) -> Vec<u8> {
    decode(file, 1 << 20).unwrap().pixels
}

fn refusal(file: &[u8]) -> String {
    decode(file, 1 << 20).unwrap_err().to_string()
}

/// Two literals and a copy of 6 from 2 back; a literal and a copy of 7 from 1 back; 8 literals.
fn sample() -> Vec<u8> {
    compressed("k8 -3 10 5 13", &[(12, b"\x81ab\x0c\x01\x80c\x10\x00"), (13, b"\x8712345678")])
}

#[test]
fn a_header_is_five_fields_of_twelve_bytes() {
    let shape = Shape::new(640, 2, "x8b8g8r8".parse().unwrap()).unwrap();
    assert_eq!(shape.header(), b"   x8b8g8r8           0           0         640           2 ");
    assert_eq!((shape.row_bytes(), shape.bytes()), (2560, 5120));
    assert_eq!(Shape::new(9, 3, "k1".parse().unwrap()).unwrap().bytes(), 6);
}

#[test]
fn channel_strings_follow_the_manual() {
    for (text, descriptor, depth) in [("x8b8g8r8", 0x68281808, 32), ("k1", 0x31, 1), ("r5g6b5", 0x051625, 16)] {
        let chan: Chan = text.parse().unwrap();
        assert_eq!((chan.descriptor(), chan.depth(), chan.to_string()), (descriptor, depth, text.into()));
    }
    for text in ["", "k", "k0", "k9", "k3", "k16", "q8", "k4k4", "r8g8", "x8", "a1r5g5b5", "k8x8x8x4x4", "k\u{e9}8"] {
        assert!(matches!(text.parse::<Chan>(), Err(Error::BadChan { .. })), "{text}");
    }
}

#[test]
fn code_words_are_literals_and_copies() {
    assert_eq!(pixels(&sample()), b"ababababcccccccc12345678");
    // The longest literal, and the longest copy from the furthest back.
    let row: Vec<u8> = (0..1024).map(|index| (index % 251) as u8).collect();
    let codes: Vec<u8> = row.chunks(128).flat_map(|run| [&[0xff], run].concat()).chain([0x7f, 0xff]).collect();
    assert_eq!(pixels(&compressed("k8 0 0 1058 1", &[(1, &codes)])), [&row, &row[..34]].concat());
}

#[test]
fn small_pixels_move_to_the_start_of_their_row() {
    // x = 3 is the last pixel of a byte, as is x = -1.
    for header in ["k2 3 0 6 2", "k2 -1 0 2 2"] {
        let file = [fields(header), vec![0b0000_0001, 0b1011_0000, 0b1111_1111, 0b0001_0000]].concat();
        assert_eq!(pixels(&file), [0b0110_1100, 0b1100_0100]);
    }
}

#[test]
fn an_ldepth_means_inverted_pixels() {
    let image = decode(&[fields("3 0 0 2 1"), vec![0, 0xf0]].concat(), 2).unwrap();
    assert_eq!((image.shape.to_string(), image.pixels), ("2 1 m8".into(), vec![0xff, 0x0f]));
    assert_eq!(pixels(&compressed("0 0 0 32 1", &[(1, b"\x80\x01\x00\x00")])), [0xfe; 4]);
}

#[test]
fn each_fault_is_named() {
    let block = |end, codes| compressed("k8 0 0 4 2", &[(end, codes)]);
    for (file, part) in [
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR".to_vec(), "not an image(6) file"),
        (b"compressed\r\n   ".to_vec(), "CRLF"),
        (fields("k8 0 0"), "ends within its header"),
        (fields("k8 0 0 x 1"), "max.x is 'x'"),
        (fields("k8 5 0 5 1"), "not 0x1"),
        (fields("k8 -2147483648 0 2147483647 1"), "not 4294967295x1"),
        (fields("a8r8g8b8 0 0 2147483647 2147483647"), "the limit is 1048576"),
        ([fields("k8 0 0 2 2"), vec![0; 3]].concat(), "after 1 of its 2 rows"),
        ([fields("k8 0 0 2 2"), vec![0; 5]].concat(), "more data"),
        (block(0, b"\x80a"), "must be from 1 to 2"),
        (block(3, b"\x80a"), "must be from 1 to 2"),
        (block(1, b""), "has 0 bytes"),
        (block(1, &[0; 6001]), "may have 1 to 6000"),
        (block(1, b"\x83abc"), "within a code word"),
        (block(1, b"\x80a\x00"), "within a code word"),
        (block(1, b"\x80a\x00\x01"), "before the first pixel"),
        (block(1, b"\x80a"), "less than its rows"),
        (block(1, b"\x80a\x04\x00"), "more than its rows"),
        (block(1, b"\x80a\x00\x00"), "after 1 of its 2 rows"),
    ] {
        assert!(refusal(&file).contains(part), "{}: {}", file.escape_ascii(), refusal(&file));
    }
}

fn in_pieces(mut file: &[u8], random: &mut fastrand::Rng) -> Result<Image, Error> {
    let (mut decoder, mut image) = (Decoder::new(1 << 20), None);
    while !file.is_empty() {
        let piece = file.split_off(..random.usize(..=file.len().min(30))).unwrap();
        image = decoder.push(piece)?.or(image);
    }
    image.ok_or_else(|| decoder.shortfall())
}

#[test]
fn where_a_file_is_cut_changes_nothing_even_if_it_is_damaged() {
    let (mut random, mut decoded) = (fastrand::Rng::with_seed(6), 0);
    for turn in 0..20_000 {
        let mut file = if turn % 2 == 0 { sample() } else { [fields("k4 1 1 4 3"), vec![0x5a; 4]].concat() };
        for _ in 0..random.usize(..3) {
            let at = random.usize(..file.len());
            file[at] = if random.bool() { random.u8(..) } else { random.u8(b'0'..=b'9') };
        }
        let whole = decode(&file, 1 << 20);
        assert_eq!(in_pieces(&file, &mut random), whole, "{}", file.escape_ascii());
        if let Ok(image) = whole {
            assert_eq!(image.pixels.len() as u64, image.shape.bytes());
            decoded += 1;
        }
    }
    assert!(decoded > 5000);
}

#[test]
fn every_format_has_colours() {
    let colours =
        |header, bytes: &[u8]| Vec::from_iter(decode(&[&fields(header), bytes].concat(), 9).unwrap().colours());
    assert_eq!(colours("r8g8b8 0 0 1 1", &[1, 2, 3]), [[3, 2, 1, 255]]);
    assert_eq!(colours("r8g8b8a8 0 0 1 1", &[4, 3, 2, 1]), [[1, 2, 3, 4]]);
    assert_eq!(colours("r5g6b5 0 0 1 1", &[0x1f, 0xf8]), [[255, 0, 255, 255]]);
    assert_eq!(colours("k2 0 0 3 1", &[0b0001_1100]), [0, 85, 255].map(|k| [k, k, k, 255]));
    // The map runs from black to white, and has its sixteen greys on its diagonal.
    let map = [[0, 0, 0, 255], [0, 0, 0x44, 255], [0x55, 0x55, 0x55, 255], [255, 0, 0, 255], [255; 4]];
    assert_eq!(colours("m8 0 0 5 1", &[0, 1, 0x55, 0xf0, 255]), map);
}
