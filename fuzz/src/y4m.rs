//! The header of a Y4M stream, after its magic word.

use gpufs_cli::{Video, Y4M_MAGIC};

use crate::Target;
use crate::mutator::mutate_text;
use crate::world::check_text;

pub const TARGET: Target = Target { run, seeds, mutate: mutate_text };

fn run(header: &[u8]) {
    let video = match Video::from_y4m(header) {
        Ok(video) => video,
        Err(failure) => return check_text(&failure.message),
    };
    let (planes, bytes) = (video.planes(), video.frame_bytes());
    assert!((1..=1 << 30).contains(&bytes) && planes.iter().all(|plane| plane.stride >= plane.row_bytes));
    assert!(video.time_ns(1) >= 0);
    let written = video.y4m_header().expect("it came as Y4M");
    assert!(!written.trim_end_matches('\n').contains(char::is_control), "{written:?}");
    let again = Video::from_y4m(written.trim_end().as_bytes().strip_prefix(Y4M_MAGIC).unwrap()).unwrap();
    let meaning = |it: &Video| (it.pixels.clone(), it.size, it.rate, it.range(), it.field_order);
    assert_eq!(meaning(&again), meaning(&video), "{written}");
}

fn seeds(_: usize) -> Vec<Vec<u8>> {
    let headers = [
        "W1920 H1080 F30000:1001 Ip A1:1 C420mpeg2 XYSCSS=420MPEG2",
        "W3 H5 F25:1 It C422p10 XCOLORRANGE=FULL",
        "W720 H576 F25 Ib A59:54 C420paldv XCOLORRANGE=LIMITED",
        "W1 H1 Cmono16 Im",
        "W32768 H2 F0:0 C444alpha",
        "W7 H7 C411 I?",
        "W64 H48",
    ];
    headers.map(Vec::from).into()
}
