//! `debugPrintfEXT`, as an append to the buffer that [`Prints`] describes.

use gpufs_spirv::Instruction;

use super::FIRST;
use crate::front::Result;
use crate::front::lowerer::Lowerer;
use crate::ir::{
    Address, Arm, Atomic, Binary, Builder, Builtin, Compare, Convert, Format, If, Memory, MemoryId, Op, Prints, Space,
    Stmt, Term, Type, Value,
};

impl Lowerer<'_> {
    pub(super) fn print(&mut self, inst: &Instruction) -> Result<()> {
        let text = self.program.string(inst.word(FIRST)?).ok_or_else(|| self.invalid("has no format string"))?;
        self.spend(text.len())?;
        let arguments = (FIRST + 1..inst.words.len()).map(|at| self.vector(inst, at)).collect::<Result<Vec<_>>>()?;
        let types = |scalars: &Vec<Value>| scalars.iter().map(|&scalar| self.kernel.values.ty(scalar)).collect();
        let format = Format { text: text.into(), arguments: arguments.iter().map(types).collect() };
        let memory = self.print_memory();
        let formats = &mut self.kernel.prints.get_or_insert_default().formats;
        formats.push(format);
        let number = formats.len() as u64;

        let b = &mut self.builder();
        let mut scalars = vec![b.constant(Type::I64, number)];
        scalars.extend((0..3).map(|axis| b.define(Type::I32, Op::Builtin(Builtin::WorkgroupId(axis)))));
        scalars.extend(arguments.into_iter().flatten());
        append(b, memory, &scalars);
        Ok(())
    }

    fn print_memory(&mut self) -> MemoryId {
        let space = Space::Buffer { index: self.entry.bindings.len() as u32, writable: true };
        let memories = &mut self.kernel.memories;
        let found = memories.iter().position(|memory| memory.space == space).unwrap_or_else(|| {
            memories.push(Memory { name: "debugPrintfEXT".into(), space });
            self.kernel.buffers += 1;
            memories.len() - 1
        });
        MemoryId(found as u32)
    }
}

fn append(b: &mut Builder, memory: MemoryId, scalars: &[Value]) {
    let word = |index: usize, terms| Address { memory, offset: 8 * index as u64, terms };
    let count = |b: &mut Builder, counter: usize, amount: usize| {
        let amount = b.constant(Type::I64, amount as u64);
        b.define(Type::I64, Op::Atomic(Atomic::Update(Binary::Add, amount), word(counter, Vec::new())))
    };
    let start = count(b, Prints::TAKEN, scalars.len());
    let end = b.binary_with(Binary::Add, start, (Prints::FIRST_MESSAGE + scalars.len()) as u64);
    let room = b.constant(Type::I64, Prints::WORDS as u64);
    let condition = b.compare(Compare::ULe, end, room);

    let (mut then, mut otherwise) = (Arm::default(), Arm::default());
    let fits = &mut Builder::new(b.values, &mut then.body);
    let index = fits.convert(Convert::Truncate, Type::I32, start);
    for (at, &scalar) in scalars.iter().enumerate() {
        let (bits, terms) = (widen(fits, scalar), vec![Term { index, stride: 8, count: None }]);
        fits.body.push(Stmt::Store(word(Prints::FIRST_MESSAGE + at, terms), bits));
    }
    count(&mut Builder::new(b.values, &mut otherwise.body), Prints::DROPPED, 1);
    b.body.push(Stmt::If(If { condition, then, otherwise, results: Vec::new() }));
}

fn widen(b: &mut Builder, scalar: Value) -> Value {
    if b.ty(scalar) == Type::Bool {
        let [zero, one] = [0, 1].map(|bits| b.constant(Type::I64, bits));
        return b.select(scalar, one, zero);
    }
    let bits = b.convert(Convert::Bitcast, b.ty(scalar).as_int(), scalar);
    b.convert(Convert::ZeroExtend, Type::I64, bits)
}
