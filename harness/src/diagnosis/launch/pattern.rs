//! Sets of places along one dimension, in terms that hold for any length of it.

use qconform_reports::internal::terminal::plural;
use qconform_reports::terminal::grouped;

use crate::diagnosis::text;

/// The longest tile and the longest period that are tried.
const MAX_TILE: usize = 4096;
const MAX_PERIOD: usize = 1024;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Pattern {
    From(usize),
    Last(usize),
    AllButLast(usize),
    /// Those behind the last whole tile of this size.
    Tail(usize),
    /// The last whole tile of this size, and what is behind it.
    LastTile(usize),
    /// The same places in every period of this length.
    Periodic(usize, Vec<usize>),
    Fixed(Vec<usize>),
}

impl Pattern {
    /// All that give just the rising places `hit` of `extent`. Only other lengths can tell them apart,
    /// so no tile is longer than the `longest` of those.
    pub fn all(hit: &[usize], extent: usize, longest: usize) -> Vec<Self> {
        let Some(&first) = hit.first() else { return Vec::new() };
        let tiles = (2..longest.min(MAX_TILE + 1)).filter(|tile| {
            *tile <= 8 || tile.is_power_of_two() || (tile % 3 == 0 && (tile / 3).is_power_of_two())
        });
        let mut all = vec![Self::From(first), Self::Last(hit.len())];
        all.extend((hit.len() < extent).then(|| Self::AllButLast(extent - hit.len())));
        all.extend(
            tiles
                .clone()
                .map(Self::Tail)
                .chain(tiles.clone().filter(|tile| 2 * tile <= longest).map(Self::LastTile)),
        );
        // A run to the end may go on to the end of a period that is longer than all there is.
        let periodic =
            tiles.filter(|period| 2 * period <= longest.min(2 * MAX_PERIOD)).filter_map(|period| {
                let rest = (extent..period).filter(|_| hit.last() == Some(&(extent - 1)));
                let places =
                    Vec::from_iter(hit.iter().copied().take_while(|&at| at < period).chain(rest));
                let is_shortest = places.len() < period
                    && text::period(period, |at| places.binary_search(&at).is_ok()).is_none();
                is_shortest.then_some(Self::Periodic(period, places))
            });
        all.extend(periodic);
        let fits = |pattern: &Self| {
            (0..extent).filter(|&at| pattern.holds(at, extent)).eq(hit.iter().copied())
        };
        all.push(Self::Fixed(hit.to_vec()));
        all.retain(fits);
        all
    }

    pub fn holds(&self, at: usize, extent: usize) -> bool {
        match self {
            Self::From(first) => at >= *first,
            Self::Last(count) => at + count >= extent,
            Self::AllButLast(count) => at + count < extent,
            Self::Tail(tile) => at >= extent / tile * tile,
            Self::LastTile(tile) => at + tile >= extent / tile * tile,
            Self::Periodic(period, places) => places.binary_search(&(at % period)).is_ok(),
            Self::Fixed(places) => places.binary_search(&at).is_ok(),
        }
    }

    /// The subject of a sentence, with its verb: `the last 3 blocks of a row are`.
    pub fn words(&self, noun: &str, of: &str) -> String {
        let many = plural(2, noun);
        match self {
            Self::From(0) => format!("all {many}{of} are"),
            Self::From(1) => format!("all {many}{of} but the first are"),
            Self::From(first) => {
                format!("the {many}{of} from number {} on are", grouped(*first as u64))
            }
            Self::Last(1) => format!("the last {noun}{of} is"),
            Self::Last(count) => format!("the last {count} {many}{of} are"),
            Self::AllButLast(1) => format!("all {many}{of} but the last are"),
            Self::AllButLast(count) => format!("all {many}{of} but the last {count} are"),
            Self::Tail(2) => format!("an odd last {noun}{of} is"),
            Self::Tail(tile) => format!("the {many}{of} behind the last whole {tile} are"),
            Self::LastTile(tile) => {
                format!("the last whole {tile} {many}{of}, and any behind them, are")
            }
            Self::Periodic(period, places) => {
                format!("{many} {} of every {period}{of} are", text::ranges(places))
            }
            Self::Fixed(places) if places.len() == 1 => format!("{noun} {}{of} is", places[0]),
            Self::Fixed(places) => format!("{many} {}{of} are", text::ranges(places)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_row_leaves_several_patterns_open_and_a_long_one_few() {
        let short = Pattern::all(&[4], 5, 255);
        assert!(
            [Pattern::From(4), Pattern::Last(1), Pattern::Tail(2), Pattern::Tail(4)]
                .iter()
                .all(|one| short.contains(one))
        );
        let hit = Vec::from_iter((0..100).filter(|at| at % 8 >= 6));
        assert_eq!(
            Pattern::all(&hit, 100, 100),
            [Pattern::Periodic(8, vec![6, 7]), Pattern::Fixed(hit)]
        );
    }
}
