//! Sampling one level of an image: which texels, what takes the place of those outside, and their weighted sum.

use gpufs_texture::{AddressMode, Class, Compare as Comparison, Encoding, Filter, Sampler};

use super::cube::Face;
use super::handle::Bound;
use super::texels::Level;
use super::{codec, wrap};
use crate::front::Result;
use crate::front::lowerer::Lowerer;
use crate::front::ops::float;
use crate::ir::{Address, Binary, Builder, Compare, Convert, Type, Value};

/// All of a sampling that is the same for each level.
#[derive(Clone)]
pub struct Sampling {
    pub image: Bound,
    pub sampler: Sampler,
    /// Along each axis. For a cube, on its face.
    pub coordinates: Vec<Value>,
    /// It may be empty.
    pub offset: Vec<Value>,
    /// For a cube, that of its first face.
    pub layer: Value,
    pub face: Option<Face>,
    /// If there is one, each texel has one channel: 1 where the comparison holds, else 0.
    pub reference: Option<Value>,
    /// Whether a linear filter takes `wrap::adjacent_taps` along x, so that one load gets both.
    pub loads_pairs: bool,
}

/// A texel's coordinates and, if there is a border, whether it is inside that.
type Place = ([Value; 3], Option<Value>);

/// The texels around a point, with x counting fastest, and the weight of the second along each axis.
pub struct Footprint {
    pub texels: Vec<Vec<Value>>,
    weights: Vec<Value>,
}

impl Footprint {
    pub fn blend(self, b: &mut Builder, sampling: &Sampling) -> Vec<Value> {
        let halve = |texels: Vec<Vec<Value>>, (axis, weight)| {
            let one = b.float(Type::F32, 1.0);
            let may_round = axis == 0 && sampling.loads_pairs && sampling.image.format.encoding() == Encoding::Float;
            let is_second = may_round.then(|| b.compare(Compare::FEq, weight, one));
            Vec::from_iter(texels.chunks(2).map(|pair| {
                let blend = sampling.blend(b, &pair[0], &pair[1], weight).into_iter().zip(&pair[1]);
                blend.map(|(blend, &second)| is_second.map_or(blend, |it| b.select(it, second, blend))).collect()
            }))
        };
        self.weights.into_iter().enumerate().fold(self.texels, halve).remove(0)
    }
}

impl Sampling {
    /// Whether invocations may well have a texel each, so that a row of them loads a row.
    fn is_picture(&self) -> bool {
        (self.image.ty.axes(), self.image.ty.rank(), self.image.has_levels) == (2, 2, false)
    }

    /// Where `weight` is 0, not even an infinity in the second shows.
    pub fn blend(&self, b: &mut Builder, first: &[Value], second: &[Value], weight: Value) -> Vec<Value> {
        let zero = b.float(Type::F32, 0.0);
        let is_alone = (self.image.format.encoding() == Encoding::Float).then(|| b.compare(Compare::FEq, weight, zero));
        let blend = |(&first, &second)| {
            let difference = b.binary(Binary::FSub, second, first);
            let blend = b.fma(weight, difference, first);
            is_alone.map_or(blend, |is_alone| b.select(is_alone, first, blend))
        };
        first.iter().zip(second).map(blend).collect()
    }

    /// A coordinate that counts texels.
    fn scaled(&self, b: &mut Builder, level: &Level, axis: usize) -> Value {
        let mut x = self.coordinates[axis];
        if !self.sampler.is_unnormalised || self.face.is_some() {
            let size = b.convert(Convert::SignedToFloat, Type::F32, level.extent[axis]);
            x = b.binary(Binary::FMul, x, size);
        }
        self.offset.get(axis).map_or(x, |&offset| {
            let offset = b.convert(Convert::SignedToFloat, Type::F32, offset);
            b.binary(Binary::FAdd, x, offset)
        })
    }

    fn compare(&self, b: &mut Builder, reference: Value, texel: Value) -> Value {
        let texel = codec::normalised(b, self.image.format, 0, texel);
        let is_unorm = self.image.format.encoding() == Encoding::Unorm;
        let reference = if is_unorm { float::clamp(b, reference, 0.0, 1.0) } else { reference };
        let holds = match self.sampler.compare {
            Comparison::Never => b.bool(false),
            Comparison::Less => b.compare(Compare::FLt, reference, texel),
            Comparison::Equal => b.compare(Compare::FEq, reference, texel),
            Comparison::LessEqual => b.compare(Compare::FLe, reference, texel),
            Comparison::Greater => b.compare(Compare::FLt, texel, reference),
            Comparison::NotEqual => b.compare(Compare::FNe, reference, texel),
            Comparison::GreaterEqual => b.compare(Compare::FLe, texel, reference),
            Comparison::Always => b.bool(true),
        };
        let [zero, one] = [0.0, 1.0].map(|number| b.float(Type::F32, number));
        b.select(holds, one, zero)
    }
}

