//! Restarts a workload when a ConfigMap or Secret that it uses changes.
