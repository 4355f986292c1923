"""Kernel ridge regression: one factorisation serves every label, and held-out scores need no folds."""

from jaxml.errors import needing_full_install

with needing_full_install():
    from jaxml.model.ridge import RidgeModel as Model
    from jaxml.ridge.kernel_learning import learn_kernel
    from jaxml.ridge.training import for_serving, train, train_blocks, update

__all__ = ["Model", "for_serving", "learn_kernel", "train", "train_blocks", "update"]
