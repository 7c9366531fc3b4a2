//! Operations and effects.

use std::fmt::Debug;
use std::mem::offset_of;

use super::Printer;
use super::operands::{Type, suffix};
use crate::ir::Binary;
use crate::launch::{Launch, Mapping, Span};
use crate::vector::{Argument, Cast, Effect, Fixed, Intrinsic, Op, Reg, Source, Ty};

fn lowercase(variant: impl Debug) -> String {
    format!("{variant:?}").to_lowercase()
}

/// Poison may be another number at each use, so a guard on it would mean nothing.
fn may_be_poison(op: &Op) -> bool {
    let may_reach = |operand: Reg, limit: u32| operand.splat().is_none_or(|number| number >= limit.into());
    match *op {
        Op::Binary(Binary::Shl | Binary::LShr | Binary::AShr, a, by) => may_reach(by, a.ty.bits()),
        Op::Extract(vector, lane) => may_reach(lane, vector.ty.lanes),
        Op::Cast(cast, _) => matches!(cast, Cast::FpToSi | Cast::FpToUi),
        _ => false,
    }
}

impl<'a> Printer<'a> {
    /// Where it takes several instructions, the earlier ones are named after the result.
    pub(super) fn operation(&mut self, result: Reg, op: &'a Op) {
        let constants = &self.function.constants;
        let o = |reg| super::Operand { reg, constants };
        let (name, ty) = (format!("{:#}", o(result)), Type(result.ty));
        if let Op::Fixed(memory) = op {
            self.fixed.insert(result, memory);
        }
        let last = match *op {
            Op::Argument(argument) => self.argument(&name, argument),
            Op::Fixed(Fixed::Scratch { offset, .. }) => format!("getelementptr i8, ptr %scratch, i64 {offset}"),
            Op::Fixed(Fixed::Stack { bytes }) => format!("alloca [{bytes} x i8], align 64"),
            Op::Fixed(Fixed::Constant(ref bytes)) => format!("getelementptr i8, ptr {}, i64 0", self.global(bytes)),
            Op::Open(source) => self.open(&name, source),
            Op::Base(span) => format!("extractvalue {}, 0", o(span)),
            Op::Start(span) => format!("extractvalue {}, 2", o(span)),
            Op::Places { span, end, stride } => {
                line!(self, "{name}.len = extractvalue {}, 1", o(span));
                line!(self, "{name}.padded = add i64 {name}.len, {stride}");
                let operands = [format!("i64 {name}.padded"), format!("i64 {}", end as i64)];
                let room = self.call("i64", "llvm.usub.sat.i64", &["i64".into(), "i64".into()], &operands);
                line!(self, "{name}.room = {room}");
                format!("udiv i64 {name}.room, {stride}")
            }
            Op::Offset(base, offset) => format!("getelementptr i8, {}, {}", o(base), o(offset)),
            Op::Binary(op @ (Binary::UMin | Binary::UMax | Binary::SMin | Binary::SMax), a, b) => {
                self.call_on(&ty.to_string(), &format!("llvm.{}.{}", lowercase(op), suffix(a.ty)), &[a, b])
            }
            Op::Binary(op, a, b) => format!("{} {}, {:#}", lowercase(op), o(a), o(b)),
            Op::Fusable(op, a, b) => format!("{} contract {}, {:#}", lowercase(op), o(a), o(b)),
            Op::Compare(predicate, a, b) => match lowercase(predicate).strip_prefix('f') {
                Some(predicate) => format!("fcmp {predicate} {}, {:#}", o(a), o(b)),
                None => format!("icmp {} {}, {:#}", lowercase(predicate), o(a), o(b)),
            },
            Op::Cast(cast, a) => format!("{} {} to {ty}", lowercase(cast), o(a)),
            Op::Select(condition, a, b) => format!("select {}, {}, {}", o(condition), o(a), o(b)),
            Op::Call(Intrinsic::FNeg, ref operands) => format!("fneg {}", o(operands[0])),
            Op::Call(intrinsic, ref operands) => self.intrinsic(result.ty, intrinsic, operands),
            Op::Broadcast(a) => {
                line!(self, "{name}.one = insertelement {ty} poison, {}, i32 0", o(a));
                format!("shufflevector {ty} {name}.one, {ty} poison, <{} x i32> zeroinitializer", result.ty.lanes)
            }
            Op::Extract(vector, lane) => format!("extractelement {}, {}", o(vector), o(lane)),
            Op::Shuffle(a, b, ref picks) => {
                let list = Vec::from_iter(picks.iter().map(|pick| format!("i32 {pick}"))).join(", ");
                format!("shufflevector {}, {}, <{} x i32> <{list}>", o(a), o(b), picks.len())
            }
            Op::Load { from, flags } if flags.is_ones() && !from.ty.is_vector() => {
                format!("load {ty}, {}, align 1", o(from))
            }
            Op::Load { from, flags } => {
                let kind = if from.ty.is_vector() { "gather" } else { "load" };
                let name = format!("llvm.masked.{kind}.{}.{}", suffix(result.ty), suffix(from.ty));
                self.call_on(&ty.to_string(), &name, &[from, Ty::I32.constant(1), flags, result.ty.zero()])
            }
            Op::AtomicLoad(from) => format!("load atomic {ty}, {} seq_cst, align {}", o(from), result.ty.bytes()),
            Op::AtomicUpdate { at, op, operand } => {
                let op = op.map_or("xchg".into(), lowercase);
                format!(
                    "atomicrmw {} {}, {} seq_cst",
                    op.strip_prefix("sm").map_or(op.clone(), |end| format!("m{end}")),
                    o(at),
                    o(operand)
                )
            }
            Op::CompareExchange { at, expected, new } => {
                line!(self, "{name}.pair = cmpxchg {}, {}, {} seq_cst seq_cst", o(at), o(expected), o(new));
                format!("extractvalue {{ {ty}, i1 }} {name}.pair, 0")
            }
        };
        if may_be_poison(op) {
            line!(self, "{name}.raw = {last}");
            line!(self, "{name} = freeze {ty} {name}.raw");
        } else {
            line!(self, "{name} = {last}");
        }
    }

