//! A program written against the released Rust API of all five crates. It is never run: a break
//! stops it from compiling, and so fails the tests.
//!
//! It names every item with its exact type, builds every structure whose fields are all public, and
//! matches every exhaustive enum. Lines are added when a release adds an item, and never changed.
#![expect(dead_code, reason = "compiling is the test")]
#![expect(clippy::type_complexity, reason = "each type is spelt out as it was released")]

/// The type has these fields and no others, so a literal can build it.
macro_rules! all_fields {
    ($($name:ident)::+ { $($field:ident: $type:ty),* }) => {
        some_fields!($($name)::+ { $($field: $type),* });
        let _ = |$($field: $type),*| $($name)::+ { $($field),* };
    };
}

/// The type has these public fields, of exactly these types.
macro_rules! some_fields {
    ($name:ty { $($field:ident: $type:ty),* }) => {
        $(let _: fn(&mut $name) -> &mut $type = |value| &mut value.$field;)*
    };
}

/// The enum has these variants and no others, and `as` numbers them in this order.
macro_rules! plain_variants {
    ($name:ty: $($variant:ident),*) => {{
        type Released = $name;
        enum Order { $($variant),* }
        let _ = |value: Released| match value { $(Released::$variant => {})* };
        $(const _: () = assert!(Released::$variant as usize == Order::$variant as usize);)*
    }};
}

macro_rules! implements {
    ($name:ty: $($bounds:tt)+) => {{
        fn is_implemented<T: $($bounds)+>() {}
        is_implemented::<$name>();
    }};
}

mod harness;
mod kernels;
mod reference;
mod reports;
mod vectors;

mod traits {
    pub use std::fmt::{Debug, Display};
    pub use std::hash::Hash;
    pub use std::panic::{RefUnwindSafe, UnwindSafe};

    pub use serde::Serialize;
    pub use serde::de::DeserializeOwned;

    /// All the traits that the compiler implements by itself, and that a private field can take away.
    pub trait Auto: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe {}

    impl<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe> Auto for T {}
}
