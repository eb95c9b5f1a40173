//! The reorderings that engines apply to a plane, which is one field of every block.

/// Puts the codes of each run of `run` bytes in element order: the lowest `bits` bits of every
/// byte, then the next `bits` of every byte, and so on, packed from the lowest bit up.
///
/// # Panics
///
/// Unless `bits` divides 8 and `plane` is whole runs.
pub fn unshuffle(plane: &[u8], bits: usize, run: usize) -> Vec<u8> {
    move_codes(plane, bits, run, |striped, packed| (striped, packed))
}

/// The inverse of [`unshuffle`], with the same conditions.
pub fn shuffle(plane: &[u8], bits: usize, run: usize) -> Vec<u8> {
    move_codes(plane, bits, run, |striped, packed| (packed, striped))
}

/// Reads one batch as `rows` rows of `unit`-byte items, and writes it column by column.
///
/// # Panics
///
/// Unless `batch` is `rows` equal rows of whole units.
pub fn transpose(batch: &[u8], rows: usize, unit: usize) -> Vec<u8> {
    let columns = units_per_row(batch, rows, unit);
    // A copy of a size known when compiling is one instruction, and any other is a call.
    match unit {
        1 => by_columns(batch, rows, columns, 1),
        2 => by_columns(batch, rows, columns, 2),
        4 => by_columns(batch, rows, columns, 4),
        _ => by_columns(batch, rows, columns, unit),
    }
}

#[inline(always)]
fn by_columns(batch: &[u8], rows: usize, columns: usize, unit: usize) -> Vec<u8> {
    let mut out = Vec::with_capacity(batch.len());
    for column in 0..columns {
        for row in 0..rows {
            out.extend_from_slice(&batch[(row * columns + column) * unit..][..unit]);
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

/// `direction` turns a code's striped and packed bit positions into its source and destination.
fn move_codes(
    plane: &[u8],
    bits: usize,
    run: usize,
    direction: fn(usize, usize) -> (usize, usize),
) -> Vec<u8> {
    assert!(8_usize.is_multiple_of(bits), "{bits}-bit codes do not fill a byte");
    assert!(
        run > 0 && plane.len().is_multiple_of(run),
        "{} bytes are not runs of {run}",
        plane.len()
    );
    let moves: Vec<_> = (0..8 * run / bits)
        .map(|n| direction(8 * (n % run) + bits * (n / run), bits * n))
        .collect();
    // Every run gets the same moves, so vector instructions make each move in many runs at once.
    const AT_ONCE: usize = 64;
    let mask = u8::MAX >> (8 - bits);
    let mut out = vec![0; plane.len()];
    let (mut sources, mut targets) = (vec![[0; AT_ONCE]; run], vec![[0; AT_ONCE]; run]);
    for (plane, out) in plane.chunks(AT_ONCE * run).zip(out.chunks_mut(AT_ONCE * run)) {
        for (lane, bytes) in (0..AT_ONCE).zip(plane.chunks_exact(run)) {
            sources.iter_mut().zip(bytes).for_each(|(source, byte)| source[lane] = *byte);
        }
        targets.fill([0; AT_ONCE]);
        for &(from, to) in &moves {
            for (target, source) in targets[to / 8].iter_mut().zip(sources[from / 8]) {
                *target |= (source >> (from % 8) & mask) << (to % 8);
            }
        }
        for (lane, bytes) in (0..AT_ONCE).zip(out.chunks_exact_mut(run)) {
            bytes.iter_mut().zip(&targets).for_each(|(byte, target)| *byte = target[lane]);
        }
    }
    out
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
    fn transposing_moves_whole_units() {
        assert_eq!(transpose(b"AaBbCcDdEeFf", 2, 2), b"AaDdBbEeCcFf");
    }

    #[test]
    fn each_reordering_has_its_inverse() {
        for plane in [Noise::new().bytes(192), Vec::new()] {
            for (bits, run) in [(4, 16), (4, 64), (2, 32), (1, 32), (8, 3)] {
                assert_eq!(shuffle(&unshuffle(&plane, bits, run), bits, run), plane);
            }
            for (rows, unit) in [(1, 4), (3, 4), (12, 16), (4, 1)] {
                assert_eq!(untranspose(&transpose(&plane, rows, unit), rows, unit), plane);
            }
        }
    }
}
