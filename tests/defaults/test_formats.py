"""A file is read as what it is, or refused by name."""

import io
import struct
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

ITEM = "struct Item { pos: vec2f, id: i32, _pad: u32 }"


def copy(element):
    """A shader that copies the array `v` to `r`."""
    Path("copy.wgsl").write_text(f"""enable f16; {ITEM}
        @group(0) @binding(0) var<storage> v: array<{element}>;
        @group(0) @binding(1) var<storage, read_write> r: array<{element}>;
        @compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u) {{ r[id.x] = v[id.x]; }}""")
    return "run copy.wgsl --device check"


def saved(text, name="v.csv"):
    Path(name).write_bytes(text.encode() if isinstance(text, str) else text)
    return f"-i v={name}"


@pytest.mark.parametrize(
    "text",
    [
        "1,2,3,4\n",
        "1\n2\n3\n4\n",
        "\ufeffvalue\r\n1\r\n2\r\n\r\n3\r\n4",
        "1;2\n3;4\n",
        "1\t2\r3\t4\r",
        "1 2\n3  4\n",
        '"1", 2 ,"3",4,\n,,,,\n',
        "Results; 2024,,\n,,\n,a,b\n,1,2\n,3,4\n",
        "sep=;\n1;2;3;4",
        "# made by savetxt\n1.000e+00\n2.0\n# half way\n3\n0.4E1\n",
        'name,v,note\na,1,x\nb,2,\nc,3,"two\nlines"\nd,4,z\n',
        "name,count\na,1\nb,2\nc,3\nd,4\n",
        ",0,1\n0,1,2\n1,3,4\n",
        '"","a"\n"x",1\n"y",2\n"z",3\n"w",4\n',
        "TRUE\n+2\n0x3\n4\n",
        "1\t2\r\n3\t4\r\n".encode("utf-16"),
        "Größe\n1\n2\n3\n4\n".encode("cp1252"),
    ],
)
def test_a_table_is_numbers(gpufs, text):
    assert gpufs.numbers(f"{copy('i32')} {saved(text)} -p r") == [1, 2, 3, 4]


@pytest.mark.parametrize(
    "text",
    [
        "0.5,-1234.25",
        "0,5;-1234,25",
        "0,5\t\u22121.234,25",
        '"0,5","-1 234,25"',
        '0.5\n"-1,234.25"\n',
        "50%;-1'234.25",
        "Wert\n0,5\n-1.234,25\n",
        "v\n0,5\n-1234,25\n",
        "sep=;\n0,5\n-1234,25\n",
    ],
)
def test_floats_are_spelled_in_many_ways(gpufs, text):
    assert gpufs.numbers(f"{copy('f32')} {saved(text)} -p r") == [0.5, -1234.25]


@pytest.mark.parametrize(
    ("element", "text", "cause"),
    [
        ("f32", "0,5\n1,25\n", "decimal comma"),
        ("f32", "1.234;2.345\n", "group of thousands"),
        ("i32", "1,000\t2,000\n", "group of thousands"),
        ("i32", "1 000\n2 000\n", "groups of digits"),
        ("i32", "mass\n1 200\n2 300\n", "groups of digits"),
        ("f32", "Mass (g)\n100 000\n200 500\n", "groups of digits"),
        ("f32", "0,1\n0.5,1.5\n", "pandas"),
        ("f32", "1.5;2,5\n", '"2,5" is not a number like the others'),
        ("i32", "1\n\n\nx\n3\n", 'line 4: "x" is not a number'),
        ("i32", "1O\n2\n", 'line 1: "1O" is not a number'),
        ("i32", "#N/A\n2\n", 'line 1: "#N/A"'),
        ("i32", "a,b\n1,x\n3,4\n", 'line 2: "x"'),
        ("i32", "1,2,3\n4,,6\n", "line 2 has 2 numbers"),
        ("i32", "1,2\n3\n", "line 2 has 1 number"),
        ("i32", "1.5\n", "does not fit"),
        ("u32", "-1\n", "out of range"),
        ("f32", "$5\n", "is not a number"),
        ("i32", "item,v\na,1\nb,2\nTotal,3\n", "totals"),
        ("i32", "name,count,mass\na,1,2\n", "give it the buffer's name"),
        ("f32", "value\nabout 2.5\n3\n", 'line 2: "about 2.5"'),
        ("i32", "\uff11\n2\n", "line 1"),
        ("i32", 'value\n1\n""\n3\n', "line 3 has 0 numbers"),
        ("i32", "name,count\na,1\nb,x\nc,3\n", "is not a number"),
        ("vec4f", "1.0,2,3\n" * 4, "4 lines of 3 numbers"),
        ("Item", "a,b,c,d\n1,2,3,4\n", "columns go by name"),
        ("i32", b"PK\x03\x04\x14\0\0\0\x08\0" + bytes(40), "ZIP"),
    ],
)
def test_what_could_be_misread_is_refused(gpufs, element, text, cause):
    assert cause in gpufs.refusal(f"{copy(element)} {saved(text)} -p r")


