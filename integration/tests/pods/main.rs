//! Injected webhooks in real pods. `integration/pods` builds the images and the namespaces that these need.

mod aggregator;
mod diagnosis;
mod image;
mod injection;
mod install;
mod node;
mod rollout;
mod unseen;
mod writes;
