//! Products of one sparse column with a dense vector.

/// `Σ values[k] × vector[rows[k]]`.
#[inline(always)]
pub fn gather_dot(rows: &[u32], values: &[f64], vector: &[f64]) -> f64 {
    let ((row_fours, rows), (value_fours, values)) =
        (rows.as_chunks::<4>(), values.as_chunks::<4>());
    let mut sums = [0.0; 4];
    for (rows, values) in row_fours.iter().zip(value_fours) {
        for k in 0..4 {
            sums[k] += values[k] * vector[rows[k] as usize];
        }
    }
    for (&row, value) in rows.iter().zip(values) {
        sums[0] += value * vector[row as usize];
    }
    (sums[0] + sums[1]) + (sums[2] + sums[3])
}

/// `vector[rows[k]] += factor × values[k]`.
#[inline(always)]
pub fn scatter_add(rows: &[u32], values: &[f64], factor: f64, vector: &mut [f64]) {
    for (&row, value) in rows.iter().zip(values) {
        vector[row as usize] += factor * value;
    }
}
