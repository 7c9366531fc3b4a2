//! The loader, what each GPU can do, and a user's `VkDevice`.

mod adapter;
mod describe;
pub mod direct;
pub mod exit;
mod features;
mod instance;
mod logical;
mod matrices;
mod report;

pub use adapter::{Adapter, Family};
pub use logical::Logical;
