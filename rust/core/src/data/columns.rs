//! Chosen columns, and how each is centred, scaled and filled as it is read.

/// Chosen columns in ascending order, each read as `(x - center) × factor`, with `fill` for NaN.
#[derive(Debug, Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Columns {
    pub index: Vec<u32>,
    pub center: Vec<f64>,
    pub factor: Vec<f64>,
    pub fill: Vec<f64>,
}

impl Columns {
    /// The columns as they are stored, NaNs included.
    pub fn raw(index: Vec<u32>) -> Self {
        let p = index.len();
        Self { index, center: vec![0.0; p], factor: vec![1.0; p], fill: vec![f64::NAN; p] }
    }

    pub fn len(&self) -> usize {
        self.index.len()
    }

    pub fn subset(&self, positions: &[usize]) -> Self {
        let pick = |values: &[f64]| positions.iter().map(|&j| values[j]).collect();
        Self {
            index: positions.iter().map(|&j| self.index[j]).collect(),
            center: pick(&self.center),
            factor: pick(&self.factor),
            fill: pick(&self.fill),
        }
    }

    #[inline(always)]
    pub fn read(&self, position: usize, value: f64) -> f64 {
        transform(value, self.center[position], self.factor[position], self.fill[position])
    }
}

#[inline(always)]
pub(super) fn transform(value: f64, center: f64, factor: f64, fill: f64) -> f64 {
    (if value.is_nan() { fill } else { value } - center) * factor
}
