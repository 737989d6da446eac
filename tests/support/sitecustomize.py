"""Python runs this at the start of every process that has this folder on its PYTHONPATH, as the tests' do."""

import gc

# By default, a fifth of the time that it takes to import PyTorch goes into looking for garbage.
gc.set_threshold(50_000)
