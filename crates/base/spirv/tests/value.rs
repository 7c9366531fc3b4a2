//! Numbers and block members, from text and back.

use gpufs_spirv::{Block, Layout, Member, Scalar};

const U8: Scalar = Scalar::Unsigned { bits: 8 };
const U32: Scalar = Scalar::Unsigned { bits: 32 };
const U64: Scalar = Scalar::Unsigned { bits: 64 };
const I8: Scalar = Scalar::Signed { bits: 8 };
const I64: Scalar = Scalar::Signed { bits: 64 };
const F16: Scalar = Scalar::Float { bits: 16 };
const F32: Scalar = Scalar::Float { bits: 32 };
const F64: Scalar = Scalar::Float { bits: 64 };

#[test]
fn numbers_go_both_ways() {
    for (scalar, text, bits) in [
        (Scalar::Bool, "true", 1),
        (U8, "255", 0xff),
        (U64, "18446744073709551615", u64::MAX),
        (I8, "-128", 0x80),
        (I64, "-1", u64::MAX),
        (F16, "0.1", 0x2e66),
        (F16, "65500.0", 0x7bff),
        (F32, "-0.0", 0x8000_0000),
        (F32, "1e30", 0x7149_f2ca),
        (F32, "-inf", 0xff80_0000),
        (F64, "0.1", 0x3fb9_9999_9999_999a),
    ] {
        assert_eq!(scalar.parse(text), Ok(bits), "{text}");
        assert_eq!(scalar.parse(&format!("{bits:#x}")), Ok(bits), "{text}");
        assert_eq!(scalar.format(bits), text);
    }
}

#[test]
fn every_half_survives_printing_and_is_rounded_once() {
    for bits in (0..=0xffff).filter(|&bits| !F16.to_f64(bits).is_nan()) {
        assert_eq!(F16.parse(&F16.format(bits)), Ok(bits));
    }
    assert_eq!(F16.parse("1.00048828125"), Ok(0x3c00));
    assert_eq!(F16.parse("1.00048828126"), Ok(0x3c01));
}

#[test]
fn bad_numbers_are_named() {
    for (scalar, text) in [(U8, "256"), (U8, "-1"), (I8, "128"), (I8, "0x100"), (F16, "7e4"), (Scalar::Bool, "2")] {
        assert_eq!(scalar.parse(text).unwrap_err().to_string(), format!("{text} is out of range for {scalar}"));
    }
    for (scalar, text) in [(U32, "1.5"), (U32, ""), (U32, "0x"), (I8, "--1"), (F32, "one"), (U32, "0x+1")] {
        assert_eq!(scalar.parse(text).unwrap_err().to_string(), format!("{text:?} is not a value of type {scalar}"));
    }
}

fn member(name: &str, offset: u64, layout: Layout) -> Member {
    Member { name: name.into(), offset, layout }
}

fn block(members: Vec<Member>) -> Block {
    Block { variable_name: "p".into(), type_name: "Params".into(), members }
}

fn params() -> Block {
    let pair = Layout::Vector { scalar: U8, len: 2 };
    let light = Layout::Struct(vec![member("on", 0, Layout::Scalar(U8)), member("pos", 1, pair.clone())]);
    block(vec![
        member("n", 0, Layout::Scalar(U8)),
        member("light", 1, light),
        member("m", 4, Layout::Matrix { scalar: U8, columns: 2, rows: 2, stride: 3, row_major: true }),
        member("rest", 10, Layout::Array { element: Box::new(pair), len: None, stride: 3 }),
    ])
}

fn set(block: &Block, path: &str, values: &str) -> Result<Vec<u8>, String> {
    let mut bytes = vec![9];
    let result = block.set(path, &values.split_whitespace().collect::<Vec<_>>(), &mut bytes);
    assert!(result.is_ok() || bytes == [9]);
    result.map(|()| bytes).map_err(|error| error.to_string())
}

#[test]
fn members_are_set_where_they_lie() {
    assert_eq!(params().size(), 10);
    for (path, values, bytes) in [
        ("n", "1", &[1][..]),
        ("Params.0", "1", &[1]),
        ("light", "1 2 3", &[9, 1, 2, 3]),
        ("p.light.pos[1]", "5", &[9, 0, 0, 5]),
        ("light.pos.x", "5", &[9, 0, 5]),
        ("m", "1 2 3 4", &[9, 0, 0, 0, 1, 3, 0, 2, 4]),
        ("m[1][0]", "7", &[9, 0, 0, 0, 0, 7]),
        ("rest", "1 2 3 4", &[9, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 2, 0, 3, 4]),
    ] {
        assert_eq!(set(&params(), path, values).as_deref(), Ok(bytes), "{path}");
    }
}

#[test]
fn wrapping_structs_need_not_be_named() {
    let wrapped = block(vec![member("", 0, Layout::Struct(params().members))]);
    assert_eq!(set(&wrapped, "p.light.on", "1"), Ok(vec![9, 1]));
    assert_eq!(set(&wrapped, "light.on", "1"), Ok(vec![9, 1]));
    let array =
        block(vec![member("", 0, Layout::Array { element: Box::new(Layout::Scalar(U8)), len: None, stride: 1 })]);
    assert_eq!(set(&array, "p", "1 2 3"), Ok(vec![1, 2, 3]));
    assert_eq!(set(&array, "p[2]", "1"), Ok(vec![9, 0, 1]));
}

#[test]
fn a_failure_says_why_and_changes_nothing() {
    for (path, values, message) in [
        ("x", "1", "p has no member \"x\" (it has: n, light, m, rest)"),
        ("light.pos", "1", "light.pos (vec2<u8>) takes 2 values, not 1"),
        ("light.pos", "1 x", "\"x\" is not a value of type u8"),
        ("light.pos[2]", "1", "p.light.pos is of type vec2<u8>, which has no element 2"),
        ("n.a", "1", "p.n is of type u8, which has no member \"a\""),
        ("rest", "1 2 3", "rest (array<vec2<u8>>) takes 2 or more values, 2 for each element, not 3"),
        ("rest[18446744073709551615]", "1 2", "ends past the 16777216 bytes that can be set by name"),
        ("m[", "1", "\"m[\" is not a name such as light.pos[1]"),
    ] {
        let error = set(&params(), path, values).unwrap_err();
        assert!(error.ends_with(message), "{error}");
    }
}
