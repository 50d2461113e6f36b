//! Designs against plain arithmetic.

use proptest::prelude::*;
use pulp::bytemuck::cast_slice;

use super::{Design, InPlace, Lengths, Scan, bytes};
use crate::data::{Columns, Matrix, Order, Rows, Values};
use crate::kernels::tests::at_each_level;
use crate::kernels::{Strided, padded};
use crate::testing::{Draws, seeded};

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn columns_in_place_are_exact_whatever_the_other_rows_hold((n, p, count) in (2..60usize, 1..9usize, 1..7usize), seed: u64) {
        let mut draws = Draws(seed);
        // Its rows are the even ones, last first. Small draws are zeros, and the largest are missing.
        let cell = |v: f64| if v < 0.5 { 0.0 } else if v > 0.95 { f64::NAN } else { v };
        let x: Vec<f64> = draws.vector(n * p, 0.0, 1.0).into_iter().map(cell).collect();
        let [center, factor, fill, b] = [p, p, p, p + 1].map(|len| draws.vector(len, 0.5, 2.0));
        let columns = Columns { index: (0..p as u32).collect(), center, factor, fill };
        let mut vectors = draws.vector(count * padded(n), -1.0, 1.0);
        vectors.chunks_mut(padded(n)).for_each(|vector| vector[n..].fill(0.0));
        let (slots, vectors): (Vec<u32>, _) = ((0..=p as u32).collect(), Strided { data: &vectors, len: padded(n) });
        let outcomes = [0.0, 1e308, f64::NAN].map(|other| {
            let (mut starts, mut entries) = (vec![0], (Vec::new(), Vec::new()));
            for column in x.chunks(n) {
                let all = (0..).zip(column.iter().rev().flat_map(|&own| [own, other]));
                entries.extend(all.filter(|entry: &(u32, f64)| entry.1 != 0.0));
                starts.push(entries.0.len());
            }
            let matrix = Matrix::sparse(2 * n, &starts, &entries.0, &entries.1).unwrap();
            let rows = Rows::new(&matrix, (0..n as u32).rev().map(|i| 2 * i).collect());
            let design = InPlace::new(&rows, columns.clone().into());
            let (mut eta, mut products) = (vec![0.0; padded(n)], vec![0.0; count * (p + 1)]);
            design.predict(0, &(0..).zip(b.clone()).collect::<Vec<_>>(), &mut eta);
            design.cross(0, &slots, vectors, &mut products);
            (eta, products)
        });
        prop_assert!(outcomes[1] == outcomes[0] && outcomes[2] == outcomes[0]);
        let z = |i: usize, j: usize| if j == p { 1.0 } else { columns.read(j, x[j * n + i]) };
        for i in 0..n {
            prop_assert!((outcomes[0].0[i] - (0..=p).map(|j| z(i, j) * b[j]).sum::<f64>()).abs() < 1e-12);
        }
        for (at, product) in outcomes[0].1.iter().enumerate() {
            let exact: f64 = (0..n).map(|i| z(i, at % (p + 1)) * vectors.get(at / (p + 1))[i]).sum();
            prop_assert!((product - exact).abs() < 1e-12);
        }
    }

    #[test]
    fn a_scan_is_within_its_margin((n, p, count) in (2..300usize, 1..70usize, 1..11usize), tails in 1..9i32, seed: u64) {
        let mut draws = Draws(seed);
        // Odd powers give tails so heavy that one row can hold most of a vector's length.
        let mut heavy = |len| -> Vec<f64> { draws.vector(len, -1.0, 1.0).iter().map(|v| v.powi(2 * tails - 1)).collect() };
        let (x, roots) = (heavy(n * p), heavy(n).iter().map(|v| v.abs() + 1e-3).collect::<Vec<_>>());
        let mut residuals = heavy(count * padded(n));
        residuals.chunks_mut(padded(n)).for_each(|residual| residual[n..].fill(0.0));
        let length = |values: &[f64], power| (0..n).map(|i| (values[i] * roots[i].powi(power)).powi(2)).sum::<f64>().sqrt();
        let norms: Vec<f64> = x.chunks(n).map(|column| length(column, 1)).collect();
        let mut scan = Scan { scales: residuals.chunks(padded(n)).map(|r| length(r, -1)).collect(), ..Scan::default() };

        let rows = Rows::new(&Matrix::dense(Values::F64(&x), n, p, Order::ColumnMajor).unwrap(), (0..n as u32).collect());
        let lengths = Lengths { roots: roots.clone(), norms: norms.clone(), ..Lengths::default() };
        let mut design = super::new(&rows, Columns::raw((0..p as u32).collect()).into(), lengths, false);
        design.scan(Strided { data: &residuals, len: padded(n) }, &mut scan);
        prop_assert!(scan.error < 1e-3);
        for (m, residual) in residuals.chunks(padded(n)).enumerate() {
            for (j, column) in x.chunks(n).enumerate() {
                let exact: f64 = column.iter().zip(residual).map(|(x, r)| x * r).sum();
                let found = f64::from(scan.products[m * scan.stride + j]) * scan.scales[m];
                prop_assert!((found - exact).abs() <= scan.error * scan.scales[m] * norms[j]);
            }
        }
    }

    #[test]
    fn a_scan_of_bytes_is_within_its_margin_in_any_layout((n, p, count) in (2..700usize, 1..1100usize, 1..11usize), signed: bool, extreme: bool, seed: u64) {
        let mut draws = Draws(seed);
        // Two rows in three are its own. Extreme values all have one sign, so their sums are the largest.
        let (list, least): (Vec<u32>, _) = ((0..n as u32).filter(|i| i % 3 != 1).rev().collect(), if extreme { 0.999 } else { -1.0 });
        let byte = |v: &f64| if extreme && signed { 128 } else { (127.9 * (v + 1.0)) as u8 };
        let by_row: Vec<u8> = draws.vector(n * p, least, 1.0).iter().map(byte).collect();
        let by_column: Vec<u8> = (0..n * p).map(|at| by_row[at % n * p + at / n]).collect();
        let index: Vec<u32> = (0..p as u32).filter(|j| j % 7 != 3).collect();
        let ([center, factor], own) = ([0; 2].map(|_| draws.vector(index.len(), 0.5, 2.0)), list.len());
        let columns = Columns { fill: center.clone(), index, center, factor };
        let (roots, mut residuals) = (draws.vector(own, 0.1, 1.0), draws.vector(count * padded(own), least, 1.0));
        residuals.chunks_mut(padded(own)).for_each(|residual| residual[own..].fill(0.0));
        let length = |values: &[f64], power| (0..own).map(|i| (values[i] * roots[i].powi(power)).powi(2)).sum::<f64>().sqrt();
        let scales: Vec<f64> = residuals.chunks(padded(own)).map(|r| length(r, -1)).collect();

        let scans = at_each_level(|| [(&by_row, Order::RowMajor), (&by_column, Order::ColumnMajor)].map(|(x, order)| {
            let values = if signed { Values::I8(cast_slice(x)) } else { Values::U8(x) };
            let rows = Rows::new(&Matrix::dense(values, n, p, order).unwrap(), list.clone());
            let mut scan = Scan { scales: scales.clone(), ..Scan::default() };
            bytes::scan(&rows, &columns, &roots, Strided { data: &residuals, len: padded(own) }, &mut scan);
            (scan.products, scan.error)
        }));
        let (products, error) = &scans[0][0];
        prop_assert!(*error < 1e-3 && scans.iter().flatten().all(|scan| *scan == scans[0][0]));
        for (j, &column) in columns.index.iter().enumerate() {
            let raw = list.iter().map(|&i| by_row[i as usize * p + column as usize]);
            let z: Vec<f64> = raw.map(|x| columns.read(j, if signed { x.cast_signed().into() } else { x.into() })).collect();
            for (m, residual) in residuals.chunks(padded(own)).enumerate() {
                let exact: f64 = z.iter().zip(residual).map(|(z, r)| z * r).sum();
                let found = f64::from(products[m * columns.len() + j]) * scales[m];
                prop_assert!((found - exact).abs() <= error * scales[m] * length(&z, 1));
            }
        }
    }
}
