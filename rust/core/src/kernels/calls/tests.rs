//! At every instruction level, the kernels for packed calls equal plain loops over the codes.

use proptest::prelude::*;

use super::{
    BLOCK_ROWS, CallBlock, CallSums, Coded, CodedColumns, add_coded, cross_coded, scan_calls,
};
use crate::kernels::tests::at_each_level;
use crate::kernels::{Strided, padded};
use crate::testing::{Draws, seeded};

fn column(draws: &mut Draws, rows: usize) -> Vec<u8> {
    (0..(rows / 4 + 16).next_multiple_of(64)).map(|_| (256.0 * draws.uniform()) as u8).collect()
}

fn code(column: &[u8], row: usize) -> usize {
    usize::from(column[row / 4] >> (2 * (row % 4)) & 3)
}

fn table(draws: &mut Draws) -> [f64; 4] {
    draws.vector(4, -2.0, 2.0).try_into().unwrap()
}

#[test]
fn the_largest_sums_of_a_scan_do_not_overflow() {
    let mut vector = vec![CallBlock::default(); 300];
    (0..300 * BLOCK_ROWS).for_each(|row| CallBlock::set(&mut vector, row, i16::MAX));
    at_each_level(|| {
        let mut out = [CallSums::default()];
        scan_calls(&[&vec![0; 300 * 64]], std::slice::from_ref(&vector), &mut out);
        assert_eq!(out, [CallSums { alleles: 2 * 300 * 256 * 32_767, missing: 0 }]);
    });
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn a_scan_is_exact((n, p, count) in (1..700usize, 1..11usize, 1..10usize), seed: u64) {
        let mut draws = Draws(seed);
        let columns: Vec<_> = (0..p).map(|_| column(&mut draws, n)).collect();
        let values: Vec<i16> = draws.vector(n * count, -32_767.0, 32_767.0).iter().map(|&v| v as i16).collect();
        let mut vectors = vec![vec![CallBlock::default(); n.div_ceil(BLOCK_ROWS)]; count];
        let mut expected = vec![CallSums::default(); p * count];
        for (at, &value) in values.iter().enumerate() {
            let (m, i) = (at / n, at % n);
            CallBlock::set(&mut vectors[m], i, value);
            for (j, column) in columns.iter().enumerate() {
                expected[j * count + m].alleles += [2, 0, 1, 0][code(column, i)] * i64::from(value);
                expected[j * count + m].missing += [0, 1, 0, 0][code(column, i)] * i64::from(value);
            }
        }
        at_each_level(|| {
            let mut out = vec![CallSums::default(); p * count];
            scan_calls(&columns.iter().map(Vec::as_slice).collect::<Vec<_>>(), &vectors, &mut out);
            assert_eq!(out, expected);
        });
    }

    #[test]
    fn sums_and_products_match_plain_loops((n, p, count) in (1..200usize, 1..11usize, 1..6usize), seed: u64) {
        let (mut draws, len) = (Draws(seed), padded(n));
        let codes: Vec<_> = (0..p).map(|_| column(&mut draws, n)).collect();
        let columns: Vec<_> = codes.iter().map(|codes| Coded { codes, values: table(&mut draws) }).collect();
        let (vectors, at) = (draws.vector(len * count, -1.0, 1.0), |j: usize, i| columns[j].values[code(&codes[j], i)]);
        at_each_level(|| {
            let (mut sums, mut products) = (vec![1.0; len], vec![0.0; p * count]);
            add_coded(&columns, &mut sums);
            cross_coded(&columns, Strided { data: &vectors, len }, &mut products);
            for (i, sum) in sums.iter().enumerate() {
                assert!((sum - 1.0 - (0..p).map(|j| at(j, i)).sum::<f64>()).abs() < 1e-12);
            }
            for (k, product) in products.iter().enumerate() {
                let plain: f64 = (0..len).map(|i| at(k % p, i) * vectors[k / p * len + i]).sum();
                assert!((product - plain).abs() < 1e-12);
            }
        });
    }

    #[test]
    fn steps_of_descent_match_plain_loops((n, even) in (1..400usize, 0..400usize), seed: u64) {
        let mut draws = Draws(seed);
        let (codes, values, mut roots) = (column(&mut draws, n), table(&mut draws), draws.vector(n, 0.5, 1.0));
        roots[..even.min(n)].fill(0.7);
        roots.resize(n.next_multiple_of(32), 0.0);
        let vector: Vec<f32> = draws.vector(n.next_multiple_of(32), -1.0, 1.0).iter().map(|&v| v as f32).collect();
        let x: Vec<f64> = (0..vector.len()).map(|i| roots.get(i).unwrap_or(&0.0) * values[code(&codes, i)]).collect();
        at_each_level(|| {
            let (mut columns, mut moved) = (CodedColumns::default(), vector.clone());
            let (place, [mean, square]) = columns.push(codes.clone().into(), values, &roots);
            assert!((mean - x.iter().zip(&roots).map(|(x, root)| x * root).sum::<f64>()).abs() < 1e-10);
            assert!((square - x.iter().map(|x| x * x).sum::<f64>()).abs() < 1e-10);
            let plain: f64 = x.iter().zip(&vector).map(|(x, &v)| x * f64::from(v)).sum();
            assert!((f64::from(columns.dot(place, &vector)) - plain).abs() < 1e-4);
            columns.add(place, 0.5, &mut moved);
            assert!((0..x.len()).all(|i| (f64::from(moved[i] - vector[i]) - 0.5 * x[i]).abs() < 1e-6));
        });
    }
}
