//! LLVM's instructions. They fold constants, so that a check that cannot fail never becomes a branch.

use super::{Name, Reg, Ty, Writer};

impl Writer {
    /// A two-operand instruction, as it is.
    pub fn binary(&mut self, opcode: &str, a: Reg, b: Reg) -> Reg {
        self.pure(a.ty, format!("{opcode} {a}, {}", b.bare()))
    }

    pub fn add(&mut self, a: Reg, b: Reg) -> Reg {
        match (a.name, b.name) {
            (_, Name::Splat(0)) => a,
            (Name::Splat(0), _) => b,
            (Name::Splat(x), Name::Splat(y)) => a.ty.constant(x.wrapping_add(y)),
            (Name::Splat(x), Name::Ramp { start, step }) | (Name::Ramp { start, step }, Name::Splat(x)) => {
                a.ty.ramp(start.wrapping_add(x), step)
            }
            _ => self.binary("add", a, b),
        }
    }

    pub fn sub(&mut self, a: Reg, b: Reg) -> Reg {
        match b.splat() {
            Some(bits) => self.add(a, a.ty.constant(bits.wrapping_neg())),
            None => self.binary("sub", a, b),
        }
    }

    pub fn scale(&mut self, a: Reg, factor: u64) -> Reg {
        match a.name {
            _ if factor == 1 => a,
            Name::Splat(x) => a.ty.constant(x.wrapping_mul(factor)),
            Name::Ramp { start, step } => a.ty.ramp(start.wrapping_mul(factor), step.wrapping_mul(factor)),
            _ if factor.is_power_of_two() && factor <= a.ty.ones() => {
                let product = self.binary("shl", a, a.ty.constant(factor.trailing_zeros().into()));
                self.note_zeros(product, factor.trailing_zeros())
            }
            _ => self.binary("mul", a, a.ty.constant(factor)),
        }
    }

    /// How many low bits are certainly 0.
    pub fn zeros(&self, a: Reg) -> u32 {
        a.splat().map_or_else(|| self.zeros.get(&a).copied().unwrap_or(0), u64::trailing_zeros)
    }

    pub fn note_zeros(&mut self, a: Reg, zeros: u32) -> Reg {
        self.zeros.insert(a, zeros.max(self.zeros(a)));
        a
    }

    pub fn and(&mut self, a: Reg, b: Reg) -> Reg {
        match (a, b) {
            _ if a == b || a.is_zero() || b.is_ones() => a,
            _ if b.is_zero() || a.is_ones() => b,
            _ => self.binary("and", a, b),
        }
    }

    pub fn or(&mut self, a: Reg, b: Reg) -> Reg {
        match (a, b) {
            _ if a == b || a.is_ones() || b.is_zero() => a,
            _ if b.is_ones() || a.is_zero() => b,
            _ => self.binary("or", a, b),
        }
    }

    pub fn not(&mut self, a: Reg) -> Reg {
        a.splat().map_or_else(|| self.binary("xor", a, a.ty.constant(u64::MAX)), |bits| a.ty.constant(!bits))
    }

    /// `predicate` is as in `icmp`.
    pub fn icmp(&mut self, predicate: &str, a: Reg, b: Reg) -> Reg {
        if a.lane(0).is_none() || b.lane(0).is_none() {
            return self.pure(a.ty.with_int(1), format!("icmp {predicate} {a}, {}", b.bare()));
        }
        let bias = if predicate.starts_with('s') { 1 << (a.ty.bits() - 1) } else { 0 };
        a.ty.flags(|lane| {
            let order = a.lane(lane).map(|bits| bits ^ bias).cmp(&b.lane(lane).map(|bits| bits ^ bias));
            match predicate {
                "eq" => order.is_eq(),
                "ne" => order.is_ne(),
                "ult" | "slt" => order.is_lt(),
                "ule" | "sle" => order.is_le(),
                _ => unreachable!("no other predicate is used"),
            }
        })
    }

