//! Recognises files that are plainly not raw data, by their names and by their first bytes.
//!
//! A kind's name fits a sentence: `in.mp4 is {kind}`.

use std::path::Path;

pub const Y4M: &str = "a Y4M video";
pub const NPY_MAGIC: &[u8] = b"\x93NUMPY";
pub const PNG_MAGIC: &[u8] = b"\x89PNG\r\n\x1a\n";

/// [`by_contents`] looks at no more than this.
pub const SIGNATURE_BYTES: usize = 1024;

/// A kind's name, its extensions, and what its files may start with. In those, `?` stands for any byte.
///
/// Raw data must not match by chance, so a signature has at least five bytes that are fixed, and most have more. The
/// first kind that matches wins.
const KINDS: &[(&str, &str, &[&[u8]])] = &[
    ("a PNG picture", "png apng", &[PNG_MAGIC]),
    (
        "a JPEG picture",
        "jpg jpeg jpe jfif mjpg mjpeg",
        &[
            b"\xff\xd8\xff\xe0??JFIF\0",
            b"\xff\xd8\xff\xe0??AVI1",
            b"\xff\xd8\xff\xe1??Exif\0",
            b"\xff\xd8\xff\xe1??http:",
            b"\xff\xd8\xff\xe2??ICC_",
            b"\xff\xd8\xff\xee??Adobe",
            b"\xff\xd8\xff\xfe??Lavc",
            b"\xff\xd8\xff\xdb\0\x43\0",
            b"\xff\xd8\xff\xdb\0\x84\0",
            b"\xff\xd8\xff\xc0\0\x11\x08",
        ],
    ),
    ("a JPEG 2000 picture", "jp2 j2k", &[b"\0\0\0\x0cjP  \r\n\x87\n"]),
    ("a JPEG XL picture", "jxl", &[b"\0\0\0\x0cJXL \r\n\x87\n"]),
    ("a GIF picture", "gif", &[b"GIF87a", b"GIF89a"]),
    (
        "a BMP picture",
        "bmp",
        &[b"BM????\0\0\0\0??\0\0\x28\0\0\0", b"BM????\0\0\0\0??\0\0\x6c\0\0\0", b"BM????\0\0\0\0??\0\0\x7c\0\0\0"],
    ),
    ("a TIFF picture", "tif tiff dng", &[b"II*\0\x08\0\0\0", b"MM\0*\0\0\0\x08"]),
    ("a WebP picture", "webp", &[b"RIFF????WEBP"]),
    ("an AVIF picture", "avif", &[b"\0\0\0?ftypavi"]),
    ("a HEIF picture", "heic heif", &[b"\0\0\0?ftyphei", b"\0\0\0?ftypmif1"]),
    ("an OpenEXR picture", "exr", &[b"v/1\x01\x02?\0\0"]),
    ("a Radiance picture", "hdr", &[b"#?RADIANCE", b"#?RGBE\n"]),
    ("a Netpbm picture", "pbm pgm ppm pnm pam pfm", &[b"P7\nWIDTH "]),
    ("a DirectDraw texture", "dds", &[b"DDS \x7c\0\0\0"]),
    ("a Khronos texture", "ktx ktx2", &[b"\xabKTX ??\xbb\r\n"]),
    ("a picture", "tga ico psd qoi dpx svg dcm fits", &[]),
    (Y4M, "y4m", &[b"YUV4MPEG2 "]),
    ("a QuickTime video", "mov", &[b"\0\0\0?ftypqt"]),
    ("an MP4 video", "mp4 m4v 3gp", &[b"\0\0\0?ftyp"]),
    ("a Matroska or WebM video", "mkv webm", &[b"\x1a\x45\xdf\xa3?\x42\x86", b"\x1a\x45\xdf\xa3\x01\0\0\0"]),
    ("an AVI video", "avi", &[b"RIFF????AVI "]),
    ("a Flash video", "flv", &[b"FLV\x01?\0\0\0\x09"]),
    ("an IVF video", "ivf", &[b"DKIF\0\0\x20\0"]),
    ("a NUT video", "nut", &[b"nut/multimedia"]),
    ("an MXF video", "mxf", &[b"\x06\x0e\x2b\x34\x02\x05\x01\x01"]),
    ("a Windows Media video", "wmv asf", &[b"\x30\x26\xb2\x75\x8e\x66\xcf\x11"]),
    (
        "an MPEG video",
        "mpg mpeg m2v vob ts mts m2ts",
        &[b"\0\0\x01\xba\x44\0\x04", b"\0\0\x01\xba\x21\0\x01", b"G@\x11?\0\x42\xf0", b"G@\0?\0\0\xb0"],
    ),
    ("a compressed video", "h264 264 h265 265 hevc av1 obu ogv dv", &[]),
    ("a WAV sound", "wav", &[b"RIFF????WAVE"]),
    ("an AIFF sound", "aif aiff", &[b"FORM????AIF"]),
    ("a FLAC sound", "flac", &[b"fLaC?\0\0\x22"]),
    ("an Ogg file", "ogg oga opus", &[b"OggS\0\x02"]),
    ("a compressed sound", "mp3 m4a aac ac3 wma", &[b"ID3\x03\0\0", b"ID3\x04\0\0"]),
    ("a NumPy array", "npy", &[NPY_MAGIC]),
    ("a NumPy archive", "npz", &[]),
    ("a PyTorch file", "pt pth ckpt", &[b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46"]),
    ("a safetensors file", "safetensors", &[b"???\0\0\0\0\0{\"__metadata__\""]),
    ("a GGUF model", "gguf", &[b"GGUF?\0\0\0"]),
    ("a model", "onnx tflite", &[]),
    ("a Python pickle", "pkl pickle", &[b"\x80\x04\x95????\0\0\0\0", b"\x80\x05\x95????\0\0\0\0"]),
    ("a MATLAB file", "mat", &[b"MATLAB ?.? MAT-file"]),
    ("an HDF5 file", "h5 hdf5 hdf nc", &[b"\x89HDF\r\n\x1a\n"]),
    ("a Parquet table", "parquet", &[b"PAR1\x15?\x15"]),
    ("an Arrow table", "arrow feather", &[b"ARROW1\0\0"]),
    ("an SQLite database", "sqlite sqlite3", &[b"SQLite format 3\0"]),
    ("a ZIP archive", "zip", &[b"PK\x03\x04?\0??\0\0", b"PK\x03\x04?\0??\x08\0"]),
    ("a tar archive", "tar", &[]),
    ("a 7-Zip archive", "7z", &[b"7z\xbc\xaf\x27\x1c"]),
    ("a RAR archive", "rar", &[b"Rar!\x1a\x07"]),
    (
        "a gzip file",
        "gz tgz",
        &[
            b"\x1f\x8b\x08\0?????\x03",
            b"\x1f\x8b\x08\x08?????\x03",
            b"\x1f\x8b\x08\0????\x02\xff",
            b"\x1f\x8b\x08\0????\0\xff",
            b"\x1f\x8b\x08\x08?????\xff",
        ],
    ),
    ("a bzip2 file", "bz2", &[b"BZh?1AY&SY"]),
    ("an xz file", "xz", &[b"\xfd7zXZ\0"]),
    ("a Zstandard file", "zst", &[]),
    ("an LZ4 file", "lz4", &[b"\x04\x22\x4d\x18\x64"]),
    ("a PDF document", "pdf", &[b"%PDF-?.?"]),
    ("a spreadsheet", "xlsx xlsm xls ods numbers", &[]),
    ("an office document", "docx doc odt rtf pptx ppt", &[b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", b"{\\rtf1"]),
    ("a table of text", "csv tsv", &[]),
    ("a text file", "txt text md json jsonl yaml yml toml xml html htm", &[b"<?xml ", b"<!DOCTYPE "]),
];

pub fn by_name(path: &Path) -> Option<&'static str> {
    let extension = path.extension()?;
    let has_it = |extensions: &str| extensions.split(' ').any(|other| extension.eq_ignore_ascii_case(other));
    KINDS.iter().find(|(_, extensions, _)| has_it(extensions)).map(|&(kind, ..)| kind)
}

/// `start` is the file, or its first [`SIGNATURE_BYTES`]. Text has no signature, since grey pixels can look like it.
pub fn by_contents(start: &[u8]) -> Option<&'static str> {
    let start = &start[..start.len().min(SIGNATURE_BYTES)];
    let has = |offset: usize, signature: &[u8]| {
        let bytes = start.get(offset..offset + signature.len());
        bytes.is_some_and(|bytes| bytes.iter().zip(signature).all(|(byte, wanted)| *wanted == b'?' || byte == wanted))
    };
    let contains = |text: &[u8]| (0..start.len()).any(|offset| has(offset, text));
    // These take more than a fixed start to tell.
    let extension = if has(0, b"PK\x03\x04") && contains(b".npy") {
        "npz"
    } else if has(0, b"????\0\0\0\0{\"") && contains(b"\"dtype\"") {
        "safetensors"
    } else if has(257, b"ustar\x0000") || has(257, b"ustar  \0") {
        "tar"
    } else if has(0, b"\x28\xb5\x2f\xfd") && start.get(4).is_some_and(|flags| flags & 0x1b == 0) {
        "zst"
    } else if is_netpbm(start) {
        "ppm"
    } else if has(0, b"\0\0\0\x01") && (contains(b"x264 - core") || contains(b"x265 (build")) {
        "h264"
    } else {
        return KINDS.iter().find(|(.., starts)| starts.iter().any(|start| has(0, start))).map(|&(kind, ..)| kind);
    };
    by_name(&Path::new("file").with_extension(extension))
}

/// `P5` or `P6`, and then the width, the height and the greatest level.
fn is_netpbm(start: &[u8]) -> bool {
    let lines = start.split(|&byte| byte == b'\n').filter(|line| !line.starts_with(b"#"));
    let mut words = lines.flat_map(|line| line.split(u8::is_ascii_whitespace)).filter(|word| !word.is_empty());
    matches!(words.next(), Some(b"P5" | b"P6"))
        && words.by_ref().take(2).all(|side| side.iter().all(u8::is_ascii_digit))
        && matches!(words.next(), Some(b"255" | b"1023" | b"4095" | b"65535"))
}
