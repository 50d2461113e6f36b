//! Copies the 2-bit codes of some rows out of a column, into consecutive places.

/// Pieces with fewer rows than this, on average, are slower than taking the rows one by one.
const SHORTEST_PIECE: usize = 6;

/// Ascending rows within 8 bytes of a column, which are moved together.
struct Piece {
    byte: usize,
    mask: u64,
    /// Step s moves these bits down by 2ˢ codes. Each code falls by the number left out below it.
    moves: [u64; 5],
    bits: u32,
}

pub(super) struct Picker {
    pub rows: Vec<u32>,
    pieces: Option<Vec<Piece>>,
}

impl Picker {
    /// For columns of `height` bytes.
    pub fn new(rows: Vec<u32>, height: usize) -> Self {
        let pieces = height.checked_sub(8).and_then(|last_byte| pieces(&rows, last_byte));
        Self { rows, pieces }
    }

    /// Writes the codes to `out`, which is zero beyond them and has 8 bytes to spare.
    pub fn pick(&self, column: &[u8], out: &mut [u8]) {
        let Some(pieces) = &self.pieces else { return self.pick_singly(column, out) };
        let (out, mut at, mut word, mut filled) = (out.as_chunks_mut::<8>().0, 0, 0, 0);
        for Piece { byte, mask, moves, bits } in pieces {
            let bytes = column[*byte..].first_chunk().expect("a piece lies within the column");
            let mut codes = u64::from_le_bytes(*bytes) & mask;
            if *bits < 64 {
                for (step, moved) in moves.iter().enumerate() {
                    codes = (codes & !moved) | (codes & moved) >> (2 << step);
                }
            }
            word |= codes << filled;
            if filled + bits >= 64 {
                out[at] = word.to_le_bytes();
                (at, word) = (at + 1, codes >> 1 >> (63 - filled));
            }
            filled = (filled + bits) % 64;
        }
        out[at] = word.to_le_bytes();
    }

    fn pick_singly(&self, column: &[u8], out: &mut [u8]) {
        let byte =
            |rows: &[u32]| rows.iter().rev().fold(0, |byte, &row| byte << 2 | code_at(column, row));
        let (fours, rest) = self.rows.as_chunks::<4>();
        out.iter_mut().zip(fours).for_each(|(out, rows)| *out = byte(rows));
        out[fours.len()] = byte(rest);
    }
}

#[inline(always)]
pub(super) fn code_at(column: &[u8], row: u32) -> u8 {
    column[row as usize / 4] >> (2 * (row % 4)) & 3
}

fn pieces(mut rows: &[u32], last_byte: usize) -> Option<Vec<Piece>> {
    let (mut pieces, most) = (Vec::new(), rows.len() / SHORTEST_PIECE);
    while let Some(&first) = rows.first() {
        let byte = (first as usize / 4).min(last_byte);
        let (mut piece, mut next) = (Piece { byte, mask: 0, moves: [0; 5], bits: 0 }, 4 * byte);
        while let Some(&row) =
            rows.first().filter(|&&row| (next..4 * byte + 32).contains(&(row as usize)))
        {
            let mut place = row as usize - 4 * byte;
            let fall = place - piece.bits as usize / 2;
            piece.mask |= 3 << (2 * place);
            for step in (0..5).filter(|step| fall >> step & 1 == 1) {
                piece.moves[step] |= 3 << (2 * place);
                place -= 1 << step;
            }
            (rows, next, piece.bits) = (&rows[1..], row as usize + 1, piece.bits + 2);
        }
        pieces.push(piece);
        if pieces.len() > most {
            return None;
        }
    }
    Some(pieces)
}
