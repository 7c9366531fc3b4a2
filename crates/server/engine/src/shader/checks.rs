//! What a shader's ctl tells the `check` device. Other devices ignore it.

use gpufs_wire::{BackendType, LimitSet, Rule};

use super::Shader;
use crate::error::{Result, check_count};
use crate::limits::MAX_RULES;

impl Shader {
    /// Turns the findings that match into warnings.
    pub fn allow(&self, rule: Rule) -> Result<()> {
        let mut state = self.state()?;
        if self.is_checked() && !state.source.checks.allowed.contains(&rule) {
            check_count("rules", state.source.checks.allowed.len() as u64 + 1, MAX_RULES as u64)?;
            state.recharge(rule.bytes())?;
            state.edit_source("the list of rules").checks.allowed.push(rule);
        }
        Ok(())
    }

    /// Says that the program has enabled robust buffer access.
    pub fn set_robust(&self) -> Result<()> {
        let mut state = self.state()?;
        if self.is_checked() && !state.source.checks.is_robust {
            state.edit_source("robust access").checks.is_robust = true;
        }
        Ok(())
    }

    pub fn set_limits(&self, limits: LimitSet) -> Result<()> {
        let mut state = self.state()?;
        if self.is_checked() && state.source.checks.limits != Some(limits) {
            state.edit_source("the choice of limits").checks.limits = Some(limits);
        }
        Ok(())
    }

    fn is_checked(&self) -> bool {
        self.port.device.backend_type == BackendType::Checker
    }
}
