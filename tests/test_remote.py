"""The Vulkan driver across a network: docs/remote.md."""

import os
import re
import signal
import subprocess

import pytest
from driver_cases import CORE, lavapipe_manifest, said
from harness import PATIENCE, ROOT, until
from installation import STRICT, run

SHARING = [
    "the_host_and_the_device_share_memory_to_the_byte",
    "what_the_host_writes_before_a_signal_or_an_event_arrives",
    "large_transfers_arrive_whole",
    "small_uploads_reach_work_on_any_queue",
    "a_barrier_orders_all_the_dispatches_before_it",
]


def serve(gpufs, device, *options):
    gpufs.env["VK_DRIVER_FILES"] = lavapipe_manifest()
    return gpufs.serve("--listen", "127.0.0.1:0", "--no-auth", "--device", device, *options)


@pytest.fixture(scope="module")
def relay(tmp_path_factory):
    program = tmp_path_factory.mktemp("relay") / "relay"
    run("cc", *STRICT, ROOT / "bench/relay.c", "-o", program, "-lpthread")

    def start(gpufs, address, round_trip_us=0):
        process = gpufs.spawn(program, re.search(r"\d+$", address)[0], 10_000, round_trip_us)
        return process, f"127.0.0.1:{int(process.stdout.readline())}"

    return start


def start(gpufs, built, address, program, case):
    command = gpufs.binary, "exec", "--connect", address, program, case, "plain"
    return gpufs.spawn(*command, cwd=built, stdin=subprocess.PIPE, bufsize=0)


def figures(done):
    assert done.returncode == 0, done.stderr
    return {name: int(count) for count, name in re.findall(r"(\d+) (round trips|bytes \w+|submits)", done.stderr)}


def holdings(gpufs, address):
    """The objects of the user's tree."""
    names = gpufs("ls", "--connect", address).decode().split()
    return [name for name in names if name.rstrip("/").isdigit()]


@pytest.mark.parametrize("device", ["cpu", *(pytest.param(it, marks=pytest.mark.long) for it in ("vulkan", "check"))])
def test_the_core(gpufs, execute, device):
    address = serve(gpufs, device)[1]
    # `check` is slow, and differs only in how it sends a submit: a dispatch at a time.
    for case, program in CORE.items():
        if device == "check" and not re.search("events|secondary|before_its_signal|grids", case):
            continue
        done = execute("--connect", address, program, case, GPUFS_CLAIM_GRAPHICS=str(int("render" in case)))
        assert done.returncode == 0, (case, done.stderr)
        assert device == "check" or not done.stderr
    until(lambda: not holdings(gpufs, address))


@pytest.mark.parametrize("case", SHARING)
@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_mapped_memory_needs_no_flush(gpufs, execute, relay, device, case):
    address = relay(gpufs, serve(gpufs, device)[1], round_trip_us=2000)[1]
    done = execute("--connect", address, "./remote", case, "plain")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("case", SHARING)
def test_the_same_holds_over_a_socket_and_on_lavapipe(gpufs, built, execute, case):
    gpufs.env["VK_DRIVER_FILES"] = lavapipe_manifest()
    done = execute("--connect", gpufs.serve("--device", "vulkan")[1], "./remote", case, "plain")
    assert (done.returncode, done.stderr) == (0, "")
    run("./remote", case, cwd=built, env=gpufs.env)


def test_only_what_is_read_goes_up_and_only_what_is_written_comes_down(gpufs, execute):
    stats = figures(execute("--connect", serve(gpufs, "cpu")[1], "./remote", "little_moves", GPUFS_STATS="1"))
    assert 4096 < stats["bytes sent"] < 16_000
    assert 5096 < stats["bytes received"] < 16_000
    assert (stats["submits"], stats["bytes of"]) == (1, (8 << 20) + 4096)


def test_unmapped_memory_is_compared_once_and_a_read_back_is_one_round_trip(gpufs, execute):
    address = serve(gpufs, "cpu")[1]
    stats, opening = (
        figures(execute("--connect", address, program, case, GPUFS_STATS="1"))
        for program, case in [
            ("./remote", "unmapped_memory_is_compared_once"),
            ("./core", "objects_carry_private_data"),
        ]
    )
    assert stats["bytes of"] == 8 << 20
    assert stats["round trips"] - opening["round trips"] <= 21


