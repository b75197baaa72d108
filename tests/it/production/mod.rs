//! What an operator relies on: Redis in each form, backups, bounds, and what can be seen.

mod backup;
mod deploy;
mod faults;
mod fuzz;
mod leases;
mod observing;
mod overload;
mod redis;
