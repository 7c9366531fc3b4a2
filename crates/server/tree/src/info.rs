//! The text of `info`, `desc` and `log`. Scripts depend on every key and on the order of its fields.

use std::fmt::Display;

use gpufs_engine::{
    Addresses, Buffer, BusStatus, Channel, ChannelStatus, KernargLayout, Object, Placement, Queue, Route, Shader,
    Space, limits,
};
use gpufs_limits::{Account, Limit, Meter};
use gpufs_spirv::{Binding, BindingKind, Block, EntryPoint, Interface, Layout, Member};
use gpufs_texture::Descriptor;
use gpufs_wire::RootInfo;

use crate::ctl::MAX_REPLY_BYTES;
use crate::image::Shape;
use crate::image_file::MAX_IMAGE_BYTES;
use crate::text::{line, word};
use crate::tree::{Tree, render_permit};
use crate::{Error, Result};

/// Each member's line repeats its whole path, so a small module can have a vast text.
const MAX_INFO_BYTES: u64 = 64 << 20;

#[derive(Default)]
struct Lines {
    text: String,
    /// No member is added to a longer text.
    room: usize,
}

impl Lines {
    fn add(&mut self, key: impl Display, value: impl Display) {
        self.text += &line(&format!("{key} {value}"));
        self.text.push('\n');
    }

    fn flag(&mut self, key: &str, value: bool) {
        self.add(key, if value { "yes" } else { "no" });
    }
}

fn id_or_none(id: Option<u32>) -> i64 {
    id.map_or(-1, i64::from)
}

pub fn root(tree: &Tree) -> String {
    let (device, usage) = (tree.space.device().clone(), tree.space.usage());
    let devices = tree.engine.devices().map(|device| device.name.clone()).collect();
    let text = RootInfo { device, devices, user: tree.space.user().to_string() }.to_string();
    let mut lines = Lines { text, room: 0 };
    lines.text.extend(tree.supervisor.as_ref().map(|supervisor| supervisor.info()));
    meters(&tree.space).for_each(|meter| lines.add(format_args!("max_{}", meter.kind.name()), meter.limit()));
    lines.add("max_type_depth", gpufs_spirv::MAX_TYPE_DEPTH);
    lines.add("max_reply_bytes", MAX_REPLY_BYTES);
    lines.add("max_image_bytes", MAX_IMAGE_BYTES);
    lines.add("max_pools", limits::MAX_POOLS);
    lines.add("max_kernels", limits::MAX_KERNELS);
    lines.add("max_sets", limits::MAX_SETS);
    lines.add("max_bindings", limits::MAX_BINDINGS);
    lines.add("max_total_bindings", limits::MAX_TOTAL_BINDINGS);
    lines.add("max_constants", limits::MAX_CONSTANTS);
    lines.add("max_guests", limits::MAX_GUESTS);
    lines.add("buffers", usage.buffers);
    lines.add("buffer_bytes", usage.buffer_bytes);
    lines.add("shaders", usage.shaders);
    lines.add("queues", usage.queues);
    lines.add("pools", usage.pools);
    lines.add("running", usage.running);
    lines.text
}

/// The user's limits that can be set, but for a GPU's on a device that is none.
fn meters(space: &Space) -> impl Iterator<Item = &Meter> {
    Limit::ALL.iter().filter_map(|&limit| match limit {
        Limit::GpuMemory => space.own_memory(),
        Limit::GpuRunTime if !space.device().is_gpu() => None,
        _ => Some(space.account().meter(limit)),
    })
}

pub fn desc(space: &Space) -> String {
    let mut lines = Lines::default();
    for pool in space.pools() {
        let Ok(sets) = pool.status() else { continue };
        lines.add("DescPool", pool.id());
        for (index, set) in sets.iter().enumerate() {
            lines.add("Set", index);
            for binding in 0..set.count {
                lines.add(binding, id_or_none(set.buffers.get(&(binding, 0)).copied()));
                for ((_, element), buffer) in set.buffers.range((binding, 1)..=(binding, u32::MAX)) {
                    lines.add(format!("{binding}[{element}]"), buffer);
                }
            }
            for ((binding, element), sampler) in &set.samplers {
                let index = if *element > 0 { format!("[{element}]") } else { String::new() };
                lines.add("Sampler", format!("{binding}{index} {sampler}"));
            }
        }
    }
    lines.text
}

