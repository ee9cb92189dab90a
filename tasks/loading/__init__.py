"""Loading a deployment's snapshots and models as the inputs of an audit."""
