//! The released items of `qconform_kernels`.

use qconform_kernels::files;

fn signatures() {
    let _: fn() -> &'static [(&'static str, &'static str)] = files;
}
