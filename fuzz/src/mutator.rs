//! Changes to lists, bytes and text, from which each target makes its own.

use fastrand::Rng;

/// libFuzzer's own mutation, which knows what the program compares: it takes room, a length and the longest allowed.
type Guided = fn(&mut [u8], usize, usize) -> usize;

const GROWTH: usize = 32;
const ODD_WORDS: &str = "-1 -0 +1 0x 0x.p 1e999 1e-999 nan inf true 0x1p2147483647 0x1p-1074 1.5 1K 64M 5G 17179869184G \
    99999999999999999999 -9223372036854775808 . .. / [ ] [0] [255] [256] @ ! \" \\ = | % ; é \u{feff} \u{202e} \0 \x1b";

pub struct Mutator<'a> {
    pub(crate) random: Rng,
    seeds: &'a [Vec<u8>],
    guided: Option<Guided>,
}

impl<'a> Mutator<'a> {
    pub fn new(seed: u64, seeds: &'a [Vec<u8>], guided: Option<Guided>) -> Self {
        Self { random: Rng::with_seed(seed), seeds, guided }
    }

    pub(crate) fn one_in(&mut self, count: u32) -> bool {
        self.random.u32(..count) == 0
    }

    /// A seed to take parts from. Seeds serve as the dictionary.
    pub(crate) fn donor(&mut self) -> &'a [u8] {
        self.random.choice(self.seeds).map_or(&[], |seed| seed)
    }

    /// Small, or next to a power of two.
    pub(crate) fn number(&mut self) -> u64 {
        let power = 1u64.checked_shl(self.random.u32(..=64)).unwrap_or(0);
        let edge = 1u64.checked_shl([7, 8, 15, 16, 31, 32, 63, 64][self.random.usize(..8)]).unwrap_or(0);
        match self.random.u8(..5) {
            0 | 1 => self.random.u64(..10),
            2 => self.random.u64(..300),
            3 => power.wrapping_add_signed(self.random.i64(-1..=1)),
            _ => edge.wrapping_add_signed(self.random.i64(-4..=1)),
        }
    }

    /// Deletes, repeats, moves or borrows an item.
    pub(crate) fn rearrange<T: Clone>(&mut self, items: &mut Vec<T>, donors: &[T]) {
        let (from, how) = (self.random.usize(..items.len().max(1)), self.random.u8(..5));
        let item = match items.get(from) {
            Some(_) if how == 0 => return drop(items.remove(from)),
            Some(_) if how == 1 => Some(items.remove(from)),
            Some(item) if how == 2 => Some(item.clone()),
            _ => self.random.choice(donors).cloned(),
        };
        // What comes first usually sets the scene.
        let to = self.random.usize(..=items.len()).max(self.random.usize(..=items.len()));
        items.splice(to..to, item);
    }

    /// Writes a number over a field, and keeps the length.
    pub(crate) fn overwrite(&mut self, bytes: &mut [u8], aligned: bool) {
        let width = 1 << self.random.u8(..4);
        let at = self.random.usize(..=bytes.len()) & if aligned { !(width - 1) } else { !0 };
        bytes[at..].iter_mut().take(width).zip(self.number().to_le_bytes()).for_each(|(byte, new)| *byte = new);
    }

    pub(crate) fn bytes(&mut self, bytes: &mut Vec<u8>) {
        let (len, guided) = (bytes.len(), self.guided);
        match guided {
            Some(guided) if !self.one_in(3) => {
                bytes.resize(len + GROWTH, 0);
                let len = guided(bytes, len, len + GROWTH);
                bytes.truncate(len);
            }
            None if self.one_in(3) => self.rearrange(bytes, b"\0\xff 01"),
            _ => self.overwrite(bytes, false),
        }
    }

    /// Changes a word, or a number within one. `donor` is text of the same kind.
    pub(crate) fn text(&mut self, text: &mut Vec<u8>, donor: &[u8]) {
        let mut words: Vec<_> = text.split_inclusive(u8::is_ascii_whitespace).map(<[u8]>::to_vec).collect();
        words.retain(|word| word != b" ");
        let donors: Vec<_> = donor.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).collect();
        let Some(word) = self.random.choice(&mut words).filter(|_| !self.one_in(8)) else {
            self.rearrange(&mut words, &Vec::from_iter(donors.iter().map(|word| [word, &b" "[..]].concat())));
            return *text = words.concat();
        };
        let blank = word.split_off(word.trim_ascii_end().len());
        match (self.random.u8(..8), word.iter().position(u8::is_ascii_digit)) {
            (0..3, Some(start)) => {
                let digits = word[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
                word.splice(start..start + digits, self.number().to_string().into_bytes());
            }
            (3, _) => *word = self.random.choice(&Vec::from_iter(ODD_WORDS.split(' '))).unwrap().as_bytes().into(),
            (4, _) if self.one_in(3) => *word = format!("{:#x}", self.number()).into_bytes(),
            (4 | 5, _) => self.bytes(word),
            _ => *word = self.random.choice(&donors).map_or(Vec::new(), |word| word.to_vec()),
        }
        word.extend(blank);
        *text = words.concat();
    }

    /// For an input of [`records`]: rearranges them, or lets `change` have one, with another from a seed.
    pub(crate) fn record(&mut self, input: &[u8], change: impl FnOnce(&mut Self, &mut Vec<u8>, &[u8])) -> Vec<u8> {
        let [mut own, donors] = [input, self.donor()].map(|input| Vec::from_iter(records(input).map(<[u8]>::to_vec)));
        match self.random.choice(&mut own).zip(self.random.choice(&donors)) {
            Some((record, donor)) if !self.one_in(3) => change(self, record, donor),
            _ => self.rearrange(&mut own, &donors),
        }
        join(own)
    }
}

/// The first 64 parts of an input in which each follows its length, as a `u16`.
pub fn records(mut input: &[u8]) -> impl Iterator<Item = &[u8]> {
    let next = move || {
        let (&len, rest) = input.split_first_chunk()?;
        let record;
        (record, input) = rest.split_at(rest.len().min(u16::from_le_bytes(len).into()));
        Some(record)
    };
    std::iter::from_fn(next).take(64)
}

pub fn join(records: impl IntoIterator<Item = Vec<u8>>) -> Vec<u8> {
    records.into_iter().flat_map(|record| (record.len() as u16).to_le_bytes().into_iter().chain(record)).collect()
}

/// For a target whose input is plain text.
pub fn mutate_text(text: &[u8], mutator: &mut Mutator) -> Vec<u8> {
    let (mut text, donor) = (text.to_vec(), mutator.donor());
    mutator.text(&mut text, donor);
    text
}
