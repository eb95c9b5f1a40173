//! GGUF quantisation schemes as data, and what each operation on them must return.
//!
//! A [`Scheme`] describes one storage type: its byte [`Field`]s, the [`Value`]s stored in them and
//! the formula of each element. The [`judge`] holds a kernel's results against that description.
//!
//! ```
//! use qconform_reference::{Finding, Output, Scheme, judge};
//!
//! let scheme = Scheme::named("Q4_0").unwrap();
//! let mut block = [0x0b; 18];
//! block[..2].copy_from_slice(&0x3800_u16.to_le_bytes());
//!
//! assert_eq!(scheme.explain(&block, 0), "d 0.5 * code 3");
//! assert_eq!(judge::element(scheme, &block, 0, Output::F32, 1.5_f32.to_bits()), Finding::Exact);
//! ```

#[cfg(target_endian = "big")]
compile_error!("blocks and results are little-endian, and the fast paths read them in place");

mod deviation;
pub mod fast;
mod formula;
pub mod judge;
pub mod layout;
mod output;
mod quantiser;
mod scale;
mod scheme;
mod schemes;
mod tables;
#[cfg(test)]
mod testing;
mod value;

pub use deviation::{Deviation, Deviations, Finding};
pub use output::Output;
pub use scale::{ScaleClass, ScaleFormat};
pub use scheme::Scheme;
pub use schemes::schemes;
pub use tables::{table, table_names};
pub use value::{Field, Role, Value};

/// What the other qconform crates share with this one. It can change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::deviation::Further;
    pub use crate::judge::arithmetic::{
        Arithmetic, GROUPS, MAX_CODE, NarrowDot, Width, exact_dots,
    };
    pub use crate::judge::attention::{Attended, Attention, LiveKey, Scoring};
    pub use crate::judge::bound::{Bounded, BoundedDot, Precision, Terms, is_within, lowest_bit};
    pub use crate::judge::cut_sums::CutSums;
    pub use crate::quantiser::{Grid, Quantiser};
}
