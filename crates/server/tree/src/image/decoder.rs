//! Reads a file that arrives in pieces. Time and memory follow the bytes that have come, never a header's word.

use crate::image::shape::{FIELD_BYTES, HEADER_BYTES};
use crate::image::{Chan, Error, Image, Result, Shape, block};

const COMPRESSED: &[u8] = b"compressed\n";
/// The manual's limit. Plan 9's own programs raise it to two rows, so that wide images can be compressed.
const BLOCK_BYTES: u64 = 6000;

/// A whole file, with at most `limit` bytes of pixels.
pub fn decode(file: &[u8], limit: u64) -> Result<Image> {
    let mut decoder = Decoder::new(limit);
    decoder.push(file)?.ok_or_else(|| decoder.shortfall())
}

pub struct Decoder {
    limit: u64,
    next: Part,
    /// As much of that part as has come.
    pending: Vec<u8>,
    header: Option<Header>,
    /// As the file has them.
    rows: Vec<u8>,
}

enum Part {
    Header,
    CompressedHeader,
    Rows,
    BlockHeader,
    Block { len: usize, end: u64 },
    End,
    Failed(Error),
}

#[derive(Clone, Copy)]
struct Header {
    shape: Shape,
    top: i64,
    /// Bits before the first pixel, in a row's first byte.
    skip: u32,
    /// The bytes of a row in the file, which `skip` may make one more than the shape's.
    stride: u64,
    /// Files that give an ldepth are from when 0 was white.
    inverted: bool,
}

impl Decoder {
    /// Refuses an image with more than `limit` bytes of pixels.
    pub fn new(limit: u64) -> Self {
        Self { limit, next: Part::Header, pending: Vec::new(), header: None, rows: Vec::new() }
    }

    /// Known once the header has come.
    pub fn shape(&self) -> Option<Shape> {
        self.header.map(|header| header.shape)
    }

    /// Takes the next bytes of the file, and gives the image with the last of them. An error is final.
    pub fn push(&mut self, data: &[u8]) -> Result<Option<Image>> {
        self.consume(data).inspect_err(|error| *self = Self { next: Part::Failed(error.clone()), ..Self::new(0) })
    }

    /// What is wrong with a file that has given no image, if it ends here.
    pub fn shortfall(&self) -> Error {
        match (&self.next, self.header) {
            (Part::Failed(error), _) => error.clone(),
            (_, None) => Error::ShortHeader,
            (_, Some(header)) => Error::Short { rows: self.rows_done(header), height: header.shape.height },
        }
    }

    fn rows_done(&self, header: Header) -> u64 {
        self.rows.len() as u64 / header.stride
    }

    fn consume(&mut self, mut data: &[u8]) -> Result<Option<Image>> {
        while !data.is_empty() {
            match (&self.next, self.header) {
                (Part::Failed(error), _) => return Err(error.clone()),
                (Part::Header, _) if self.pending == COMPRESSED => {
                    (self.next, self.pending) = (Part::CompressedHeader, Vec::new());
                }
                (Part::Header, _) if self.pending.len() < COMPRESSED.len() => {
                    _ = self.gather(&mut data, COMPRESSED.len())
                }
                (Part::Header | Part::CompressedHeader, _) => self.read_header(&mut data)?,
                (Part::Rows, Some(header)) => {
                    if (self.rows.len() + data.len()) as u64 > header.bytes() {
                        return Err(Error::Excess);
                    }
                    self.rows.extend(std::mem::take(&mut data));
                }
                (Part::BlockHeader, Some(header)) => self.read_block_header(&mut data, header)?,
                (&Part::Block { len, end }, Some(header)) => {
                    if let Some(codes) = self.gather_all(&mut data, len) {
                        let row = header.top + self.rows_done(header) as i64;
                        let expanded = block::expand(&codes, &mut self.rows, end);
                        expanded.map_err(|problem| Error::BadBlock { row, problem: problem.into() })?;
                        self.next = Part::BlockHeader;
                    }
                }
                _ => return Err(Error::Excess),
            }
            if let Some(header) = self.header.filter(|header| self.rows.len() as u64 == header.bytes()) {
                self.next = Part::End;
                return if data.is_empty() {
                    Ok(Some(header.image(std::mem::take(&mut self.rows))))
                } else {
                    Err(Error::Excess)
                };
            }
        }
        Ok(None)
    }

