//! A test's header: the comments at the top of its file.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, bail, ensure};
use gpufs_spirv::Scalar;

use super::data::Data;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot {
    pub set: u32,
    pub binding: u32,
}

impl Slot {
    /// Of its buffer on the bus. The later a slot, the lower it lies, and each buffer crosses 2^32 after 256 bytes.
    pub fn address(self) -> u64 {
        (1 << 62) - (u64::from(self.set) << 52) - (u64::from(self.binding) << 40) - 256
    }
}

impl FromStr for Slot {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (set, binding) = text.split_once('.').unwrap_or(("0", text));
        Ok(Self { set: set.parse()?, binding: binding.parse()? })
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}", self.set, self.binding)
    }
}

pub enum Ending {
    Finishes,
    /// Only cancelling stops it.
    Endless,
    /// With these words in the message.
    Refused(String),
}

pub struct Case {
    pub target: String,
    pub entry: String,
    pub optimise: bool,
    /// Vulkan, or else the `vulkan` device, defines all that the shader does, so that device must agree.
    pub portable: bool,
    pub groups: [u32; 3],
    pub buffers: BTreeMap<Slot, Data>,
    /// Slots that are bound to another's buffer.
    pub aliases: BTreeMap<Slot, Slot>,
    pub push: Data,
    pub constants: Vec<(u32, String)>,
    pub expected: BTreeMap<Slot, Data>,
    pub checksums: BTreeMap<Slot, u32>,
    pub tolerance: f64,
    pub ending: Ending,
}

impl Case {
    pub fn parse(source: &str) -> Result<Self> {
        let mut case = Self {
            target: "vulkan1.2".into(),
            entry: "main".into(),
            optimise: true,
            portable: false,
            groups: [1; 3],
            buffers: BTreeMap::new(),
            aliases: BTreeMap::new(),
            push: Data::new(u64::MAX),
            constants: Vec::new(),
            expected: BTreeMap::new(),
            checksums: BTreeMap::new(),
            tolerance: 0.0,
            ending: Ending::Finishes,
        };
        let lines = source.trim_start_matches('\u{feff}').lines().map(str::trim).enumerate();
        let comments = lines.filter(|(_, line)| !line.is_empty());
        for (index, text) in
            comments.map_while(|(at, line)| Some((at, line.strip_prefix("//").or(line.strip_prefix(';'))?)))
        {
            case.line(text.trim()).with_context(|| format!("line {}", index + 1))?;
        }
        for (&slot, expected) in &case.expected {
            let buffer = case.buffers.entry(slot).or_insert_with(|| Data::zeroes(expected.len));
            ensure!(expected.len <= buffer.len, "more is expected of buffer {slot} than its {} bytes", buffer.len);
        }
        for slot in case.checksums.keys().chain(case.aliases.values()) {
            ensure!(case.buffers.contains_key(slot), "there is no buffer {slot}");
        }
        Ok(case)
    }

    /// Prose is a line that has no colon, or more than two words before it, or starts with a capital.
    fn line(&mut self, text: &str) -> Result<()> {
        let Some((key, value)) = text.split_once(':').filter(|_| text.starts_with(char::is_lowercase)) else {
            return Ok(());
        };
        let (key, slot) = match key.split_whitespace().collect::<Vec<_>>()[..] {
            [key] => (key, Slot::default()),
            [key, slot] => (key, slot.parse()?),
            _ => return Ok(()),
        };
        let (value, seed) = (value.trim(), u64::from(slot.set) << 32 | u64::from(slot.binding));
        match key {
            "target" => self.target = value.into(),
            "entry" => self.entry = value.into(),
            "optimise" if value == "no" => self.optimise = false,
            "portable" if value == "yes" => self.portable = true,
            "groups" => self.groups = groups(value)?,
            "buffer" => self.buffers.entry(slot).or_insert_with(|| Data::new(seed)).append(value)?,
            "alias" => _ = self.aliases.insert(slot, value.parse()?),
            "push" => self.push.append(value)?,
            "constants" => self.constants.extend(value.split_whitespace().map(constant).collect::<Result<Vec<_>>>()?),
            "expect" => self.expected.entry(slot).or_insert_with(|| Data::new(seed)).append(value)?,
            "crc32" => _ = self.checksums.insert(slot, Scalar::Unsigned { bits: 32 }.parse(value)? as u32),
            "tolerance" => self.tolerance = value.parse()?,
            "refused" => self.ending = Ending::Refused(value.into()),
            "ends" if value == "never" => self.ending = Ending::Endless,
            _ => bail!("`{text}` is not a header line"),
        }
        Ok(())
    }
}

fn groups(text: &str) -> Result<[u32; 3]> {
    let counts = text.split_whitespace().map(str::parse).collect::<Result<Vec<u32>, _>>()?;
    counts.try_into().map_err(|_| anyhow!("`groups` takes three counts"))
}

fn constant(word: &str) -> Result<(u32, String)> {
    let (id, value) = word.split_once('=').context("a constant is ID=VALUE")?;
    Ok((id.parse()?, value.into()))
}
