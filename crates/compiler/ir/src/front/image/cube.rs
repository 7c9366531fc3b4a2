//! The faces of a cube, by Vulkan's table of them.

use crate::front::ops::float;
use crate::ir::{Binary, Builder, Compare, Type, Unary, Value};

/// Three `Bool`s. If neither of the first two holds, the face lies across x.
#[derive(Clone, Copy)]
pub struct Face {
    is_z: Value,
    is_y: Value,
    is_negative: Value,
}

fn negate(b: &mut Builder, x: Value) -> Value {
    if b.ty(x).is_float() {
        return b.unary(Unary::FNeg, x);
    }
    let zero = b.u32(0);
    b.binary(Binary::Sub, zero, x)
}

fn is_less(b: &mut Builder, x: Value, y: Value) -> Value {
    b.compare(if b.ty(x).is_float() { Compare::FLt } else { Compare::SLt }, x, y)
}

fn magnitude(b: &mut Builder, x: Value) -> Value {
    let negated = negate(b, x);
    b.binary(if b.ty(x).is_float() { Binary::FMax } else { Binary::SMax }, x, negated)
}

impl Face {
    /// The one that a direction points at. Its parts are floats or integers.
    pub fn of(b: &mut Builder, direction: [Value; 3]) -> Self {
        let [x, y, z] = direction.map(|part| magnitude(b, part));
        let x_beats_y = is_less(b, y, x);
        let wider = b.select(x_beats_y, x, y);
        let z_is_beaten = is_less(b, z, wider);
        let (is_z, is_y) = (b.unary(Unary::Not, z_is_beaten), b.unary(Unary::Not, x_beats_y));
        let face = Self { is_z, is_y, is_negative: is_z };
        let (major, zero) = (face.pick(b, direction), b.constant(b.ty(x), 0));
        Self { is_negative: is_less(b, major, zero), ..face }
    }

    fn pick(&self, b: &mut Builder, [x, y, z]: [Value; 3]) -> Value {
        let other = b.select(self.is_y, y, x);
        b.select(self.is_z, z, other)
    }

    fn signed(&self, b: &mut Builder, x: Value) -> Value {
        let negated = negate(b, x);
        b.select(self.is_negative, negated, x)
    }

    /// Its layer within its cube.
    pub fn layer(&self, b: &mut Builder) -> Value {
        let [positive, negative] = [[0, 2, 4], [1, 3, 5]].map(|layers| {
            let layers = layers.map(|layer| b.u32(layer));
            self.pick(b, layers)
        });
        b.select(self.is_negative, negative, positive)
    }

    /// A vector's parts along the face's s, its t, and its way out.
    pub fn project(&self, b: &mut Builder, [x, y, z]: [Value; 3]) -> [Value; 3] {
        let ([own_x, own_y, own_z], down) = ([x, y, z].map(|part| self.signed(b, part)), negate(b, y));
        let across = negate(b, own_z);
        [[across, x, own_x], [down, own_z, down], [own_x, own_y, own_z]].map(|choices| self.pick(b, choices))
    }

    fn unproject(&self, b: &mut Builder, [s, t, out]: [Value; 3]) -> [Value; 3] {
        let ([own_s, own_t, out], down) = ([s, t, out].map(|part| self.signed(b, part)), negate(b, t));
        let across = negate(b, own_s);
        [[out, s, own_s], [down, out, down], [across, own_t, out]].map(|choices| self.pick(b, choices))
    }

    /// Where a direction meets the face, from 0 to 1.
    pub fn coordinates(&self, b: &mut Builder, direction: [Value; 3]) -> [Value; 2] {
        let ([s, t, out], half) = (self.project(b, direction), b.float(Type::F32, 0.5));
        [s, t].map(|along| {
            let slope = b.binary(Binary::FDiv, along, out);
            let place = b.fma(slope, half, half);
            float::clamp(b, place, 0.0, 1.0)
        })
    }

    /// How fast those change, for a gradient of the direction.
    pub fn gradient(&self, b: &mut Builder, direction: [Value; 3], gradient: [Value; 3]) -> [Value; 2] {
        let (at, change) = (self.project(b, direction), self.project(b, gradient));
        [0, 1].map(|axis| {
            let slope = b.binary(Binary::FDiv, at[axis], at[2]);
            let outward = b.binary(Binary::FMul, slope, change[2]);
            let along = b.binary(Binary::FSub, change[axis], outward);
            let along = b.binary(Binary::FDiv, along, at[2]);
            float::with(b, Binary::FMul, along, 0.5)
        })
    }

    /// A texel that may be one step over the face's edge, as x, y and the layer of the face that it is on. Also says
    /// whether it is over a corner, where there is none.
    pub fn fold(&self, b: &mut Builder, at: [Value; 2], side: Value) -> ([Value; 3], Value) {
        // In half texels from the cube's centre, a face is `side` away, and the texels at its edge are `last` to the side.
        let last = b.binary_with(Binary::Sub, side, 1);
        let [s, t] = at.map(|index| {
            let twice = b.binary(Binary::Add, index, index);
            b.binary(Binary::Sub, twice, last)
        });
        let [leaves_s, leaves_t] = [s, t].map(|along| {
            let distance = magnitude(b, along);
            is_less(b, side, distance)
        });
        let (leaves, reach_t) = (b.binary(Binary::Or, leaves_s, leaves_t), b.select(leaves_s, last, side));
        let [s, t] = [(s, side), (t, reach_t)].map(|(along, reach)| {
            let (along, least) = (b.binary(Binary::SMin, along, reach), negate(b, reach));
            b.binary(Binary::SMax, along, least)
        });
        let out = b.select(leaves, last, side);
        let place = self.unproject(b, [s, t, out]);
        let face = Face::of(b, place);
        let [s, t, _] = face.project(b, place);
        let [x, y] = [s, t].map(|along| {
            let twice = b.binary(Binary::Add, along, last);
            b.binary_with(Binary::LShr, twice, 1)
        });
        ([x, y, face.layer(b)], b.binary(Binary::And, leaves_s, leaves_t))
    }
}
