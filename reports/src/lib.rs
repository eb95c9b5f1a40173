//! The record of a qconform run, and its views.
