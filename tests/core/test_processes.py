import os

import pytest

from minimarket.core.processes import in_processes


@pytest.mark.parametrize("options", [{}, {"ahead": 1}, {"fresh": True}])
def test_answers_come_in_order_and_so_does_an_error(options):
    answers = in_processes(divmod, [(7, 2), (9, 4), (1, 0), (5, 1)], 2, **options)
    assert [next(answers), next(answers)] == [(3, 1), (2, 1)]
    with pytest.raises(ZeroDivisionError):
        next(answers)


def test_other_processes_are_used_only_for_several_workers_and_several_jobs():
    assert list(in_processes(os.getpid, [()], 2)) + list(in_processes(os.getpid, [(), ()], 1)) == [os.getpid()] * 3
    assert os.getpid() not in in_processes(os.getpid, [(), ()], 2)
