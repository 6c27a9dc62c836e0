"""Where the scored outputs come from: a model, a folder or arrays."""
