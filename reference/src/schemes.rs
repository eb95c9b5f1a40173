//! The registry. To add a scheme, write its file in `schemes/` and name it here.

mod bf16;
mod f16;
mod f32;
mod f8_e4m3;
mod i32;
mod iq1_m;
mod iq1_s;
mod iq2_s;
mod iq2_xs;
mod iq2_xxs;
mod iq3_s;
mod iq3_xxs;
mod iq4_nl;
mod iq4_xs;
mod mxfp4;
mod nvfp4;
mod q1_0;
mod q2_0;
mod q2_k;
mod q3_k;
mod q4_0;
mod q4_1;
mod q4_k;
mod q5_0;
mod q5_1;
mod q5_k;
mod q6_k;
mod q8_0;
mod q8_1;
mod q8_k;
mod tq1_0;
mod tq2_0;

use crate::Scheme;

/// Every scheme. Newer ones are added at the end.
pub fn schemes() -> &'static [&'static Scheme] {
    &SCHEMES
}

static SCHEMES: [&Scheme; 32] = [
    &f32::SCHEME,
    &f16::SCHEME,
    &bf16::SCHEME,
    &i32::SCHEME,
    &q1_0::SCHEME,
    &q2_0::SCHEME,
    &q4_0::SCHEME,
    &q4_1::SCHEME,
    &q5_0::SCHEME,
    &q5_1::SCHEME,
    &q8_0::SCHEME,
    &q8_1::SCHEME,
    &q2_k::SCHEME,
    &q3_k::SCHEME,
    &q4_k::SCHEME,
    &q5_k::SCHEME,
    &q6_k::SCHEME,
    &q8_k::SCHEME,
    &iq1_s::SCHEME,
    &iq1_m::SCHEME,
    &iq2_xxs::SCHEME,
    &iq2_xs::SCHEME,
    &iq2_s::SCHEME,
    &iq3_xxs::SCHEME,
    &iq3_s::SCHEME,
    &iq4_nl::SCHEME,
    &iq4_xs::SCHEME,
    &tq1_0::SCHEME,
    &tq2_0::SCHEME,
    &mxfp4::SCHEME,
    &nvfp4::SCHEME,
    &f8_e4m3::SCHEME,
];

#[cfg(test)]
mod tests;
