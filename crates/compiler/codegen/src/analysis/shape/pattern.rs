//! The constant distances between the lanes of a value.

use crate::ir::Type;

/// A gang's lanes fall into classes. Each lane is its class's *root*, which only a run knows, plus a constant offset.
///
/// `tid / 4` has one class, with offsets 0, 0, 0, 0, 1, 1 and so on. `y * width + x` has a class for each row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern {
    /// Numbered in the order of their leaders.
    classes: Vec<u8>,
    offsets: Vec<i64>,
    leaders: Vec<usize>,
}

impl Pattern {
    /// `lane` gives what tells a lane's class from the others, and its offset.
    pub fn new<K: PartialEq>(ty: Type, width: usize, lane: impl Fn(usize) -> (K, i64)) -> Pattern {
        let (mut keys, mut this) =
            (Vec::new(), Pattern { classes: Vec::new(), offsets: Vec::new(), leaders: Vec::new() });
        for (at, (key, offset)) in (0..width).map(lane).enumerate() {
            let class = keys.iter().position(|known| *known == key).unwrap_or(keys.len());
            let lead = this.leaders.get(class).map_or(0, |leader| this.offsets[*leader]);
            if class == keys.len() {
                keys.push(key);
                this.leaders.push(at);
            }
            this.classes.push(class as u8);
            this.offsets.push(lead.wrapping_add(ty.signed(offset.wrapping_sub(lead) as u64)));
        }
        this
    }

    pub fn class(&self, lane: usize) -> usize {
        self.classes[lane].into()
    }

    /// The first lane of each class.
    pub fn leaders(&self) -> &[usize] {
        &self.leaders
    }

    pub fn members(&self, class: usize) -> impl Iterator<Item = usize> + Clone {
        (0..self.classes.len()).filter(move |lane| self.class(*lane) == class)
    }

    pub(super) fn offset(&self, lane: usize) -> i64 {
        self.offsets[lane]
    }

    /// From its class's leader.
    pub fn distance(&self, lane: usize) -> i64 {
        self.offsets[lane].wrapping_sub(self.offsets[self.leaders[self.class(lane)]])
    }

    /// From one lane to another, if they are of one class.
    pub fn between(&self, from: usize, to: usize) -> Option<i64> {
        (self.classes[from] == self.classes[to]).then(|| self.offsets[to].wrapping_sub(self.offsets[from]))
    }

    pub fn is_uniform(&self) -> bool {
        self.steps_by(0, self.classes.len())
    }

    /// Whether each lane is `step` from the one before, within each run of `len` lanes.
    pub fn steps_by(&self, step: i64, len: usize) -> bool {
        (0..self.classes.len()).all(|lane| lane.is_multiple_of(len) || self.between(lane - 1, lane) == Some(step))
    }

    /// Whether a value of the other pattern has this one too.
    pub fn covers(&self, other: &Pattern) -> bool {
        (0..self.classes.len())
            .all(|lane| other.between(self.leaders[self.class(lane)], lane) == Some(self.distance(lane)))
    }
}
