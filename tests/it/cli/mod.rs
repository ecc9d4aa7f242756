//! The commands and the config file.

mod bridge;
mod clearing;
mod commands;
mod config;
mod config_check;
mod doctor;
mod enqueue_csv;
mod enqueue_file;
mod serve;
mod terminal;
