//! Whatever goes wrong in a run, it succeeds or fails clearly, and a second run ends as a clean one would have.

mod busy_record;
mod gateway;
mod outdated;
mod proxy;
mod race;
mod restart;
mod sweep;
mod trial;
