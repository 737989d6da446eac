from threading import Event, get_ident

import pytest

from everwas_services.search.parsing import Prefetch


class Doubler:
    def __init__(self):
        self.begun = Event()
        self.calls = []

    def __call__(self, number):
        self.calls.append((number, get_ident()))
        self.begun.set()
        if number < 0:
            raise ValueError(number)
        return 2 * number


def started(number):
    double = Doubler()
    prefetch = Prefetch(double)
    prefetch.start(number)
    assert double.begun.wait(30)
    return prefetch, double


def test_a_right_guess_is_worked_out_once_and_in_another_thread():
    prefetch, double = started(2)
    assert prefetch.result(2) == 4
    [(_, thread)] = double.calls
    assert thread != get_ident()


@pytest.mark.parametrize("guess", [2, -1], ids=["that gave a result", "that failed"])
def test_a_wrong_guess_changes_nothing(guess):
    prefetch, _ = started(guess)
    assert prefetch.result(3) == 6


def test_the_error_of_a_right_guess_reaches_the_caller():
    prefetch, _ = started(-1)
    with pytest.raises(ValueError, match="-1"):
        prefetch.result(-1)
