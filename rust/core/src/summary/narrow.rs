//! A value for each column, in as few bytes as hold them all exactly.

use std::ops::Range;

use crate::kernels::vectorized;

/// The sums of a few rows of counts or dosages are small integers. As doubles, those of all the
/// cells would take much of the room of X itself.
pub enum Narrow {
    Zeros,
    Small(Vec<i16>),
    Full(Vec<f64>),
}

impl Narrow {
    pub fn new(values: Vec<f64>) -> Self {
        let is_small = |&value: &f64| f64::from(value as i16).to_bits() == value.to_bits();
        if values.iter().all(|value| value.to_bits() == 0) {
            Self::Zeros
        } else if values.iter().all(is_small) {
            Self::Small(values.iter().map(|&value| value as i16).collect())
        } else {
            Self::Full(values)
        }
    }

    pub fn get(&self, at: usize) -> f64 {
        match self {
            Self::Zeros => 0.0,
            Self::Small(values) => values[at].into(),
            Self::Full(values) => values[at],
        }
    }

    /// The values in `span`, which are written to `room` unless they are doubles already.
    pub fn read<'a>(&'a self, span: Range<usize>, room: &'a mut [f64]) -> &'a [f64] {
        let room = &mut room[..span.len()];
        match self {
            Self::Zeros => room.fill(0.0),
            Self::Small(values) => vectorized!({
                room.iter_mut().zip(&values[span]).for_each(|(out, &value)| *out = value.into());
            }),
            Self::Full(values) => return &values[span],
        }
        room
    }
}
