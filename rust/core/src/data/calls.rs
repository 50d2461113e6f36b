//! Genotype calls at 2 bits each, laid out as in a PLINK 1 file.

use std::ops::Range;

use super::columns::Columns;
use super::picker::{Picker, code_at};
use crate::error::{Result, require};
use crate::kernels::calls::{BLOCK_ROWS, CallBlock, CallSums, Coded, cross_coded, scan_calls};
use crate::kernels::{Strided, padded, vectorized};
use crate::parallel::{map_spans, spans};

/// The columns that one thread takes at a time.
const BAND: usize = 256;
/// Rows that are spread over more than this many times their number are copied out for a scan.
const WIDEST_SPREAD: usize = 6;

/// A view of packed genotype calls: some samples and some variants, in any order.
#[derive(Debug, Clone, Copy)]
pub struct Calls<'a> {
    /// For each variant, four samples to a byte from the low bits up. The codes 00, 10 and 11 stand
    /// for 2, 1 and 0 copies of an allele, and 01 for a missing call.
    pub bytes: &'a [u8],
    /// The bytes that each variant takes.
    pub height: usize,
    /// The sample in each row.
    pub samples: &'a [u32],
    /// The variant in each column.
    pub variants: &'a [u32],
    /// For each column, whether it counts the other allele.
    pub flipped: &'a [bool],
}

impl<'a> Calls<'a> {
    pub(super) fn validate(&self) -> Result<()> {
        let below = |index: &[u32], end: usize| index.iter().all(|&at| (at as usize) < end);
        let valid = below(self.samples, 4 * self.height)
            && below(self.variants, self.bytes.len() / self.height.max(1))
            && self.flipped.len() == self.variants.len();
        require(valid, "the samples or the variants of packed X are out of range")
    }

    #[inline(always)]
    fn codes(&self, column: usize) -> &'a [u8] {
        &self.bytes[self.variants[column] as usize * self.height..][..self.height]
    }

    #[inline(always)]
    fn values(&self, column: usize) -> [f64; 4] {
        if self.flipped[column] { [0.0, f64::NAN, 1.0, 2.0] } else { [2.0, f64::NAN, 1.0, 0.0] }
    }

    #[inline(always)]
    pub(super) fn visit(&self, rows: &[u32], column: usize, mut visit: impl FnMut(usize, f64)) {
        let (codes, values) = (self.codes(column), self.values(column));
        for (i, &row) in rows.iter().enumerate() {
            visit(i, values[code_at(codes, self.samples[row as usize]) as usize]);
        }
    }

    /// As [`Rows::read_tile`](super::Rows::read_tile). `local` gives a column's number here.
    pub(super) fn read_tile(
        &self,
        rows: &[u32],
        (columns, span): (&Columns, Range<usize>),
        local: impl Fn(usize) -> usize,
        (out, stride): (&mut [f64], usize),
    ) {
        let samples: Vec<u32> = rows.iter().map(|&row| self.samples[row as usize]).collect();
        // A cache line of each row at a time.
        for part in spans(span.len(), 8) {
            let sources: [(&[u8], [f64; 4]); 8] = std::array::from_fn(|k| {
                let j = span.start + (part.start + k).min(part.end - 1);
                let column = local(columns.index[j] as usize);
                (self.codes(column), self.values(column).map(|value| columns.read(j, value)))
            });
            for (i, &sample) in samples.iter().enumerate() {
                let out = &mut out[i * stride..][part.clone()];
                for (out, (codes, values)) in out.iter_mut().zip(&sources) {
                    *out = values[code_at(codes, sample) as usize];
                }
            }
        }
    }
}

/// Some rows of a block of calls. Columns are numbered as in the matrix.
pub struct CallRows<'a> {
    calls: Calls<'a>,
    /// The matrix's number for the first column of `calls`, which may be negative.
    origin: usize,
    picker: Picker,
}

/// Vectors over some rows, laid out for [`CallRows::products`].
pub struct Spread {
    vectors: Vec<Vec<CallBlock>>,
    /// The byte of a column at which they start, if they are 0 in the other samples.
    in_place: Option<usize>,
}

impl<'a> CallRows<'a> {
    pub(super) fn new(calls: Calls<'a>, origin: usize, rows: &[u32]) -> Self {
        let samples = rows.iter().map(|&row| calls.samples[row as usize]).collect();
        Self { calls, origin, picker: Picker::new(samples, calls.height) }
    }

    fn local(&self, column: u32) -> usize {
        (column as usize).wrapping_sub(self.origin)
    }

    /// The value of each code. The second is NaN.
    pub fn values(&self, column: u32) -> [f64; 4] {
        self.calls.values(self.local(column))
    }

