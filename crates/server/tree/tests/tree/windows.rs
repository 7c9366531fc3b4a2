//! Windows on resident buffers, across users and devices.

use std::sync::Arc;

use gpufs_device::{Cancel, Capabilities, Command, Compiled, Context, Device, Memory, Region, Result, Submission};
use gpufs_engine::Engine;
use gpufs_tree::Server;
use gpufs_wire::Sharing;
use libc::{EINVAL, ENOSPC, ESTALE};

use crate::addresses::MOVE;
use crate::queues::rig::eventually;
use crate::support::*;

/// The cpu device under another name, which reaches no memory but what it allocates.
struct Island<T>(T, Capabilities);

impl Device for Island<Arc<dyn Device>> {
    fn info(&self) -> &Capabilities {
        &self.1
    }

    fn open(&self, account: &Arc<gpufs_device::Account>) -> Result<Arc<dyn Context>> {
        Ok(Arc::new(Island(self.0.open(account)?, self.1.clone())))
    }
}

impl Context for Island<Arc<dyn Context>> {
    fn allocate(&self, len: u64) -> Result<Arc<dyn Memory>> {
        self.0.allocate(len)
    }

    fn import(&self, _: Arc<Region>, _: u64) -> Result<Option<Arc<dyn Memory>>> {
        Ok(None)
    }

    fn reach(&self, _: &Arc<dyn Memory>) -> Result<Option<Arc<dyn Memory>>> {
        Ok(None)
    }

    fn build(&self, request: &gpufs_device::BuildRequest) -> Result<Compiled> {
        self.0.build(request)
    }

    fn submit(&self, batch: Vec<Command>, cancel: &Cancel) -> Result<Box<dyn Submission>> {
        self.0.submit(batch, cancel)
    }
}

fn two_devices() -> Server {
    let island = Island(cpu(), Capabilities { name: "island".into(), ..cpu().info().clone() });
    Server::new(Engine::new(vec![cpu(), Arc::new(island)]))
}

#[test]
fn a_window_is_part_of_its_buffer() {
    let [ann, bob, _] = three_users();
    ann.ok("ctl", "n b 264 host");
    ann.put("0/buffer", &[b'.'; 264]).unwrap();
    let (surface, marker) = ann.resident(0, "bob");
    assert_eq!(bob.window(4, (surface + 256, marker)).unwrap(), "0");
    bob.put("0/buffer", b"abc").unwrap();
    fails_with(bob.hold("0/buffer").write(1, b"long"), ENOSPC, "fixed size of 4");
    assert_eq!((&ann.get("0/buffer")[255..], &bob.get("0/buffer")[..]), (&b".abc\0...."[..], &b"abc\0"[..]));

    let start = "type buffer\nid 0\nsize 4\nfixed yes\nhost yes\nresident no\nwindow yes";
    let device = ann.value("info", "device");
    let reach = if device == "cpu" { "direct".into() } else { ann.value("info", "host_buffers") };
    let end = format!("owner ann\nowner_device {device}\nreach {reach}\nwaiting 0");
    assert_eq!(bob.cat("0/info"), format!("{start}\nsurface {:#x}\nmarker {marker:#x}\n{end}\n", surface + 256));
    assert_eq!([ann.number("info", "buffer_bytes"), bob.number("info", "buffer_bytes")], [264, 0]);
    let shared = bob.share("0/buffer", Sharing::Map).unwrap().unwrap();
    assert_eq!((shared.offset, shared.len), (256, 4));

    for (command, change) in [("resident eve", "made resident"), ("evict", "evicted"), ("size 2", "resized")] {
        fails(bob.echo("0/ctl", command), EINVAL, &format!("buffer 0 is a window, which cannot be {change}"));
    }
    bob.ok("ctl", "d 0");
    ann.ok("0/ctl", "wait 0");
    assert_eq!(ann.hold("bus").read(surface + 256, 3).unwrap(), b"abc");
}

#[test]
fn a_window_must_fit_and_name_its_own_marker() {
    let sh = Shell::new();
    sh.ok("ctl", "n b 512\nn b 4");
    let ((surface, marker), (_, other)) = (sh.resident(0, ""), sh.resident(1, ""));
    for (size, offset) in [(513, 0), (257, 256), (u64::MAX, 256)] {
        fails_with(sh.window(size, (surface + offset, marker)), ENOSPC, "pass the end of their buffer");
    }
    fails(sh.window(4, (surface + 4, marker)), EINVAL, "offset 4 is not a multiple of 256");
    fails_with(sh.window(4, (marker, surface)), EINVAL, "is a marker's, not a surface's");
    for wrong in [0, other, surface, marker + 4] {
        fails_with(sh.window(4, (surface, wrong)), EINVAL, "is not the marker of the buffer");
    }
    assert_eq!(sh.number("info", "buffers"), 2);
}

#[test]
fn a_window_never_comes_back_once_its_buffer_has_left() {
    for (path, commands) in [("0/ctl", "evict"), ("ctl", "d 0\nn b 4 host"), ("0/ctl", "resident")] {
        let [ann, bob, _] = three_users();
        let bob = bob.loaded(&COUNT, &[0]);
        ann.ok("ctl", "n b 4 host");
        bob.window(4, ann.resident(0, "bob")).unwrap();
        bob.ok("ctl", "b 2 0 0 0");
        ann.ok(path, commands);
        ann.resident(0, "bob");

        fails_with(bob.hold("2/buffer").read(0, 4), ESTALE, "the buffer at 0x");
        fails_with(bob.hold("2/buffer").write(0, b"x"), ESTALE, "the buffer at 0x");
        fails_with(bob.hold("2/marker").read(0, 4), ESTALE, "the buffer at 0x");
        fails_with(bob.echo("2/marker", "1"), ESTALE, "the buffer at 0x");
        fails_with(bob.echo("1/ctl", "r main"), ESTALE, "set 0 binding 0 (Data): the buffer at 0x");
        for path in ["2/buffer", "2/marker"] {
            fails_with(bob.share(path, Sharing::Map), ESTALE, "the buffer at 0x");
        }
        assert_eq!(bob.value("2/info", "reach"), "gone");
        assert_eq!((ann.words("0/buffer"), &*ann.cat("0/marker")), (vec![0], "0\n"));
    }
}

