"""PyTorch's tensors on an NVIDIA GPU. scripts/test.sh hides GPUs, so run this file by itself."""

import numpy as np
import pytest
from kernels import SAXPY, glsl

import gpufs

torch = pytest.importorskip("torch", reason="it needs a GPU, and PyTorch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="it needs a GPU")


@pytest.fixture(params=["vulkan", "cpu", "check"])
def anywhere(request):
    gpufs.use(request.param)
    yield
    gpufs.use(None)


@pytest.mark.parametrize("count", [0, 1, 5000, 100])
def test_a_tensor_that_cuda_allocated_is_taken(anywhere, count):
    x, y = torch.arange(count, dtype=torch.float32, device="cuda"), torch.ones(count, device="cuda")
    SAXPY(x, y, a=torch.tensor(2.0, device="cuda"))
    assert torch.equal(y, 2 * x + 1)


def test_strided_overlapping_and_complex_tensors(anywhere):
    whole = torch.zeros(6, 8, device="cuda")
    SAXPY(torch.ones(1, device="cuda").expand(4, 6), whole.T[::2], a=3)
    assert whole.tolist() == [[3, 0] * 4] * 6
    declarations = "layout(binding = 0) buffer Y { vec2 y[]; }; layout(binding = 1) buffer X { vec2 x[]; };"
    z = torch.tensor([1j, 2, 3j], device="cuda")
    glsl(declarations, "y[i] = x[i].yx;")(z[1:], z[:-1])
    assert z.tolist() == [1j, 1, 2j]


def test_a_conjugate_that_lies_in_a_buffer_is_read_as_the_conjugate():
    declarations = "layout(binding = 0) readonly buffer X { vec2 x[]; }; layout(binding = 1) buffer Y { vec2 y[]; };"
    x, y = torch.from_dlpack(gpufs.array([1j, 2], np.complex64, host=False)), np.zeros(2, np.complex64)
    glsl(declarations, "y[i] = x[i];")(x.conj(), y)
    assert y.tolist() == [-1j, 2]


def test_nothing_goes_through_the_host_and_no_buffer_is_made_twice():
    device, x, y = gpufs.Device("vulkan"), *torch.ones(2, 1 << 22, device="cuda")
    SAXPY(x, y, a=1)
    before = device.info("buffer_bytes")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        SAXPY(x, y, a=1)
        torch.cuda.synchronize()
    copies = [event.name.split()[1] for event in profile.events() if event.name.startswith("Memcpy")]
    assert (copies, device.info("buffer_bytes"), y[-1]) == (["DtoD"] * 3, before, 3)


def test_work_on_another_stream_comes_before_and_after():
    x, y = torch.zeros(2, 1 << 20, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(5):
            torch.cuda._sleep(20_000_000)
            x += 1
            SAXPY(x, y, a=1)
            y *= 2
        assert y.unique().tolist() == [114]


def test_a_queue_copies_what_it_reads_and_refuses_what_it_would_write():
    x, y, go = torch.ones(64, device="cuda"), gpufs.zeros(64), gpufs.Marker()
    with gpufs.Queue() as queue:
        queue.wait(go, 1)
        for _ in range(2):
            queue.run(SAXPY, x, y, a=1)
            x += 1
        go.set(1)
        with pytest.raises(gpufs.ArgumentError, match="not in a gpufs buffer"):
            queue.run(SAXPY, y, x, a=1)
    np.testing.assert_array_equal(y, 3)


def test_a_tensor_that_does_not_fit_is_explained():
    y = torch.zeros(4, device="cuda")
    with pytest.raises(gpufs.ArgumentError, match="takes float32; it was given float64"):
        SAXPY(y.double(), y, a=1)
    with pytest.raises(gpufs.ArgumentError, match="detach"):
        SAXPY(y.clone().requires_grad_(), y, a=1)
