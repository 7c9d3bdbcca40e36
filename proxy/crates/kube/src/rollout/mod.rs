//! What to write next on the way to a goal, from what the cluster shows now. There is no I/O here.
//!
//! No function remembers an earlier call, so a run that was killed is simply run again.

mod desired;
mod evidence;
mod hooks;
mod installed;
mod owners;
mod pods;
mod rehearsal;
mod step;
#[cfg(test)]
mod tests;

pub use self::desired::DesiredError;
pub(crate) use self::{
    desired::Desired,
    installed::Installed,
    rehearsal::{Rehearsal, as_pod, rehearsals},
    step::{Step, Write},
};
