# Nothing is shown. The checkpoint and the weights are still written.
{}
