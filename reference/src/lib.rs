//! GGUF quantisation schemes as data, and what each operation on them must return.
