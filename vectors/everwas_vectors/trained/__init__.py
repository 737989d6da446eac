"""The networks that Everwas trains itself: the reader's and the judge's. `training/` makes their `.npz` files."""