@pytest.mark.parametrize("header", ["id,pos[1],note,pos[0]", "ID,Pos Y,note,Pos X", "# id,pos_1,note,pos.x"])
def test_columns_go_by_name(gpufs, header):
    table = saved(f"Bodies of 2024\n{header}\n-3,2.5,first,1.5\n")
    assert gpufs.numbers(f"{copy('Item')} {table} -p r") == [1.5, 2.5, -3, 0]
    assert "would lose the column note" in gpufs.refusal(f"{copy('Item')} {table} -o r=v.csv")


@pytest.mark.parametrize(
    ("element", "name", "text"),
    [
        ("i32", "r.csv", "1\n-2\n"),
        ("f32", "r.csv", "0.1,2.0,1e30\nNaN,-inf,-0.0\n"),
        ("vec2u", "r.tsv", "1\t2\n3\t4\n"),
        ("Item", "r.csv", "pos[0],pos[1],id,_pad\n0.5,1.0,-7,0\n"),
    ],
)
def test_a_table_comes_out_as_it_went_in(gpufs, element, name, text):
    gpufs.ok(f"{copy(element)} {saved(text, 'v' + name[1:])} -o r={name}")
    assert Path(name).read_text() == text


@pytest.mark.parametrize("header", ["y,x", "v_y,v_x", "v[1],v[0]"])
def test_a_vectors_columns_go_by_name(gpufs, header):
    table = saved(header + "\n2,1\n")
    assert gpufs.numbers(f"{copy('vec2u')} {table} -p r") == [1, 2]


def test_numpy_reads_our_tables_and_we_read_its(gpufs):
    values = np.random.default_rng(1).normal(size=(5, 3)).astype("f4")
    np.savetxt("v.csv", values, delimiter=",", header="a,b,c")
    gpufs.ok(f"{copy('f32')} -i v=v.csv -o r=r.csv -o r=r.npy --expect r=v.csv")
    assert (np.loadtxt("r.csv", "f4", delimiter=",") == values).all() and (np.load("r.npy") == values).all()


def test_a_name_is_not_written_as_a_formula(gpufs):
    Path("s.comp").write_text("#version 450\nbuffer B { int evil, b; }; void main() { b = 1; }")
    subprocess.run(["glslangValidator", "--quiet", "-V", "--auto-map-bindings", "s.comp", "-o", "s.spv"], check=True)
    Path("s.spv").write_bytes(Path("s.spv").read_bytes().replace(b"evil", b"=A,1"))
    assert gpufs.ok("run s.spv -o B=csv:-") == '"\'=A,1",b\n0,1\n'


def test_a_prefix_overrides_a_name(gpufs):
    run = copy("u32")
    assert gpufs.ok(f"{run} -i v=csv:- -o r=csv:-", b"1,2\n") == "1\n2\n"
    assert gpufs.numbers(f"{run} {saved('1,2', 'v.txt').replace('=', '=csv:')} -p r") == [1, 2]
    assert gpufs.numbers(f"{run} {saved('1,2,', 'v.csv').replace('=', '=raw:')} -p r") == [0x2C322C31]
    gpufs.ok(f"{run} -s v=7 -o r=npy:r.bin -o r=raw:r.jpg -o r=png:r.dat:1x1 -o r=raw:4")
    assert np.load("r.bin") == [7] and Path("r.jpg").read_bytes() == Path("raw").read_bytes() == b"\7\0\0\0"
    assert Image.open("r.dat").size == (1, 1)


def bytes_of(save):
    save(file := io.BytesIO())
    return file.getvalue()


NPY = bytes_of(lambda file: np.save(file, np.uint32([1, 2])))
NPZ = bytes_of(lambda file: np.savez(file, a=[1]))
JPEG = bytes_of(lambda file: Image.new("RGB", (2, 2)).save(file, "jpeg"))


