//! What float controls forbid, and what they cannot be had with.

use crate::{assembly, assert_refused, lower};

const DECLARATIONS: &str = "%double = OpTypeFloat 64
    %x = OpSpecConstant %float 3
    %y = OpConstant %double 3
    %subgroup = OpConstant %uint 3
    %contract = OpConstant %uint 0x10000";

#[test]
fn fusing_needs_leave() {
    let may_fuse = |head| lower(&assembly(head, DECLARATIONS, "%sum = OpFAdd %float %x %x", "")).unwrap().may_fuse;
    assert!(may_fuse(""));
    assert!(may_fuse("OpExecutionModeId %main !6028 %float %contract"));
    assert!(may_fuse("OpDecorate %sum FPFastMathMode !0x10001"));
    assert!(!may_fuse("OpExecutionModeId %main !6028 %float %one"));
    assert!(!may_fuse("OpDecorate %sum FPFastMathMode NotNaN"));
    assert!(!may_fuse("OpDecorate %sum NoContraction"));
}

#[test]
fn what_would_not_be_exact_is_refused() {
    let module = |mode, more, code| {
        assembly(&format!("OpExecutionMode %main {mode}"), &format!("{DECLARATIONS}\n{more}"), code, "")
    };
    let (product, narrowed) = ("%r = OpFMul %double %y %y", "%c = OpSpecConstantOp %float FConvert %y");
    lower(&module("RoundingModeRTZ 32", "", product)).unwrap();
    assert_refused(&module("RoundingModeRTZ 64", "", product), "64-bit floats with the execution mode RoundingModeRTZ");
    let sum = "%r = OpGroupNonUniformFAdd %float %subgroup Reduce %x";
    assert_refused(&module("RoundingModeRTZ 32", "", sum), "a subgroup's sum");
    lower(&module("DenormFlushToZero 16", narrowed, "")).unwrap();
    assert_refused(&module("DenormFlushToZero 32", narrowed, ""), "OpFConvert in OpSpecConstantOp");
    assert_refused(&module("DenormFlushToZero 24", "", ""), "floats of 24 bits");
}