pub fn log(shader: &Shader) -> Result<String> {
    Ok(shader.log()?.iter().map(|message| line(message) + "\n").collect())
}

pub fn object(space: &Space, object: &Object) -> Result<String> {
    let mut lines = Lines::default();
    lines.add("type", object.kind());
    lines.add("id", object.id());
    if let Some(name) = space.name_of(object) {
        lines.add("name", name);
    }
    match object {
        Object::Buffer(buffer) => add_buffer(&mut lines, buffer)?,
        Object::Shader(shader) => add_shader(&mut lines, space.account(), shader)?,
        Object::Queue(queue) => add_queue(&mut lines, queue)?,
        Object::Channel(channel) => add_channel(&mut lines, channel),
    }
    Ok(lines.text)
}

fn add_buffer(lines: &mut Lines, buffer: &Buffer) -> Result<()> {
    let status = buffer.status()?;
    lines.add("size", status.size);
    lines.flag("fixed", status.fixed);
    lines.flag("host", status.placement == Placement::Host);
    lines.flag("resident", matches!(status.bus, BusStatus::Resident { .. }));
    lines.flag("window", matches!(status.bus, BusStatus::Window(_)));
    match status.bus {
        BusStatus::Absent => {}
        BusStatus::Resident { addresses, guests } => {
            add_addresses(lines, addresses);
            guests.iter().for_each(|guest| lines.add("guest", guest));
        }
        BusStatus::Window(window) => {
            add_addresses(lines, window.addresses);
            lines.add("owner", window.owner);
            lines.add("owner_device", window.device);
            let route = match window.route {
                Some(Route::Direct) => "direct",
                Some(Route::Imported) => "imported",
                Some(Route::Staged) => "staged",
                None => "gone",
            };
            lines.add("reach", route);
        }
    }
    lines.add("waiting", status.waiting);
    if let Some(shape) = Shape::of(buffer) {
        lines.add("image", shape);
    }
    buffer.texture().inspect(|texture| lines.add("texture", texture));
    Ok(())
}

fn add_addresses(lines: &mut Lines, addresses: Addresses) {
    lines.add("surface", format!("{:#x}", addresses.surface));
    lines.add("marker", format!("{:#x}", addresses.marker));
}

fn add_queue(lines: &mut Lines, queue: &Queue) -> Result<()> {
    let status = queue.status()?;
    lines.add("packets", status.packets);
    lines.add("state", if status.reason.is_some() { "stopped" } else { "running" });
    status.reason.iter().for_each(|reason| lines.add("reason", reason));
    status.reason.iter().for_each(|reason| lines.add("cause", &reason.cause));
    lines.add("write_index", status.write_index);
    lines.add("read_index", status.read_index);
    lines.add("completed", status.completed);
    status.awaited.iter().for_each(|marker| lines.add("waiting_for", format!("{marker:#x}")));
    Ok(())
}

fn add_channel(lines: &mut Lines, channel: &Channel) {
    let ChannelStatus { addresses, completed, reason } = channel.status();
    lines.add("version", gpufs_wire::channel::VERSION);
    lines.add("addresses", format!("{:#x} {:#x}", addresses.start, addresses.end));
    lines.add("state", if reason.is_some() { "stopped" } else { "running" });
    reason.iter().for_each(|reason| lines.add("reason", reason));
    lines.add("completed", completed);
}

fn add_shader(lines: &mut Lines, account: &Account, shader: &Shader) -> Result<()> {
    let status = shader.status()?;
    lines.add("size", status.size);
    lines.flag("compiled", status.compiled);
    lines.add("pool", id_or_none(status.pool));
    lines.add("running", status.running);
    lines.add("runs", status.timings.runs);
    lines.add("last_ns", status.timings.last.as_nanos());
    lines.add("total_ns", status.timings.total.as_nanos());
    // A module that is missing or broken has no interface to show; `c` says what is wrong with it.
    if let Ok(interface) = shader.interface() {
        let _permit = render_permit(account)?;
        lines.room = account.meter(Limit::Memory).room().min(MAX_INFO_BYTES) as usize;
        add_interface(lines, &interface);
        if lines.text.len() > lines.room {
            drop(account.overhead(lines.text.len())?);
            return Err(Error::new(libc::EFBIG, format!("the shader's info would pass {} bytes", lines.room)));
        }
    }
    Ok(())
}

