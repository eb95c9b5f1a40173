//! The reorderings that engines apply to a plane, which is one field of every block.

/// Puts the codes of each run of `run` bytes in element order: the lowest `bits` bits of every
/// byte, then the next `bits` of every byte, and so on, packed from the lowest bit up.
///
/// # Panics
///
/// Unless `bits` divides 8 and `plane` is whole runs.
pub fn unshuffle(plane: &[u8], bits: usize, run: usize) -> Vec<u8> {
    check_runs(plane, bits, run);
    match bits {
        1 if run.is_multiple_of(8) => gather::<8>(plane, run),
        2 if run.is_multiple_of(4) => gather::<4>(plane, run),
        4 if run.is_multiple_of(2) => gather::<2>(plane, run),
        _ => move_codes(plane, bits, run, |striped, packed| (striped, packed)),
    }
}

/// The inverse of [`unshuffle`], with the same conditions.
pub fn shuffle(plane: &[u8], bits: usize, run: usize) -> Vec<u8> {
    check_runs(plane, bits, run);
    match bits {
        1 if run.is_multiple_of(8) => deal::<8>(plane, run),
        2 if run.is_multiple_of(4) => deal::<4>(plane, run),
        4 if run.is_multiple_of(2) => deal::<2>(plane, run),
        _ => move_codes(plane, bits, run, |striped, packed| (packed, striped)),
    }
}

/// Reads one batch as `rows` rows of `unit`-byte items, and writes it column by column.
///
/// # Panics
///
/// Unless `batch` is `rows` equal rows of whole units.
pub fn transpose(batch: &[u8], rows: usize, unit: usize) -> Vec<u8> {
    let columns = units_per_row(batch, rows, unit);
    let mut out = vec![0; batch.len()];
    // The copy is fastest along the longer side.
    if rows >= columns {
        for (column, out) in out.chunks_mut((rows * unit).max(1)).enumerate() {
            copy_strided(unit, (&batch[column * unit..], columns * unit), (out, unit));
        }
    } else {
        for (row, items) in batch.chunks(columns * unit).enumerate() {
            copy_strided(unit, (items, unit), (&mut out[row * unit..], rows * unit));
        }
    }
    out
}

/// The inverse of [`transpose`] with the same arguments and conditions.
pub fn untranspose(batch: &[u8], rows: usize, unit: usize) -> Vec<u8> {
    transpose(batch, units_per_row(batch, rows, unit), unit)
}

fn units_per_row(batch: &[u8], rows: usize, unit: usize) -> usize {
    assert!(
        batch.len().is_multiple_of(rows * unit),
        "{} bytes are not {rows} rows of {unit}-byte units",
        batch.len()
    );
    batch.len().checked_div(rows * unit).unwrap_or(0)
}

/// Copies items of `size` bytes, until either side ends. A side is bytes that start with an item,
/// and the distance from one item to the next.
///
/// # Panics
///
/// If a distance is zero, or a side ends inside an item.
pub fn copy_strided(size: usize, from: (&[u8], usize), to: (&mut [u8], usize)) {
    #[inline(always)]
    fn copy(size: usize, (from, step): (&[u8], usize), (to, stride): (&mut [u8], usize)) {
        for n in 0..from.len().div_ceil(step).min(to.len().div_ceil(stride)) {
            to[n * stride..][..size].copy_from_slice(&from[n * step..][..size]);
        }
    }
    // A copy of a size known when compiling is an instruction or two, and any other is a call.
    match size {
        1 => copy(1, from, to),
        2 => copy(2, from, to),
        4 => copy(4, from, to),
        8 => copy(8, from, to),
        16 => copy(16, from, to),
        32 => copy(32, from, to),
        _ => copy(size, from, to),
    }
}

fn check_runs(plane: &[u8], bits: usize, run: usize) {
    assert!(8_usize.is_multiple_of(bits), "{bits}-bit codes do not fill a byte");
    assert!(
        run > 0 && plane.len().is_multiple_of(run),
        "{} bytes are not runs of {run}",
        plane.len()
    );
}