    /// Defines `name`, and gives it.
    fn field(&mut self, name: String, ty: &str, base: &str, offset: usize) -> String {
        line!(self, "{name}.at = getelementptr i8, ptr {base}, i64 {offset}");
        line!(self, "{name} = load {ty}, ptr {name}.at");
        name
    }

    fn argument(&mut self, name: &str, argument: Argument) -> String {
        let (base, offset) = match argument {
            Argument::Steps => return "add i64 %steps, 0".into(),
            Argument::Cancelled => {
                let flag = self.field(format!("{name}.flag"), "ptr", "%launch", offset_of!(Launch, cancel));
                return format!("load volatile i32, ptr {flag}, align 4");
            }
            Argument::Groups(axis) => ("%launch", offset_of!(Launch, groups) + 4 * usize::from(axis % 3)),
            Argument::FirstStep(axis) => ("%first", 4 * usize::from(axis % 3)),
        };
        line!(self, "{name}.at = getelementptr i8, ptr {base}, i64 {offset}");
        format!("load i32, ptr {name}.at")
    }

    fn open(&mut self, name: &str, source: Source) -> String {
        let (holder, span, start) = match source {
            Source::Push => ("%launch".into(), offset_of!(Launch, push), "0".into()),
            Source::Buffer { index, .. } => {
                let spans = self.field(format!("{name}.spans"), "ptr", "%launch", offset_of!(Launch, buffers));
                (spans, index as usize * size_of::<Span>(), "0".into())
            }
            Source::Mapping(copy) => {
                let mapping = copy as usize * size_of::<Mapping>();
                let start =
                    self.field(format!("{name}.start"), "i64", "%scratch", mapping + offset_of!(Mapping, address));
                ("%scratch".into(), mapping + offset_of!(Mapping, span), start)
            }
        };
        let base = self.field(format!("{name}.base"), "ptr", &holder, span + offset_of!(Span, base));
        let len = self.field(format!("{name}.len"), "i64", &holder, span + offset_of!(Span, len));
        let ty = Type(Ty::SPAN);
        line!(self, "{name}.1 = insertvalue {ty} poison, ptr {base}, 0");
        line!(self, "{name}.2 = insertvalue {ty} {name}.1, i64 {len}, 1");
        format!("insertvalue {ty} {name}.2, i64 {start}, 2")
    }

