//! The codebooks. Their contents are ggml's, (c) The ggml authors: see `LICENSE-GGML`.

/// The bytes of a codebook, one for each value. Negative values are in two's complement.
pub fn table(name: &str) -> Option<&'static [u8]> {
    TABLES.iter().find(|table| table.name == name).map(|table| bytemuck::cast_slice(table.values))
}

/// Every name that [`table`] knows.
pub fn table_names() -> impl Iterator<Item = &'static str> + Clone {
    TABLES.iter().map(|table| table.name)
}

/// A list of entries, each of `width` values.
#[derive(Debug, PartialEq)]
pub(crate) struct Table {
    pub name: &'static str,
    pub width: usize,
    pub values: &'static [i8],
}

static TABLES: [&Table; 10] = [
    &IQ1S_GRID,
    &IQ2XXS_GRID,
    &IQ2XS_GRID,
    &IQ2S_GRID,
    &IQ3XXS_GRID,
    &IQ3S_GRID,
    &IQ4NL_VALUES,
    &FP4_VALUES,
    &BIT_MASKS,
    &SIGN_MASKS,
];

/// A grid from its text file, where a word is an entry and each digit picks one of the levels.
macro_rules! grid {
    ($name:literal, $entries:literal x $width:literal, $levels:expr) => {
        Table {
            name: $name,
            width: $width,
            values: &expand::<{ $entries * $width }>(
                include_bytes!(concat!("tables/", $name, ".txt")),
                &$levels,
            ),
        }
    };
}

pub(crate) static IQ1S_GRID: Table = grid!("iq1s_grid", 2048 x 8, [-1, 0, 1]);
pub(crate) static IQ2XXS_GRID: Table = grid!("iq2xxs_grid", 256 x 8, [8, 25, 43]);
pub(crate) static IQ2XS_GRID: Table = grid!("iq2xs_grid", 512 x 8, [8, 25, 43]);
pub(crate) static IQ2S_GRID: Table = grid!("iq2s_grid", 1024 x 8, [8, 25, 43]);
pub(crate) static IQ3XXS_GRID: Table =
    grid!("iq3xxs_grid", 256 x 4, [4, 12, 20, 28, 36, 44, 52, 62]);
pub(crate) static IQ3S_GRID: Table = grid!("iq3s_grid", 512 x 4, [1, 3, 5, 7, 9, 11, 13, 15]);

pub(crate) static IQ4NL_VALUES: Table = Table {
    name: "kvalues_iq4nl",
    width: 1,
    values: &[-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113],
};

/// Twice the E2M1 numbers, which makes them integers. Code 8 is plain zero, not negative zero.
pub(crate) static FP4_VALUES: Table = Table {
    name: "kvalues_mxfp4",
    width: 1,
    values: &[0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12],
};

static BIT_MASKS: Table =
    Table { name: "kmask_iq2xs", width: 1, values: &[1, 2, 4, 8, 16, 32, 64, i8::MIN] };

static SIGN_MASKS: Table = Table {
    name: "ksigns_iq2xs",
    width: 1,
    values: &{
        let mut masks = [0; 128];
        let mut code = 0;
        while code < masks.len() {
            masks[code] = sign_mask(code as u32) as i8;
            code += 1;
        }
        masks
    },
};

/// The eight signs of a 7-bit code. The last is whatever makes the number of negatives even.
pub(crate) const fn sign_mask(code: u32) -> u8 {
    (code | (code.count_ones() % 2) << 7) as u8
}

const fn expand<const N: usize>(mut text: &[u8], levels: &[i8]) -> [i8; N] {
    let mut values = [0; N];
    let mut filled = 0;
    while let [letter, rest @ ..] = text {
        if letter.is_ascii_digit() {
            values[filled] = levels[(*letter - b'0') as usize];
            filled += 1;
        }
        text = rest;
    }
    assert!(filled == N, "the grid's file is too short");
    values
}