fn add_interface(lines: &mut Lines, interface: &Interface) {
    for constant in &interface.constants {
        let value = constant.scalar.format(constant.value);
        lines.add("constant", format!("{} {} {} {value}", constant.id, word(&constant.name), constant.scalar));
    }
    for entry in &interface.entries {
        let [x, y, z] = entry.workgroup_size;
        lines.add("entry", word(&entry.name));
        lines.add("workgroup_size", format!("{x} {y} {z}"));
        entry.bindings.iter().for_each(|binding| add_binding(lines, binding));
        if let Some(block) = &entry.push {
            lines.add("push", format!("{} {}", name(block), block.size()));
            add_members(lines, "", 0, &block.members);
        }
        add_kernargs(lines, entry);
    }
}

fn add_kernargs(lines: &mut Lines, entry: &EntryPoint) {
    let layout = KernargLayout::of(entry);
    lines.add("kernarg_size", layout.size);
    for (index, used) in (0..).zip(&entry.bindings) {
        let (set, binding) = (used.set, used.label());
        lines.add("kernarg", format!("{} binding {set} {binding}", index * KernargLayout::BINDING_BYTES));
    }
    for (index, used) in (0..).zip(entry.bindings.iter().filter(|used| used.kind.is_opaque())) {
        let offset = layout.descriptors_offset + index * Descriptor::BYTES as u64;
        lines.add("kernarg", format!("{offset} descriptor {} {}", used.set, used.label()));
    }
    if entry.push.is_some() {
        lines.add("kernarg", format!("{} push", layout.push_offset));
    }
}

fn name(block: &Block) -> String {
    word(block.name().unwrap_or_default())
}

fn add_binding(lines: &mut Lines, used: &Binding) {
    let kind = match used.kind {
        BindingKind::Storage => "storage",
        BindingKind::Uniform => "uniform",
        BindingKind::Image(_) => "image",
        BindingKind::Sampler => "sampler",
        BindingKind::Combined(_) => "combined",
    };
    let access = match (used.readable, used.writable) {
        (true, true) => "rw",
        (true, false) => "r",
        (false, true) => "w",
        (false, false) => "-",
    };
    let (Binding { set, block, .. }, binding) = (used, used.label());
    lines.add("binding", format!("{set} {binding} {} {} {kind} {access}", name(block), block.size()));
    used.kind.image().inspect(|image| lines.add("image", image));
    add_members(lines, "", 0, &block.members);
}

/// A member with no name goes by its position, as it does in `set`.
fn add_members(lines: &mut Lines, prefix: &str, base: u64, members: &[Member]) {
    for (position, member) in members.iter().enumerate() {
        let name = if member.name.is_empty() { position.to_string() } else { word(&member.name) };
        add_member(lines, &format!("{prefix}{name}"), base.saturating_add(member.offset), &member.layout);
    }
}

/// One line for the value, then lines for its parts where the type does not place them.
fn add_member(lines: &mut Lines, path: &str, offset: u64, layout: &Layout) {
    if lines.text.len() > lines.room {
        return;
    }
    let spacing = match layout {
        Layout::Struct(members) => return add_members(lines, &format!("{path}."), offset, members),
        Layout::Scalar(_) | Layout::Vector { .. } => String::new(),
        Layout::Matrix { stride, row_major: true, .. } => format!(" stride {stride} row_major"),
        Layout::Matrix { stride, .. } | Layout::Array { stride, .. } => format!(" stride {stride}"),
    };
    lines.add("member", format!("{path} {offset} {}{spacing}", word(&layout.to_string())));
    if let Layout::Array { element, .. } = layout
        && !matches!(**element, Layout::Scalar(_) | Layout::Vector { .. })
    {
        add_member(lines, &format!("{path}[0]"), offset, element);
    }
}