impl Lowerer<'_> {
    pub(super) fn footprint(&mut self, sampling: &Sampling, level: &Level, filter: Filter) -> Footprint {
        if let (Some(face), Filter::Linear) = (sampling.face, filter) {
            return self.seamless_footprint(sampling, level, face);
        }
        let (places, weights) = self.places(sampling, level, filter);
        self.footprint_at(sampling, level, &places, weights)
    }

    /// The filtered channels. A filter over a picture mostly samples at the centres of texels, where one of them does.
    pub(super) fn filtered(&mut self, sampling: &Sampling, level: &Level, filter: Filter) -> Result<Vec<Value>> {
        if filter == Filter::Nearest || !sampling.is_picture() {
            return Ok(self.footprint(sampling, level, filter).blend(&mut self.builder(), sampling));
        }
        let (places, weights) = self.places(sampling, level, filter);
        let b = &mut self.builder();
        let (sum, zero) = (b.binary(Binary::FAdd, weights[0], weights[1]), b.float(Type::F32, 0.0));
        let is_between = b.compare(Compare::FLt, zero, sum);
        self.either(
            is_between,
            |this| Ok(this.footprint_at(sampling, level, &places, weights).blend(&mut this.builder(), sampling)),
            |this| Ok(this.tap(sampling, level, places[0], 0)),
        )
    }

    fn footprint_at(&mut self, sampling: &Sampling, level: &Level, places: &[Place], weights: Vec<Value>) -> Footprint {
        let in_row = if sampling.loads_pairs && !weights.is_empty() { 2 } else { 1 };
        let texels = places.chunks(in_row).flat_map(|row| (0..in_row as u64).map(|after| (row[0], after)));
        let texels = texels.map(|(place, after)| self.tap(sampling, level, place, after));
        Footprint { texels: texels.collect(), weights }
    }

    /// Those of a `Footprint`, and its weights.
    fn places(&mut self, sampling: &Sampling, level: &Level, filter: Filter) -> (Vec<Place>, Vec<Value>) {
        let b = &mut self.builder();
        let mut start = [b.u32(0), b.u32(0), sampling.layer];
        if let Some(face) = sampling.face {
            let layer = face.layer(b);
            start[2] = b.binary(Binary::Add, start[2], layer);
        }
        let (mut places, mut weights) = (vec![(start, None)], Vec::new());
        for axis in 0..sampling.coordinates.len() {
            let mode = if sampling.face.is_some() { AddressMode::ClampToEdge } else { sampling.sampler.address[axis] };
            let x = sampling.scaled(b, level, axis);
            let (size, in_step) = (level.extent[axis], sampling.is_picture().then_some(axis as u8));
            let wrap::Taps { first, second } = match (axis, filter) {
                (0, Filter::Linear) if sampling.loads_pairs => wrap::adjacent_taps(b, x, size, in_step),
                _ => wrap::taps(b, x, size, mode, filter, in_step),
            };
            weights.extend(second.map(|(_, weight)| weight));
            let taps = [first].into_iter().chain(second.map(|(tap, _)| tap));
            let moved = taps.flat_map(|tap| places.iter().map(move |&place| (place, tap)));
            places = Vec::from_iter(moved.map(|((mut at, so_far), tap): (Place, _)| {
                at[axis] = tap.index;
                (at, so_far.into_iter().chain(tap.is_inside).reduce(|x, y| b.binary(Binary::And, x, y)))
            }));
        }
        (places, weights)
    }

    /// Over an edge of a cube's face it takes the next face's texels, and over a corner the mean of the three there.
    fn seamless_footprint(&mut self, sampling: &Sampling, level: &Level, face: Face) -> Footprint {
        let b = &mut self.builder();
        let [(x, across), (y, down)] = [0, 1].map(|axis| {
            let x = sampling.scaled(b, level, axis);
            wrap::split(b, x, Filter::Linear)
        });
        let taps = [(0, 0), (1, 0), (0, 1), (1, 1)].map(|(right, below)| {
            let b = &mut self.builder();
            let at = [b.binary_with(Binary::Add, x, right), b.binary_with(Binary::Add, y, below)];
            let (mut at, is_corner) = face.fold(b, at, level.extent[0]);
            at[2] = b.binary(Binary::Add, at[2], sampling.layer);
            (self.tap(sampling, level, (at, None), 0), is_corner)
        });
        let (b, mut texels) = (&mut self.builder(), Vec::from_iter(taps.iter().map(|tap| tap.0.clone())));
        if sampling.image.format.class() == Class::Float {
            for (index, texel) in texels.iter_mut().enumerate() {
                for (channel, value) in texel.iter_mut().enumerate() {
                    let [first, second, third] = [1, 2, 3].map(|other| taps[index ^ other].0[channel]);
                    let sum = b.binary(Binary::FAdd, first, second);
                    let sum = b.binary(Binary::FAdd, sum, third);
                    let mean = float::with(b, Binary::FDiv, sum, 3.0);
                    *value = b.select(taps[index].1, mean, *value);
                }
            }
        }
        Footprint { texels, weights: across.into_iter().chain(down).collect() }
    }

    /// The texel that is so many `after` the place.
    fn tap(&mut self, sampling: &Sampling, level: &Level, (at, is_inside): Place, after: u64) -> Vec<Value> {
        let (image, format) = (&sampling.image, sampling.image.format);
        let address =
            Address { offset: after * u64::from(format.bytes()), ..image.address(&mut self.builder(), level, at) };
        let words = self.load_words(image, &address);
        let mut channels = self.decode_texel(format, &words);
        let b = &mut self.builder();
        if let Some(is_inside) = is_inside {
            for (channel, (value, border)) in channels.iter_mut().zip(sampling.sampler.border.colour()).enumerate() {
                let border = codec::constant(b, format.class(), border * codec::full_scale(format, channel));
                *value = b.select(is_inside, *value, border);
            }
        }
        match sampling.reference {
            Some(reference) => vec![sampling.compare(b, reference, channels[0])],
            None => channels,
        }
    }
}