    pub fn fcmp(&mut self, predicate: &str, a: Reg, b: Reg) -> Reg {
        self.pure(a.ty.with_int(1), format!("fcmp {predicate} {a}, {}", b.bare()))
    }

    pub fn select(&mut self, condition: Reg, a: Reg, b: Reg) -> Reg {
        match condition.splat() {
            Some(0) => b,
            _ if a == b || condition.is_ones() => a,
            _ => self.pure(a.ty, format!("select {condition}, {a}, {b}")),
        }
    }

    pub fn cast(&mut self, opcode: &str, a: Reg, to: Ty) -> Reg {
        match (opcode, a.splat()) {
            _ if a.ty == to => a,
            ("zext" | "trunc", Some(bits)) => to.constant(bits),
            ("sext", Some(_)) if a.is_ones() => to.constant(u64::MAX),
            ("sext" | "bitcast", Some(0)) => to.zero(),
            _ => self.pure(to, format!("{opcode} {a} to {to}")),
        }
    }

    /// To another width, as an unsigned number.
    pub fn resize(&mut self, a: Reg, bits: u32) -> Reg {
        self.cast(if bits > a.ty.bits() { "zext" } else { "trunc" }, a, a.ty.with_int(bits))
    }

    /// An intrinsic that is overloaded on the type of its first argument, and returns that type.
    pub fn intrinsic(&mut self, name: &str, args: &[Reg]) -> Reg {
        let ty = args[0].ty;
        self.call(ty, &format!("{name}.{}", ty.suffix()), args)
    }

    pub fn call(&mut self, ty: Ty, name: &str, args: &[Reg]) -> Reg {
        let call = self.call_text(&ty.to_string(), name, args);
        self.pure(ty, call)
    }

    pub fn call_void(&mut self, name: &str, args: &[Reg]) {
        let call = self.call_text("void", name, args);
        self.line(format_args!("{call}"));
    }

    /// `a - b`, or 0.
    pub fn saturating_sub(&mut self, a: Reg, b: u64) -> Reg {
        match a.splat() {
            _ if b == 0 => a,
            Some(bits) => a.ty.constant(bits.saturating_sub(b)),
            None => self.intrinsic("usub.sat", &[a, a.ty.constant(b)]),
        }
    }

    pub fn at_most(&mut self, a: Reg, limit: u64) -> Reg {
        a.splat().map_or_else(|| self.intrinsic("umin", &[a, a.ty.constant(limit)]), |x| a.ty.constant(x.min(limit)))
    }

    /// A scalar in each of `lanes` lanes; itself for 0.
    pub fn broadcast(&mut self, a: Reg, lanes: u32) -> Reg {
        let ty = a.ty.with_lanes(lanes);
        if lanes == 0 || a.splat().is_some() {
            return Reg { ty, ..a };
        }
        let first = self.pure(ty, format!("insertelement {ty} poison, {a}, i32 0"));
        self.pure(ty, format!("shufflevector {first}, {ty} poison, <{lanes} x i32> zeroinitializer"))
    }

    pub fn extract(&mut self, vector: Reg, lane: Reg) -> Reg {
        let ty = vector.ty.with_lanes(0);
        match lane.splat().and_then(|lane| vector.lane(lane as u32)) {
            Some(bits) => ty.constant(bits),
            None => self.pure(ty, format!("extractelement {vector}, {lane}")),
        }
    }

    /// Lane `i` of the result is lane `pick(i)` of `a` followed by `b`.
    pub fn shuffle(&mut self, a: Reg, b: Reg, lanes: u32, pick: impl Fn(u32) -> u32) -> Reg {
        let ty = a.ty.with_lanes(lanes);
        if a == b && a.splat().is_some() {
            return Reg { ty, ..a };
        }
        if ty == a.ty && (0..lanes).all(|lane| pick(lane) == lane) {
            return a;
        }
        let picks: Vec<_> = (0..lanes).map(|lane| format!("i32 {}", pick(lane))).collect();
        self.pure(ty, format!("shufflevector {a}, {b}, <{lanes} x i32> <{}>", picks.join(", ")))
    }

