//! Changes to a module's words. Most leave it valid, since a refused module reaches only the front end.

use std::ops::RangeInclusive;

use spirv::Op;

use crate::Mutator;

const HEADER_BYTES: usize = 20;
/// In the header.
const BOUND: usize = 12;

/// These start with a type, and yet define no value.
const NOTES: [Op; 4] = [Op::Name, Op::MemberName, Op::Decorate, Op::MemberDecorate];

/// Opcodes that mostly take the same operands.
const FAMILIES: [RangeInclusive<Op>; 9] = [
    Op::ConvertFToU..=Op::Bitcast,
    Op::SNegate..=Op::FMod,
    Op::IAddCarry..=Op::SMulExtended,
    Op::LogicalEqual..=Op::LogicalAnd,
    Op::IEqual..=Op::SLessThanEqual,
    Op::FOrdEqual..=Op::FUnordGreaterThanEqual,
    Op::ShiftRightLogical..=Op::BitCount,
    Op::AtomicExchange..=Op::AtomicXor,
    Op::GroupNonUniformElect..=Op::GroupNonUniformQuadSwap,
];

/// Each instruction's words, as far as they can be told apart.
pub fn instructions(module: &[u8]) -> Vec<Vec<u32>> {
    let body = module.get(HEADER_BYTES..).unwrap_or_default();
    let words = Vec::from_iter(body.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)));
    let mut rest = &words[..];
    std::iter::from_fn(|| Some(rest.split_off(..(*rest.first()? as usize >> 16).max(1))?.to_vec())).collect()
}

pub fn opcode(inst: &[u32]) -> u32 {
    inst[0] & 0xffff
}

pub fn mutate(module: &[u8], mutator: &mut Mutator) -> Vec<u8> {
    let (mut header, mut own) = (module[..module.len().min(HEADER_BYTES)].to_vec(), instructions(module));
    if own.is_empty() || mutator.one_in(40) {
        let mut bytes = module.to_vec();
        mutator.bytes(&mut bytes);
        return bytes;
    }
    let bound = u32::from_le_bytes(header[BOUND..][..4].try_into().unwrap()).max(1);
    let code = own.iter().position(|inst| opcode(inst) == Op::Function as u32).unwrap_or(0);
    let (anywhere, in_code) = (mutator.random.usize(..own.len()), mutator.random.usize(code..own.len()));
    match mutator.random.u8(..20) {
        0 => header[super::GENERATOR..][..4].copy_from_slice(&mutator.random.u32(..).to_le_bytes()),
        1 => {
            let donors = instructions(mutator.donor());
            mutator.rearrange(&mut own, &donors);
        }
        2 => {
            let word = if mutator.one_in(2) { mutator.number() as u32 } else { mutator.random.u32(..bound) };
            let inst = &mut own[anywhere];
            match mutator.random.choice(&mut inst[1..]) {
                Some(operand) if !mutator.one_in(4) => *operand = word,
                Some(_) if mutator.one_in(2) => _ = inst.pop(),
                _ => inst.push(word),
            }
        }
        3..8 => change_literal(&mut own, mutator),
        8..11 => change_opcode(&mut own[code..], mutator),
        11 => {
            // Another use of the same operands, under a new id.
            let mut twin = own[in_code].clone();
            twin.get_mut(2)
                .filter(|_| opcode(&own[in_code]) != Op::Store as u32)
                .into_iter()
                .for_each(|id| *id = bound);
            own.insert(in_code + 1, twin);
            header[BOUND..][..4].copy_from_slice(&bound.wrapping_add(1).to_le_bytes());
            change_opcode(&mut own[in_code + 1..][..1], mutator);
        }
        12 => change_operand(&mut own, anywhere, mutator),
        _ => change_operand(&mut own, in_code, mutator),
    }
    own.iter_mut().for_each(|inst| inst[0] = (inst.len() as u32) << 16 | opcode(inst));
    header.into_iter().chain(own.into_iter().flatten().flat_map(u32::to_le_bytes)).collect()
}

