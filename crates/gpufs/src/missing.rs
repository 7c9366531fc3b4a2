//! What this machine lacks of all that gpufs can use, and how to get it.

use std::path::{Path, PathBuf};
use std::{env, fs};

use gpufs_device::Info;
use gpufs_source::find_program;
use nix::unistd::{AccessFlags, access, geteuid};

/// A family of distributions: its names in os-release(5), its command to install, and its packages.
struct Family {
    ids: &'static [&'static str],
    install: &'static str,
    llvm: &'static str,
    loader: &'static str,
    /// AMD's and Intel's.
    drivers: &'static str,
    glslang: &'static str,
}

const DEBIAN: Family = Family {
    ids: &["debian", "ubuntu"],
    install: "apt install",
    llvm: "libllvm19",
    loader: "libvulkan1",
    drivers: "mesa-vulkan-drivers",
    glslang: "glslang-tools",
};
const FEDORA: Family = Family {
    ids: &["fedora", "rhel"],
    install: "dnf install",
    llvm: "llvm-libs",
    loader: "vulkan-loader",
    drivers: "mesa-vulkan-drivers",
    glslang: "glslang",
};
const ARCH: Family = Family {
    ids: &["arch"],
    install: "pacman -S",
    loader: "vulkan-icd-loader",
    drivers: "vulkan-radeon vulkan-intel",
    ..FEDORA
};
const OTHER: Family = Family { ids: &[], install: "install what Debian calls", ..DEBIAN };

const NVIDIA: &str = "0x10de";
const MESA_VENDORS: [(&str, &str); 2] = [("0x1002", "an AMD"), ("0x8086", "an Intel")];

/// A sentence for each thing. `devices` are all that this machine has.
pub fn report(devices: &[&Info]) -> Vec<String> {
    let family = family(&fs::read_to_string("/etc/os-release").unwrap_or_default());
    let get = |package: &str| format!("{} {package}", family.install);
    let mut lines = Vec::new();
    if devices.iter().any(|device| device.name == "cpu" && device.backend == "interpreter")
        && env::var_os("GPUFS_LLVM").is_none_or(|choice| choice.is_empty())
    {
        lines.push(format!("libLLVM, to compile for the CPU: {}, or any other from 15 on", get(family.llvm)));
    }
    let is_gpu = |device: &&Info| device.properties.iter().any(|(key, kind)| key == "gpu_type" && kind != "software");
    if !devices.iter().any(is_gpu) {
        let has_software = devices.iter().any(|device| device.backend == "vulkan");
        let failure = (!has_software).then(|| gpufs_devices::Devices::new(None).open("vulkan").err()).flatten();
        lines.extend(for_gpu(Path::new("/"), family, failure.map(|error| error.to_string()).as_deref()));
    }
    if find_program(&["glslang", "glslangValidator"]).is_none() {
        let languages = if find_program(&["dxc", "slangc"]).is_some() { "GLSL" } else { "GLSL and HLSL" };
        lines.push(format!("glslang, for {languages} (WGSL and SPIR-V need nothing): {}", get(family.glslang)));
    }
    if access("/dev/fuse", AccessFlags::R_OK | AccessFlags::W_OK).is_err() {
        lines.push("/dev/fuse, for mounts: modprobe fuse, or give a container --device /dev/fuse".into());
    } else if !geteuid().is_root() && find_program(&["fusermount3", "fusermount"]).is_none() {
        lines.push(format!("fusermount3, for mounts: {}", get("fuse3")));
    }
    lines
}

fn family(os_release: &str) -> &'static Family {
    let values = os_release.lines().filter_map(|line| line.strip_prefix("ID=").or(line.strip_prefix("ID_LIKE=")));
    let mut ids = values.flat_map(|value| value.trim().trim_matches(['"', '\'']).split(' '));
    ids.find_map(|id| [&DEBIAN, &FEDORA, &ARCH].into_iter().find(|family| family.ids.contains(&id))).unwrap_or(&OTHER)
}

/// Why no GPU is in use. `failure` is why Vulkan has no device at all, if it has none.
fn for_gpu(root: &Path, family: &Family, failure: Option<&str>) -> Vec<String> {
    let get = |package: &str| format!("{} {package}", family.install);
    let text = |path: PathBuf| fs::read_to_string(path).unwrap_or_default().trim().to_owned();
    let displays =
        entries(root.join("sys/bus/pci/devices")).filter(|card| text(card.join("class")).starts_with("0x03"));
    let vendors = Vec::from_iter(displays.map(|card| text(card.join("vendor"))));
    let has = |vendor: &str| vendors.iter().any(|found| found == vendor);
    let is_render =
        |node: &PathBuf| node.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"renderD"));
    let nodes = Vec::from_iter(entries(root.join("dev/dri")).filter(is_render));

    let mut lines = Vec::new();
    if failure.is_some_and(|cause| cause.contains("loader")) {
        lines.push(format!("the Vulkan loader, for GPUs: {}", get(family.loader)));
    }
    if has(NVIDIA) || root.join("dev/nvidiactl").exists() {
        lines.push(
            "a Vulkan driver for an NVIDIA GPU: install NVIDIA's driver with its graphics libraries, and give a \
             container --gpus all and NVIDIA_DRIVER_CAPABILITIES=all"
                .into(),
        );
    } else if let Some((_, maker)) = MESA_VENDORS.iter().find(|(vendor, _)| has(vendor)) {
        let closed = nodes.iter().find(|&node| access(node, AccessFlags::R_OK | AccessFlags::W_OK).is_err());
        lines.push(match closed {
            Some(node) => format!("the right to open {}: join its group, usually `render`", node.display()),
            None if nodes.is_empty() => format!("/dev/dri, for {maker} GPU: give a container --device /dev/dri"),
            None => format!("a Vulkan 1.2 driver for {maker} GPU: {}", get(family.drivers)),
        });
    } else if let Some(cause) = failure {
        let imitation = get(family.drivers);
        lines.push(format!("a GPU ({cause}); `cpu` needs none, and to try `vulkan` without one: {imitation}"));
    }
    lines
}

fn entries(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_distribution_is_known_by_its_own_name_or_its_parents() {
        assert_eq!(family("NAME=Mint\nID=linuxmint\nID_LIKE=\"ubuntu debian\"\n").install, "apt install");
        assert_eq!(family("ID=\"rocky\"\r\nID_LIKE=\"rhel centos fedora\"\r\n").install, "dnf install");
        assert_eq!(family("VERSION_ID=arch\nID=alpine\n").install, OTHER.install);
    }

    #[test]
    fn a_card_that_is_not_in_use_is_traced_to_its_cause() {
        let root = tempfile::tempdir().unwrap();
        let put = |path: &str, text: &str| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text)).unwrap();
        };
        let advice = || for_gpu(root.path(), &ARCH, None).concat();
        put("sys/bus/pci/devices/0/vendor", "0x8086\n");
        put("sys/bus/pci/devices/0/class", "0x060000\n");
        assert_eq!(advice(), "");
        put("sys/bus/pci/devices/0/class", "0x030000\n");
        assert!(advice().starts_with("/dev/dri, for an Intel GPU"));
        put("dev/dri/renderD128", "");
        assert!(advice().ends_with("pacman -S vulkan-radeon vulkan-intel"));
        put("dev/nvidiactl", "");
        assert!(advice().contains("NVIDIA's driver"));
    }
}
