//! Names for ids: those that `spirv-dis` gives.

use std::borrow::Cow;
use std::collections::HashMap;

use rustc_hash::FxHashMap;
use spirv::{BuiltIn, Decoration, Op};

use super::decode::{Decoded, Piece};
use super::float::Float;
use super::grammar;
use super::number::Number;
use crate::binary::{Id, Instruction};

/// The name of a type holds those of its parts, so a hostile module's could double with each instruction.
const MAX_NAME_BYTES: usize = 1024;

#[derive(Default)]
pub struct Names {
    by_id: FxHashMap<Id, String>,
    /// Each name in use, and the next suffix to try for another id that wants it.
    taken: HashMap<String, u32>,
}

impl Names {
    pub fn get(&self, id: Id) -> Cow<'_, str> {
        self.by_id.get(&id).map_or_else(|| id.to_string().into(), Cow::from)
    }

    /// The first name that an id is offered stays.
    pub fn record(&mut self, inst: &Instruction, decoded: &Decoded) {
        match (inst.op, &inst.words[..], decoded.result) {
            (Op::Name, &[id, ..], _) => self.offer(id, &inst.string(1)),
            (Op::Decorate, &[id, decoration, value], _) if decoration == Decoration::BuiltIn as u32 => {
                built_in(value).inspect(|name| self.offer(id, name));
            }
            (_, _, Some(id)) => self.offer(id, &self.describe(inst, decoded).unwrap_or_else(|| id.to_string())),
            _ => {}
        }
    }

    /// Makes sure that even an id that nothing defines has a name to itself.
    pub fn reserve(&mut self, id: Id) {
        if !self.by_id.contains_key(&id) {
            self.offer(id, &id.to_string());
        }
    }

    fn offer(&mut self, id: Id, wanted: &str) {
        if self.by_id.contains_key(&id) {
            return;
        }
        let base = match wanted.len() {
            0 => "_".into(),
            1..=MAX_NAME_BYTES => {
                wanted.bytes().map(|b| if b.is_ascii_alphanumeric() { b.into() } else { '_' }).collect()
            }
            _ => id.to_string(),
        };
        let mut name = base.clone();
        while self.taken.contains_key(&name) {
            let suffix = self.taken.entry(base.clone()).or_default();
            name = format!("{base}_{suffix}");
            *suffix += 1;
        }
        self.taken.insert(name.clone(), 0);
        self.by_id.insert(id, name);
    }

    /// A name for a type or a constant.
    fn describe(&self, inst: &Instruction, decoded: &Decoded) -> Option<String> {
        let operand = |index: usize| match decoded.operands.get(index)? {
            Piece::Id(id) => Some(self.get(*id)),
            Piece::Text(text) => Some(Cow::from(&**text)),
        };
        Some(match (inst.op, &inst.words[..]) {
            (Op::TypeVoid, _) => "void".into(),
            (Op::TypeBool, _) => "bool".into(),
            (Op::TypeInt, &[_, width, signed]) => integer(width, signed != 0),
            (Op::TypeFloat, &[_, width, ref encoding @ ..]) => float(width, encoding.first().copied()),
            (Op::TypeVector, _) => format!("v{}{}", operand(1)?, operand(0)?),
            (Op::TypeMatrix, _) => format!("mat{}{}", operand(1)?, operand(0)?),
            (Op::TypeArray, _) => format!("_arr_{}_{}", operand(0)?, operand(1)?),
            (Op::TypeRuntimeArray, _) => format!("_runtimearr_{}", operand(0)?),
            (Op::TypeNodePayloadArrayAMDX, _) => format!("_payloadarr_{}", operand(0)?),
            (Op::TypePointer, _) => format!("_ptr_{}_{}", operand(0)?, operand(1)?),
            (Op::TypeUntypedPointerKHR, _) => format!("_ptr_{}", operand(0)?),
            (Op::TypeStruct, [id, ..]) => format!("_struct_{id}"),
            (Op::TypeOpaque, _) => format!("Opaque_{}", inst.string(1)),
            (Op::TypePipe, _) => format!("Pipe{}", operand(0)?),
            (Op::TypeEvent | Op::TypeDeviceEvent | Op::TypeReserveId | Op::TypeQueue, _)
            | (Op::TypePipeStorage | Op::TypeNamedBarrier, _) => decoded.name.strip_prefix("OpType")?.into(),
            (Op::ConstantTrue, _) => "true".into(),
            (Op::ConstantFalse, _) => "false".into(),
            (Op::Constant, _) => format!("{}_{}", operand(0)?, operand(1)?.replace('-', "n")),
            _ => return None,
        })
    }
}

fn integer(width: u32, signed: bool) -> String {
    let sign = if signed { "" } else { "u" };
    match width {
        8 => format!("{sign}char"),
        16 => format!("{sign}short"),
        32 => format!("{sign}int"),
        64 => format!("{sign}long"),
        _ if signed => format!("i{width}"),
        _ => format!("u{width}"),
    }
}

fn float(width: u32, encoding: Option<u32>) -> String {
    match Number::float(width, encoding) {
        Number::Float(Float::HALF) => "half".into(),
        Number::Float(Float::SINGLE) => "float".into(),
        Number::Float(Float::DOUBLE) => "double".into(),
        Number::Float(Float::BFLOAT) => "bfloat16".into(),
        Number::Float(Float::E4M3) => "fp8e4m3".into(),
        Number::Float(Float::E5M2) => "fp8e5m2".into(),
        _ => format!("fp{width}"),
    }
}

/// GLSL's name for its built-ins, SPIR-V's for OpenCL's, and none for most later ones.
fn built_in(value: u32) -> Option<String> {
    let name = grammar::name_of("BuiltIn", value)?;
    let within = |first: BuiltIn, last: BuiltIn| (first as u32..=last as u32).contains(&value);
    if within(BuiltIn::WorkDim, BuiltIn::SubgroupLocalInvocationId) {
        Some(name.into())
    } else if within(BuiltIn::SubgroupEqMask, BuiltIn::SubgroupLtMask) {
        Some(format!("{name}KHR"))
    } else if within(BuiltIn::Position, BuiltIn::InstanceIndex) || value == BuiltIn::BaseInstance as u32 {
        Some(format!("gl_{}", name.replace("Id", "ID").replace("Workgroup", "WorkGroup")))
    } else {
        None
    }
}
