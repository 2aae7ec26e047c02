# No metrics are written.
{}
