//! The limits that can be set, and how they are written.

use std::collections::BTreeMap;

use gpufs_wire::number::{self, BadNumber};

/// The largest number that a shell can compare.
pub const UNLIMITED: u64 = i64::MAX as u64;

macro_rules! limits {
    ($($(#[$doc:meta])* $variant:ident $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
        pub enum Limit { $($(#[$doc])* $variant,)* }

        impl Limit {
            pub const ALL: &[Limit] = &[$(Limit::$variant),*];

            /// Its key in `info` is this after `max_`.
            pub fn name(self) -> &'static str {
                match self { $(Limit::$variant => $name,)* }
            }
        }
    };
}

limits! {
    /// The host's, over all devices.
    Memory "memory_bytes",
    /// On each GPU that has memory of its own.
    GpuMemory "gpu_memory_bytes",
    /// On each device.
    Objects "objects",
    /// On each device.
    Queues "queues",
    QueuePackets "queue_packets",
    ShaderBytes "shader_bytes",
    LogBytes "log_bytes",
    Files "files",
    Fids "fids",
    Connections "connections",
    /// Beyond one for each connection. Each has a thread.
    Requests "requests",
    Descriptors "descriptors",
    Mappings "mappings",
    CompileTime "compile_ms",
    CompileMemory "compile_bytes",
    RunTime "run_ms",
    GpuRunTime "gpu_run_ms",
}

impl Limit {
    /// How a client learns that it has met the limit.
    pub fn errno(self) -> i32 {
        match self {
            Self::Files | Self::Fids | Self::Descriptors => libc::EMFILE,
            Self::Requests => libc::EAGAIN,
            Self::ShaderBytes => libc::EFBIG,
            Self::CompileTime | Self::RunTime | Self::GpuRunTime => libc::ETIMEDOUT,
            _ => libc::EDQUOT,
        }
    }

    /// The most that it can be set to.
    fn ceiling(self) -> u64 {
        match self {
            Self::QueuePackets => 1 << 17,
            Self::ShaderBytes => 64 << 20,
            Self::Objects => u32::MAX.into(),
            _ => UNLIMITED,
        }
    }

    /// What holds unless a setting or the size of the machine says otherwise.
    pub(crate) fn usual(self, is_shared: bool) -> u64 {
        match self {
            Self::QueuePackets | Self::ShaderBytes => self.ceiling(),
            Self::Objects | Self::LogBytes => 1 << 20,
            Self::Queues => 1024,
            _ if !is_shared => UNLIMITED,
            Self::Files => 1 << 18,
            Self::Fids => 1 << 19,
            Self::Connections => 1024,
            Self::Requests => 2048,
            Self::CompileTime => 120_000,
            Self::CompileMemory => 4 << 30,
            Self::RunTime => 3_600_000,
            Self::GpuRunTime => 60_000,
            Self::Memory | Self::GpuMemory | Self::Descriptors | Self::Mappings => UNLIMITED,
        }
    }

    /// So much of overheads does not count. A user whose buffers fill a limit can still connect, run and delete.
    pub(crate) fn grace(self) -> u64 {
        match self {
            Self::Memory => 16 << 20,
            Self::Descriptors => 16,
            Self::Mappings => 256,
            _ => 0,
        }
    }

    /// Whoever limits memory or run time means the GPU's too, unless they set that apart.
    fn general(self) -> Self {
        match self {
            Self::GpuMemory => Self::Memory,
            Self::GpuRunTime => Self::RunTime,
            other => other,
        }
    }

    fn is_called(self, word: &str) -> bool {
        let (word, name) = (word.strip_prefix("max_").unwrap_or(word), self.name());
        word == name || name.strip_suffix("_bytes") == Some(word)
    }
}

/// Limits that somebody chose. `None` stands for the word `default`.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Settings(BTreeMap<Limit, Option<u64>>);

impl Settings {
    /// Takes one `NAME=VALUE`. The refusal quotes neither, since a token may have strayed there.
    pub fn parse(&mut self, word: &str) -> Result<(), String> {
        let known = word.split_once('=').and_then(|(name, value)| {
            Limit::ALL.iter().find(|limit| limit.is_called(name)).map(|&limit| (limit, value))
        });
        let Some((limit, value)) = known else {
            let names: Vec<_> = Limit::ALL.iter().map(|limit| limit.name()).collect();
            return Err(format!("a limit is NAME=VALUE, and NAME is one of: {}", names.join(" ")));
        };
        let (name, ceiling) = (limit.name(), limit.ceiling());
        // `5m` could be minutes, so a time takes no unit.
        let is_time = name.ends_with("_ms");
        let read = if is_time { number::unsigned } else { number::size };
        let value = match value {
            "default" => None,
            "none" => Some(ceiling),
            _ => match read(value) {
                Ok(number) if number <= ceiling => Some(number),
                Ok(_) | Err(BadNumber::TooLarge) => return Err(format!("{name} can be at most {ceiling}")),
                Err(BadNumber::Syntax) => {
                    let example = if is_time { "500" } else { "500 or 64M" };
                    return Err(format!("{name} must be a number such as {example}, or 'none', or 'default'"));
                }
            },
        };
        self.0.insert(limit, value);
        Ok(())
    }

    pub fn get(&self, limit: Limit) -> Option<u64> {
        [limit, limit.general()].iter().find_map(|limit| *self.0.get(limit)?)
    }

    pub fn merge(&mut self, newer: &Self) {
        self.0.extend(&newer.0);
    }

    /// As `parse` takes them.
    pub fn words(&self) -> impl Iterator<Item = String> {
        self.0.iter().filter_map(|(limit, value)| Some(format!("{}={}", limit.name(), (*value)?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_have_units_short_names_and_ceilings() {
        let mut settings = Settings::default();
        for word in ["memory=2G", "max_run_ms=0x10", "queue_packets=none", "files=7", "files=default"] {
            settings.parse(word).unwrap();
        }
        let words: Vec<_> = settings.words().collect();
        assert_eq!(words, ["memory_bytes=2147483648", "queue_packets=131072", "run_ms=16"]);
        assert_eq!([Limit::GpuRunTime, Limit::Files].map(|limit| settings.get(limit)), [Some(16), None]);
        for word in ["secret", "secret=1", "files=secret", "run_ms=5m", "shader=65M", "files=-1", "files="] {
            assert!(!settings.parse(word).unwrap_err().contains("secret"), "{word}");
        }
    }
}