/// A constant, a stride, an offset, a width, a workgroup's size or an extended instruction's number.
fn change_literal(own: &mut [Vec<u32>], mutator: &mut Mutator) {
    let literals = own.iter_mut().flat_map(|inst| {
        let places = match Op::from_u32(opcode(inst)) {
            Some(Op::Constant | Op::SpecConstant | Op::Decorate | Op::ExecutionMode | Op::TypeVector) => 3..6,
            Some(Op::MemberDecorate | Op::ExtInst | Op::CompositeExtract) => 4..5,
            Some(Op::TypeInt | Op::TypeFloat | Op::TypePointer) => 2..3,
            _ => 0..0,
        };
        inst.iter_mut().take(places.end).skip(places.start)
    });
    let Some(word) = mutator.random.choice(Vec::from_iter(literals)) else { return };
    *word = match mutator.random.u8(..4) {
        0 => word.wrapping_add_signed(mutator.random.i32(-4..=4)),
        1 => word.rotate_left([1, 31][mutator.random.usize(..2)]),
        _ => mutator.number() as u32,
    };
}

fn change_opcode(code: &mut [Vec<u32>], mutator: &mut Mutator) {
    let family = |inst: &[u32]| {
        FAMILIES.iter().map(|ops| *ops.start() as u32..=*ops.end() as u32).find(|ops| ops.contains(&opcode(inst)))
    };
    let members = code.iter_mut().filter_map(|inst| Some((family(inst)?, inst)));
    let Some((ops, inst)) = mutator.random.choice(Vec::from_iter(members)) else { return };
    let integer = [Op::IAdd, Op::ISub, Op::IMul, Op::UDiv, Op::SRem, Op::UMod, Op::BitwiseXor, Op::BitwiseAnd];
    let shifts = [Op::BitwiseOr, Op::ShiftLeftLogical, Op::ShiftRightLogical, Op::ShiftRightArithmetic];
    let both = Vec::from_iter(integer.into_iter().chain(shifts).map(|op| op as u32));
    inst[0] = if both.contains(&opcode(inst)) && !mutator.one_in(4) {
        *mutator.random.choice(&both).unwrap()
    } else {
        mutator.random.u32(ops)
    };
}

/// To an earlier value of the same type, or to another label or type.
fn change_operand(own: &mut [Vec<u32>], at: usize, mutator: &mut Mutator) {
    let is_type = |inst: &[u32]| (Op::TypeVoid as u32..=Op::TypeFunction as u32).contains(&opcode(inst));
    let types = Vec::from_iter(own.iter().filter(|inst| is_type(inst)).filter_map(|inst| inst.get(1).copied()));
    // What it defines: an id, and its type, or else its opcode.
    let result = |inst: &[u32]| match *inst {
        [_, id, ..] if is_type(inst) || opcode(inst) == Op::Label as u32 => Some((id, !opcode(inst))),
        [_, ty, id, ..] if types.contains(&ty) && !NOTES.iter().any(|&op| op as u32 == opcode(inst)) => Some((id, ty)),
        _ => None,
    };
    let results = Vec::from_iter(own.iter().map(|inst| result(inst)));
    let first = if results[at].is_some() && !mutator.one_in(10) { 3 } else { 1 };
    let Some(place) = mutator.random.choice(first.min(own[at].len())..own[at].len()) else { return };
    let Some(&(_, kind)) = results.iter().flatten().find(|(id, _)| *id == own[at][place]) else { return };
    let visible = if kind == !(Op::Label as u32) { &results[..] } else { &results[..at] };
    let peers = Vec::from_iter(visible.iter().flatten().filter(|(_, other)| *other == kind));
    // Half the time a recent one, which is likelier to be in scope.
    let start = if mutator.one_in(2) { peers.len().saturating_sub(6) } else { 0 };
    mutator.random.choice(&peers[start..]).into_iter().for_each(|(id, _)| own[at][place] = *id);
}