def test_a_file_with_no_extension_says_what_it_is(gpufs):
    assert gpufs.numbers(f"{copy('u32')} -i v=- -p r", NPY) == [1, 2]
    picture = bytes_of(lambda file: Image.new("RGBA", (1, 1), (1, 0, 0, 0)).save(file, "png"))
    assert gpufs.numbers(f"{copy('u32')} -i v=/dev/stdin -p r", picture) == [1]


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("v.npz", NPZ, "NumPy archive"),
        ("v.txt", b"1 2\n", "csv:v.txt"),
        ("v.JPG", JPEG, "JPEG"),
        ("v.mp4", bytes(4), "MP4"),
        ("v.xlsx", bytes(4), "spreadsheet"),
        ("v.bin", NPY, "npy:v.bin"),
        ("v.dat", b"x,y\n1,2\n", "numbers as text"),
        ("-", NPZ, "NumPy archive"),
        ("-", JPEG, "JPEG"),
        ("-", b"1,2,3,4\n", "csv:-"),
        ("-", b"[\n  [1.0, 2.0]\n]\n", "numbers as text"),
        ("v", "1.5\r\n2.5\r\n".encode("utf-16"), "csv:v"),
    ],
)
def test_what_is_plainly_not_raw_is_refused_by_name(gpufs, name, contents, cause):
    said = gpufs.refusal(f"{copy('u32')} {saved(contents, name)} -p r", contents)
    assert cause in said and f"raw:{name}" in said


def test_other_text_and_numbers_that_look_like_it_are_raw(gpufs):
    assert gpufs.numbers(f"{copy('u32')} -i v=- -p r", b"one\ntwo\n") == list(struct.unpack("<2I", b"one\ntwo\n"))
    assert gpufs.numbers(f"{copy('f32')} -i v=- -p r", np.float32([0.7] * 2).tobytes()) == [0.7] * 2


@pytest.mark.parametrize("name", ["r.jpg", "r.npz", "r.txt", "r.mp4"])
def test_raw_bytes_are_not_written_under_another_formats_name(gpufs, name):
    assert f"raw:{name}" in gpufs.refusal(f"{copy('u32')} -s v=1 -o r={name}")
    assert not Path(name).exists()


def test_several_arrays_in_one_file_are_refused(gpufs):
    assert "several arrays" in gpufs.refusal(f"{copy('u32')} {saved(NPY + NPY, 'v.npy')} -p r")


@pytest.mark.parametrize("name", ["copy.wgsl", "./link"])
def test_the_shader_is_not_overwritten(gpufs, name):
    run, text = copy("u32"), Path("copy.wgsl").read_text()
    Path("link").symlink_to("copy.wgsl")
    assert "the shader" in gpufs.refusal(f"{run} -s v=1 -o r={name}")
    assert Path("copy.wgsl").read_text() == text


def test_a_file_that_the_shader_includes_is_not_overwritten(gpufs):
    Path("lib").mkdir()
    Path("lib/size.h").write_text("#define SIZE 1\n")
    Path("lib/s.comp").write_text('#version 450\n#include "size.h"\nbuffer B { int n; }; void main() { n = SIZE; }')
    assert "the shader" in gpufs.refusal("run lib/s.comp -o n=lib/size.h")


def deep_png(levels):
    """Pillow has no 16-bit colour."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    height, width, channels = levels.shape
    header = struct.pack(">IIBBBBB", width, height, 16, [0, 4, 2, 6][channels - 1], 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in levels)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


@pytest.mark.parametrize(("element", "pixels"), [("f32", "gray16le"), ("vec3f", "rgb48le"), ("vec4f", "rgba64le")])
def test_a_picture_of_16_bits_keeps_them(gpufs, element, pixels):
    levels = np.random.default_rng(2).integers(0, 65536, (5, 7, {"f32": 1, "vec3f": 3, "vec4f": 4}[element]), "u2")
    gpufs.ok(f"{copy(element)} {saved(deep_png(levels), 'v.png')} -o r=r.png")
    assert (
        subprocess.check_output(f"ffmpeg -v error -i r.png -f rawvideo -pix_fmt {pixels} -".split()) == levels.tobytes()
    )
    saved(deep_png(levels ^ 1), "off.png")
    gpufs.refusal(f"{copy(element)} -i v=v.png --expect r=off.png", status=4)


@pytest.mark.parametrize("element", ["u32", "vec4u", "vec4h"])
def test_a_picture_of_16_bits_is_not_replaced_by_a_coarser_one(gpufs, element):
    picture = saved(deep_png(np.full((1, 1, 3), 1000)), "v.png")
    assert "16 bits" in gpufs.refusal(f"{copy(element)} {picture} -o r=v.png")