    /// Takes a power of two of vectors.
    pub fn concat(&mut self, vectors: &[Reg]) -> Reg {
        if let [only] = vectors {
            return *only;
        }
        let (low, high) = vectors.split_at(vectors.len() / 2);
        let (low, high) = (self.concat(low), self.concat(high));
        self.shuffle(low, high, 2 * low.ty.lanes, |lane| lane)
    }

    /// The same lanes in the same order, in vectors of `lanes` each.
    pub fn regroup(&mut self, vectors: &[Reg], lanes: u32) -> Vec<Reg> {
        let have = vectors[0].ty.lanes;
        if lanes >= have {
            return vectors.chunks((lanes / have) as usize).map(|chunk| self.concat(chunk)).collect();
        }
        let pieces = vectors.iter().flat_map(|vector| (0..have / lanes).map(move |piece| (*vector, piece * lanes)));
        pieces.map(|(vector, start)| self.shuffle(vector, vector, lanes, |lane| start + lane)).collect()
    }

    /// A vector of `i1` as an integer, with lane 0 in bit 0.
    pub fn pack(&mut self, flags: Reg) -> Reg {
        let ty = Ty::int(flags.ty.lanes);
        match flags.name {
            Name::Splat(bit) => ty.constant(bit.wrapping_neg()),
            Name::Flags(bits) => ty.constant(bits),
            _ => self.cast("bitcast", flags, ty),
        }
    }

    /// `base` plus `offset` bytes, a signed number; a vector of pointers for a vector of offsets.
    pub fn offset(&mut self, base: Reg, offset: Reg) -> Reg {
        if offset == offset.ty.with_lanes(0).zero() {
            return base;
        }
        self.pure(Ty::PTR.with_lanes(offset.ty.lanes), format!("getelementptr i8, {base}, {offset}"))
    }

    pub fn advance(&mut self, base: Reg, bytes: u64) -> Reg {
        self.offset(base, Ty::I64.constant(bytes))
    }

    pub fn load(&mut self, ty: Ty, from: Reg) -> Reg {
        self.effect(ty, &format!("load {ty}, {from}, align 1"))
    }

    /// A load of something that does not change while the current scope lasts.
    pub fn load_settled(&mut self, ty: Ty, from: Reg) -> Reg {
        self.pure(ty, format!("load {ty}, {from}, align 1"))
    }

    pub fn store(&mut self, value: Reg, to: Reg) {
        self.line(format_args!("store {value}, {to}, align 1"));
    }

    pub fn store_around_caches(&mut self, value: Reg, to: Reg, alignment: u32) {
        self.line(format_args!("store {value}, {to}, align {alignment}, !nontemporal !1"));
    }

    /// Lanes that `flags` leaves out are 0, and their memory is not touched. A vector of pointers makes it a gather.
    pub fn load_lanes(&mut self, ty: Ty, from: Reg, flags: Reg) -> Reg {
        if flags.is_zero() {
            return ty.zero();
        }
        if flags.is_ones() && !from.ty.is_vector() {
            return self.load(ty, from);
        }
        let kind = if from.ty.is_vector() { "gather" } else { "load" };
        let name = format!("masked.{kind}.{}.{}", ty.suffix(), from.ty.suffix());
        let call =
            self.call_text(&ty.to_string(), &name, &[from, Ty::I32.constant(ty.bytes().into()), flags, ty.zero()]);
        self.effect(ty, &call)
    }

    pub fn store_lanes(&mut self, value: Reg, to: Reg, flags: Reg) {
        if flags.is_ones() && !to.ty.is_vector() {
            self.store(value, to);
        } else if !flags.is_zero() {
            let kind = if to.ty.is_vector() { "scatter" } else { "store" };
            self.block_len += 3 * to.ty.lanes;
            let name = format!("masked.{kind}.{}.{}", value.ty.suffix(), to.ty.suffix());
            self.call_void(&name, &[value, to, Ty::I32.constant(value.ty.bytes().into()), flags]);
        }
    }
}