#[test]
fn shaders_work_through_a_window_by_every_route() {
    // Two bindings of the same words, and counts that are read from them too.
    let shader = glsl(
        "layout(binding = 0) coherent buffer A { int a[]; }; layout(binding = 1) coherent buffer B { int b[]; };
        void main() { uint i = gl_WorkGroupID.x; a[64 + i] += 10; b[i] *= 2; }",
    );
    let server = two_devices();
    let routes = [("cpu", "cpu", "direct"), ("cpu", "island", "staged"), ("island", "cpu", "direct")];
    for (index, (home, away, reach)) in routes.into_iter().enumerate() {
        for placement in ["", "host"] {
            let (owner, guest) = (format!("ann{index}{placement}"), format!("bob{index}{placement}"));
            let (ann, bob) = (Shell::attach(&server, &owner, home), Shell::attach(&server, &guest, away));
            ann.ok("ctl", &format!("n b 528 {placement}"));
            ann.hold("0/buffer").write(256, &bytes(&[3, 1, 1])).unwrap();
            ann.hold("0/buffer").write(512, &bytes(&[1, 2, 3, 4])).unwrap();
            let (surface, marker) = ann.resident(0, &guest);

            let bob = bob.loaded(&shader, &[]);
            bob.window(272, (surface + 256, marker)).unwrap();
            bob.ok("ctl", "b 2 0 0 0\nb 2 0 0 1 256 16");
            bob.ok("1/ctl", "r main @2");
            assert_eq!(ann.words("0/buffer")[128..], [22, 24, 26, 4], "{home} to {away} {placement}");
            assert_eq!([bob.value("2/info", "reach"), bob.value("2/info", "owner_device")], [reach, home]);
        }
    }
}

#[test]
fn host_buffers_work_on_a_device_that_cannot_import_them() {
    let sh = Shell::attach(&two_devices(), "ann", "island").loaded(&COUNT, &[]);
    sh.ok("ctl", "n b 7 host\nb 2 0 0 0");
    sh.put("2/buffer", b"\0\0\0\0end").unwrap();
    sh.ok("1/ctl", "r main 258");
    assert_eq!(sh.get("2/buffer"), b"\x02\x01\0\0end");
}

#[test]
fn lookup_tries_this_device_and_then_the_others() {
    let server = two_devices();
    let [here, there] = ["cpu", "island"].map(|device| Shell::attach(&server, "ann", device));
    for (sh, size) in [(&here, 1), (&there, 2)] {
        sh.ok("ctl", &format!("n b {size}"));
        sh.ok("0/ctl", "name frame\nresident");
    }
    let sizes = || [&here, &there].map(|sh| sh.ask("ctl", "lookup frame").unwrap()[..1].to_owned());
    assert_eq!(sizes(), ["1", "2"]);
    here.ok("0/ctl", "evict");
    assert_eq!(sizes(), ["2", "2"]);
}

#[test]
fn addresses_reach_a_staged_window() {
    let server = two_devices();
    let (owner, island) = (Shell::attach(&server, "ann", "cpu"), Shell::attach(&server, "ann", "island"));
    owner.ok("ctl", "n b 264");
    owner.hold("0/buffer").write(256, &bytes(&[7, 0])).unwrap();
    let (surface, marker) = owner.resident(0, "");
    let island = island.loaded(&MOVE, &[0]);
    island.window(8, (surface + 256, marker)).unwrap();
    island.ok("1/ctl", &format!("set from {}\nset to {}\nr main", surface + 256, surface + 260));
    assert_eq!((island.value("2/info", "reach"), &owner.words("0/buffer")[64..]), ("staged".into(), &[-7, 7][..]));
}

#[test]
fn a_staged_run_waits_for_one_that_may_write_its_bytes_by_address() {
    let module = glsl(
        "#extension GL_EXT_buffer_reference : require
        layout(buffer_reference, buffer_reference_align = 4) coherent buffer Words { uint v[]; };
        layout(push_constant) uniform Push { Words words; };
        void main() { atomicExchange(words.v[1], 1); while (atomicAdd(words.v[2], 0) == 0) {} words.v[0] = 10; }",
    );
    let server = two_devices();
    let owner = Shell::attach(&server, "ann", "cpu").loaded(&module, &[0; 3]);
    let (island, addresses) = (Shell::attach(&server, "ann", "island").loaded(&COUNT, &[]), owner.resident(0, ""));
    std::thread::scope(|scope| {
        scope.spawn(|| owner.ok("1/ctl", &format!("set words {}\nr main", addresses.0)));
        eventually(|| owner.words("0/buffer")[1] == 1);
        island.window(4, addresses).unwrap();
        island.ok("ctl", "b 2 0 0 0");
        scope.spawn(|| island.ok("1/ctl", "r main"));
        eventually(|| island.number("1/info", "running") + island.number("1/info", "runs") == 1);
        std::thread::sleep(std::time::Duration::from_millis(20));
        owner.hold("0/buffer").write(8, &[1]).unwrap();
    });
    assert_eq!(owner.words("0/buffer")[0], 11);
}