/// Moves one code at a time. `direction` turns a code's striped and packed bit positions into its
/// source and destination.
fn move_codes(
    plane: &[u8],
    bits: usize,
    run: usize,
    direction: fn(usize, usize) -> (usize, usize),
) -> Vec<u8> {
    let mut out = vec![0; plane.len()];
    for (plane, out) in plane.chunks(run).zip(out.chunks_mut(run)) {
        for n in 0..8 * run / bits {
            let (from, to) = direction(8 * (n % run) + bits * (n / run), bits * n);
            out[to / 8] |= (plane[from / 8] >> (from % 8) & u8::MAX >> (8 - bits)) << (to % 8);
        }
    }
    out
}

/// [`unshuffle`] for `N` codes in a byte, where each stripe of a run packs into whole bytes.
fn gather<const N: usize>(plane: &[u8], run: usize) -> Vec<u8> {
    let (mut squares, part) = (plane.to_vec(), run / N);
    mirror::<N>(&mut squares);
    let (mut stripe, mut out) = (vec![0; plane.len() / N], vec![0; plane.len()]);
    for n in 0..N.min(plane.len()) {
        for (byte, square) in stripe.iter_mut().zip(squares.as_chunks::<N>().0) {
            *byte = square[n];
        }
        copy_strided(part, (&stripe, part), (&mut out[n * part..], run));
    }
    out
}

/// The inverse of [`gather`].
fn deal<const N: usize>(plane: &[u8], run: usize) -> Vec<u8> {
    let (mut squares, part) = (vec![0; plane.len()], run / N);
    let mut stripe = vec![0; plane.len() / N];
    for n in 0..N.min(plane.len()) {
        copy_strided(part, (&plane[n * part..], run), (&mut stripe, part));
        for (square, &byte) in squares.as_chunks_mut::<N>().0.iter_mut().zip(&stripe) {
            square[n] = byte;
        }
    }
    mirror::<N>(&mut squares);
    squares
}

/// Reads every `N` bytes as a square of `N` by `N` codes, and mirrors it on its diagonal.
fn mirror<const N: usize>(squares: &mut Vec<u8>) {
    // Each step swaps the bits of a mask with those a shift above: two corners of ever larger squares.
    let steps: &[(u64, u32)] = match N {
        2 => &[(0x00f0_00f0_00f0_00f0, 4)],
        4 => &[(0x00cc_00cc_00cc_00cc, 6), (0x0000_f0f0_0000_f0f0, 12)],
        _ => &[(0x00aa_00aa_00aa_00aa, 7), (0x0000_cccc_0000_cccc, 14), (0xf0f0_f0f0, 28)],
    };
    let len = squares.len();
    squares.resize(len.next_multiple_of(8), 0);
    for bytes in squares.as_chunks_mut().0 {
        let mut word = u64::from_le_bytes(*bytes);
        for &(mask, shift) in steps {
            let differ = (word ^ word >> shift) & mask;
            word ^= differ ^ differ << shift;
        }
        *bytes = word.to_le_bytes();
    }
    squares.truncate(len);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Noise;

    #[test]
    fn unshuffling_lists_the_low_codes_of_each_run_first() {
        assert_eq!(unshuffle(&[0x20, 0x31, 0x64, 0x75], 4, 2), [0x10, 0x32, 0x54, 0x76]);
        assert_eq!(unshuffle(&[0b1110_0100, 0], 2, 2), [0b0001_0000, 0b0011_0010]);
    }

    #[test]
    fn whole_stripes_go_where_their_codes_would_go_one_at_a_time() {
        for (bits, run) in [(4, 2), (4, 16), (4, 64), (2, 4), (2, 32), (1, 8), (1, 32), (1, 24)] {
            let plane = Noise::new().bytes(7 * run);
            let slowly = move_codes(&plane, bits, run, |striped, packed| (striped, packed));
            assert_eq!(unshuffle(&plane, bits, run), slowly, "{bits} {run}");
        }
    }

    #[test]
    fn transposing_moves_whole_units() {
        assert_eq!(transpose(b"AaBbCcDdEeFf", 2, 2), b"AaDdBbEeCcFf");
    }

    #[test]
    fn each_reordering_has_its_inverse() {
        for plane in [Noise::new().bytes(192), Vec::new()] {
            for (bits, run) in [(4, 16), (4, 64), (2, 32), (1, 32), (1, 12), (8, 3)] {
                assert_eq!(shuffle(&unshuffle(&plane, bits, run), bits, run), plane);
            }
            for (rows, unit) in [(1, 4), (3, 4), (12, 16), (4, 1)] {
                assert_eq!(untranspose(&transpose(&plane, rows, unit), rows, unit), plane);
            }
        }
    }
}
