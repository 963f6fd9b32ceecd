//! Runs the reloader binary against a real control plane.
