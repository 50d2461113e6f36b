//! Sparse columns of many rows at 4½ bytes an entry, for descent. Columns that stay in cache are
//! swept a tenth faster at 8 bytes.

use std::array::from_fn;

/// Entries whose rows lie in one page of 2¹⁶.
#[derive(Clone, Copy, Default)]
struct Four {
    page: u16,
    rows: [u16; 4],
    values: [i16; 4],
}

impl Four {
    #[inline(always)]
    fn unpack(&self) -> ([usize; 4], [f32; 4]) {
        let row = |k: usize| usize::from(self.page) << 16 | usize::from(self.rows[k]);
        (from_fn(row), from_fn(|k| self.values[k].into()))
    }
}

pub struct PagedColumn {
    fours: Vec<Four>,
    /// What 1 stands for in them.
    unit: f32,
}

impl PagedColumn {
    pub fn new(entries: &[([u32; 4], [f32; 4])], height: usize) -> Self {
        // Adding this leaves the nearest integer in the low bits.
        const ROUNDER: f32 = (3 << 22) as f32;
        let most =
            entries.iter().fold([0.0f32; 4], |most, (_, x)| from_fn(|k| most[k].max(x[k].abs())));
        let unit = most.into_iter().fold(1e-30, f32::max) / f32::from(i16::MAX);
        // For each page, the entries that wait for others.
        let mut open = vec![(0, Four::default()); height.div_ceil(1 << 16)];
        let mut fours = Vec::with_capacity(entries.len() + open.len().min(entries.len()));
        for (rows, values) in entries {
            let values = values.map(|x| (x / unit + ROUNDER).to_bits() as i16);
            let (pages, rows) = (rows.map(|row| (row >> 16) as u16), rows.map(|row| row as u16));
            if pages == [pages[0]; 4] {
                fours.push(Four { page: pages[0], rows, values });
                continue;
            }
            for k in 0..4 {
                let (count, four) = &mut open[usize::from(pages[k])];
                (four.page, four.rows[*count], four.values[*count]) =
                    (pages[k], rows[k], values[k]);
                *count = (*count + 1) % 4;
                fours.extend((*count == 0).then(|| std::mem::take(four)));
            }
        }
        fours.extend(open.into_iter().filter(|open| open.0 > 0).map(|open| open.1));
        Self { fours, unit }
    }

    #[inline(always)]
    pub fn entries(&self) -> impl Iterator<Item = (usize, f32)> {
        let fours = self.fours.iter().map(Four::unpack);
        fours.flat_map(|(rows, values)| std::iter::zip(rows, values.map(|x| self.unit * x)))
    }

    /// `column · vector`, whose length is a power of two.
    #[inline(never)]
    pub fn dot(&self, vector: &[f32]) -> f32 {
        let (mask, mut sums) = (vector.len() - 1, [0.0; 4]);
        let vector = &vector[..=mask];
        for (rows, values) in self.fours.iter().map(Four::unpack) {
            sums = from_fn(|k| sums[k] + values[k] * vector[rows[k] & mask]);
        }
        self.unit * sums.iter().sum::<f32>()
    }

    /// `vector += factor × column`.
    #[inline(never)]
    pub fn add(&self, factor: f32, vector: &mut [f32]) {
        let (mask, factor) = (vector.len() - 1, factor * self.unit);
        let vector = &mut vector[..=mask];
        for (rows, values) in self.fours.iter().map(Four::unpack) {
            (0..4).for_each(|k| vector[rows[k] & mask] += factor * values[k]);
        }
    }
}
