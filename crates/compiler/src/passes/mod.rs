//! Rewrites of the IR.

pub mod math;
