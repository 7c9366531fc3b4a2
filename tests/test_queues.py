"""Queues through a mount, with a shell as the producer."""

import struct

import pytest
from harness import ROOT, sh


@pytest.fixture(params=["local", "remote"])
def gpu(request, gpufs):
    options = ["--connect", gpufs.serve()[1]] if request.param == "remote" else []
    return gpufs.mount("mount", *options)[1]


def test_the_manual_s_example_works(gpu):
    example = (ROOT / "docs/queues.md").read_text().split("```bash\n")[1].split("```")[0]
    assert sh(example, gpu) == "hi!!" * 4


def test_cat_publishes_more_than_a_ring_and_more_than_a_message(gpufs, gpu):
    count = 50_000
    marker = int(sh("echo n b 0 >ctl; echo n q 64 >ctl; echo resident >0/ctl; cat 0/ctl", gpu).split()[1], 16)
    packets = gpufs.folder / "packets"
    packets.write_bytes(struct.pack("<H54xQ", 0x1503, marker) * count)
    info = sh(f"cat {packets} >1/queue; echo wait eq -{count} >0/ctl; cat 1/info", gpu)
    assert f"state running\nwrite_index {count}\nread_index {count}\ncompleted {count}\n" in info


def test_a_packet_of_zeroes_stops_its_queue(gpu):
    sh("echo n q >ctl; head -c 64 /dev/zero >0/queue; until grep -q stopped 0/info; do sleep 0.01; done", gpu)
    assert "reason packet 0: vendor format 0x0 is not supported\n" in (gpu / "0/info").read_text()
