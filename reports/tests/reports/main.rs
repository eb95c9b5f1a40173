//! The record of a run and its views, tested on made-up runs.

mod exits;
mod files;
mod joining;
mod sample;
mod views;
