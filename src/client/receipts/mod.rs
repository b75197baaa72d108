//! Judging the receipts in an answer or a file, offline. The client and `anteroom verify` share it.

mod find;
mod judge;

pub use self::{
    find::{Found, receipts_in},
    judge::{CheckLine, Judged, ResultLine, judge},
};
