"""The Vulkan driver as programs meet it: through Khronos's loader and its validation layer, under `gpufs exec`."""

import os
import re
import shutil
import signal
import subprocess
import xml.etree.ElementTree as ET

import pytest
from driver_cases import CORE, LAVAPIPE, ON_LAVAPIPE, lavapipe_manifest, said
from harness import PATIENCE, until
from installation import run


@pytest.mark.parametrize("case", CORE)
@pytest.mark.parametrize(
    "way", ["cpu", pytest.param("check", marks=pytest.mark.long), pytest.param("socket", marks=pytest.mark.long)]
)
def test_the_core(gpufs, execute, way, case):
    options = ["--connect", gpufs.serve("--device", "cpu")[1]] if way == "socket" else ["--device", way]
    done = execute(*options, CORE[case], case, GPUFS_CLAIM_GRAPHICS=str(int("render" in case)))
    assert done.returncode == 0, done.stderr
    assert way == "check" or not done.stderr


@pytest.mark.long
@pytest.mark.parametrize("case", ON_LAVAPIPE)
def test_lavapipe_agrees(built, case):
    run(CORE[case], case, cwd=built, env=os.environ | {"VK_DRIVER_FILES": lavapipe_manifest()})


@pytest.fixture
def lavapipe(gpufs):
    """The machine's only driver, for what is started afterwards."""
    gpufs.env["VK_DRIVER_FILES"] = lavapipe_manifest()


@pytest.mark.long
@pytest.mark.parametrize("case", CORE)
def test_the_core_on_the_vulkan_device(gpufs, lavapipe, execute, case):
    """The cases take turns: in the program, there with staged memory, and through a server."""
    turn = list(CORE).index(case)
    gpufs.env["GPUFS_VULKAN_WITHOUT"] = "mapping,import,aliasing" if turn % 3 == 1 else ""
    options = ["--connect", gpufs.serve("--device", "vulkan")[1]] if turn % 3 == 2 else ["--device", "vulkan"]
    done = execute(*options, CORE[case], case, GPUFS_CLAIM_GRAPHICS=str(int("render" in case)))
    assert (done.returncode, done.stderr) == (0, "")


def described(text):
    """The fields of vulkaninfo's first device, and the sizes of its heaps."""
    return dict(reversed(re.findall(r"^\s*(\w+) += (.*)$", text, re.M))), re.findall(r"\bsize += (\d+)", text)


def test_a_program_is_told_of_the_gpu_itself(gpufs, lavapipe, execute):
    own, _ = described(run("vulkaninfo", env=gpufs.env))
    ours, heaps = described(execute("--device", "vulkan", "vulkaninfo").stdout)
    assert (ours["deviceName"], len(heaps)) == (f"{own['deviceName']} (gpufs)", 1)
    same = """vendorID deviceID deviceType driverID driverVersion subgroupSize maxComputeSharedMemorySize
        maxImageDimension2D bufferDeviceAddress shaderDenormPreserveFloat32 shaderRoundingModeRTEFloat16
        shaderDenormFlushToZeroFloat16 integerDotProduct4x8BitPackedSignedAccelerated""".split()  # noqa: SIM905
    assert {name: ours[name] for name in same} == {name: own[name] for name in same}


def test_a_gpus_own_memory_is_a_heap_within_the_users_limit(gpufs, lavapipe, execute):
    gpufs.env["GPUFS_VULKAN_WITHOUT"] = "mapping"
    address = gpufs.serve("--device", "vulkan", "--limit", "memory=512M", "--limit", "gpu_memory=256M")[1]
    assert described(execute("--connect", address, "vulkaninfo").stdout)[1] == [str(256 << 20), str(512 << 20)]


def test_a_driver_that_does_not_load_is_named(gpufs, lavapipe, execute):
    broken = gpufs.folder / "broken.json"
    broken.write_text('{"ICD": {"library_path": "./nothing.so"}}')
    for listed, words in [(broken, "nothing.so: cannot open"), ("", "needs GPUFS_VULKAN_DRIVERS")]:
        done = execute("--device", "vulkan", "env", f"GPUFS_VULKAN_DRIVERS={listed}", "./ours", "prints", "plain")
        assert words in said(done, 1)


def test_every_command_of_the_core_exists(execute):
    registry = ET.parse("/usr/share/vulkan/registry/vk.xml").getroot()
    core = [feature for feature in registry.iter("feature") if "vulkan" in feature.get("api").split(",")]
    versions = [feature for feature in core if float(feature.get("number")) <= 1.3]
    names = {command.get("name") for feature in versions for command in feature.iter("command")}
    first = {it.findtext("proto/name"): it.findtext("param/type") for it in registry.find("commands")}
    wanted = [name for name in names if first[name] in ("VkDevice", "VkQueue", "VkCommandBuffer")]
    done = execute("./ours", "commands_exist", "plain", stdin=" ".join(wanted))
    assert (done.returncode, done.stdout, len(wanted) > 180) == (0, "", True)


