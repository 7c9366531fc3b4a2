//! The processors that code is made for. Nothing here needs libLLVM.

use std::fmt;

/// A family of vector instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Isa {
    /// Any x86-64: only SSE2 is certain.
    Sse,
    /// With FMA, F16C and BMI.
    Avx2,
    /// The F, VL, BW, DQ and CD parts, at least.
    Avx512,
    Neon,
}

impl Isa {
    pub const ALL: [Isa; 4] = [Isa::Sse, Isa::Avx2, Isa::Avx512, Isa::Neon];

    /// The 32-bit lanes in a register.
    pub fn lanes(self) -> u32 {
        match self {
            Isa::Sse | Isa::Neon => 4,
            Isa::Avx2 => 8,
            Isa::Avx512 => 16,
        }
    }

    /// The features that every processor of the family has, by LLVM's names.
    fn required_features(self) -> Vec<&'static str> {
        const AVX2: [&str; 12] =
            ["sse3", "ssse3", "sse4.1", "sse4.2", "popcnt", "avx", "avx2", "fma", "f16c", "bmi", "bmi2", "lzcnt"];
        const AVX512: [&str; 5] = ["avx512f", "avx512vl", "avx512bw", "avx512dq", "avx512cd"];
        match self {
            Isa::Sse => vec!["sse2"],
            Isa::Avx2 => AVX2.to_vec(),
            Isa::Avx512 => [&AVX2[..], &AVX512].concat(),
            Isa::Neon => vec!["neon"],
        }
    }
}

impl fmt::Display for Isa {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// Every name in a target is one that LLVM 15 knows, so any libLLVM takes it, however new the processor is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub isa: Isa,
    pub triple: &'static str,
    /// The processor to tune for. It allows no instruction; only `features` does.
    pub cpu: &'static str,
    /// In LLVM's form, such as `+avx2,+fma`.
    pub features: String,
    /// The largest cache. A kernel writes around it to a buffer that is longer.
    pub cache_bytes: u64,
}

impl Target {
    /// The least processor that has `isa`. The host may be unable to run its code.
    pub fn baseline(isa: Isa) -> Target {
        Target::with_features(isa, isa.required_features())
    }

    /// This machine, with all its features.
    pub fn host() -> Target {
        Target::with_features(host::isas()[0], host::features())
    }

    /// The host, then the baseline of each narrower `Isa` that it runs.
    pub fn all_on_host() -> Vec<Target> {
        [Target::host()].into_iter().chain(host::isas().into_iter().skip(1).map(Target::baseline)).collect()
    }

    /// Whether one instruction adds up four products of bytes.
    pub fn has_dot_products(&self) -> bool {
        self.features.split(',').any(|feature| matches!(feature, "+avx512vnni" | "+dotprod"))
    }

    fn with_features(isa: Isa, mut features: Vec<&str>) -> Target {
        if matches!(isa, Isa::Avx2 | Isa::Avx512) {
            // Without it LLVM turns a masked gather into a branch for each lane, unless it tunes for Skylake or later.
            features.push("fast-gather");
        }
        let cpu = match isa {
            Isa::Sse | Isa::Neon => "generic",
            // For AMD too. Its models schedule a second time, which can triple a compile and gains nothing.
            Isa::Avx2 => "skylake",
            Isa::Avx512 => "icelake-server",
        };
        let triple = if isa == Isa::Neon { "aarch64-unknown-linux-gnu" } else { "x86_64-unknown-linux-gnu" };
        let features = features.iter().map(|feature| format!("+{feature}")).collect::<Vec<_>>().join(",");
        Target { isa, triple, cpu, features, cache_bytes: host::cache_bytes() }
    }
}

mod host {
    use super::Isa;

    /// Those of the features that the host has. `as` gives LLVM's name where Rust's differs.
    macro_rules! detect {
        ($test:ident: $($rust:tt $(as $llvm:literal)?),* $(,)?) => {
            [$(std::arch::$test!($rust).then_some([$($llvm,)? $rust][0])),*].into_iter().flatten().collect()
        };
    }

    #[cfg(target_arch = "x86_64")]
    pub fn features() -> Vec<&'static str> {
        detect!(is_x86_feature_detected:
            "sse2", "sse3", "ssse3", "sse4.1", "sse4.2", "popcnt", "avx", "avx2", "fma", "f16c", "bmi1" as "bmi", "bmi2",
            "lzcnt", "movbe", "gfni", "avx512f", "avx512vl", "avx512bw", "avx512dq", "avx512cd", "avx512vbmi",
            "avx512vbmi2", "avx512vnni", "avx512ifma", "avx512bitalg", "avx512vpopcntdq",
        )
    }

    #[cfg(target_arch = "aarch64")]
    pub fn features() -> Vec<&'static str> {
        detect!(is_aarch64_feature_detected: "neon", "lse", "rdm", "dotprod", "fp16" as "fullfp16")
    }

    /// Widest first. Never empty, since SSE2 and NEON are part of their architectures.
    pub fn isas() -> Vec<Isa> {
        let features = features();
        let runs = |isa: &Isa| isa.required_features().iter().all(|feature| features.contains(feature));
        Isa::ALL.into_iter().rev().filter(runs).collect()
    }

    /// Where the system does not say, no buffer is too long.
    pub fn cache_bytes() -> u64 {
        let size = std::fs::read_to_string("/sys/devices/system/cpu/cpu0/cache/index3/size").unwrap_or_default();
        size.trim()
            .strip_suffix('K')
            .and_then(|kib| kib.parse::<u32>().ok())
            .map_or(u64::MAX, |kib| u64::from(kib) << 10)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_host_comes_first_and_the_rest_narrow() {
        let targets = Target::all_on_host();
        assert_eq!(targets[0], Target::host());
        assert!(targets.is_sorted_by(|wide, narrow| wide.isa.lanes() > narrow.isa.lanes()));
        assert_eq!(targets.last().unwrap().isa.lanes(), 4);
    }
}
