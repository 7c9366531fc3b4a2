//! Questions about statements that several passes ask.

use super::{Address, Kernel, Loop, MemoryId, Op, Space, Stmt, Value, contains, walk};

impl Op {
    /// Whether the result depends on the operands and the invocation alone, so that it may be computed anywhere.
    pub fn is_pure(&self) -> bool {
        !matches!(self, Op::Load(_) | Op::Atomic(..) | Op::Subgroup(_))
    }

    pub fn operand_list(&self) -> Vec<Value> {
        let mut list = Vec::new();
        self.operands(&mut |value| list.push(*value));
        list
    }
}

impl Stmt {
    pub fn has_barrier(&self) -> bool {
        contains(std::slice::from_ref(self), &|stmt| matches!(stmt, Stmt::Barrier))
    }

    /// The place that it writes.
    pub fn written(&self) -> Option<&Address> {
        match self {
            Stmt::Store(address, _) | Stmt::Let(_, Op::Atomic(_, address)) => Some(address),
            _ => None,
        }
    }

    /// Whether accesses by other invocations may be ordered by it.
    pub fn synchronises(&self) -> bool {
        matches!(self, Stmt::Barrier | Stmt::Fence { .. } | Stmt::Let(_, Op::Atomic(..)))
    }
}

impl Loop {
    /// The condition and the results of each of its exits.
    pub fn exits(&self) -> impl Iterator<Item = (Value, &[Value])> {
        self.body.iter().filter_map(|stmt| match stmt {
            Stmt::Exit { condition, results } => Some((*condition, results.as_slice())),
            _ => None,
        })
    }
}

impl Space {
    /// The length, where the launch has no say in it.
    pub fn fixed_bytes(&self) -> Option<u64> {
        match self {
            Space::Buffer { .. } | Space::Bus | Space::Push => None,
            Space::Workgroup { bytes, .. } | Space::Private { bytes } => Some((*bytes).into()),
            Space::Constant(bytes) => Some(bytes.len() as u64),
        }
    }
}

impl Kernel {
    /// About how much memory it takes up.
    pub fn bytes(&self) -> usize {
        let tables = self.memories.iter().map(|memory| match &memory.space {
            Space::Constant(bytes) => bytes.len(),
            _ => size_of_val(memory),
        });
        // A statement's lists and its value take about as much as it does.
        2 * size(&self.body) * size_of::<Stmt>() + tables.sum::<usize>()
    }

    pub fn has_barriers(&self) -> bool {
        self.body.iter().any(Stmt::has_barrier)
    }

    pub fn is_private(&self, memory: MemoryId) -> bool {
        matches!(self.memory(memory).space, Space::Private { .. })
    }

    pub fn is_bus(&self, memory: MemoryId) -> bool {
        self.memory(memory).space == Space::Bus
    }

    /// Whether it follows buffer device addresses.
    pub fn uses_bus(&self) -> bool {
        self.memories.iter().any(|memory| memory.space == Space::Bus)
    }

    /// Whether all workgroups share it.
    pub fn is_global(&self, memory: MemoryId) -> bool {
        matches!(self.memory(memory).space, Space::Buffer { .. } | Space::Bus)
    }

    /// Whether this statement, nested ones aside, may change what a load from `memory` gives.
    pub fn clobbers(&self, stmt: &Stmt, memory: MemoryId) -> bool {
        let is_shared = self.is_global(memory) || matches!(self.memory(memory).space, Space::Workgroup { .. });
        is_shared && stmt.synchronises() || stmt.written().is_some_and(|to| self.may_overlap(to.memory, memory))
    }

    pub fn may_overlap(&self, a: MemoryId, b: MemoryId) -> bool {
        a == b || self.is_global(a) && self.is_global(b)
    }

    /// The operation behind each value that a `Let` defines, by the value's index.
    pub fn definitions(&self) -> Vec<Option<&Op>> {
        let mut definitions = vec![None; self.values.count()];
        walk(&self.body, &mut |stmt| {
            if let Stmt::Let(value, op) = stmt {
                definitions[value.index()] = Some(op);
            }
        });
        definitions
    }
}

/// The number of statements, at any depth.
pub fn size(body: &[Stmt]) -> usize {
    let mut count = 0;
    walk(body, &mut |_| count += 1);
    count
}
