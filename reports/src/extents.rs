//! Where in its outputs, and in which shapes, a job failed. These are keys of the record alone.

use serde::{Deserialize, Serialize};

/// The wrong outputs of one launch of a product, by row and column.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct OutputMap {
    /// The launch's shape, in words.
    pub case: String,
    /// The rows and the columns of the output. Its batches are laid over each other.
    pub extents: [u64; 2],
    /// How many of each one cell stands for.
    pub cell: [u64; 2],
    /// A text for each row of cells, with a digit for each cell: 0 if all its outputs are right, 9 if none is.
    pub cells: Vec<String>,
}

/// How the shapes of a job fared, by one of their counts.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ShapeCounts {
    /// What is counted, such as `rows`.
    pub name: String,
    /// Each count, rising, with the number of shapes that have it and passed, and that failed.
    pub counts: Vec<[u64; 3]>,
}

impl OutputMap {
    /// The most cells along either side.
    const SIDE: usize = 80;

    /// `wrong` has the places of the wrong ones among `count` outputs, whose rows vary fastest.
    pub fn new(case: String, extents: [usize; 2], count: usize, wrong: &[usize]) -> Self {
        // Powers of two, so that a cell never straddles the edge of a tile.
        let cell = extents.map(|extent| extent.div_ceil(Self::SIDE).next_power_of_two());
        let [height, width] = [0, 1].map(|d| extents[d].div_ceil(cell[d]));
        let mut counts = vec![vec![0_usize; width]; height];
        for index in wrong {
            counts[index % extents[0] / cell[0]][index / extents[0] % extents[1] / cell[1]] += 1;
        }
        let span = |d: usize, at: usize| cell[d].min(extents[d] - at * cell[d]);
        let digit = |row, column| {
            let all = span(0, row) * span(1, column) * (count / (extents[0] * extents[1]));
            let share = if counts[row][column] == all {
                9
            } else {
                (8 * counts[row][column]).div_ceil(all)
            };
            char::from(b'0' + share as u8)
        };
        let cells =
            (0..height).map(|row| (0..width).map(|column| digit(row, column)).collect()).collect();
        Self {
            case,
            extents: extents.map(|extent| extent as u64),
            cell: cell.map(|side| side as u64),
            cells,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_wrong_output_shows_in_its_cell_and_only_a_whole_cell_gets_a_nine() {
        let map = OutputMap::new(String::new(), [2, 161], 2 * 161, &[1, 320, 321]);
        assert_eq!((map.cell, map.cells[0].len()), ([1, 4], 41));
        assert!(
            map.cells[0].starts_with("00")
                && map.cells[1].starts_with("20")
                && map.cells.iter().all(|row| row.ends_with("09"))
        );
    }
}
