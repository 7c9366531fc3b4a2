//! The commands for graphics. Programs insist that they exist. Each fails, and says so the first time.

use std::sync::Once;

use ash::vk;

use crate::abi::{Command, Unused};
use crate::command::CommandBuffer;
use crate::error::say;

const REFUSED: vk::Result = vk::Result::ERROR_FEATURE_NOT_PRESENT;

fn complain(once: &Once, name: &str) {
    once.call_once(|| say(format_args!("{name} is not supported: the Vulkan driver runs compute shaders only")));
}

/// `FUNCTION: NAME...;`, where the function makes the command's closure of one that complains.
macro_rules! stubs {
    ($wanted:ident, $($kind:ident: $($name:ident)*;)*) => {
        match $wanted {
            $($(stringify!($name) => {
                fn refuse() {
                    static ONCE: Once = Once::new();
                    complain(&ONCE, stringify!($name));
                }
                Some($kind(refuse))
            })*)*
            _ => None,
        }
    };
}

type Function = unsafe extern "system" fn();

fn fails(refuse: impl Fn() + Copy) -> Function {
    let command = move |_: Unused| {
        refuse();
        REFUSED
    };
    command.address()
}

fn fails_recording(refuse: impl Fn() + Copy) -> Function {
    let command = move |commands: &CommandBuffer| {
        refuse();
        commands.recording.lock().has_failed = true;
    };
    command.address()
}

/// Its handles must be null afterwards.
fn fails_pipelines(refuse: impl Fn() + Copy) -> Function {
    let command = move |_: Unused, _: Unused, count: u32, _: Unused, _: Unused, out: *mut vk::Pipeline| {
        refuse();
        // SAFETY: the program's array has room for that many.
        unsafe { out.write_bytes(0, count as usize) };
        REFUSED
    };
    command.address()
}

pub fn stub(name: &str) -> Option<Function> {
    stubs! { name,
        fails_pipelines: vkCreateGraphicsPipelines;
        fails:
            vkQueueBindSparse vkCreateSamplerYcbcrConversion vkGetPhysicalDeviceSurfaceCapabilities
            vkGetPhysicalDevicePresentRectangles vkCreateSwapchain vkGetSwapchainImages vkAcquireNextImage
            vkAcquireNextImage2 vkQueuePresent vkGetDeviceGroupSurfacePresentModes;
        fails_recording:
            vkCmdSetLineWidth vkCmdSetDepthBias vkCmdSetBlendConstants
            vkCmdSetDepthBounds vkCmdSetStencilCompareMask vkCmdSetStencilWriteMask vkCmdSetStencilReference
            vkCmdBindIndexBuffer vkCmdBindVertexBuffers vkCmdDraw vkCmdDrawIndexed vkCmdDrawIndirect
            vkCmdDrawIndexedIndirect vkCmdClearAttachments vkCmdResolveImage vkCmdBeginQuery vkCmdEndQuery
            vkCmdDrawIndirectCount vkCmdDrawIndexedIndirectCount vkCmdResolveImage2
            vkCmdSetCullMode vkCmdSetFrontFace vkCmdSetPrimitiveTopology
            vkCmdSetViewportWithCount vkCmdSetScissorWithCount vkCmdBindVertexBuffers2 vkCmdSetDepthTestEnable
            vkCmdSetDepthWriteEnable vkCmdSetDepthCompareOp vkCmdSetDepthBoundsTestEnable vkCmdSetStencilTestEnable
            vkCmdSetStencilOp vkCmdSetRasterizerDiscardEnable vkCmdSetDepthBiasEnable vkCmdSetPrimitiveRestartEnable;
    }
}
