"""Memory that a device must copy loses no update."""

from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from gpu_client import Client, glsl, serve
from nine import Refused

pytestmark = pytest.mark.long

HEAD = "layout(local_size_x = 64) in; layout(binding = 0) buffer B { uint v[]; };"
COUNT = HEAD + "void main() { atomicAdd(v[0], 1); }"
# The device that owns a buffer, where it lies, and a device that stages it.
every_route = pytest.mark.parametrize(
    ("owner", "placement", "guest"),
    [("vulkan", "host", "vulkan"), ("cpu", "host", "vulkan"), ("cpu", "", "vulkan"), ("vulkan", "", "cpu")],
)


@pytest.fixture(autouse=True)
def server(gpufs):
    """As with AMD's driver."""
    serve(gpufs, GPUFS_VULKAN_WITHOUT="import,mapping")


def share(owner, placement, guest, contents):
    """A buffer, and a staged window on it."""
    home, away = Client(owner), Client(guest)
    buffer = home.buffer(contents, placement=placement)
    window = away.ctl("ctl", f"n x {4 * len(contents)} " + " ".join(map(hex, home.addresses(buffer))))
    assert away.info(f"{window}/info")["reach"] == "staged"
    return home, buffer, away, window


def side_by_side(*jobs):
    with ThreadPoolExecutor(len(jobs)) as pool:
        for job in [pool.submit(job) for job in jobs]:
            job.result()


def runs(device, shader, count):
    return lambda: [client.run(shader) for client in [Client(device)] for _ in range(count)]


def test_a_staged_buffer_loses_no_update():
    client = Client("vulkan")
    buffer = client.buffer([0] * 4, placement="host")
    side_by_side(*[runs("vulkan", client.shader(glsl(COUNT), buffer), 200)] * 2)
    assert (client.info()["host_buffers"], client.values(buffer)[0]) == ("staged", 400 * 64)


@every_route
def test_the_owners_runs_and_a_windows_lose_no_update(owner, placement, guest):
    home, buffer, away, window = share(owner, placement, guest, [0])
    ours, theirs = home.shader(glsl(COUNT), buffer), away.shader(glsl(COUNT), window)
    side_by_side(runs(owner, ours, 100), runs(guest, theirs, 100), runs(guest, theirs, 100))
    assert home.values(buffer) == [300 * 64]


@every_route
def test_queues_lose_no_update(owner, placement, guest):
    home, buffer, away, window = share(owner, placement, guest, [0])
    ours, theirs = home.shader(glsl(COUNT), buffer), away.shader(glsl(COUNT), window)
    packet = home.packet(ours, [buffer], (64, 1, 1), (64, 1, 1))
    queues = [lambda: [Client(owner).complete([packet] * 300) for _ in range(3)]] * 2
    side_by_side(*queues, runs(guest, theirs, 60))
    assert home.values(buffer) == [(2 * 3 * 300 + 60) * 64]


@every_route
def test_a_write_beside_a_run_stays(owner, placement, guest):
    """The shader counts in the third byte of every word. Meanwhile the first byte of each is written."""
    home, buffer, away, window = share(owner, placement, guest, [0] * 256)
    source = HEAD + "void main() { for (uint i = gl_LocalInvocationIndex; i < 256; i += 64) atomicAdd(v[i], 1 << 16); }"
    shader, written = away.shader(glsl(source), window), home.open(f"{buffer}/buffer")

    def write():
        for word in range(256):
            home.put(written, b"\x07", 4 * word)

    side_by_side(runs(guest, shader, 100), write)
    assert home.values(buffer) == [100 << 16 | 7] * 256


@every_route
def test_bindings_of_one_buffer_see_each_other(owner, placement, guest):
    home, buffer, away, window = share(owner, placement, guest, list(range(1024)))
    source = """layout(binding = 0) coherent buffer A { uint a[]; };
        layout(binding = 1) coherent buffer B { uint b[]; };
        layout(binding = 2) readonly buffer C { uint c[]; }; layout(binding = 3) buffer D { uint d[]; };
        void main() { atomicAdd(a[64], 1000); memoryBarrier(); atomicAdd(b[0], c[1]); d[0] = b[0]; d[1] = 0; }"""
    places = ["0 0 512", "1 256 8", "2 2048 8", "3 3840 4"]
    away.run(away.shader(glsl(source), *[f"{window} {place}" for place in places]))
    assert home.values(buffer) == [1577 if word in (64, 960) else word for word in range(1024)]


def test_packets_before_one_that_the_device_refuses_keep_their_results():
    client = Client("vulkan")
    buffer, counts = client.buffer([0], placement="host"), client.buffer([65536, 65536, 1])
    packet = client.packet(client.shader(glsl(COUNT), buffer), [buffer], (64, 1, 1), (64, 1, 1))
    indirect = b"\x00\x15\x83" + bytes(5) + client.addresses(counts)[0].to_bytes(8, "little") + bytes(16) + packet[32:]
    with pytest.raises(Refused, match="workgroups"):
        client.complete([packet, packet, indirect])
    assert client.values(buffer) == [128]


@pytest.mark.parametrize("way", ["run", "packet"])
def test_a_run_from_before_the_window_loses_no_update(way):
    """The owner's run counts until it is told to stop, and a staged run adds to the same word meanwhile."""
    home, away = Client("cpu"), Client("vulkan")
    buffer, flag = home.buffer([0, 0], placement="host"), home.buffer([0], placement="host")
    source = """layout(binding = 0) buffer B { uint sum, turns; }; layout(binding = 1) buffer F { uint flag; };
        void main() { while (atomicAdd(flag, 0) == 0) { atomicAdd(sum, 1); atomicAdd(turns, 1); } }"""
    ours, module = home.shader(glsl(source), buffer, flag), glsl(COUNT)
    packet = home.packet(ours, [buffer, flag], (1, 1, 1), (1, 1, 1))
    with ThreadPoolExecutor(2) as pool:
        try:
            first = pool.submit(runs("cpu", ours, 1) if way == "run" else lambda: Client("cpu").complete([packet]))
            while home.values(buffer)[1] == 0:
                assert not first.done(), first.result()
            window = away.ctl("ctl", "n x 8 " + " ".join(map(hex, home.addresses(buffer))))
            # A run on other bytes does not wait, and has the driver compile the shader.
            away.run(away.shader(module, away.buffer([0], placement="host")))
            second = pool.submit(runs("vulkan", away.shader(module, window), 20))
            assert not wait([second], 0.5).done
        finally:
            home.write(f"{flag}/buffer", b"\x01")
        side_by_side(first.result, second.result)
    total, turns = home.values(buffer)
    assert total == turns + 20 * 64