    /// Moves bytes from `data` until `len` are pending, and says whether they are.
    fn gather(&mut self, data: &mut &[u8], len: usize) -> bool {
        let (piece, rest) = data.split_at(data.len().min(len - self.pending.len()));
        self.pending.extend(piece);
        *data = rest;
        self.pending.len() == len
    }

    fn gather_all(&mut self, data: &mut &[u8], len: usize) -> Option<Vec<u8>> {
        self.gather(data, len).then(|| std::mem::take(&mut self.pending))
    }

    fn read_header(&mut self, data: &mut &[u8]) -> Result<()> {
        let whole = self.gather(data, HEADER_BYTES);
        if self.pending.starts_with(b"compressed\r") {
            return Err(Error::NotAnImage("its line ends were turned into CRLF"));
        } else if self.pending.get(FIELD_BYTES - 1).is_some_and(|&byte| byte != b' ') {
            return Err(Error::NotAnImage("it does not start with a channel string in 11 columns and a blank"));
        } else if !whole {
            return Ok(());
        }
        let header = Header::parse(&std::mem::take(&mut self.pending))?;
        if header.shape.bytes() > self.limit {
            return Err(Error::TooLarge { bytes: header.shape.bytes(), limit: self.limit });
        }
        self.header = Some(header);
        self.next = if matches!(self.next, Part::Header) { Part::Rows } else { Part::BlockHeader };
        Ok(())
    }

    fn read_block_header(&mut self, data: &mut &[u8], header: Header) -> Result<()> {
        let Some(fields) = self.gather_all(data, 2 * FIELD_BYTES) else { return Ok(()) };
        let (end, len) = (number(&fields, 0, "block's end")?, number(&fields, 1, "block's length")?);
        let (row, bottom) = (header.top + self.rows_done(header) as i64, header.top + i64::from(header.shape.height));
        let longest = BLOCK_BYTES.max(2 * header.stride);
        let problem = if end <= row || end > bottom {
            format!("ends before row {end}, which must be from {} to {bottom}", row + 1)
        } else if len <= 0 || len as u64 > longest {
            format!("has {len} bytes, and may have 1 to {longest}")
        } else {
            self.next = Part::Block { len: len as usize, end: (end - header.top) as u64 * header.stride };
            return Ok(());
        };
        Err(Error::BadBlock { row, problem })
    }
}

fn field(fields: &[u8], index: usize) -> &[u8] {
    fields[index * FIELD_BYTES..][..FIELD_BYTES].trim_ascii()
}

fn number(fields: &[u8], index: usize, what: &'static str) -> Result<i64> {
    let text = field(fields, index);
    let number = str::from_utf8(text).ok().and_then(|text| text.parse::<i32>().ok());
    number.map(i64::from).ok_or_else(|| Error::BadNumber { what, field: text.escape_ascii().to_string() })
}

impl Header {
    fn parse(fields: &[u8]) -> Result<Self> {
        let (chan, inverted) = match *field(fields, 0) {
            [ldepth @ b'0'..=b'3'] => (["k1", "k2", "k4", "m8"][usize::from(ldepth - b'0')].parse()?, true),
            ref chan => (Chan::parse(chan)?, false),
        };
        let (left, top) = (number(fields, 1, "min.x")?, number(fields, 2, "min.y")?);
        let (right, bottom) = (number(fields, 3, "max.x")?, number(fields, 4, "max.y")?);
        let shape = Shape::new(right - left, bottom - top, chan)?;
        let skip = (left * i64::from(chan.depth())).rem_euclid(8) as u32;
        let stride = (u64::from(skip) + u64::from(shape.width) * u64::from(chan.depth())).div_ceil(8);
        Ok(Self { shape, top, skip, stride, inverted })
    }

    fn bytes(self) -> u64 {
        self.stride * u64::from(self.shape.height)
    }

    fn image(self, mut pixels: Vec<u8>) -> Image {
        if self.inverted {
            pixels.iter_mut().for_each(|byte| *byte = !*byte);
        }
        if self.skip > 0 {
            let shifted = |row: &[u8], at: usize| {
                (u16::from_be_bytes([row[at], row.get(at + 1).copied().unwrap_or(0)]) >> (8 - self.skip)) as u8
            };
            let columns = 0..self.shape.row_bytes() as usize;
            let rows = pixels.chunks(self.stride as usize);
            pixels = rows.flat_map(|row| columns.clone().map(move |at| shifted(row, at))).collect();
        }
        Image { shape: self.shape, pixels }
    }
}