    fn intrinsic(&mut self, ty: Ty, intrinsic: Intrinsic, operands: &[Reg]) -> String {
        let (bits, mut operands) = (ty.size() * 8, operands.to_vec());
        let name = match (intrinsic, bits) {
            (Intrinsic::InverseSqrtEstimate, 256) => "x86.avx.rsqrt.ps.256".into(),
            (Intrinsic::InverseSqrtEstimate, _) => {
                operands.extend([ty.zero(), Ty::int(16).constant(u64::MAX)]);
                "x86.avx512.rsqrt14.ps.512".into()
            }
            (Intrinsic::Permute, 256) => "x86.avx2.permd".into(),
            (Intrinsic::Permute, _) => "x86.avx512.permvar.si.512".into(),
            (Intrinsic::PermuteTwo, _) => "x86.avx512.vpermi2var.d.512".into(),
            (Intrinsic::SumByteProducts, 256) => "x86.avx2.pmadd.ub.sw".into(),
            (Intrinsic::SumByteProducts, _) => "x86.avx512.pmaddubs.w.512".into(),
            (Intrinsic::SumWordProducts, 128) => "x86.sse2.pmadd.wd".into(),
            (Intrinsic::SumWordProducts, 256) => "x86.avx2.pmadd.wd".into(),
            (Intrinsic::SumWordProducts, _) => "x86.avx512.pmaddw.d.512".into(),
            (Intrinsic::AddMixedDots, _) => format!("x86.avx512.vpdpbusd.{bits}"),
            (Intrinsic::AddSignedDots, _) => "aarch64.neon.sdot.v4i32.v16i8".into(),
            _ => {
                // They are defined for 0.
                operands.extend(matches!(intrinsic, Intrinsic::Ctlz | Intrinsic::Cttz).then_some(Ty::I1.zero()));
                format!("{}.{}", lowercase(intrinsic), suffix(ty))
            }
        };
        self.call_on(&Type(ty).to_string(), &format!("llvm.{name}"), &operands)
    }

    pub(super) fn effect(&mut self, effect: &Effect) {
        let constants = &self.function.constants;
        let o = |reg| super::Operand { reg, constants };
        match *effect {
            Effect::Store { value, to, flags } if flags.is_ones() && !to.ty.is_vector() => {
                line!(self, "store {}, {}, align 1", o(value), o(to));
            }
            Effect::Store { value, to, flags } => {
                let kind = if to.ty.is_vector() { "scatter" } else { "store" };
                let name = format!("llvm.masked.{kind}.{}.{}", suffix(value.ty), suffix(to.ty));
                let call = self.call_on("void", &name, &[value, to, Ty::I32.constant(1), flags]);
                line!(self, "{call}");
            }
            Effect::Stream { value, to } => {
                line!(self, "store {}, {}, align {}, !nontemporal !1", o(value), o(to), value.ty.size());
            }
            Effect::Zero { at, bytes } => {
                self.call_void("llvm.memset.p0.i64", &[("ptr", &o(at)), ("i8", &0), ("i64", &bytes), ("i1", &0)]);
            }
            // For reading, into every level, of data.
            Effect::Prefetch(at) => {
                self.call_void("llvm.prefetch.p0", &[("ptr", &o(at)), ("i32", &0), ("i32", &3), ("i32", &1)])
            }
            Effect::Fence => line!(self, "fence seq_cst"),
            Effect::StreamFence => self.call_void("llvm.x86.sse.sfence", &[]),
            Effect::Pause => self.call_void("gpufs_pause", &[("ptr", &"%launch")]),
            Effect::FindMapping { copy, address } => {
                let name = format!("%copy{}", self.label());
                line!(self, "{name} = getelementptr i8, ptr %scratch, i64 {}", copy as usize * size_of::<Mapping>());
                self.call_void("gpufs_find_mapping", &[("ptr", &"%launch"), ("i64", &o(address)), ("ptr", &name)]);
            }
            Effect::Libm { op, at, count } => {
                self.call_void(&format!("gpufs_{}", lowercase(op)), &[("ptr", &o(at)), ("i64", &count)]);
            }
            Effect::Lanes { ref plan, memory, active, area } => {
                let plan = self.global(&Vec::from_iter(plan.words().into_iter().flat_map(u64::to_ne_bytes)));
                let ((memory, len), active, area) = (self.extent_of(memory), o(active), o(area));
                let arguments: [(_, &dyn std::fmt::Display); 5] =
                    [("ptr", &plan), ("ptr", &memory), ("i64", &len), ("i64", &active), ("ptr", &area)];
                self.call_void("gpufs_access_lanes", &arguments);
            }
        }
    }

    /// The start and the length of fixed memory, or of a span.
    fn extent_of(&mut self, memory: Reg) -> (String, String) {
        if let Some(fixed) = self.fixed.get(&memory) {
            return (format!("{:#}", self.operand(memory)), fixed.bytes().to_string());
        }
        let [base, len] = [0, 1].map(|member| {
            let name = format!("%member{}", self.label());
            line!(self, "{name} = extractvalue {}, {member}", self.operand(memory));
            name
        });
        (base, len)
    }
}
