//! Development commands, one module each.

fn main() {}
