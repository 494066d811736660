"""Stopping a command as `kill -9` would, without a process of its own."""

import itertools
import os
from contextlib import suppress

import pytest


class Killed(BaseException):
    pass


def killed_at_rename(number, work):
    """Whether `work` was stopped. From that rename on, nothing changes the disk's names, not even its cleaning up."""
    renames, dead = itertools.count(1), False

    def guarded(call, counts):
        def guard(*arguments, **options):
            nonlocal dead
            if dead or (dead := counts and next(renames) == number):
                raise Killed
            return call(*arguments, **options)

        return guard

    def ignored(call):
        return lambda *arguments, **options: None if dead else call(*arguments, **options)

    with pytest.MonkeyPatch.context() as patch, suppress(Killed):
        for name in ("rename", "replace", "mkdir", "symlink"):
            patch.setattr(os, name, guarded(getattr(os, name), name in ("rename", "replace")))
        for name in ("unlink", "rmdir"):
            patch.setattr(os, name, ignored(getattr(os, name)))
        work()
    return dead
