//! Networks, the shared training loop and the algorithms.
