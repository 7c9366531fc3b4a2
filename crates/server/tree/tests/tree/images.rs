//! The `image` command and file. The bytes are worked out from image(6).

use libc::{EDQUOT, EFBIG, EINVAL, ENOBUFS, ENOSPC, ESTALE};

use crate::support::*;

const PLAIN: &[u8] = b"         k8           0           0           4           2 ababcccc";
const COMPRESSED: &[u8] = b"compressed\n         k8           5           7           9           9           \
    8           5 \x83abab          9           4 \x80c\x00\x00";

fn with_buffer(new: &str) -> Shell {
    let sh = Shell::new();
    sh.ok("ctl", new);
    sh
}

fn header(width: u32, height: u32) -> Vec<u8> {
    format!("{:>11} {:11} {:11} {width:11} {height:11} ", "k8", 0, 0).into_bytes()
}

#[test]
fn a_buffer_reads_as_a_header_and_its_rows() {
    let sh = with_buffer("n b");
    fails_with(sh.hold("0/image").read(0, 1), EINVAL, "'image WIDTH HEIGHT CHAN' makes it one");
    sh.ok("0/ctl", "image 4 2 k8");
    fails(sh.hold("0/image").read(0, 1), EINVAL, "a 4x2 k8 image needs 8 bytes, and the buffer has 0");
    sh.put("0/buffer", b"ababcccc and more").unwrap();
    assert_eq!((sh.node("0/image").unwrap().stat().unwrap().len, sh.value("0/info", "image")), (68, "4 2 k8".into()));
    let file = sh.hold("0/image");
    for (offset, count) in (0..70).flat_map(|offset| [1, 7, 100].map(|count| (offset, count))) {
        assert_eq!(file.read(offset as u64, count).unwrap(), &PLAIN[offset.min(68)..(offset + count).min(68)]);
    }
    assert_eq!(file.read(u64::MAX, 9).unwrap(), b"");
    sh.ok("ctl", "d 0");
    fails_with(file.read(0, 1), ESTALE, "deleted");
}

#[test]
fn a_bad_shape_is_refused() {
    let sh = with_buffer("n b 16");
    for (arguments, part) in [
        ("4 4", "usage: image WIDTH HEIGHT CHAN"),
        ("0 4 k8", "not 0x4"),
        ("4 -1 k8", "HEIGHT must be a number"),
        ("4 4 rgba", "'rgba' is not a channel string"),
        ("4 4 r8g8b8", "needs 48 bytes, and the buffer has 16"),
    ] {
        fails_with(sh.echo("0/ctl", &format!("image {arguments}")), EINVAL, part);
    }
    assert!(!sh.cat("0/info").contains("image"));
}

#[test]
fn files_are_written_in_pieces_of_any_size_and_order() {
    let mut random = fastrand::Rng::with_seed(9);
    let sh = with_buffer("n b");
    for (file, size) in [PLAIN, COMPRESSED].into_iter().flat_map(|file| (1..=file.len()).map(move |size| (file, size)))
    {
        sh.put("0/buffer", &[7; 100]).unwrap();
        sh.ok("0/ctl", "image 1 1 m8");
        let mut pieces: Vec<_> = file.chunks(size).enumerate().collect();
        if random.bool() {
            random.shuffle(&mut pieces);
        }
        let open = sh.open("0/image", REPLACE).unwrap();
        pieces.into_iter().for_each(|(index, piece)| open.write((index * size) as u64, piece).unwrap());
        assert_eq!((sh.get("0/image"), sh.get("0/buffer")), (PLAIN.to_vec(), b"ababcccc".to_vec()));
    }
    assert_eq!(sh.cat("error"), "");
}

#[test]
fn a_fixed_size_stays_and_an_open_file_takes_one_image_after_another() {
    let sh = with_buffer("n b 10");
    sh.put("0/buffer", b"0123456789").unwrap();
    let file = sh.hold("0/image");
    fails(file.write(0, &header(4, 3)), ENOSPC, "a 4x3 k8 image needs 12 bytes, and the buffer has 10");
    file.write(0, COMPRESSED).unwrap();
    file.write(0, &[&header(1, 1)[..], b"z"].concat()).unwrap();
    fails_with(file.write(61, b"z"), EINVAL, "more data after the image's last row");
    assert_eq!(sh.get("0/buffer"), b"zbabcccc89");
}

#[test]
fn a_bad_or_short_file_changes_nothing() {
    let sh = with_buffer("n b");
    sh.put("0/image", PLAIN).unwrap();
    fails_with(sh.put("0/image", b"P6\n640 480\n255\n"), EINVAL, "not an image(6) file");
    fails_with(sh.put("0/image", &[&COMPRESSED[..COMPRESSED.len() - 2], b"\x03\xff"].concat()), EINVAL, "row 8 copies");
    let file = sh.hold("0/image");
    file.write(0, &[&header(2, 2)[..], b"xyz"].concat()).unwrap();
    fails_with(file.finish(), EINVAL, "after 1 of its 2 rows");
    fails_with(sh.put("0/image", b"not a header at all"), EINVAL, "not an image(6) file");
    drop(file);
    assert_eq!(sh.cat("error"), "the image ends after 1 of its 2 rows\n");
    assert_eq!(sh.get("0/image"), PLAIN);
}

#[test]
fn what_is_held_for_unfinished_images_is_bounded() {
    let sh = with_buffer("n b");
    fails_with(sh.put("0/image", &header(1 << 30, 1 << 30)), EFBIG, "the limit is");
    let files = [(); 4].map(|()| sh.hold("0/image"));
    files.iter().for_each(|file| file.write(0, &header(8192, 8192)).unwrap());
    fails_with(sh.put("0/image", PLAIN), EDQUOT, "together");
    assert_eq!(sh.number("0/info", "size"), 0);
    drop(files);

    let (file, piece) = (sh.hold("0/image"), vec![0; 1 << 20]);
    fails_with((1..=32).try_for_each(|index| file.write(index << 20, &piece)), ENOBUFS, "byte 0 has not come");
    file.write(0, &PLAIN[..30]).unwrap();
    fails_with(file.write(29, b"  "), EINVAL, "written twice");
    file.write(0, PLAIN).unwrap();
}
