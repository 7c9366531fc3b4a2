//! A Vulkan 1.3 driver for compute and transfer, as a face on the library. `docs/driver.md` is its manual.
//!
//! | Vulkan's | is |
//! |---|---|
//! | `VkDeviceMemory`, `VkBuffer` | a buffer; a range of its bus addresses |
//! | `VkImage`, a view | such a range with a texture in it; a descriptor |
//! | `VkPipeline` | a kernel's handle, and where each of its arguments comes from |
//! | `VkCommandBuffer` | packets and their kernargs |
//! | `VkQueue` | a queue. A barrier is the barrier bit of the next dispatch |
//! | `VkFence`, `VkSemaphore`, `VkEvent` | a marker |
//!
//! Each command is a function of the same name, which only `table` refers to. Their `unsafe` blocks rest on Vulkan's rules
//! of valid usage: that a pointer has as many elements as its count says, and that a handle is alive.

mod abi;
mod command;
mod descriptor;
mod device;
mod error;
mod findings;
mod image;
mod instance;
mod memory;
mod module;
mod physical;
mod pipeline;
mod pool;
mod private_data;
mod query;
mod queue;
mod settings;
mod sync;
mod table;
mod unsupported;
mod uploads;
