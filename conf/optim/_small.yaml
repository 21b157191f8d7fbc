# The default of size=small. An explicit optim= replaces all of it.
defaults:
  - quick
  - optional small@_here_: ${model}
