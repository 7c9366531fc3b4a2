//! The variables that `gpufs exec` sets. The library reads `GPUFS` and `GPUFS_TOKEN`.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use gpufs_wire::{Checks, ChecksError};

pub struct Settings {
    /// The empty name is a server's default device, or with no server `cpu`.
    pub device: String,
    pub claims_graphics: bool,
    /// A file that gets a line for each finding.
    pub findings: Option<PathBuf>,
}

fn given(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

fn text(name: &str) -> Option<String> {
    given(name).map(|value| value.to_string_lossy().trim().to_owned())
}

/// Whether a `vulkan` device in this process would do without the loader, which has called this driver.
pub fn lists_drivers() -> bool {
    given(gpufs_wire::VULKAN_DRIVERS_VARIABLE).is_some()
}

/// What `check` is told about every shader.
pub fn checks() -> Result<Checks, ChecksError> {
    let allowed =
        text("GPUFS_ALLOW").unwrap_or_default().split_whitespace().map(str::parse).collect::<Result<_, _>>()?;
    Ok(Checks { allowed, is_robust: false, limits: text("GPUFS_LIMITS").map(|name| name.parse()).transpose()? })
}

impl Settings {
    /// Whether the device is a `vulkan` one in this process.
    pub fn embeds_gpu(&self) -> bool {
        given("GPUFS").is_none() && self.device.starts_with("vulkan")
    }

    pub fn from_env() -> Self {
        Self {
            device: text("GPUFS_DEVICE").unwrap_or_default(),
            claims_graphics: text("GPUFS_CLAIM_GRAPHICS").is_some_and(|value| value != "0"),
            findings: given("GPUFS_FINDINGS").map(PathBuf::from),
        }
    }
}