def test_nothing_waits_for_a_reply(gpufs, built, relay):
    link, address = relay(gpufs, serve(gpufs, "cpu")[1])
    program = start(gpufs, built, address, "./remote", "nothing_waits_for_a_reply")
    for place, then in [(b"open\n", signal.SIGSTOP), (b"submitted\n", signal.SIGCONT)]:
        assert program.stdout.readline() == place, program.stderr.read()
        link.send_signal(then)
        os.waitpid(link.pid, os.WUNTRACED | os.WCONTINUED)
        program.stdin.write(b"\n")
    assert (program.wait(PATIENCE), program.stderr.read()) == (0, b"")


def test_a_silent_link_loses_the_device_in_time(gpufs, built, relay):
    link, address = relay(gpufs, serve(gpufs, "cpu")[1])
    gpufs.env["GPUFS_TIMEOUT"] = "2"
    program = start(gpufs, built, address, "./remote", "a_program_gets_only_so_far_ahead")
    assert program.stdout.readline() == b"open\n"
    link.send_signal(signal.SIGSTOP)
    os.waitpid(link.pid, os.WUNTRACED)
    early, errors = program.communicate(b"\n", timeout=PATIENCE)
    assert (program.returncode, 100 <= int(early) <= 128) == (0, True), errors
    assert re.fullmatch(rb"gpufs: the Vulkan device is lost: .*not answered for 2s \(GPUFS_TIMEOUT\)\n", errors)


@pytest.mark.parametrize("victim", ["server", "link", "program", "run"])
def test_an_end_loses_the_device_and_frees_everything(gpufs, built, relay, victim):
    server, direct = serve(gpufs, "cpu")
    link, address = relay(gpufs, direct)
    program = start(gpufs, built, address, "./ours", "a_dead_server")
    assert program.stdout.readline() == b"running\n"
    until(lambda: b"main" in gpufs("ps", "--connect", direct))
    if victim == "run":
        gpufs("kill", "--connect", direct, 0)
    else:
        {"server": server, "link": link, "program": program}[victim].kill()
    _, errors = program.communicate(timeout=PATIENCE)
    if victim != "program":
        assert (program.returncode, len(re.findall(b"^gpufs: the Vulkan device is lost: ", errors))) == (0, 1), errors
    if victim != "server":
        until(lambda: not holdings(gpufs, direct))


@pytest.mark.parametrize(
    ("limit", "program", "case", "words"),
    [
        ("memory=64M", "./ours", "past_a_servers_limit", "cannot allocate 67108864 bytes: .*"),
        (
            "objects=10",
            "./remote",
            "a_late_refusal_loses_the_device",
            "lost: .*cannot allocate 4096 bytes: .*max_objects",
        ),
        ("objects=10", "./ours", "memory_that_was_freed", "lost: .*nothing that this user may reach"),
    ],
)
def test_a_refusal_names_its_cause(gpufs, execute, limit, program, case, words):
    address = serve(gpufs, "cpu", "--limit", limit)[1]
    assert re.search(words, said(execute("--connect", address, program, case, "plain")))


def test_mapped_memory_is_refused_when_it_is_asked_for_and_a_clean_end_logs_no_failure(gpufs, execute):
    server, address = serve(gpufs, "cpu", "--limit", "memory=256M")
    done = execute("--connect", address, "./remote", "all_of_the_heap_can_be_written", "plain")
    assert (done.returncode, "count twice across a network" in done.stderr) == (0, True), done.stderr
    until(lambda: not holdings(gpufs, address))
    server.terminate()
    assert b"event=failure" not in server.communicate(timeout=PATIENCE)[1]


def test_freed_memory_is_room_again(gpufs, execute):
    address = serve(gpufs, "cpu", "--limit", "memory=64M")[1]
    done = execute("--connect", address, "./ours", "freed_memory_is_room_again", "plain")
    assert (done.returncode, done.stderr) == (0, "")


def test_findings_cross_the_network(gpufs, execute):
    address = serve(gpufs, "check")[1]
    done = execute("--connect", address, "./ours", "a_race", "plain")
    assert done.returncode == 6, done.stderr
    assert re.match(r'gpufs: pipeline "the\\npipeline", in "the pass": race: step.comp:7: .*Out.words', done.stderr)
    done = execute("--connect", address, "--allow", "race:step.comp:7", "./ours", "a_race", "plain")
    assert (done.returncode, "warning: race: " in done.stderr) == (0, True)
    done = execute("--connect", address, "./ours", "prints", "plain")
    assert (done.returncode, done.stderr.count("printf: the same line")) == (0, 6)
