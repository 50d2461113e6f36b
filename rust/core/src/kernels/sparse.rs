//! Products of one sparse column with dense vectors.

/// Stored entries of a column, in fours: most columns then take one turn of a loop, whose end the
/// processor can predict. Padding is zeros, in rows that differ so that stores do not queue.
#[derive(Clone, Copy, Default)]
pub struct Entries {
    pub rows: [u32; 4],
    pub values: [f64; 4],
}

/// `Σ value × vector[row]`.
#[inline(always)]
pub fn gather_dot(column: &[Entries], vector: &[f64]) -> f64 {
    let mut sum = 0.0;
    for Entries { rows, values } in column {
        let term = |k: usize| values[k] * vector[rows[k] as usize];
        sum += (term(0) + term(1)) + (term(2) + term(3));
    }
    sum
}

/// [`gather_dot`] for N interleaved vectors.
#[inline(always)]
pub fn gather_dots<const N: usize>(column: &[Entries], vectors: &[[f64; N]]) -> [f64; N] {
    let mut sums = [0.0; N];
    for Entries { rows, values } in column {
        let (a, b) = (&vectors[rows[0] as usize], &vectors[rows[1] as usize]);
        let (c, d) = (&vectors[rows[2] as usize], &vectors[rows[3] as usize]);
        for (value, row) in values.iter().zip([a, b, c, d]) {
            sums = std::array::from_fn(|m| sums[m] + value * row[m]);
        }
    }
    sums
}

/// `vector[row] += factor × value`.
#[inline(always)]
pub fn scatter_add(column: &[Entries], factor: f64, vector: &mut [f64]) {
    for Entries { rows, values } in column {
        for k in 0..4 {
            vector[rows[k] as usize] += factor * values[k];
        }
    }
}
