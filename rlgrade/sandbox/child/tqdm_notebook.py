"""A replacement for `tqdm.notebook`, whose progress bars need a running notebook."""

from tqdm import tqdm, trange

tqdm_notebook, tnrange = tqdm, trange