def test_matrices_are_offered_where_they_are_fast_or_asked_for(gpufs, execute, built):
    case = ["./ours", "matrix_shapes"]
    plain = execute(*case)
    assert (plain.returncode, plain.stdout) == (0, "")
    shapes = "16x8x16:f16,f16,f32,f32 8x8x32:i8,u8,i32,i32,saturating"
    assert (
        execute("--device", "check", *case, GPUFS_MATRIX_SHAPES=shapes).stdout
        == "16 8 16, 0 0 1 1, 0 3\n8 8 32, 3 7 5 5, 1 3\n"
    )
    assert "'8x8x8' is not a shape" in execute(*case, GPUFS_MATRIX_SHAPES="8x8x8").stderr
    if LAVAPIPE:
        own = run(*case, cwd=built, env=os.environ | {"VK_DRIVER_FILES": LAVAPIPE})
        gpufs.env["VK_DRIVER_FILES"] = LAVAPIPE
        assert execute("--connect", gpufs.serve("--device", "vulkan")[1], *case).stdout == own != ""


def test_it_claims_graphics_only_when_told_to(execute):
    truth, claims = (execute("vulkaninfo", GPUFS_CLAIM_GRAPHICS=claim) for claim in "01")
    for done, queue, conformance in [
        (truth, "QUEUE_COMPUTE | QUEUE_TRANSFER", 0),
        (claims, "QUEUE_GRAPHICS | QUEUE_COMPUTE", 1),
    ]:
        assert done.returncode == 0, done.stderr
        assert "gpufs: " not in done.stderr
        assert re.search(rf"queueFlags += {re.escape(queue)}", done.stdout)
        assert re.search(rf"conformanceVersion(:\s+major)? += {conformance}", done.stdout)
        assert re.search(r"deviceName += gpufs cpu", done.stdout)
        for feature in ["shaderFloat16", "shaderInt8", "shaderBufferFloat32AtomicAdd", "vulkanMemoryModel"]:
            assert re.search(rf"{feature} += true", done.stdout)


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("too_much_memory", r"cannot allocate \d+ bytes: \d+ of the heap's \d+ are in use"),
        ("a_refused_shader", "cannot make a pipeline of main: .*image"),
        ("a_refused_shader_after_many", "cannot make a pipeline of main: .*image"),
        ("a_compressed_image", "BC7_UNORM_BLOCK is compressed, and BC"),
        ("a_feature_that_it_lacks", "lacks features that the program asks for: geometry_shader$"),
        ("memory_that_was_freed", "the Vulkan device is lost: .*nothing that this user may reach"),
    ],
)
def test_a_failure_has_its_code_and_one_sentence(execute, case, words):
    assert re.search(words, said(execute("./ours", case, "plain")))


def test_a_graphics_command_fails_by_its_name(execute):
    done = execute("./ours", "graphics", "plain")
    assert (done.returncode, re.findall(r"^gpufs: (\w+) is not", done.stderr, re.M)) == (
        0,
        ["vkCreateGraphicsPipelines", "vkCmdDraw"],
    )


def test_a_servers_limit_is_a_want_of_memory(gpufs, execute):
    address = gpufs.serve("--device", "cpu", "--limit", "memory=64M")[1]
    assert "max_memory_bytes" in said(execute("--connect", address, "./ours", "past_a_servers_limit", "plain"))


def test_freed_memory_is_room_again(gpufs, execute):
    address = gpufs.serve("--device", "cpu", "--limit", "memory=64M")[1]
    done = execute("--connect", address, "./ours", "freed_memory_is_room_again", "plain")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("case", ["required_features", "a_query_is_copied_after_a_timestamp_that_is_submitted_later"])
def test_what_a_program_may_count_on(execute, case):
    done = execute("./ours", case, "plain", XDG_RUNTIME_DIR="/nowhere")
    assert (done.returncode, done.stderr) == (0, "")


def test_check_shows_every_printed_line(execute):
    done = execute("--device", "check", "./ours", "prints", "plain")
    assert (done.returncode, done.stderr.count("printf: the same line"), done.stderr.count("\n")) == (0, 6, 6)


def test_exec_says_if_nothing_was_checked(execute):
    assert said(execute("--device", "check", "true")) == "gpufs: no dispatch was checked"


def test_a_dead_server_loses_the_device(gpufs, built, monkeypatch):
    server, address = gpufs.serve("--device", "cpu")
    monkeypatch.chdir(built)
    program = gpufs.spawn(gpufs.binary, "exec", "--connect", address, "./ours", "a_dead_server", "plain")
    assert program.stdout.readline() == b"running\n"
    server.kill()
    _, errors = program.communicate(timeout=PATIENCE)
    assert (program.returncode, errors) == (0, b"gpufs: the Vulkan device is lost: the server has gone\n")


def test_a_busy_queue_costs_no_system_call(gpufs, execute):
    trace = gpufs.folder / "trace"
    assert execute("strace", "-o", trace, "./ours", "busy", "plain").returncode == 0
    _, busy, _ = re.split(r'^\w*access\w*\(.*"stretch: .*\n', trace.read_text(), flags=re.M)
    # The heap may grow, and not every machine can read its clock without the kernel.
    assert set(re.findall(r"^\w+", busy, re.M)) <= {"brk", "clock_gettime"}