    /// The bytes that [`Self::pick`] needs.
    pub fn height(&self) -> usize {
        (self.picker.rows.len() / 4 + 16).next_multiple_of(BLOCK_ROWS / 4)
    }

    /// Writes a column's codes in these rows to `out`, which was zero before its first use.
    pub fn pick(&self, column: u32, out: &mut [u8]) {
        self.picker.pick(self.calls.codes(self.local(column)), out);
    }

    /// Applies `read` to each of `columns`' position and its codes in these rows.
    pub fn map<T: Send>(&self, columns: &[u32], read: impl Fn(usize, &[u8]) -> T + Sync) -> Vec<T> {
        let bands = map_spans(columns.len(), BAND, self.height() * columns.len(), |span| {
            let mut codes = vec![0; self.height()];
            let of_column = |at: usize| {
                self.pick(columns[at], &mut codes);
                read(at, &codes)
            };
            span.map(of_column).collect::<Vec<_>>()
        });
        bands.into_iter().flatten().collect()
    }

    /// The number of rows with each code, from what [`Self::pick`] wrote.
    pub fn count(&self, codes: &[u8]) -> [u32; 4] {
        let (mut low, mut high, mut both) = (0, 0, 0);
        vectorized!({
            for word in codes.as_chunks().0.iter().map(|&bytes| u64::from_le_bytes(bytes)) {
                let mask = 0x5555_5555_5555_5555;
                low += (word & mask).count_ones();
                high += (word & !mask).count_ones();
                both += (word & word >> 1 & mask).count_ones();
            }
        });
        [self.picker.rows.len() as u32 + both - low - high, low - both, high - both, both]
    }

    /// For each of `columns`, each code's value and the weight of the rows that have it.
    pub fn tally(&self, columns: &[u32], weights: &[f64]) -> Vec<[(f64, f64); 4]> {
        let plain = weights.iter().all(|&weight| weight == 1.0);
        let mut weights = weights.to_vec();
        weights.resize(padded(weights.len()), 0.0);
        self.map(columns, |at, codes| {
            let mut totals = [0.0; 4];
            if plain {
                totals = self.count(codes).map(f64::from);
            } else {
                let marks = [0, 1, 2, 3].map(|code| Coded {
                    codes,
                    values: std::array::from_fn(|k| f64::from(k == code)),
                });
                cross_coded(&marks, Strided::single(&weights), &mut totals);
            }
            let values = self.values(columns[at]);
            std::array::from_fn(|k| (values[k], totals[k]))
        })
    }

    /// Lays out `vectors`, which have a value for each of these rows.
    pub fn spread(&self, vectors: &[Vec<i16>]) -> Spread {
        let samples = &self.picker.rows;
        let first = samples.iter().min().map_or(0, |&least| least as usize / 4 * 4);
        let len = samples.iter().max().map_or(0, |&most| most as usize + 1 - first);
        let in_place = len <= WIDEST_SPREAD * samples.len() && {
            let mut seen = vec![false; len];
            samples.iter().all(|&at| !std::mem::replace(&mut seen[at as usize - first], true))
        };
        let lay_out = |vector: &Vec<i16>| {
            let len = if in_place { len } else { samples.len() };
            let mut blocks = vec![CallBlock::default(); len.div_ceil(BLOCK_ROWS)];
            for (i, (&value, &sample)) in vector.iter().zip(samples).enumerate() {
                CallBlock::set(
                    &mut blocks,
                    if in_place { sample as usize - first } else { i },
                    value,
                );
            }
            blocks
        };
        Spread {
            vectors: vectors.iter().map(lay_out).collect(),
            in_place: in_place.then_some(first / 4),
        }
    }

    /// The exact sums of each vector over each of `columns` in turn.
    pub fn products(&self, columns: &[u32], spread: &Spread) -> Vec<CallSums> {
        let len = spread.vectors[0].len() * BLOCK_ROWS / 4;
        let source = |&column: &u32| {
            let Some(first) = spread.in_place else {
                let mut codes = vec![0; self.height()];
                self.pick(column, &mut codes);
                return codes.into();
            };
            // The last block runs on into the next variant, where the vectors are 0.
            let variant = self.calls.variants[self.local(column)] as usize;
            let rest = &self.calls.bytes[variant * self.calls.height + first..];
            let lengthened =
                || rest.iter().copied().chain(std::iter::repeat(0)).take(len).collect();
            rest.get(..len).map_or_else(lengthened, std::borrow::Cow::Borrowed)
        };
        let sources: Vec<std::borrow::Cow<[u8]>> = columns.iter().map(source).collect();
        let mut sums = vec![CallSums::default(); columns.len() * spread.vectors.len()];
        scan_calls(
            &sources.iter().map(AsRef::as_ref).collect::<Vec<_>>(),
            &spread.vectors,
            &mut sums,
        );
        sums
    }
}
