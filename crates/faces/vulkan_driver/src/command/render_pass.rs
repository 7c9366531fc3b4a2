//! Render passes that draw nothing, and so only clear their attachments. That is how WebGPU runtimes zero a texture.

use std::sync::Arc;

use ash::vk::{self, AttachmentLoadOp as Load, ImageAspectFlags as Aspect};

use super::image::{clear_colour, clear_depth_stencil};
use super::{CommandBuffer, Recording};
use crate::abi::{Handle, Out, Unused, create, extension, items};
use crate::error::Result;
use crate::image::view::View;

pub struct RenderPass {
    /// The aspects that it clears in each attachment.
    clears: Vec<Aspect>,
    view_mask: u32,
}

pub struct Framebuffer {
    views: Vec<Arc<View>>,
    layers: u32,
}

/// The two versions of its structures have the same names for the same things.
macro_rules! clears {
    ($info:expr) => {{
        // SAFETY: these are the program's counted arrays.
        let (attachments, used) = unsafe {
            let used = items($info.p_subpasses, $info.subpass_count).iter().flat_map(|subpass| {
                let colours = items(subpass.p_color_attachments, subpass.color_attachment_count);
                colours.iter().chain(items(subpass.p_depth_stencil_attachment, 1)).map(|it| it.attachment)
            });
            (items($info.p_attachments, $info.attachment_count), Vec::from_iter(used))
        };
        Vec::from_iter((0..).zip(attachments).map(|(index, attachment)| {
            let aspects =
                |load, aspects| if load == Load::CLEAR && used.contains(&index) { aspects } else { Aspect::NONE };
            aspects(attachment.load_op, Aspect::COLOR | Aspect::DEPTH)
                | aspects(attachment.stencil_load_op, Aspect::STENCIL)
        }))
    }};
}

pub fn create_render_pass(
    _: Unused,
    info: &vk::RenderPassCreateInfo,
    _: Unused,
    out: Out<Handle<RenderPass>>,
) -> Result {
    let multiview = extension::<vk::RenderPassMultiviewCreateInfo>(info);
    // SAFETY: it is the program's counted array.
    let masks = multiview.map_or(&[][..], |it| unsafe { items(it.p_view_masks, it.subpass_count) });
    create(out, RenderPass { clears: clears!(info), view_mask: masks.iter().fold(0, |all, mask| all | mask) })
}

pub fn create_render_pass2(
    _: Unused,
    info: &vk::RenderPassCreateInfo2,
    _: Unused,
    out: Out<Handle<RenderPass>>,
) -> Result {
    // SAFETY: it is the program's counted array.
    let view_mask = unsafe { items(info.p_subpasses, info.subpass_count) }.iter().fold(0, |all, it| all | it.view_mask);
    create(out, RenderPass { clears: clears!(info), view_mask })
}

pub fn get_render_area_granularity(_: Unused, _: Unused, out: Out<vk::Extent2D>) {
    out.write(vk::Extent2D { width: 1, height: 1 });
}

/// # Safety
/// It is a counted array of the program's handles.
unsafe fn views(first: *const vk::ImageView, count: u32) -> Vec<Arc<View>> {
    // SAFETY: the caller's promise.
    unsafe { items(first, count).iter().map(|&view| Handle::<View>::of(view).share()).collect() }
}

pub fn create_framebuffer(
    _: Unused,
    info: &vk::FramebufferCreateInfo,
    _: Unused,
    out: Out<Handle<Framebuffer>>,
) -> Result {
    let count = if info.flags.contains(vk::FramebufferCreateFlags::IMAGELESS) { 0 } else { info.attachment_count };
    // SAFETY: one that is not imageless has that many.
    create(out, Framebuffer { views: unsafe { views(info.p_attachments, count) }, layers: info.layers })
}

/// The part of each attachment that a pass covers.
struct Region {
    area: vk::Rect2D,
    layers: u32,
    view_mask: u32,
}

impl Recording {
    fn clear_attachment(&mut self, view: &View, aspects: Aspect, value: &vk::ClearValue, region: &Region) {
        let vk::Rect2D { offset, extent } = region.area;
        let in_mask = (0..u32::BITS).filter(|layer| region.view_mask >> layer & 1 == 1);
        let layers = Vec::from_iter(in_mask.chain(0..if region.view_mask == 0 { region.layers } else { 0 }));
        for target in view.targets.iter().filter(|target| aspects.contains(target.aspect)) {
            let class = target.format.class();
            // SAFETY: the aspect says which member the program has set.
            let colour = unsafe {
                match target.aspect {
                    Aspect::COLOR => clear_colour(&value.color.uint32, class),
                    _ => clear_depth_stencil(&value.depth_stencil, class),
                }
            };
            let mut texel = vec![0; target.format.bytes() as usize];
            target.format.encode(colour, &mut texel);
            let ([width, height], bytes) = (target.size.map(u64::from), texel.len() as u64);
            let (rows, run) = match u64::from(extent.width) {
                run if run == width => (1, run * u64::from(extent.height)),
                run => (extent.height.into(), run),
            };
            for (&layer, row) in layers.iter().flat_map(|layer| (0..rows).map(move |row| (layer, row))) {
                let first = (u64::from(layer) * height + offset.y as u64 + row) * width + offset.x as u64;
                self.repeat(&texel, target.address + first * bytes, run * bytes);
            }
        }
    }
}

pub fn cmd_begin_render_pass(commands: &CommandBuffer, info: &vk::RenderPassBeginInfo) {
    // SAFETY: these are the program's handles and counted arrays.
    let (pass, framebuffer, given, values) = unsafe {
        let given = extension::<vk::RenderPassAttachmentBeginInfo>(info);
        let given = given.map_or(Vec::new(), |it| views(it.p_attachments, it.attachment_count));
        let values = items(info.p_clear_values, info.clear_value_count);
        (Handle::<RenderPass>::of(info.render_pass), Handle::<Framebuffer>::of(info.framebuffer), given, values)
    };
    let region = Region { area: info.render_area, layers: framebuffer.layers, view_mask: pass.view_mask };
    for ((view, &aspects), value) in framebuffer.views.iter().chain(&given).zip(&pass.clears).zip(values) {
        commands.recording.lock().clear_attachment(view, aspects, value, &region);
    }
}

pub fn cmd_begin_rendering(commands: &CommandBuffer, info: &vk::RenderingInfo) {
    let region = Region { area: info.render_area, layers: info.layer_count, view_mask: info.view_mask };
    let lists = [
        (Aspect::COLOR, info.p_color_attachments, info.color_attachment_count),
        (Aspect::DEPTH, info.p_depth_attachment, 1),
        (Aspect::STENCIL, info.p_stencil_attachment, 1),
    ];
    for (aspect, first, count) in lists.into_iter().filter(|_| !info.flags.contains(vk::RenderingFlags::RESUMING)) {
        // SAFETY: it is the program's counted array, or null.
        for attachment in unsafe { items(first, count) }.iter().filter(|it| it.load_op == Load::CLEAR) {
            // SAFETY: it is the program's handle, or null.
            if let Some(view) = unsafe { Handle::<View>::optional(attachment.image_view) } {
                commands.recording.lock().clear_attachment(&view, aspect, &attachment.clear_value, &region);
            }
        }
    }
}
