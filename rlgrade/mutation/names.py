"""The library names and string values that are mistaken for one another."""

from collections import defaultdict

# Commas and newlines separate the groups. The first two names of a group are confused most often.
_GROUPS = """
max min mean sum, sum mean prod cumsum, mean std median, std var, cumsum cumprod, any all
argmax argmin, argmax max, argmin min, maximum minimum, fmax fmin, amax amin mean sum, clamp_min clamp_max
reduce_max reduce_min reduce_mean reduce_sum, reduce_sum reduce_mean reduce_prod
exp log expm1, log log2 log10 log1p, sqrt exp log, square abs sqrt, sin cos tan, pi e tau, real imag
radians degrees, deg2rad rad2deg, floor ceil round, logical_and logical_or logical_xor
int float round bool, long float double, float32 int64 int32 uint8 float64 bool_
zeros ones empty, zeros_like ones_like empty_like, eye ones zeros, linspace geomspace logspace, ij xy
add sub mul div, add subtract multiply divide, add_ sub_ mul_ copy_ div_, mul_ div_, assign assign_add assign_sub
dot outer multiply, triu tril, inv pinv, append extend appendleft, pop popleft, values indices, values keys items
cat stack hstack vstack, concatenate stack hstack vstack dstack column_stack, concat stack
squeeze unsqueeze flatten, repeat tile resize, reversed list sorted, reverse sort, flip sort, enumerate reversed
random randn rand, uniform normal, rand randn, randint randrange, sample choices choice
deepcopy copy, detach clone, stop_gradient identity, no_grad enable_grad, step zero_grad
relu sigmoid linear softmax tanh, softmax log_softmax, ReLU Identity Sigmoid Tanh
mse_loss l1_loss smooth_l1_loss, MSELoss L1Loss, mse mae, sum none
binary_crossentropy mse categorical_crossentropy sparse_categorical_crossentropy
mean_squared_error mean_absolute_error binary_crossentropy, MeanSquaredError MeanAbsoluteError BinaryCrossentropy
"""


def _index_groups(size: int | None) -> dict[str, list[str]]:
    """Map each of the first `size` names of a group to the others."""
    index: dict[str, list[str]] = defaultdict(list)
    for group in _GROUPS.replace("\n", ",").split(","):
        names = group.split()[:size]
        for name in names:
            index[name] += [other for other in names if other != name]
    return dict(index)


OPPOSITE_NAMES = _index_groups(2)
RELATED_NAMES = _index_groups(None)

_AXES = "axis=1 axis=0 axis=-1"
_KEYWORD_GROUPS = {
    "sum mean max min amax amin argmax argmin std var norm vector_norm prod any all cumsum": f"{_AXES} keepdims=True",
    "reduce_sum reduce_mean reduce_max reduce_min": f"{_AXES} keepdims=True",
    "softmax cat concatenate stack squeeze roll flip append delete repeat": f"{_AXES} axis=2",
    "zeros zeros_like empty_like array asarray": "dtype=float dtype='float32'",
    "BinaryCrossentropy SparseCategoricalCrossentropy": "from_logits=True",
    "train_on_batch fit": "sample_weight=UNUSED",
    "Dense": "activation='relu' activation='sigmoid' activation='softmax'",
    "Adam": "learning_rate=FLOAT",
    "choice": "replace=False p=UNUSED",
    "choices": "weights=UNUSED",
    "clamp": "min=FLOAT",
    "deque": "maxlen=INT",
    "enumerate": "start=1",
    "meshgrid": "indexing='ij'",
    "sorted": "reverse=True",
}
# The keyword arguments that calls of each function most often lack. They are templates, as in operators.py.
MISSING_KEYWORDS = {name: keywords.split() for names, keywords in _KEYWORD_GROUPS.items() for name in names.split()}
