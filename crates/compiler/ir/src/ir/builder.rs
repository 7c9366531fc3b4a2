//! Appends operations to a statement list, and works out their types.

use super::{Binary, Compare, Convert, Op, Stmt, Type, Unary, Value, Values};

pub struct Builder<'a> {
    pub values: &'a mut Values,
    pub body: &'a mut Vec<Stmt>,
}

impl<'a> Builder<'a> {
    pub fn new(values: &'a mut Values, body: &'a mut Vec<Stmt>) -> Self {
        Self { values, body }
    }

    pub fn ty(&self, value: Value) -> Type {
        self.values.ty(value)
    }

    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.values.constant(ty, bits)
    }

    pub fn u32(&mut self, value: u32) -> Value {
        self.constant(Type::I32, value.into())
    }

    pub fn bool(&mut self, value: bool) -> Value {
        self.constant(Type::Bool, value.into())
    }

    pub fn float(&mut self, ty: Type, value: f64) -> Value {
        self.constant(ty, ty.float_bits(value))
    }

    pub fn define(&mut self, ty: Type, op: Op) -> Value {
        let value = self.values.fresh(ty);
        self.body.push(Stmt::Let(value, op));
        value
    }

    pub fn unary(&mut self, op: Unary, a: Value) -> Value {
        self.define(self.ty(a), Op::Unary(op, a))
    }

    pub fn binary(&mut self, op: Binary, a: Value, b: Value) -> Value {
        self.define(self.ty(a), Op::Binary(op, a, b))
    }

    /// `binary` with a constant on the right.
    pub fn binary_with(&mut self, op: Binary, a: Value, bits: u64) -> Value {
        let b = self.constant(self.ty(a), bits);
        self.binary(op, a, b)
    }

    pub fn compare(&mut self, op: Compare, a: Value, b: Value) -> Value {
        self.define(Type::Bool, Op::Compare(op, a, b))
    }

    /// Does nothing to a value that already has the type `to`.
    pub fn convert(&mut self, op: Convert, to: Type, a: Value) -> Value {
        if self.ty(a) == to { a } else { self.define(to, Op::Convert(op, a)) }
    }

    pub fn fma(&mut self, a: Value, b: Value, c: Value) -> Value {
        self.define(self.ty(a), Op::Fma(a, b, c))
    }

    pub fn select(&mut self, condition: Value, then: Value, otherwise: Value) -> Value {
        self.define(self.ty(then), Op::Select(condition, then, otherwise))
    }
}
