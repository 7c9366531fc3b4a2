//! A texture's smaller levels, made from its first.

use crate::{Class, Texture};

impl Texture {
    /// Each texel becomes the mean of those that it covers in the level before, or of integers the first.
    ///
    /// # Panics
    /// If `bytes` is shorter than the texture.
    pub fn fill_levels(&self, bytes: &mut [u8]) {
        let (format, size) = (self.format, self.format.bytes() as usize);
        for (level, layer) in (1..self.levels).flat_map(|level| (0..self.layers).map(move |layer| (level, layer))) {
            let (before, rest) = bytes.split_at_mut(self.offset(level, layer) as usize);
            let before = &before[self.offset(level - 1, layer) as usize..];
            let [large, small] = [level - 1, level].map(|level| self.level_size(level).map(|side| side as usize));
            for (index, texel) in rest.chunks_mut(size).take(small.iter().product()).enumerate() {
                let at = [index % small[0], index / small[0] % small[1], index / small[0] / small[1]];
                let [x, y, z] = [0, 1, 2]
                    .map(|axis| at[axis] * large[axis] / small[axis]..(at[axis] + 1) * large[axis] / small[axis]);
                let rows = z.flat_map(|z| y.clone().map(move |y| (z * large[1] + y) * large[0]));
                let covered = rows.flat_map(|row| x.clone().map(move |x| row + x));
                let (mut sum, mut count) = ([0.0; 4], 0.0);
                for source in covered.take(if format.class() == Class::Float { usize::MAX } else { 1 }) {
                    sum.iter_mut()
                        .zip(format.decode(&before[source * size..][..size]))
                        .for_each(|(sum, more)| *sum += more);
                    count += 1.0;
                }
                format.encode(sum.map(|sum| sum / count), texel);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_odd_side_loses_no_texel() {
        let mut bytes = [10, 20, 30, 40, 80, 0, 0, 0];
        "r8unorm 5 levels all".parse::<Texture>().unwrap().fill_levels(&mut bytes);
        assert_eq!(bytes[5..], [15, 50, 32]);
    }
}
