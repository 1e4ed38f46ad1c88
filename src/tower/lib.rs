//! Obstacle Tower: frames, actions, the built-in game, the Unity link and data sets.