def test_a_finding_names_its_place_and_changes_only_the_status(execute):
    done = execute("--device", "check", "./ours", "a_race", "plain")
    assert done.returncode == 6, done.stderr
    assert re.match(r'gpufs: pipeline "the\\npipeline", in "the pass": race: step.comp:7: .*Out.words', done.stderr)
    assert execute("./ours", "a_race", "plain").returncode == 0
    assert execute("--device", "check", "sh", "-c", "./ours a_race plain; exit 3").returncode == 3


def test_a_finding_prints_the_rule_that_makes_it_a_warning(execute):
    rule = re.search(r"\(--allow (\S+)\)", execute("--device", "check", "./ours", "a_race", "plain").stderr)[1]
    for allowed, status in [(rule, 0), ("race", 0), ("race:step.comp:8", 6), ("barrier", 6)]:
        done = execute("--device", "check", "--allow", "limit", "--allow", allowed, "./ours", "a_race", "plain")
        assert (done.returncode, "warning: race: " in done.stderr) == (status, status == 0), done.stderr
    done = execute("--allow", "races", "echo", "ran")
    assert (done.returncode, done.stdout, "is not a rule" in done.stderr) == (2, "", True)


def test_a_stray_access_is_a_warning_if_robust_access_defines_it(execute):
    assert "warning: out of bounds: ids.comp:8" in said(
        execute("--device", "check", "./ours", "a_stray_write", "plain")
    )
    done = execute("--device", "check", "./ours", "a_stray_write", "lax")
    assert (done.returncode, '"the pass": out of bounds: ids.comp:8' in done.stderr) == (6, True)


def test_webgpus_limits_hold_only_if_they_are_asked_for(execute):
    assert execute("--device", "check", "./ours", "many_workgroups", "plain").returncode == 0
    done = execute("--limits", "webgpu", "./ours", "many_workgroups", "plain")
    assert (done.returncode, bool(re.search("limit: .*65,?535", done.stderr))) == (6, True), done.stderr
    assert re.search(
        r"minStorageBufferOffsetAlignment += 0x0*100\n", execute("--limits", "webgpu", "vulkaninfo").stdout
    )


def test_the_vulkan_device_does_not_run_on_our_driver(gpufs, execute):
    done = execute(gpufs.binary, "devices", GPUFS_VULKAN_DRIVERS="", VK_DRIVER_FILES=lavapipe_manifest())
    assert (done.returncode, [line.split()[0] for line in done.stdout.splitlines()]) == (0, ["cpu", "check", "vulkan"])
    assert ("llvmpipe" in done.stdout, "(gpufs)" in done.stdout) == (True, False)
    for listed in ["", "$VK_DRIVER_FILES"]:
        done = execute("sh", "-c", f"GPUFS_VULKAN_DRIVERS={listed} {gpufs.binary} devices")
        assert (done.returncode, [line.split()[0] for line in done.stdout.splitlines()]) == (0, ["cpu", "check"])


@pytest.mark.parametrize("device", ["cpu", "check"])
def test_exec_ends_as_its_command_does(gpufs, execute, device):
    options = ["--device", device, "--"]
    done = execute(
        *options, "sh", "-c", 'cat; echo "$0 $GPUFS_DEVICE $VK_DRIVER_FILES"; exit 7', "--device", stdin="in "
    )
    assert (done.returncode, bool(re.fullmatch(rf"in --device {device} /[^:]+json:\n", done.stdout))) == (7, True)
    assert execute(*options, "sh", "-c", "kill -SEGV $$").returncode == -signal.SIGSEGV
    assert "No such file" in said(execute(*options, "no-such-program"), 127)
    assert "Permission denied" in said(execute(*options, "/dev/null"), 126)

    ready = gpufs.folder / "ready"
    program = gpufs.spawn(
        gpufs.binary, "exec", *options, "sh", "-c", f"trap 'exit 9' TERM; >{ready}; while :; do sleep 0.05; done"
    )
    until(ready.exists)
    program.terminate()
    assert program.wait(PATIENCE) == 9


def test_exec_runs_nothing_on_a_device_that_cannot_be_had(gpufs, execute):
    for options, words in [
        (["--device", "quantum"], "there is no device"),
        (["--connect", gpufs.folder / "nobody"], "nobody"),
        (["--device", "cpu", "--limits", "webgpu"], "needs the device check"),
    ]:
        done = execute(*options, "echo", "ran")
        assert (words in said(done, 125), done.stdout) == (True, "")


def test_a_command_with_no_driver_beside_it_says_how_to_get_one(gpufs):
    alone = shutil.copy(gpufs.binary, gpufs.folder / "gpufs")
    done = subprocess.run([alone, "exec", "true"], capture_output=True, text=True, check=False)
    assert "cargo build --release --workspace" in said(done, 125)
