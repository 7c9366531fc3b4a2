"""Every block of code and every link in the README and docs/. The scripts in manual/ set the scene for the blocks."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from harness import PATIENCE, ROOT, sh
from pages import PAGES, anchors, blocks, links

SCRIPTS = ROOT / "tests/manual"
# Blocks that other tests take from the page and run: the page, their language, words in them, and the file that does.
ELSEWHERE = [
    *((page, "python", "", "tests/python/test_pages.py") for page in ["README.md", "docs/python.md", "docs/dask.md"]),
    *((page, "sh", "examples/", "tests/python/test_pages.py") for page in ["docs/python.md", "docs/dask.md"]),
    *(("docs/sdi.md", "sh", words, "tests/under_wine.py") for words in ["build_wine.sh", "wine d3d11.exe"]),
    *(
        ("docs/install.md", "sh", words, "packaging/try_installs.py")
        for words in ["git+file", "cargo install", "package.py", ".whl", ".deb", "gpufs devices", "gpufs completions"]
    ),
    ("docs/install.md", "sh", "system-site-packages", "packaging/try_installs.py"),
]
# The pages whose blocks take several seconds.
LONG = {"check", "directgma", "performance", "video", "vulkan"}
# Fixed ports and paths meet nobody else's there, no other host can be reached, and every process ends with the script.
SANDBOX = ["unshare", "--net", "--pid", "--mount-proc", "--kill-child", *["--map-root-user"] * (os.geteuid() != 0)]


def name(page):
    return str(page.relative_to(ROOT))


def runs_elsewhere(page, block):
    return any(
        (where, language) == (name(page), block.language)
        and words in block.text
        and all(it in (ROOT / file).read_text() for it in [where, words])
        for where, language, words, file in ELSEWHERE
    )


def rust_tests():
    """The programs that `cargo test` runs. They are found out here, since cargo builds anew in another environment."""
    command = ["cargo", "test", "--workspace", "--test=shaders", "--test=tree", "--no-run", "--message-format=json"]
    built = map(json.loads, subprocess.check_output(command, cwd=ROOT).splitlines())
    return {f"TEST_{it['target']['name']}": it["executable"] for it in built if it.get("profile", {}).get("test")}


def play(script, binary, scratch):
    sysroot = subprocess.check_output(["rustc", "--print", "sysroot"], cwd=ROOT, text=True).strip()
    env = {
        "PATH": f"{binary.parent}:{Path(sys.executable).parent}:{sysroot}/bin:{os.environ['PATH']}:/usr/sbin:/sbin",
        "ROOT": ROOT,
        "BUILT": binary.parent,
        "SCRATCH": scratch,
        "TMPDIR": scratch,
        "LC_ALL": "C",
        "VK_DRIVER_FILES": ":".join(map(str, Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"))),
        **(rust_tests() if script.stem == "testing" else {}),
    }
    with (scratch / "log").open("w") as log:
        command = [*SANDBOX, "bash", "-c", 'source "$1"; source "$2"', "bash", SCRIPTS / "stage.sh", script]
        try:
            subprocess.run(command, env=env, stdin=subprocess.DEVNULL, stderr=log, timeout=10 * PATIENCE, check=True)
        except subprocess.SubprocessError as error:
            raise AssertionError((scratch / "log").read_text(errors="replace")[-8000:]) from error


def check_output(block, output):
    if block.language == "console" and not block.needs:
        # Only a shell that reads a script says where in it a command failed.
        assert re.sub(r"^\S+: line \d+:", "bash:", output, flags=re.M) == block.transcript
    lines = (" ".join(line.split()) for line in output.splitlines())
    for promise in block.promises:
        assert any(re.fullmatch(promise, line) for line in lines), (
            f"line {block.line} did not print {promise}:\n{output}"
        )


@pytest.mark.parametrize(
    "page", [pytest.param(page, marks=[pytest.mark.long] * (page.stem in LONG)) for page in PAGES], ids=name
)
def test_every_block_runs_and_prints_what_it_says(page, binary):
    assert not [it.line for it in blocks(page) if not it.language and re.search(r"^\$ ", it.text, re.M)], "say console"
    code = [it for it in blocks(page) if it.language and not runs_elsewhere(page, it)]
    # pytest's own folders are too deep for a socket's path.
    with tempfile.TemporaryDirectory(prefix="gpufs-test-") as folder:
        scratch, script = Path(folder).resolve(), SCRIPTS / f"{page.stem}.sh"
        for block in code:
            (scratch / f"{block.line}.block").write_text(block.code)
            if block.needs:
                (scratch / f"{block.line}.needs").touch()
        if script.exists():
            play(script, binary, scratch)
        unused = [it.line for it in code if not (scratch / f"{it.line}.out").exists()]
        assert not unused, f"{name(script)} must run the blocks at these lines of {name(page)}"
        for block in code:
            check_output(block, (scratch / f"{block.line}.out").read_text(errors="replace"))


@pytest.mark.parametrize("page", [*PAGES, *sorted(ROOT.glob("man/*.md"))], ids=name)
def test_every_link_leads_somewhere(page):
    def leads_somewhere(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    assert not [link for link in links(page) if not link.startswith("https://") and not leads_somewhere(link)]


@pytest.mark.long
def test_the_man_pages_are_made_from_the_manual(tmp_path):
    for folder in "docs", "man", "scripts":
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("*.[1-9]"))
    sh("scripts/man.sh; scripts/man.sh --check; mandoc -Tlint -Wwarning man/*.[1-9]", tmp_path)

    (tmp_path / "docs/bench.md").write_text(
        "# Trial\n\nSee [files.md](files.md).\n\n<!-- needs nothing -->\n```sh\n.a --b '\\n'\n```\n\n"
        "| Status | Means | Then |\n|---|---|---|\n| 7 | `a\\|b` | stop |\n"
    )
    assert sh("! scripts/man.sh --check 2>&1", tmp_path) == "man/gpufs.1 is out of date: run scripts/man.sh\n"
    overstruck = sh("scripts/man.sh; mandoc -Tascii man/gpufs.1", tmp_path)
    shown = re.sub(".\b", "", overstruck).split("\nTRIAL\n")[1].split("SEE ALSO")[0]
    assert " ".join(shown.split()) == r"See gpufs(4). .a --b '\n' Status 7 Means: a|b Then: stop"
    assert r".a \-\-b" in (tmp_path / "man/gpufs.1").read_text()


def test_the_readme_lists_every_page():
    table = PAGES[0].read_text().split("## Manual")[1]
    assert sorted(re.findall(r"^\| \[.*?\]\((.*?)\)", table, re.M)) == [name(page) for page in PAGES[1:]]
